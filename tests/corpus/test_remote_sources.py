"""A source's server says why it failed, and what may pass is tried again."""

import json
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import paramiko
import pytest
from support import command, prose, train, write_jsonl

import tokenloom
from tokenloom.config.sources import Source
from tokenloom.corpus.listing import Files
from tokenloom.storage import retries


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(retries, "RETRY_SECONDS", (0, 0, 0))


@pytest.fixture
def web():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = "\n".join(prose(50)).encode()
            self.send_response(server.statuses.pop(0) if server.statuses else 200)
            self.send_header("Content-Length", len(body))
            self.send_header("ETag", "one")
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        server.url = f"http://127.0.0.1:{server.server_port}/a.txt"
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "exit_status", "message"),
    [(404, 2, "does not exist"), (401, 2, "Not allowed"), (403, 2, "403"), (429, 1, "429"), (500, 1, "answered 500")],
)
def test_an_http_error_is_named(cli, web, status, exit_status, message):
    web.statuses = [status] * 100
    result = cli("inspect", web.url)
    assert (result.status, message in result.err) == (exit_status, True), result.err


@pytest.mark.parametrize("command", [["inspect"], ["train", "--direct", "notes"]])
@pytest.mark.parametrize("statuses", [[503] * 4, [200, 200, 502, 502]])
def test_an_error_that_passes_is_outlasted(cli, web, command, statuses):
    web.statuses = list(statuses)
    assert "kept 50 of 50" in cli(*command, web.url).out


def test_a_refused_login_and_a_closed_port_are_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def refuse():
            transport = paramiko.Transport(listener.accept()[0])
            transport.add_server_key(paramiko.ECDSAKey.generate())
            transport.start_server(server=paramiko.ServerInterface())

        threading.Thread(target=refuse, daemon=True).start()
        port = listener.getsockname()[1]
        refused = cli("inspect", f"sftp://me:hunter2@127.0.0.1:{port}/a.txt")
    assert (refused.status, "Not allowed to read" in refused.err, "hunter2" in refused.err) == (2, True, False), (
        refused.err
    )
    for protocol in ("sftp", "http"):
        closed = cli("inspect", f"{protocol}://127.0.0.1:{port}/a.txt")
        assert (closed.status, "Could not read" in closed.err, "connect" in closed.err) == (1, True, True), closed.err


def test_a_variable_is_expanded_in_every_path(direct, monkeypatch, tmp_path):
    monkeypatch.setenv("HERE", str(tmp_path / "far"))
    write_jsonl("far/a.jsonl", prose(200))
    (tmp_path / "far/terms.txt").write_text("xqxq\n")
    train(vocab_size=300).save("far/base")
    result = direct(
        sources="${HERE}/a.jsonl",
        tokenizer={"base": "${HERE}/base", "mode": "extend", "new_tokens": 10},
        evaluate={"terms": "${HERE}/terms.txt", "baselines": "${HERE}/base"},
    )
    assert (result.vocab_size, result.metrics.term_coverage) == (310, 0)


def assert_overlapping_calls_keep_their_secrets(call):
    """Each server lets its first request wait until the other call has made its own."""
    both, seen = threading.Barrier(2), {"first-secret": set(), "second-secret": set()}

    def work(secret):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                if not seen[secret]:
                    both.wait(30)
                seen[secret].add(self.path.partition("token=")[2])
                self.send_response(200)
                self.send_header("Content-Length", len(body := "\n".join(prose(50)).encode()))
                self.send_header("ETag", "one")
                self.end_headers()
                self.wfile.write(body if self.command == "GET" else b"")

            do_HEAD, log_message = do_GET, lambda *_: None

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            url = f"http://127.0.0.1:{server.server_port}/a.txt?token={secret}"
            if call == "evaluate":
                tokenloom.evaluate("notes", on=url)
            elif call == "tokenize":
                tokenloom.tokenize("notes", secret, on=url, direct=True)
            else:
                tokenloom.run({"domain": "web", "sources": url}, vocab_size=300, store=secret, direct=call == "run")
            server.shutdown()

    with ThreadPoolExecutor(2) as pool:
        for future in [pool.submit(copy_context().run, work, secret) for secret in seen]:
            future.result()
    assert seen == {secret: {secret} for secret in seen}
    assert not set(seen) & set(os.environ.values())


@pytest.mark.parametrize("call", ["run", "evaluate", "tokenize"])
def test_overlapping_calls_each_send_their_own_secret(direct, call):
    direct(prose(300))
    assert_overlapping_calls_keep_their_secrets(call)


def test_overlapping_flows_each_send_their_own_secret(prefect_server, cli):
    assert_overlapping_calls_keep_their_secrets("flow")


def test_a_gated_data_set_is_said_to_need_a_token_at_once():
    asked = []

    class Gated(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            is_file = "/resolve/" in self.path
            listing = [{"type": "file", "path": "a.jsonl", "size": 9, "oid": "a" * 40}]
            body = json.dumps(listing if "/tree/" in self.path else {"id": "team/notes"}).encode()
            self.send_response(401 if is_file else 200)
            self.send_header("X-Error-Code", "GatedRepo" if is_file else "")
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Gated) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        result = command("inspect", "hf://datasets/team/notes/", HF_ENDPOINT=f"http://127.0.0.1:{server.server_port}")
        server.shutdown()
    assert (result.status, "HF_TOKEN" in result.err) == (2, True), result.err
    assert sum("/resolve/" in path for path in asked) == 1


def test_a_store_inside_its_source_is_left_out_under_any_name_of_its_protocol(s3):
    s3.pipe({"corpora/nested/a.txt": b"A text.", "corpora/nested/store/format.txt": b"Ours."})
    listed = Files(Source(path="s3a://corpora/nested")).listed("s3a://corpora/nested/store")
    assert [file.name for file in listed] == ["s3://corpora/nested/a.txt"]
