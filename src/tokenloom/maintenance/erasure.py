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
    """A planned change to one file of the store. Nothing happens until `apply` is called."""

    name: str
    apply: Callable[[], None]


def _live_files(snapshots: list[Snapshot], receipts: dict[str, Receipt]) -> dict[str, list[bool]]:
    """For each receipt, which of its files some snapshot still has."""
    live = {name: [False] * len(receipt.files) for name, receipt in receipts.items()}
    for snapshot in snapshots:
        present = {fingerprint for files in snapshot.files for fingerprint in files}
        for name in receipts.keys() & snapshot.receipts:
            live[name] = [
                was or account.fingerprint in present
                for was, account in zip(live[name], receipts[name].files, strict=True)
            ]
    return live


def _shards(
    store: Store,
    snapshots: list[Snapshot],
    receipts: dict[str, Receipt],
    live: dict[str, list[bool]],
    warnings: list[Notice],
) -> Iterator[Rewrite]:
    """Plans to blank the rows of shards that nothing needs.

    A row stays if a snapshot uses it, or if its file stays: a duplicate may be needed when its twin goes.
    """
    inputs: dict[str, set[int]] = defaultdict(set)
    parts: dict[str, list[Part]] = defaultdict(list)
    whole = {shard for name, receipt in receipts.items() if all(live[name]) for shard in receipt.shards}
    for name, receipt in receipts.items():
        for shard in receipt.shards:
            inputs[shard].update(np.flatnonzero(live[name]).tolist())
    for snapshot in snapshots:
        for part in (*snapshot.parts, *snapshot.near_copies):
            parts[part.shard].append(part)
    for shard in sorted({*inputs, *parts} - whole):
        path = shards.path_of(shard)
        if not verify.is_sound(store, path):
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
    """Plans to drop the bad records that came from files that have gone."""
    names: dict[str, set[str]] = defaultdict(set)
    for name, receipt in receipts.items():
        if receipt.rejects:
            accounts = zip(receipt.files, live[name], strict=True)
            names[receipt.rejects].update(account.name for account, stays in accounts if stays)

    def is_within(name: str, files: set[str]) -> bool:
        """Whether it is one of the files, or a member of one. A member of an archive is named after the archive."""
        return name in files or any(name[:end] in files for end, character in enumerate(name) if character == "/")

    of_snapshots = {name for snapshot in snapshots for name in snapshot.corpus.rejects}
    for rejects in sorted({*names, *of_snapshots}):
        data = store.get(rejects) or b""
        lines = data.splitlines(keepends=True)
        readable = lines if amendments.matches(store, rejects, data) else []
        kept = [line for line in readable if is_within(json.loads(line)["file"], names[rejects])]
        if len(kept) < len(lines):
            yield Rewrite(rejects, partial(amendments.amend, store, rejects, b"".join(kept)))


def of_corpus(
    store: Store, snapshots: list[Snapshot], receipts: dict[str, Receipt], warnings: list[Notice]
) -> Iterator[Rewrite]:
    """Plans to erase the text of files that have gone, given all the snapshots that stay and their receipts.

    Receipts are rewritten first, so that none promises a lost row.
    """
    live = _live_files(snapshots, receipts)
    for name, receipt in receipts.items():
        files = tuple(account if stays else _GONE for account, stays in zip(receipt.files, live[name], strict=True))
        if files != receipt.files:
            yield Rewrite(name, partial(store.write, name, receipt.model_copy(update={"files": files})))
    yield from _shards(store, snapshots, receipts, live, warnings)
    yield from _rejects(store, snapshots, receipts, live)


def _has_quotes(message: str) -> bool:
    return "'" in message or '"' in message


def of_runs(store: Store, recorded: list[Run]) -> Iterator[Rewrite]:
    """Plans to erase the error messages that may quote a document. `recorded` has the newest run first.

    The newest errors stay until a run succeeds, since someone must act on them.
    """
    succeeded_kinds = set()
    for run in recorded:
        if run.has_succeeded:
            succeeded_kinds.add(run.kind)
            continue
        is_superseded = run.kind in succeeded_kinds or "retrain" in succeeded_kinds
        if is_superseded and run.status == "failed" and run.error and _has_quotes(run.error.message):
            cleared = run.model_copy(update={"error": run.error.model_copy(update={"message": _ERASED_MESSAGE})})
            yield Rewrite(runs.path_of(run), partial(store.write, runs.path_of(run), cleared))
