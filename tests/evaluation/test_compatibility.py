import pytest
from support import bundle_of, edited, prose, train

from tokenloom.evaluation.compatibility import compare


@pytest.fixture(scope="module")
def old():
    return bundle_of(train(vocab_size=400))


def test_more_merges_are_append_only_and_fewer_are_breaking(old):
    larger = bundle_of(train(vocab_size=450))
    assert compare(old, old).compatibility == "identical"
    grown, shrunk = compare(old, larger), compare(larger, old)
    assert (grown.compatibility, grown.added, grown.removed, grown.moved) == ("append-only", 50, 0, 0)
    assert "50 new embedding rows" in grown.reasons[0]
    assert (shrunk.compatibility, shrunk.removed) == ("breaking", 50)


def test_moved_tokens_are_counted(old):
    new = bundle_of(train(prose(400, seed=1), vocab_size=400))
    shared = old.vocab.keys() & new.vocab.keys()
    found = compare(old, new)
    assert found.moved == sum(old.vocab[token] != new.vocab[token] for token in shared)
    assert found.added == 400 - len(shared)
    assert found.moved > 0


@pytest.mark.parametrize(
    ("change", "config", "reason"),
    [
        (lambda document: document.update(normalizer={"type": "Lowercase"}), {}, "normalizer"),
        (lambda document: document["model"]["merges"].reverse(), {}, "merged differently"),
        (lambda document: document["added_tokens"][1].update(lstrip=True), {}, "matched differently"),
        (lambda _: None, {"eos_token": "<|startoftext|>"}, "eos token"),
        (lambda _: None, {"chat_template": "x"}, "chat_template"),
    ],
)
def test_the_same_ids_with_another_pipeline_or_role_are_breaking(old, change, config, reason):
    found = compare(old, edited(old, change, **config))
    assert (found.compatibility, found.moved) == ("breaking", 0)
    assert [reason in sentence for sentence in found.reasons] == [True]


def test_taking_entries_whole_is_breaking_only_if_an_old_one_changes(old):
    def whole(document):
        document["model"]["ignore_merges"] = True

    dormant = edited(old, lambda document: document["model"]["vocab"].update(dormant=400))
    assert compare(old, edited(old, whole)).compatibility == "identical"
    assert compare(dormant, edited(dormant, whole)).compatibility == "breaking"
