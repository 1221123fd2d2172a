"""Pinned bases, the offline cache and push, against a stand-in for the Hub."""

import base64
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import bundle_of, command, files_in, prose, train, write_jsonl

OLD, NEW = "a" * 40, "b" * 40


class StandInHub(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        if "/resolve/" not in self.path:
            siblings = [{"rfilename": name} for name in hub.files]
            return self.answer(200, {"id": "team/notes", "private": hub.private, "siblings": siblings})
        revision, name = self.path.split("/resolve/")[1].split("/")
        commit = {"main": NEW, "v1.0": OLD}.get(revision, revision)
        if (data := hub.commits.get(commit, {}).get(name)) is None:
            return self.answer(404, {})  # as a mirror does, with no header that the client would remember
        return self.answer(200, data, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(data).hexdigest()})

    do_HEAD = do_GET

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
            for entry in map(json.loads, body.splitlines()):
                if entry["key"] == "file":
                    hub.files[entry["value"]["path"]] = base64.b64decode(entry["value"]["content"])
                elif entry["key"] == "deletedFile":
                    del hub.files[entry["value"]["path"]]
        return self.answer(200, {"url": url, "commitUrl": f"{url}/commit/{NEW}", "commitOid": NEW})

    def answer(self, status, value, headers=()):
        data = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response(status)
        for header in {"Content-Length": str(len(data)), **dict(headers)}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def stand_in(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), StandInHub) as hub:
        hub.private, hub.files = None, {}
        hub.commits = {
            commit: dict(bundle_of(train(vocab_size=size)).files) for commit, size in ((OLD, 400), (NEW, 500))
        }
        hub.commits[NEW]["chat_template.jinja"] = b"{{ messages }}"
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_TOKEN": "hf_x",
            "HF_HOME": str(tmp_path / "hf"),
            "HF_HUB_CACHE": str(tmp_path / "hf/hub"),
            "TOKENLOOM_STORE": str(tmp_path / "store"),
        }
        hub.run = lambda *arguments, **more: command(*arguments, cwd=tmp_path, **settings, **more)
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        yield hub
        hub.shutdown()


def test_a_base_can_be_pinned_and_the_manifest_has_its_commit(stand_in, tmp_path):
    write_jsonl(tmp_path / "a.jsonl", prose(100, language=1))
    for base, commit, size in (("team/notes@v1.0", OLD, 410), ("team/notes", NEW, 510)):
        options = ("--base", base, "--mode", "extend", "--new-tokens", 10, "--direct", "--json")
        result = stand_in.run("train", "notes", "a.jsonl", *options).json
        assert (result["base"]["commit"], result["vocab_size"]) == (commit, size)
    assert "revision" in stand_in.run("encode", "team/notes@v9", "a").err


@pytest.mark.parametrize("name", ["team/notes", f"team/notes@{OLD}", "team/notes@v1.0"])
def test_a_whole_cache_gives_the_same_files_offline(stand_in, tmp_path, name):
    assert stand_in.run("pull", name, "online").status == 0
    assert stand_in.run("pull", name, "offline", HF_HUB_OFFLINE="1").status == 0
    assert files_in(tmp_path / "offline") == files_in(tmp_path / "online")


@pytest.mark.parametrize("lost", ["tokenizer.json", "tokenizer_config.json", "chat_template.jinja"])
def test_a_partial_cache_is_an_error_offline(stand_in, tmp_path, lost):
    stand_in.run("pull", "team/notes", "online")
    next(tmp_path.glob(f"hf/hub/*/snapshots/*/{lost}")).unlink()
    result = stand_in.run("pull", "team/notes", "offline", "--json", HF_HUB_OFFLINE="1")
    assert result.json["error"]["code"] == "storage"
    assert lost == "tokenizer.json" or f"has no {lost}" in result.err


def test_a_hub_that_is_down_leaves_the_cache(stand_in):
    expected = stand_in.run("encode", "team/notes", "hello", "--json").json
    stand_in.shutdown()
    stand_in.server_close()
    assert stand_in.run("encode", "team/notes", "hello", "--json").json == expected


def test_push_is_private_and_refuses_a_public_repository(stand_in, tmp_path):
    train(vocab_size=400).save(tmp_path / "in")
    assert stand_in.run("push", "./in", "team/notes").status == 0
    assert stand_in.private
    assert stand_in.files == files_in(tmp_path / "in")
    stand_in.private, stand_in.files = False, {}
    refused = stand_in.run("push", "./in", "team/notes")
    assert (refused.status, "--public" in refused.err, stand_in.files) == (2, True, {})


def test_push_removes_an_older_tokenizers_files_and_nothing_else(stand_in, tmp_path):
    train(vocab_size=400).save(tmp_path / "in")
    stale = ["vocab.json", "merges.txt", "tokenizer.model", "special_tokens_map.json", "chat_template.jinja"]
    others = dict.fromkeys(["model.safetensors", "config.json", "README.md", "onnx/vocab.json"], b"theirs")
    stand_in.private, stand_in.files = True, dict.fromkeys(stale, b"old") | others
    assert stand_in.run("push", "./in", "team/notes", "--json").json["removed"] == stale
    assert stand_in.files == files_in(tmp_path / "in") | others


def test_push_says_that_a_private_repository_stays_private(stand_in, tmp_path):
    train(vocab_size=400).save(tmp_path / "in")
    stand_in.private = True
    assert stand_in.run("push", "./in", "team/notes", "--public", "--json").json["private"]
