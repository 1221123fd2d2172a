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
    def __init__(self, job: TokenizeJob) -> None:
        self._job, bundle = job, job.bundle
        as_text = not job.order.parse_special
        self._encoder = Encoder(bundle, specials_as_text=as_text, in_bulk=True)
        self._judge = bundle.engine_without_specials if as_text else bundle.engine
        unparsed = {at: token["content"] for at, token in bundle.added.items() if token["special"] and as_text}
        self._unparsed, specials = list(unparsed.values()), unparsed.keys() - {bundle.unk_id}
        # In a byte-level model no merge leads to a special token, so only one that is a whole word can come from text.
        self._specials = [
            at
            for at in specials
            if not bundle.is_byte_level
            or at in self._judge.encode(bundle.added[at]["content"], add_special_tokens=False).ids
        ]

    def _prove(self, texts: Any, ids: RaggedArray) -> int:
        sizes = np.diff(string_buffers(texts)[1])
        short = np.flatnonzero(sizes <= _PROVED_BYTES)
        chosen = short[np.cumsum(sizes[short]) <= _PROVED_BYTES].tolist() or [int(sizes.argmin())]
        for at in chosen:
            text, ours = texts[at].as_py(), ids[at][self._job.bos is not None : None if self._job.eos is None else -1]
            if len(text) > _LONGEST_PROVED:
                text = text[:_PROVED_BYTES]
                ours = self._encoder.encode(pc.utf8_slice_codeunits(texts[at : at + 1], 0, _PROVED_BYTES))[0]
            if compat.ids(self._judge, [text], add_special_tokens=False) != [ours.tolist()]:
                raise CheckError(f"The ids of {text[:60]!r} differ from those of `tokenizers`, so the run was stopped.")
        return len(chosen)

    def _batches(self, unit: Unit, sums: Counter[str], accounts: list[FileStats]) -> Iterator[RaggedArray]:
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
        sums, accounts = Counter[str](), list[FileStats]()
        files = formats.write(self._job, unit, self._batches(unit, sums, accounts))
        receipt = UnitReceipt(**sums, files=files, accounts=tuple(accounts))
        self._job.out.write(receipt_name(unit), receipt)
        progress.advance(unit.text.size)
        return receipt


def encode(share: list[Unit], job: TokenizeJob) -> dict[str, UnitReceipt]:
    worker = job.workers[get_ident()] = job.workers.get(get_ident()) or _Worker(job)
    return {unit.name: worker.run(unit) for unit in share}
