"""Encodes units, and proves a sample of each against `tokenizers`."""

from collections import Counter
from collections.abc import Iterator
from threading import get_ident
from typing import Any

import numpy as np
import pyarrow.compute as pc

from tokenloom import progress, stopping
from tokenloom.corpus.arrow_buffers import string_buffers
from tokenloom.corpus.reading import FileStats
from tokenloom.counting.counter import holds_any
from tokenloom.counting.ragged import RaggedArray
from tokenloom.encoding.encoder import Encoder
from tokenloom.errors import CheckError
from tokenloom.ids import formats
from tokenloom.ids.folder import UnitReceipt, receipt_name
from tokenloom.ids.job import TokenizeJob, Unit
from tokenloom.tokenizer import compat

_PROVED_BYTES = 20_000  # of each unit; at least its first batch's shortest document
_LONGEST_PROVED = 2_000_000  # the library would take a hundred times this much memory


class _Worker:
    """One thread's encoder, with the engine from `tokenizers` that it is held to."""

    def __init__(self, job: TokenizeJob) -> None:
        self._job = job
        bundle = job.bundle
        as_text = not job.order.parse_special
        self._encoder = Encoder(bundle, specials_as_text=as_text, in_bulk=True)
        self._judge = bundle.engine_without_specials if as_text else bundle.engine
        unparsed = {}  # the special tokens that are read as plain text
        if as_text:
            unparsed = {token_id: token["content"] for token_id, token in bundle.added.items() if token["special"]}
        self._unparsed = list(unparsed.values())
        special_ids = unparsed.keys() - {bundle.unk_id}
        self._specials = [
            token_id for token_id in special_ids if self._can_come_from_text(token_id, unparsed[token_id])
        ]

    def _can_come_from_text(self, special_id: int, content: str) -> bool:
        """Whether the model can make this special token's id from plain text."""
        if not self._job.bundle.is_byte_level:
            return True
        # In a byte-level model no merge leads to a special token, so only one that is a whole word can come from text.
        return special_id in self._judge.encode(content, add_special_tokens=False).ids

    def _prove(self, texts: Any, ids: RaggedArray) -> int:
        """Holds the ids of some of a batch's documents to those of `tokenizers`. Returns how many were checked."""
        sizes = np.diff(string_buffers(texts)[1])
        short = np.flatnonzero(sizes <= _PROVED_BYTES)
        chosen = short[np.cumsum(sizes[short]) <= _PROVED_BYTES].tolist() or [int(sizes.argmin())]
        without_bos_and_eos = slice(0 if self._job.bos is None else 1, None if self._job.eos is None else -1)
        for row in chosen:
            text = texts[row].as_py()
            ours = ids[row][without_bos_and_eos]
            if len(text) > _LONGEST_PROVED:
                text = text[:_PROVED_BYTES]
                ours = self._encoder.encode(pc.utf8_slice_codeunits(texts[row : row + 1], 0, _PROVED_BYTES))[0]
            if compat.ids(self._judge, [text], add_special_tokens=False) != [ours.tolist()]:
                raise CheckError(f"The ids of {text[:60]!r} differ from those of `tokenizers`, so the run was stopped.")
        return len(chosen)

    def _batches(self, unit: Unit, sums: Counter[str], accounts: list[FileStats]) -> Iterator[RaggedArray]:
        """Yields a unit's ids batch by batch, and adds its figures to `sums` and its files to `accounts`."""
        for texts in filter(len, unit.text.read(accounts)):
            stopping.check()
            plain = self._encoder.encode(texts)
            ids = plain.between(self._job.bos, self._job.eos, self._job.dtype)
            if self._specials:
                sums["specials"] += int(np.isin(plain.values, self._specials).sum())
            if self._unparsed:
                sums["with_specials"] += holds_any(texts, self._unparsed).true_count
            if not sums["proved"]:
                sums["proved"] = self._prove(texts, ids)
            sums.update(documents=len(texts), tokens=len(ids.values), bytes=len(string_buffers(texts)[0]))
            yield ids

    def run(self, unit: Unit) -> UnitReceipt:
        """Encodes and stores one unit, and then writes its receipt."""
        sums: Counter[str] = Counter()
        accounts: list[FileStats] = []
        files = formats.write(self._job, unit, self._batches(unit, sums, accounts))
        receipt = UnitReceipt(**sums, files=files, accounts=tuple(accounts))
        self._job.out.write(receipt_name(unit), receipt)
        progress.advance(unit.text.size)
        return receipt


def encode(share: list[Unit], job: TokenizeJob) -> dict[str, UnitReceipt]:
    """Encodes and stores some units with this thread's worker. Returns their receipts, by name."""
    thread = get_ident()
    if thread not in job.workers:
        job.workers[thread] = _Worker(job)
    worker = job.workers[thread]
    return {unit.name: worker.run(unit) for unit in share}
