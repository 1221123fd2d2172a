"""A claim that lasts while its holder keeps renewing it, so that a killed process holds nothing for long."""

import random
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from tokenloom.errors import DamageError, RefusedError, StorageError
from tokenloom.registry.runs import Heartbeat, heartbeat, is_dead
from tokenloom.storage.store import Store

_ATTEMPTS, _PAUSE_SECONDS = 5, 0.4


@contextmanager
def renewed(store: Store, name: str, nonce: str, silence: timedelta, lapsed: str) -> Iterator[Callable[[], None]]:
    """Keeps a heartbeat fresh, and removes it at the end. Gives a function that raises `lapsed` if it may have."""
    beaten, ended = time.time(), threading.Event()

    def is_held() -> bool:
        return time.time() - beaten < silence.total_seconds()

    def beat() -> None:
        nonlocal beaten
        while not ended.wait(silence.total_seconds() / 12) and is_held():
            with suppress(StorageError):
                store.write(name, heartbeat(nonce))
                beaten = time.time()

    def check() -> None:
        if not is_held():
            raise RefusedError(lapsed)

    (beating := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield check
    finally:
        ended.set()
        beating.join()
        if is_held():  # else it may be another's by now
            with suppress(StorageError):
                store.remove(name)


def _others(store: Store, folder: str, own: str, silence: timedelta) -> Iterator[Heartbeat]:
    for name in store.paths(folder) - {own}:
        with suppress(DamageError):
            if (found := store.read(name, Heartbeat)) and not is_dead(found, silence):
                yield found
                continue
        store.remove(name)


def claim(store: Store, folder: str, silence: timedelta) -> tuple[str, str] | Heartbeat:
    """The name and nonce of a claim that nobody else has; or else the heartbeat of its holder.

    Each claimant shows itself and then looks for others, which needs no atomic write. Two that meet both step back.
    """
    own = f"{folder}/{(nonce := secrets.token_hex(8))}.json"
    for _ in range(_ATTEMPTS):
        store.write(own, heartbeat(nonce))
        if not (other := next(_others(store, folder, own, silence), None)):
            return own, nonce
        store.remove(own)
        time.sleep(random.Random().uniform(0, _PAUSE_SECONDS))
    assert other is not None
    return other
