"""The corpus of one run: which rows of which shards, after duplicates are dropped."""

import base64
import hashlib
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tokenloom.config.spec import Source
from tokenloom.corpus import ingest, shards
from tokenloom.corpus.reading import Account, check_source, empty_corpus, funnel_of
from tokenloom.corpus.survey import Survey, labels
from tokenloom.errors import StorageError
from tokenloom.storage.records import Record, key_of
from tokenloom.storage.store import Store
from tokenloom.storage.summaries import Corpus, SourceSummary

Mask = NDArray[np.bool_]
_LISTED_FILES = 100


class Part(Record):
    """One shard's share. Its first `held_out` rows, those with the lowest hashes, are held out."""

    shard: str
    source: int
    rows: int
    kept: str  # a bit a row, deflated, in base 64
    held_out: int
    training_bytes: int

    def mask(self, *, held_out: bool) -> Mask:
        bits = np.frombuffer(zlib.decompress(base64.b64decode(self.kept)), np.uint8)
        mask = np.unpackbits(bits, count=self.rows).astype(bool)
        mask[slice(self.held_out, None) if held_out else slice(self.held_out)] = False
        return mask

    @property
    def key(self) -> str:
        return key_of(self.shard, hashlib.sha256(self.mask(held_out=False).tobytes()).hexdigest())


class Snapshot(Record):
    key: str
    corpus: Corpus
    sources: tuple[SourceSummary, ...]
    parts: tuple[Part, ...]
    receipts: tuple[str, ...]
    files: tuple[dict[str, str], ...]  # for each source, the names of its files by their fingerprints

    @property
    def training_bytes(self) -> int:
        return sum(part.training_bytes for part in self.parts)


def path_of(key: str) -> str:
    return f"corpus/snapshots/{key}.json"


def load(store: Store, key: str) -> Snapshot:
    return store.need(path_of(key), Snapshot)


@dataclass(frozen=True)
class _Rows:
    """The rows of a shard whose files are still in the source."""

    shard: str
    source: int
    live: Mask
    hashes: NDArray[np.uint64]
    sizes: NDArray[np.int32]
    groups: Any


@dataclass(frozen=True)
class _Gathered:
    """What the store holds of one source's present files."""

    accounts: list[Account]
    receipts: dict[str, ingest.Receipt]
    rows: list[_Rows]

    @property
    def files(self) -> dict[str, str]:
        return {account.fingerprint: account.name for account in self.accounts}


def _gather(store: Store, survey: Survey, index: int) -> _Gathered:
    source = survey.sources[index]
    wanted = {file.fingerprint for file in survey.files[index]}
    receipts = ingest.read_receipts(store, source, survey.rules)
    # The newest receipt for a file wins, so that a forced run replaces a damaged shard.
    homes = {account.fingerprint: name for name, receipt in receipts.items() for account in receipt.files}
    if not wanted <= homes.keys():
        raise StorageError(f"Shards of {source.path} vanished from the store during the run. Run again.")
    accounts, used, rows = [], {}, []
    for name, receipt in receipts.items():
        is_live = np.array([it.fingerprint in wanted and homes[it.fingerprint] == name for it in receipt.files])
        if is_live.any():
            used[name] = receipt
            accounts += [account for account, live in zip(receipt.files, is_live, strict=True) if live]
            for shard in receipt.shards:
                table = shards.read_columns(store, shard, ["hash", "bytes", "input", "group"])
                live = is_live[table["input"].to_numpy()]
                groups = table["group"].filter(live) if source.group_by else None
                hashes, sizes = shards.hash_halves(table["hash"])[live], table["bytes"].to_numpy()[live]
                rows.append(_Rows(shard, index, live, hashes, sizes, groups))
    check_source(source, accounts)
    return _Gathered(sorted(accounts, key=lambda it: it.name), used, [each for each in rows if each.live.any()])


def _first_copies(rows: list[_Rows], ranks: list[int]) -> tuple[NDArray[np.intp], NDArray[np.uint64]]:
    """Chooses one copy of each document. Returns their places among all rows, and their hashes, sorted by hash.

    The copy that stays is in the source of the best rank, then in the first group by name, then in the oldest shard.
    """
    names = sorted(
        {name for each in rows if each.groups is not None for name in each.groups.unique().to_pylist() if name}
    )
    precedence = []
    for each in rows:
        group = np.zeros(len(each.sizes), np.int64)
        if each.groups is not None and names:
            group += pc.index_in(each.groups, pa.array(names)).fill_null(len(names)).to_numpy()
        precedence.append(group + (ranks[each.source] << 32))
    hashes = np.concatenate([each.hashes for each in rows])
    order = np.lexsort((np.concatenate(precedence), hashes[:, 1], hashes[:, 0]))
    hashes = hashes[order]
    is_first = np.r_[True, (hashes[1:] != hashes[:-1]).any(axis=1)]
    return order[is_first], hashes[is_first]


@dataclass(frozen=True)
class _Distinct:
    kept: list[Mask]  # for each shard, which of its live rows stay
    hashes: NDArray[np.uint64]  # of the documents that stay, sorted
    weights: NDArray[np.float64]  # in the same order


def _deduplicate(rows: list[_Rows], sources: tuple[Source, ...]) -> _Distinct:
    by_weight = sorted(range(len(sources)), key=lambda index: -sources[index].weight)
    firsts, hashes = _first_copies(rows, [by_weight.index(index) for index in range(len(sources))])
    lengths = [len(each.sizes) for each in rows]
    stays = np.zeros(sum(lengths), bool)
    stays[firsts] = True
    weights = np.repeat([float(sources[each.source].weight) for each in rows], lengths)[firsts]
    return _Distinct(np.split(stays, np.cumsum(lengths)[:-1]), hashes, weights)


def _holdout_limit(holdout: float, hashes: NDArray[np.uint64]) -> np.uint64:
    """A document is held out if its hash is below this. None is, if that would leave nothing to train on."""
    limit = min(int(holdout * 2**64), 2**64 - 1)
    return np.uint64(0 if holdout < 1 and int(hashes[-1, 0]) < limit else limit)


def _part(rows: _Rows, kept: Mask, limit: np.uint64) -> Part:
    is_held_out = rows.hashes[:, 0] < limit
    mask = np.zeros(len(rows.live), bool)
    mask[rows.live] = kept
    return Part(
        shard=rows.shard,
        source=rows.source,
        rows=len(mask),
        kept=base64.b64encode(zlib.compress(np.packbits(mask).tobytes())).decode(),
        held_out=int(np.flatnonzero(rows.live)[is_held_out].max(initial=-1)) + 1,
        training_bytes=int(rows.sizes[kept & ~is_held_out].sum(dtype=np.int64)),
    )


def _summarise_source(
    source: Source, label: str, files: dict[str, str], sizes: list[NDArray[np.int32]]
) -> SourceSummary:
    return SourceSummary(
        name=label,
        path=source.path,
        weight=source.weight,
        documents=sum(map(len, sizes)),
        bytes=sum(int(each.sum(dtype=np.int64)) for each in sizes),
        file_count=len(set(files.values())),
        fingerprint=key_of(sorted(files)),
        files={name: mark for mark, name in list(files.items())[:_LISTED_FILES]},
    )


def _summarise(gathered: list[_Gathered], distinct: _Distinct, limit: np.uint64, size: int) -> Corpus:
    accounts = [account for each in gathered for account in each.accounts]
    receipts = {name: receipt for each in gathered for name, receipt in each.receipts.items()}
    duplicates = sum(map(len, distinct.kept)) - len(distinct.hashes)
    held_out = int((distinct.hashes[:, 0] < limit).sum())
    content = hashlib.sha256(distinct.hashes.astype(">u8").tobytes() + distinct.weights.tobytes())
    return Corpus(
        **dict(funnel_of(accounts, len(distinct.hashes), size, duplicates)),
        held_out=held_out,
        digest=key_of(content.hexdigest(), held_out),
        rejects=tuple(receipt.rejects for receipt in receipts.values() if receipt.rejects),
    )


def build(store: Store, survey: Survey) -> Snapshot:
    """Gathers the rows of the present files, drops duplicates, holds documents out, and stores the result."""
    sources = survey.sources
    gathered = [_gather(store, survey, index) for index in range(len(sources))]
    if not (rows := [each for found in gathered for each in found.rows]):
        raise empty_corpus([source.path for source in sources], [it for found in gathered for it in found.accounts])
    distinct = _deduplicate(rows, sources)
    limit = _holdout_limit(survey.holdout, distinct.hashes)
    remaining = [(each, kept) for each, kept in zip(rows, distinct.kept, strict=True) if kept.any()]
    summaries = tuple(
        _summarise_source(source, label, found.files, [it.sizes[kept] for it, kept in remaining if it.source == index])
        for index, (source, label, found) in enumerate(zip(sources, labels(sources), gathered, strict=True))
    )
    snapshot = Snapshot(
        key=survey.key,
        corpus=_summarise(gathered, distinct, limit, sum(summary.bytes for summary in summaries)),
        sources=summaries,
        parts=tuple(_part(each, kept, limit) for each, kept in remaining),
        receipts=tuple(dict.fromkeys(name for found in gathered for name in found.receipts)),
        files=tuple(found.files for found in gathered),
    )
    store.write(path_of(snapshot.key), snapshot)
    return snapshot
