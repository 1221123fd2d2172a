from pathlib import Path

import pytest

from tokenloom import InputError
from tokenloom.config import domain_file
from tokenloom.pipeline import domains


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
        return domain_file.read("own/a.yaml")

    return run


def test_mappings_merge_and_all_else_is_replaced(read):
    found = read(
        {
            "one.yaml": "tags: [a]\ntokenizer: {vocab_size: 500, special_tokens: [<a>], roles: {bos: <b>}}\n"
            "gates: {min_gain: 0.1}",
            "two.yaml": "extends: one.yaml\ntokenizer: {vocab_size: 600, min_documents: 2}",
            "own/a.yaml": "extends: [../one.yaml, ../two.yaml]\ndomain: a\nsources: [d]\ngates:\n"
            "tokenizer: {special_tokens: [<c>], roles: {eos: <e>}, min_documents: null}",
        }
    )
    recipe = found.tokenizer
    assert (recipe.vocab_size, recipe.special_tokens, recipe.min_documents) == (600, ("<c>",), None)
    assert (recipe.roles, found.tags, found.gates.min_gain) == ({"bos": "<b>", "eos": "<e>"}, ("a",), 0.1)


def test_a_path_starts_at_the_file_that_holds_it(read, tmp_path):
    shared = (
        "sources: [x, {path: y, group: en}, 's3://b/z']\nclean: {function: 'm:f'}\n"
        "tokenizer: {add_tokens_file: t.txt, chat_template: c.jinja, parity: dev, base: ./b, mode: extend}\n"
        "evaluate: {terms: t.txt, parallel: test, baselines: [./g, org/name, other@v1]}"
    )
    own = "extends: ../team/s.yaml\ndomain: a\nevaluate: {sources: held}"
    read({"team/s.yaml": shared, "team/t.txt": "term", "team/c.jinja": "{{ a }}", "own/a.yaml": own})
    resolved, team = domains.resolve_file("own/a.yaml"), tmp_path / "team"
    spec, recipe = resolved.spec, resolved.spec.tokenizer
    assert [source.path for source in (*spec.sources, *spec.evaluate.sources)] == [
        f"{team}/x",
        f"{team}/y",
        "s3://b/z",
        f"{tmp_path}/own/held",
    ]
    assert (recipe.add_tokens, resolved.terms, recipe.chat_template) == (("term",), ("term",), "{{ a }}")
    assert (recipe.base, recipe.parity.parallel, spec.evaluate.parallel) == (f"{team}/b", f"{team}/dev", f"{team}/test")
    assert (spec.evaluate.baselines, spec.clean.function_folder) == ((f"{team}/g", "org/name", "other@v1"), str(team))


@pytest.mark.parametrize(
    ("shared", "own", "message"),
    [
        (
            "tokenizer: {vocab_sise: 5}",
            "tokenizer: {lowercase: true}",
            r"^s\.yaml: tokenizer: unknown option 'vocab_sise'",
        ),
        ("tokenizer: {vocab_size: big}", "tokenizer: {lowercase: true}", r"^s\.yaml: tokenizer\.vocab_size"),
        ("tokenizer: {vocab_size: 500}", "tokenizer: {vocab_size: big}", r"^own/a\.yaml: tokenizer\.vocab_size"),
        ("gate: {}", "", r"^s\.yaml: unknown option 'gate'"),
        ("a: [", "", r"^s\.yaml, line"),
        ("extends: own/a.yaml", "", r"cycle: own/a\.yaml → s\.yaml → own/a\.yaml"),
        ("extends: absent.yaml", "", r"^s\.yaml: extends absent\.yaml, and there is no such file"),
    ],
)
def test_an_error_names_the_file_that_holds_the_key(read, shared, own, message):
    with pytest.raises(InputError, match=message):
        read({"s.yaml": shared, "own/a.yaml": f"extends: ../s.yaml\ndomain: a\nsources: [d]\n{own}"})
