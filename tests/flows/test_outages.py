"""A real S3 server behind a proxy that counts requests and fails some, and a Prefect server that is lost."""

import http.client
import os
import random
import signal
import socket
import struct
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest
from prefect_api import rest
from stack import Process, Stack, free_port, wait_until
from support import TOKENLOOM, command, prose, write_jsonl

from tokenloom.registry import runs
from tokenloom.storage.store import Store


class Proxy(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def forward(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.requests.append(f"{self.command} {self.path}")
        fault = proxy.chance.choice([500, 503, "reset", "late reset"]) if proxy.chance.random() < proxy.rate else None
        status, headers, data = fault, [("Content-Length", "0")], b""
        if fault in (None, "late reset"):
            upstream = http.client.HTTPConnection(proxy.upstream)
            upstream.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
            answer = upstream.getresponse()
            status, data = answer.status, answer.read()
            headers = [header for header in answer.getheaders() if header[0].lower() != "transfer-encoding"]
            headers += [] if answer.getheader("Content-Length") else [("Content-Length", str(len(data)))]
        proxy.faults.append(fault)
        if isinstance(fault, str):
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            return
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_PUT = do_HEAD = do_POST = do_DELETE = forward


@pytest.fixture
def proxy(s3, tmp_path):
    for number in range(20):
        write_jsonl(tmp_path / f"data/{number}.jsonl", prose(20, seed=number))
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        server.upstream = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")
        server.requests, server.faults, server.rate, server.chance = [], [], 0, random.Random(0)
        server.settings = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}"}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def train(folder, store, size=500, **settings):
    options = ["--vocab-size", size, "--direct", "--json", "--store", store]
    result = command("train", "notes", "data", *options, cwd=folder, **settings)
    assert result.status == 0, result.err
    return result.json


def test_of_many_writers_exactly_one_creates_a_file(s3):
    store = Store.at("s3://tokenloom/race")
    with ThreadPoolExecutor(3) as pool:
        for name in "abc":
            won = list(pool.map(store.create, [name] * 3, [b"%d" % writer for writer in range(3)]))
            assert (sum(won), store.get(name)) == (1, b"%d" % won.index(True))


def test_with_one_request_in_ten_failing_a_run_gives_the_same_digest(proxy, cli, direct, tmp_path):
    proxy.rate = 0.1
    result = train(tmp_path, "s3://tokenloom/flaky", **proxy.settings)
    assert set(proxy.faults) == {None, 500, 503, "reset", "late reset"}
    assert result["digest"] == direct(tokenizer={"vocab_size": 500}).digest
    assert result["aliases"] == ["latest", "staging", "production"]
    assert cli("verify", "--store", "s3://tokenloom/flaky").status == 0


def test_a_small_run_and_a_domain_page_make_few_requests(proxy, tmp_path):
    store = Store.at("s3://tokenloom/counted")
    for size in (500, 500, 600):
        train(tmp_path, store.url, size, **proxy.settings)
        assert len(proxy.requests) < 200, "\n".join(proxy.requests)
        proxy.requests.clear()
    for _ in range(40):
        (journal := runs.RunJournal(store, "notes", None)).start()
        journal.finish(status="swept")
    serving = [*TOKENLOOM, "dashboard", "--port", port := free_port(), "--store", store.url]
    with Process(serving, tmp_path / "log", proxy.settings, port):
        assert httpx.get(f"http://127.0.0.1:{port}/domains/notes", timeout=60).is_success
    assert len(proxy.requests) < 30, "\n".join(proxy.requests)


# One retry stays, since a sound server answers 503 now and then, while SQLite is locked.
ONE_RETRY = {"PREFECT_CLIENT_MAX_RETRIES": "1"}
LOSES_PREFECT = """
import os, sys
from tokenloom.cli import program
from tokenloom.corpus import duplicates
write = duplicates.write
def lose_and_write(*arguments):
    os.killpg(int(server), int(signal))
    return write(*arguments)
duplicates.write = lose_and_write
server, signal = sys.argv[1:]
sys.argv[1:] = ["train", "notes", "data", "--vocab-size", "500", "--store", "store"]
program()
"""


@pytest.mark.slow
def test_a_run_that_loses_prefect_ends_and_says_what_it_registered(prefect_home, tmp_path):
    """The server is frozen in one run, and killed in the next."""
    impatient = ONE_RETRY | {"PREFECT_API_REQUEST_TIMEOUT": "4"}
    with Stack(tmp_path) as own:
        own.start_prefect(PREFECT_HOME=prefect_home(tmp_path))
        server = own.processes["prefect"].popen.pid
        for how in (signal.SIGSTOP, signal.SIGKILL):
            os.killpg(server, signal.SIGCONT)
            wait_until(lambda: rest.get(f"{own.environment['PREFECT_API_URL']}/ready").is_success)
            write_jsonl(tmp_path / how.name / "data/a.jsonl", prose(200))
            done = subprocess.run(
                [sys.executable, "-c", LOSES_PREFECT, str(server), str(how.value)],
                cwd=tmp_path / how.name,
                env=os.environ | own.environment | impatient,
                capture_output=True,
                text=True,
                timeout=150,
            )
            assert done.returncode == 0, (how, done.stderr)
            assert "Registered notes@v1" in done.stdout, how
            assert "Prefect server stopped answering" in done.stdout, how


@pytest.mark.parametrize("after", ["plan", "register"])
def test_a_server_that_is_too_busy_loses_no_result(prefect_server, tmp_path, after):
    write_jsonl(tmp_path / "data/a.jsonl", prose(200))
    mark = tmp_path / "store/domains/notes" / ("runs" if after == "plan" else "versions")

    class Busy(Proxy):
        def answer(self):
            self.server.rate = int(mark.exists())
            self.forward()

        do_GET = do_PUT = do_POST = do_PATCH = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Busy) as server:
        server.upstream = httpx.URL(prefect_server).netloc.decode()
        server.requests, server.faults = [], []
        server.chance = SimpleNamespace(random=lambda: 0.5, choice=lambda _: 429)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = ONE_RETRY | {"PREFECT_API_URL": f"http://127.0.0.1:{server.server_port}/api"}
        result = command("train", "notes", "data", "--store", "store", "--json", cwd=tmp_path, **settings)
        server.shutdown()
    assert (result.status, 429 in server.faults) == (0, True), result.err
    assert (result.json["status"], result.json["warning_kinds"][-1]) == ("registered", "prefect_lost")
