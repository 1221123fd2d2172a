"""A stand-in for the Hugging Face Hub, on loopback."""

import base64
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

OLD, NEW = "a" * 40, "b" * 40


class StandInHub(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        if self.path.endswith("/whoami-v2"):
            return self.answer(200, {"name": "team", "type": "user"})
        if self.path.split("?")[0] == "/api/models/notes":  # the Hub knows a repository only by its full name
            return self.answer(404, {}, {"X-Error-Code": "RepoNotFound"})
        if "/tree/" in self.path and "additional_chat_templates" not in self.path and hub.private is not None:
            files = hub.commits[NEW].items()
            return self.answer(
                200, [{"type": "file", "path": name, "size": len(data), "oid": NEW} for name, data in files]
            )
        if "/tree/" in self.path or ("/resolve/" not in self.path and hub.private is None):
            return self.answer(404, {}, {"X-Error-Code": "RepoNotFound"})
        if "/resolve/" not in self.path:
            tags = ["tokenloom"] if b"tokenloom]" in hub.files.get("README.md", b"") else []
            siblings = [{"rfilename": name} for name in (hub.commits[NEW] if "/revision/" in self.path else hub.files)]
            return self.answer(
                200, {"id": "team/notes", "sha": NEW, "tags": tags, "private": hub.private, "siblings": siblings}
            )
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
            if not hub.may_create:
                return self.answer(403, {"error": "You don't have the rights to create a model under this namespace"})
            if hub.private is not None:
                return self.answer(409, {"error": "exists"})
            asked = json.loads(body)
            hub.private = asked.get("private") or asked.get("visibility") == "private"
        elif "/preupload/" in self.path:
            files = [
                {"path": file["path"], "uploadMode": "regular", "shouldIgnore": False}
                for file in json.loads(body)["files"]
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
    from support import bundle_of, command, train

    with ThreadingHTTPServer(("127.0.0.1", 0), StandInHub) as hub:
        hub.private, hub.files, hub.may_create = None, {}, True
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
