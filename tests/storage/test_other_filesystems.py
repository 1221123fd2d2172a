"""A store on SFTP, which has real folders and no atomic way to create a file."""

import asyncio
import threading
from pathlib import Path

import asyncssh
import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from support import prose, write_jsonl

import tokenloom
from tokenloom.storage.store import Store


@pytest.fixture
def sftp(tmp_path, monkeypatch):
    class Server(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, _, password):
            return password == "local-only"

    async def listen():
        keys = [asyncssh.generate_private_key("ssh-ed25519")]
        return await asyncssh.listen("127.0.0.1", 0, server_factory=Server, server_host_keys=keys, sftp_factory=True)

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(listen())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    monkeypatch.setitem(fsspec.config.conf, "sftp", dict(password="local-only", look_for_keys=False, allow_agent=False))
    yield f"sftp://me@127.0.0.1:{server.get_port()}{tmp_path}/far"
    loop.call_soon_threadsafe(server.close)


@pytest.mark.slow
def test_a_run_and_its_ids_on_sftp(sftp, direct, cli):
    local = direct(prose(300))
    write_jsonl("data/b.jsonl", prose(300)[:5])
    remote = tokenloom.run({"domain": "notes", "sources": "data"}, vocab_size=600, store=f"{sftp}/store", direct=True)
    assert (remote.digest, "store_for_one_writer" in remote.manifest.warning_kinds) == (local.digest, True)
    for out, store in (("ids", None), (f"{sftp}/ids", f"{sftp}/store")):
        tokenloom.tokenize("notes", out, on="data/a.jsonl", output_format="bin", store=store, direct=True)
    assert Path("far/ids/train.bin").read_bytes() == Path("ids/train.bin").read_bytes()
    for command in (["gc", "--delete"], ["verify"], ["status"]):
        assert cli(*command, "--store", f"{sftp}/store").status == 0


@pytest.fixture
def azure():
    """As adlfs does, it publishes a file that is closed, whatever `autocommit` says."""

    class Committing(MemoryFileSystem):
        protocol = "abfs"

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.replace("abfs://", "memory://"))

        def _open(self, path, mode="rb", autocommit=True, **options):
            return super()._open(path, mode, **options)

    fsspec.register_implementation("abfs", Committing, clobber=True)
    return "abfs://container/store"


@pytest.mark.parametrize("place", ["azure", pytest.param("sftp", marks=pytest.mark.slow)])
def test_a_write_that_fails_publishes_nothing(request, place):
    (store := Store.at(request.getfixturevalue(place))).put("a/b/old", b"whole")
    for name in ("a/b/old", "a/b/new"):
        with pytest.raises(tokenloom.InputError), store.writing(name) as file:
            file.write(b"half")
            raise tokenloom.InputError("stopped")
    assert (store.sizes("a"), store.get("a/b/old")) == ({"a/b/old": 5}, b"whole")
    assert (store.create("a/b/old", b"other"), store.create("c/new", b"first")) == (False, True)
