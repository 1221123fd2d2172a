import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from support import prose

import tokenloom
from tokenloom.ids import encoding
from tokenloom.records.base import now
from tokenloom.registry import leases
from tokenloom.storage.store import Store


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.slow)])
def out(request, tmp_path):
    return (
        f"s3://tokenloom/{tmp_path.name}"
        if request.param == "s3" and request.getfixturevalue("s3")
        else str(tmp_path / "ids")
    )


def test_a_second_run_into_a_folder_is_refused(three, out, monkeypatch):
    began, may_go_on, encode = threading.Event(), threading.Event(), encoding.encode
    monkeypatch.setattr(
        encoding, "encode", lambda *arguments: (began.set(), may_go_on.wait(30), encode(*arguments))[-1]
    )
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(tokenloom.tokenize, "notes@v1", out, direct=True)
        assert began.wait(30)
        with pytest.raises(tokenloom.InputError, match="Another tokenize is writing"):
            tokenloom.tokenize("notes@v2", out, direct=True)
        may_go_on.set()
    assert first.result().digest == three[0].digest
    assert tokenloom.tokenize("notes@v2", out, direct=True).digest == three[1].digest
    assert not Store.at(out).sizes(".tokenize")


def test_of_claims_at_the_same_moment_exactly_one_holds(out):
    together, all_have_tried = threading.Barrier(3), threading.Barrier(3)

    def claim(_):
        together.wait()
        try:
            with leases.Lock(Store.at(out), "writers", timedelta(minutes=2)).held(lambda _: "taken", "lapsed"):
                all_have_tried.wait()
                return True
        except tokenloom.InputError:
            all_have_tried.wait()
            return False

    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(claim, range(3))) == 1


def test_a_holder_that_was_held_up_learns_that_its_lock_may_be_gone(tmp_path, monkeypatch):
    later = time.time() + 121
    with leases.Lock(Store.at(tmp_path), "writers", timedelta(minutes=2)).held(lambda _: "taken", "lapsed") as check:
        check()
        monkeypatch.setattr(leases.time, "time", lambda: later)
        with pytest.raises(tokenloom.InputError, match="lapsed"):
            check()


def test_a_run_that_was_killed_on_another_machine_holds_nothing_for_long(direct, out):
    direct(prose(300))
    silent = leases.Holder(updated=now() - timedelta(minutes=3), host="elsewhere/1", process=1)
    Store.at(out).write(".tokenize/writers/a.json", silent)
    assert tokenloom.tokenize("notes", out, direct=True).encoded
