"""Takes the text of files that have gone out of the shards, rejects and records that must stay."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from tokenloom.corpus import shards
from tokenloom.corpus.ingest import Receipt
from tokenloom.corpus.reading import FileStats
from tokenloom.corpus.snapshot import Part, Snapshot
from tokenloom.maintenance import verify
from tokenloom.notices import Notice
from tokenloom.records.manifest import Run
from tokenloom.registry import runs
from tokenloom.storage import amendments
from tokenloom.storage.store import Store

# It holds a file's place, since a shard's rows name their file by its index.
_GONE = FileStats(name="", fingerprint="", size=0, read=0, dropped={}, changed={}, fields={})
_ERASED_MESSAGE = "The message quoted text, and was erased."


@dataclass(frozen=True)
class Rewrite:
    name: str
    apply: Callable[[], None]


def _live_files(snapshots: list[Snapshot], receipts: dict[str, Receipt]) -> dict[str, list[bool]]:
    """For each receipt, which of its files some snapshot still has."""
    live = {name: [False] * len(receipt.files) for name, receipt in receipts.items()}
    for taken in snapshots:
        present = {fingerprint for files in taken.files for fingerprint in files}
        for name in receipts.keys() & taken.receipts:
            live[name] = [
                was or it.fingerprint in present for was, it in zip(live[name], receipts[name].files, strict=True)
            ]
    return live


def _shards(
    store: Store,
    snapshots: list[Snapshot],
    receipts: dict[str, Receipt],
    live: dict[str, list[bool]],
    warnings: list[Notice],
) -> Iterator[Rewrite]:
    """A row stays if a snapshot uses it, or if its file stays: a duplicate may be needed when its twin goes."""
    inputs: dict[str, set[int]] = defaultdict(set)
    parts: dict[str, list[Part]] = defaultdict(list)
    whole = {shard for name, receipt in receipts.items() if all(live[name]) for shard in receipt.shards}
    for name, receipt in receipts.items():
        for shard in receipt.shards:
            inputs[shard].update(np.flatnonzero(live[name]).tolist())
    for part in (part for taken in snapshots for part in (*taken.parts, *taken.near_copies)):
        parts[part.shard].append(part)
    for shard in sorted({*inputs, *parts} - whole):
        if not verify.is_sound(store, path := shards.path_of(shard)):
            if store.has(path):
                message = f"{path} is damaged, so no text can be taken out of it. To erase it, delete it."
                warnings.append(Notice("damaged_shard", message))
            continue
        table = shards.read_columns(store, shard, ["input", "bytes"])
        kept = np.isin(table["input"].to_numpy(), list(inputs[shard]))
        for part in parts[shard]:
            kept |= part.all_rows
        if table["bytes"].to_numpy()[~kept].any():
            yield Rewrite(path, partial(shards.blank, store, shard, kept))


def _rejects(
    store: Store, snapshots: list[Snapshot], receipts: dict[str, Receipt], live: dict[str, list[bool]]
) -> Iterator[Rewrite]:
    names: dict[str, set[str]] = defaultdict(set)
    for name, receipt in receipts.items():
        if receipt.rejects:
            names[receipt.rejects].update(it.name for it, stays in zip(receipt.files, live[name], strict=True) if stays)

    def is_within(name: str, files: set[str]) -> bool:
        """A member of an archive is named after the archive."""
        return name in files or any(name[:at] in files for at, character in enumerate(name) if character == "/")

    for rejects in sorted({*names, *(name for taken in snapshots for name in taken.corpus.rejects)}):
        lines = (data := store.get(rejects) or b"").splitlines(keepends=True)
        readable = lines if amendments.matches(store, rejects, data) else []
        kept = [line for line in readable if is_within(json.loads(line)["file"], names[rejects])]
        if len(kept) < len(lines):
            yield Rewrite(rejects, partial(amendments.amend, store, rejects, b"".join(kept)))


def of_corpus(
    store: Store, snapshots: list[Snapshot], receipts: dict[str, Receipt], warnings: list[Notice]
) -> Iterator[Rewrite]:
    """For all the snapshots that stay, and their receipts. Receipts come first, so none promises a lost row."""
    live = _live_files(snapshots, receipts)
    for name, receipt in receipts.items():
        files = tuple(account if stays else _GONE for account, stays in zip(receipt.files, live[name], strict=True))
        if files != receipt.files:
            yield Rewrite(name, partial(store.write, name, receipt.model_copy(update={"files": files})))
    yield from _shards(store, snapshots, receipts, live, warnings)
    yield from _rejects(store, snapshots, receipts, live)


def of_runs(store: Store, recorded: list[Run]) -> Iterator[Rewrite]:
    """An error may quote a document. The newest stay until a run succeeds, since someone must act on them."""
    succeeded = set()  # the kinds
    for run in recorded:
        if run.has_succeeded:
            succeeded.add(run.kind)
        elif (
            {run.kind, "retrain"} & succeeded
            and run.status == "failed"
            and run.error
            and {"'", '"'} & set(run.error.message)
        ):
            cleared = run.model_copy(update={"error": run.error.model_copy(update={"message": _ERASED_MESSAGE})})
            yield Rewrite(runs.path_of(run), partial(store.write, runs.path_of(run), cleared))
