"""Parts come in any order, from memory or from files, and the result is their concatenation."""

import random

import pytest
from support import flip_a_byte
from xxhash import xxh3_128_hexdigest

from tokenloom.ids import growing_file
from tokenloom.ids.checksums import FileSum
from tokenloom.ids.growing_file import GrowingFile

PARTS = {f"part-{number}": random.Random(number).randbytes(100 * (number != 3)) for number in range(10)}
WHOLE = b"".join(PARTS.values())


def sum_of(data):
    return FileSum(size=len(data), checksum=xxh3_128_hexdigest(data))


@pytest.mark.parametrize("seed", range(5))
def test_the_order_does_not_matter_and_little_waits_in_memory(store, monkeypatch, seed):
    monkeypatch.setattr(growing_file, "MOST_WAITING_BYTES", 150)
    store.initialise()
    growing, refused = GrowingFile(store, "growing", list(PARTS), {}), 0
    for name in random.Random(seed).sample(list(PARTS) * 2, 20):  # a task that is tried again brings its parts twice
        if not growing.offer(name, [PARTS[name][:30], PARTS[name][30:]]):
            store.put(name, PARTS[name])
            growing.add_files([name])
            refused += 1
    assert (growing.publish("whole"), store.get("whole"), refused > 0) == (sum_of(WHOLE), WHOLE, True)
    assert store.names("") == ["format.json", "growing", "whole"]


def test_an_interrupted_file_is_kept_up_to_its_first_damaged_part(store):
    store.put("growing", WHOLE[:850])
    flip_a_byte(f"{store.url}/growing")  # byte 425, of part 5
    growing = GrowingFile(store, "growing", list(PARTS), {name: sum_of(data) for name, data in PARTS.items()})
    assert growing.appended == set(list(PARTS)[:5])
    for name in list(PARTS)[5:]:
        growing.offer(name, [PARTS[name]])
    assert (growing.publish("whole"), store.get("whole")) == (sum_of(WHOLE), WHOLE)
