import json
from pathlib import Path

import pytest
from stack import free_port
from support import files_in, prose

from tokenloom.config.credentials import Access, secrets_in
from tokenloom.config.sources import Source
from tokenloom.config.spec import Domain
from tokenloom.storage import retries


@pytest.mark.parametrize(
    "path",
    [
        "https://${WHO}:SECRET@host/a.txt",
        "https://SECRET@host/a.txt",
        "sftp://bob:p@SECRET@host/a.txt",
        "ftp://bob:a/SECRET@host/a.txt",
        "https://host/a.txt?day=${WHO}&token=SECRET",
        "https://host/a.txt?x=1&X-Amz-Signature=SECRET",
    ],
)
def test_a_secret_is_hidden_and_comes_back(path, monkeypatch):
    options = {"client_kwargs": {"aws_secret_access_key": "SECRET"}}
    source = Source.parse({"path": path, "storage_options": options})
    assert "SECRET" not in (source.model_dump_json() + repr(source)).replace("TOKENLOOM_SECRET", "")
    monkeypatch.setenv("WHO", "me")
    in_memory = Access.to(source.path, source.storage_options)
    for name, value in secrets_in(source).items():
        monkeypatch.setenv(name, value)
    stored = Source.model_validate_json(source.model_dump_json())
    access = Access.to(stored.path, stored.storage_options)
    assert (access.url, access.options, in_memory) == (path.replace("${WHO}", "me"), options, access)
    assert "SECRET" not in access.scrub(f"Cannot reach {access.url}").replace("TOKENLOOM_SECRET", "")


@pytest.mark.parametrize(
    "path",
    [
        "abfs://corpora@account.example/a",
        "s3://b/year=202?/month=01/*.parquet",
        "https://host:80/a@b.txt?download=true",
    ],
)
def test_ordinary_settings_are_no_secrets(path):
    source = Source(path=path, storage_options={"anon": True, "config_kwargs": {"signature_version": "s3v4"}})
    assert (source.path, secrets_in(source)) == (path, {})


def test_a_short_password_is_scrubbed_without_garbling_the_rest():
    access = Access.to("ftp://bob:a@host/data.txt", {})
    assert access.scrub(access.url) == "ftp://bob:***@host/data.txt"


def test_two_addresses_that_differ_only_in_their_secrets_stay_two():
    def paths(name, *keys):
        sources = [f"https://host/export?key={key}" for key in keys]
        return [source.path for source in Domain.parse({"domain": name, "sources": sources}).sources]

    assert len({*paths("a", "first", "second"), *paths("b", "first")}) == 3
    assert paths("a", "old") == paths("a", "rotated")


@pytest.mark.parametrize(
    "key",
    [
        "sources",
        "extends",
        "evaluate.sources",
        "evaluate.terms",
        "evaluate.parallel",
        "evaluate.baselines",
        "tokenizer.add_tokens_file",
        "tokenizer.chat_template",
    ],
)
def test_a_password_in_any_path_is_neither_printed_nor_stored(direct, cli, monkeypatch, key):
    monkeypatch.setattr(retries, "RETRY_SECONDS", ())
    direct(prose(200))
    section, _, name = key.rpartition(".")
    setting = {name: f"http://bob:hunter2@127.0.0.1:{free_port()}/a.txt?token=hunter2"}
    domain = {"domain": "notes", "sources": "data"} | ({section: setting} if section else setting)
    Path("notes.yaml").write_text(json.dumps(domain))
    result = cli("run", "notes.yaml", "--direct", "--json")
    assert result.status in (1, 2)
    assert "hunter2" not in result.out + result.err
    assert not [name for name, data in files_in("store").items() if b"hunter2" in data]
