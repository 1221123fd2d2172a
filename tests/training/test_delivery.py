"""export, push and adapt-model."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.util import find_spec

import pytest
import tiktoken
import tokenizers
from support import command, files_in, prose, train

import tokenloom

TEXTS = [*prose(30, seed=5), "Zoë's 12345 x.y\n    z  \r\n<|endoftext|> हिन्दी"]


@pytest.mark.parametrize("recipe", [{}, {"pre_tokenizer": "gpt2"}, {"algorithm": "superword"}], ids=str)
def test_tiktoken_gives_the_same_ids(cli, tmp_path, recipe):
    (tokenizer := train(vocab_size=800, **recipe)).save(tmp_path / "in")
    assert cli("export", "./in", "out", "--format", "tiktoken").status == 0
    lines = map(bytes.split, (tmp_path / "out/tokenizer.tiktoken").read_bytes().splitlines())
    settings = json.loads((tmp_path / "out/tiktoken.json").read_text())
    encoding = tiktoken.Encoding("x", mergeable_ranks={base64.b64decode(it): int(at) for it, at in lines}, **settings)
    assert [encoding.encode(text, allowed_special="all") for text in TEXTS] == list(map(tokenizer.encode, TEXTS))


@pytest.mark.parametrize(
    ("recipe", "reason"),
    [
        ({"lowercase": True}, "normalizer"),
        ({"algorithm": "wordpiece"}, "byte-level"),
        ({"pattern": r"\d{1,3}+|\D+"}, "regex"),
    ],
)
def test_tiktoken_is_refused_where_ids_would_differ(cli, tmp_path, recipe, reason):
    train(vocab_size=500, **recipe).save(tmp_path / "in")
    result = cli("export", "./in", "out", "--format", "tiktoken")
    assert (result.status, reason in result.err, (tmp_path / "out").exists()) == (2, True, False)


def test_robertas_ids_do_not_follow_its_merges(cli, hub):
    assert "order of its merges" in cli("export", hub("FacebookAI/roberta-base"), "out", "--format", "tiktoken").err


def test_vocabulary_files_load_in_the_library(cli, tmp_path):
    (bpe := train(vocab_size=600, pre_tokenizer="gpt2")).save(tmp_path / "bpe")
    (wordpiece := train(vocab_size=600, algorithm="wordpiece")).save(tmp_path / "wordpiece")
    for name in ("bpe", "wordpiece"):
        assert cli("export", f"./{name}", "out", "--format", "vocab").status == 0
    assert tokenizers.ByteLevelBPETokenizer("out/vocab.json", "out/merges.txt").encode(TEXTS[0]).ids == bpe.encode(
        TEXTS[0]
    )
    bert = tokenizers.BertWordPieceTokenizer("out/vocab.txt", lowercase=False)
    assert bert.encode(TEXTS[0]).ids == wordpiece.encode(TEXTS[0], add_special_tokens=True)


class StandInHub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, {"id": "team/notes", "private": self.server.private})

    def do_POST(self):
        body, hub = self.rfile.read(int(self.headers["Content-Length"])), self.server
        url = f"http://127.0.0.1:{hub.server_port}/team/notes"
        if self.path.endswith("/repos/create"):
            if hub.private is not None:
                return self.answer(409, {"error": "exists"})
            asked = json.loads(body)
            hub.private = asked.get("private") or asked.get("visibility") == "private"
        elif "/preupload/" in self.path:
            files = [
                {"path": it["path"], "uploadMode": "regular", "shouldIgnore": False} for it in json.loads(body)["files"]
            ]
            return self.answer(200, {"files": files})
        elif "/commit/" in self.path:
            entries = (it["value"] for it in map(json.loads, body.splitlines()) if it["key"] == "file")
            hub.files = {it["path"]: base64.b64decode(it["content"]) for it in entries}
        return self.answer(200, {"url": url, "commitUrl": f"{url}/commit/{'a' * 40}", "commitOid": "a" * 40})

    def answer(self, status, value):
        self.send_response(status)
        self.send_header("Content-Length", str(len(data := json.dumps(value).encode())))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def test_push_is_private_and_refuses_a_public_repository(tmp_path):
    train(vocab_size=400).save(tmp_path / "in")
    with HTTPServer(("127.0.0.1", 0), StandInHub) as hub:
        hub.private, hub.files = None, {}
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_TOKEN": "hf_x", "HF_HOME": str(tmp_path)}
        first = command("push", tmp_path / "in", "team/notes", **settings)
        assert (first.status, hub.private, hub.files) == (0, True, files_in(tmp_path / "in")), first.err
        hub.private, hub.files = False, {}
        second = command("push", tmp_path / "in", "team/notes", **settings)
        hub.shutdown()
    assert (second.status, "--public" in second.err, hub.files) == (2, True, {})


@pytest.fixture
def torch(missing):
    if not find_spec("torch"):
        missing("PyTorch is not installed")
    import torch

    return torch


def test_distilgpt2_keeps_its_logits_and_runs_on_medical_text(cli, hub, real, torch, tmp_path):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name, texts = hub("distilbert/distilgpt2"), real("medical/medquad")[::40]
    train(texts, base=name, mode="extend", new_tokens=200).save(tmp_path / "new")
    assert cli("adapt-model", "./new", name, "adapted", "--json").json["rows_new"] == 201
    old, new = (AutoModelForCausalLM.from_pretrained(it).eval() for it in (name, tmp_path / "adapted"))
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "adapted")
    with torch.no_grad():
        plain = tokenizer("The cat sat on the mat.", return_tensors="pt")
        torch.testing.assert_close(new(**plain).logits[..., :50257], old(**plain).logits)
        medical = tokenizer(texts[0][:1500], return_tensors="pt")
        assert medical["input_ids"].max() > 50257
        assert new(**medical, labels=medical["input_ids"]).loss.isfinite()
    assert new.config.pad_token_id == tokenizer.pad_token_id


@pytest.mark.parametrize("family", ["untied", "bert"])
def test_new_rows_start_at_the_mean_of_their_pieces_even_in_a_padded_matrix(cli, torch, tmp_path, family):
    import transformers

    old = train(vocab_size=500, algorithm="wordpiece" if family == "bert" else "bpe")
    shape = {
        "vocab_size": 512,
        "hidden_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "intermediate_size": 8,
    }
    if family == "bert":
        model = transformers.BertForMaskedLM(transformers.BertConfig(**shape))
        torch.nn.init.normal_(model.get_output_embeddings().bias)
    else:
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(tie_word_embeddings=False, **shape))
    model.save_pretrained(tmp_path / "model")
    old.save(tmp_path / "model")
    train([], base=tmp_path / "model", mode="extend", new_tokens=0, add_tokens=["banana"]).save(tmp_path / "new")
    assert cli("adapt-model", "./new", "./model", "adapted").status == 0
    adapted = type(model).from_pretrained(tmp_path / "adapted")
    [at] = tokenloom.Tokenizer.load(tmp_path / "adapted").encode("banana")

    def tensors(it):
        head = it.get_output_embeddings()
        return [it.get_input_embeddings().weight, head.weight] + [head.bias] * (family == "bert")

    for before, after in zip(tensors(model), tensors(adapted), strict=True):
        assert torch.equal(after[:500], before[:500])
        torch.testing.assert_close(after[at], before[old.encode("banana")].mean(dim=0))
