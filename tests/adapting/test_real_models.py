"""Real models, adapted, and then run as their users run them."""

import gzip

import pytest
from support import train, write_jsonl

import tokenloom


def test_minilm_with_one_more_term_gives_the_originals_vectors(hub, real, torch, cli):
    from sentence_transformers import SentenceTransformer

    name = hub("sentence-transformers/all-MiniLM-L6-v2")
    train([], base=name, mode="extend", new_tokens=0, add_tokens=["acetylcholinesterase"]).save("new")
    assert "the same vectors" in str(tokenloom.adapt_model("./new", name, "adapted"))
    old, new = SentenceTransformer(name), SentenceTransformer("adapted")
    texts = [*real("medical/medquad")[:5], "word " * 400 + "end"]
    assert new.encode(texts) == pytest.approx(old.encode(texts), abs=1e-6)
    assert (new.max_seq_length, len(new.tokenizer.tokenize("acetylcholinesterase"))) == (256, 1)


def test_multilingual_minilm_pruned_with_two_scripts_kept_gives_the_same_vectors(hub, corpora, russian, torch, cli):
    name = hub("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    train(russian[:100], base=name, mode="prune", vocab_size=165_000, keep_scripts=["Cyrillic", "Latin"]).save("new")
    news = {
        code: gzip.decompress((corpora / f"multilingual/ntrex/{code}.txt.gz").read_bytes())
        for code in ("ru", "en", "el")
    }
    files = [write_jsonl(f"{code}.jsonl", text.decode().splitlines()[::50]) for code, text in news.items()]
    result = tokenloom.adapt_model("./new", name, "adapted", on=files)
    assert [text.similarity.mean > 0.99 for text in result.measured] == [True, True, False]
    assert "its vectors for el.jsonl have a mean cosine" in str(result)


def test_a_ner_model_with_only_vocab_txt_runs_in_its_pipeline(hub, real, torch, cli):
    from transformers import pipeline

    name = hub("dslim/bert-base-NER")
    train(real("medical/medquad")[:300], base=name, mode="extend", new_tokens=100).save("new")
    tokenloom.adapt_model("./new", name, "adapted")
    found = pipeline("ner", "adapted", aggregation_strategy="simple")("My name is Wolfgang and I live in Berlin.")
    assert [(entity["word"], entity["entity_group"]) for entity in found] == [("Wolfgang", "PER"), ("Berlin", "LOC")]
