"""`tokenizer.model`, judged by sentencepiece."""

import gzip

import pytest
import sentencepiece
from huggingface_hub import hf_hub_download
from sentencepiece import sentencepiece_model_pb2
from support import prose, train

import tokenloom


def loaded(path="out/tokenizer.model"):
    return sentencepiece.SentencePieceProcessor(model_file=str(path))


def proto(path):
    with open(path, "rb") as file:
        return sentencepiece_model_pb2.ModelProto.FromString(file.read())


@pytest.fixture(scope="module")
def news(corpora):
    return [
        line
        for language in ("ru", "en")
        for line in gzip.decompress((corpora / f"multilingual/ntrex/{language}.txt.gz").read_bytes())
        .decode()
        .splitlines()[:400]
    ]


@pytest.mark.parametrize(
    "recipe", [{}, {"lowercase": True, "normalizers": "nfkc"}, {"add_tokens": "barakuda"}], ids=str
)
def test_a_new_unigram_gives_the_same_ids(direct, recipe):
    direct(prose(400), tokenizer={"algorithm": "unigram", "vocab_size": 700, **recipe})
    assert "leading_space" not in tokenloom.export("notes", "out", format="sentencepiece").warning_kinds
    ours, theirs = tokenloom.Tokenizer.load("notes"), loaded()
    texts = [*prose(50, seed=3), "Zoë  sah 10⁶\n\t中文 <0x41> barakuda."]
    assert theirs.encode(texts) == ours.encode_batch(texts)
    assert (theirs.pad_id(), theirs.eos_id(), len(theirs)) == (ours.pad_token_id, ours.eos_token_id, len(ours))
    assert recipe or theirs.decode(theirs.encode(texts)) == texts


@pytest.mark.parametrize(
    ("recipe", "reason"),
    [({}, "neither a Unigram"), ({"algorithm": "unigram", "pattern": "a(?=n)"}, "differ on")],
)
def test_it_is_refused_where_ids_would_differ(cli, direct, tmp_path, recipe, reason):
    direct(prose(800), tokenizer={"vocab_size": 700, **recipe})
    result = cli("export", "notes", "out", "--format", "sentencepiece")
    assert (result.status, reason in result.err, (tmp_path / "out").exists()) == (2, True, False)


def test_mistrals_model_extended_for_russian_keeps_every_id_and_gives_ours(
    real_base, russian, news, direct, cli, tmp_path
):
    direct(russian, tokenizer={"base": (base := real_base("mistral")), "mode": "extend", "new_tokens": 2000})
    assert not tokenloom.export("notes", "out", format="sentencepiece").warnings
    old, new = proto(base), proto("out/tokenizer.model")
    assert (new.pieces[:32_000], new.normalizer_spec) == (old.pieces[:], old.normalizer_spec)
    texts = [*news, *russian[:100], "  two  spaces,\n\tand " + " " * 37 + "many"]
    assert loaded().encode(texts) == tokenloom.Tokenizer.load("notes").encode_batch(texts)
    assert sum(map(len, loaded().encode(russian[:100]))) < 0.8 * sum(map(len, loaded(base).encode(russian[:100])))
    assert "tokenizer.model" in cli("pull", "notes", "pulled", "--json").json["files"]
    assert (tmp_path / "pulled/tokenizer.model").read_bytes() == (tmp_path / "out/tokenizer.model").read_bytes()


@pytest.mark.parametrize(
    ("name", "file", "recipe"),
    [
        ("mistral", None, {"mode": "prune", "vocab_size": 12_000}),
        ("phi3", None, {"mode": "extend", "new_tokens": 300}),
        ("t5", "spiece.model", {"mode": "extend", "new_tokens": 300}),
        ("t5", "spiece.model", {"mode": "prune", "vocab_size": 9000}),
        ("xlm-r", "sentencepiece.bpe.model", {"mode": "prune", "vocab_size": 8000}),
    ],
)
def test_a_changed_base_gives_our_pieces_and_keeps_its_scores(
    name, file, recipe, real_base, small_base, russian, news, cli, tmp_path
):
    base = small_base(name) if name == "xlm-r" else real_base(name)
    ours = train([*russian[:100], *news[::2]], base=base, **recipe)
    kinds = tokenloom.export(ours, "out", format="sentencepiece").warning_kinds
    assert ("ids_shifted" in kinds) == (name == "xlm-r")
    theirs, texts = loaded(), news[1::2]
    pieces = [theirs.id_to_piece(ids) for ids in theirs.encode(texts)]
    by_id = {token_id: token for token, token_id in ours.get_vocab().items()}
    assert list(map(sorted, pieces)) == [sorted(map(by_id.get, ids)) for ids in ours.encode_batch(texts)]
    assert name == "xlm-r" or all(by_id[index] == theirs.id_to_piece(index) for index in range(len(ours)))
    if file:
        old, new = proto(hf_hub_download(real_base(name), file)), proto("out/tokenizer.model")
        known = {piece.piece: piece for piece in old.pieces}
        assert all(known.get(piece.piece, piece) == piece for piece in new.pieces)
        assert new.normalizer_spec == old.normalizer_spec
        ours.save("pulled")
        assert (tmp_path / "pulled" / file).is_file()
