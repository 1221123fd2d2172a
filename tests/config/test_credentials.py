import pytest

from tokenloom.config.credentials import Access, conceal
from tokenloom.config.sources import Source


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
    source = Source(path=path, storage_options={"client_kwargs": {"aws_secret_access_key": "SECRET"}})
    hidden, variables = conceal(source, "label")
    assert "SECRET" not in hidden.model_dump_json().replace("TOKENLOOM_SECRET", "")
    for name, value in (variables | {"WHO": "me"}).items():
        monkeypatch.setenv(name, value)
    access = Access.to(hidden)
    assert (access.url, access.options) == (path.replace("${WHO}", "me"), source.storage_options)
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
    assert conceal(source, "label") == (source, {})


def test_a_short_password_is_scrubbed_without_garbling_the_rest():
    access = Access.to(Source(path="ftp://bob:a@host/data.txt"))
    assert access.scrub(access.url) == "ftp://bob:***@host/data.txt"
