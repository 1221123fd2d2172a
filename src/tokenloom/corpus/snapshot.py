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

from tokenloom.corpus import ingest, shards
from tokenloom.corpus.cleaned import Account, check_source, empty_corpus, total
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


def _gather(store: Store, survey: Survey, index: int) -> tuple[list[Account], dict[str, ingest.Receipt], list[_Rows]]:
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
    return sorted(accounts, key=lambda account: account.name), used, rows


def _first_copies(rows: list[_Rows], ranks: list[int]) -> tuple[NDArray[np.intp], NDArray[np.uint64]]:
    """Where the copy of each document that stays is, among all rows, and its hash; in the order of the hashes.

    It is the copy in the source of the best rank, then in the first group by name, then in the oldest shard.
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


def build(store: Store, survey: Survey) -> Snapshot:
    sources = survey.sources
    gathered = [_gather(store, survey, index) for index in range(len(sources))]
    accounts = [account for found, _, _ in gathered for account in found]
    receipts = {name: receipt for _, used, _ in gathered for name, receipt in used.items()}
    rows = [each for _, _, found in gathered for each in found if each.live.any()]
    dropped = total(account.dropped for account in accounts)
    if not rows:
        raise empty_corpus(sources, dropped)

    by_weight = sorted(range(len(sources)), key=lambda index: -sources[index].weight)
    firsts, hashes = _first_copies(rows, [by_weight.index(index) for index in range(len(sources))])
    lengths = [len(each.sizes) for each in rows]
    stays = np.zeros(sum(lengths), bool)
    stays[firsts] = True
    limit = min(int(survey.holdout * 2**64), 2**64 - 1)
    if survey.holdout < 1 and int(hashes[-1, 0]) < limit:  # nothing would be left to train on
        limit = 0

    parts, kept_documents, kept_bytes, held_out = [], [0] * len(sources), [0] * len(sources), 0
    for each, kept in zip(rows, np.split(stays, np.cumsum(lengths)[:-1]), strict=True):
        is_held_out = each.hashes[:, 0] < np.uint64(limit)
        mask = np.zeros(len(each.live), bool)
        mask[each.live] = kept
        kept_documents[each.source] += int(kept.sum())
        kept_bytes[each.source] += int(each.sizes[kept].sum(dtype=np.int64))
        held_out += int((kept & is_held_out).sum())
        if kept.any():
            part = Part(
                shard=each.shard,
                source=each.source,
                rows=len(mask),
                kept=base64.b64encode(zlib.compress(np.packbits(mask).tobytes())).decode(),
                held_out=int(np.flatnonzero(each.live)[is_held_out].max(initial=-1)) + 1,
                training_bytes=int(each.sizes[kept & ~is_held_out].sum(dtype=np.int64)),
            )
            parts.append(part)

    weights = np.repeat([float(sources[each.source].weight) for each in rows], lengths)[firsts]
    corpus = Corpus(
        documents=len(firsts),
        bytes=sum(kept_bytes),
        dropped=total([dropped, {"duplicate": len(stays) - len(firsts)}]),
        read=sum(account.read for account in accounts),
        changed=total(account.changed for account in accounts),
        held_out=held_out,
        digest=key_of(hashlib.sha256(hashes.astype(">u8").tobytes() + weights.tobytes()).hexdigest(), held_out),
        fields=tuple(dict.fromkeys(field for account in accounts for field in account.fields)),
        rejects=tuple(receipt.rejects for receipt in receipts.values() if receipt.rejects),
    )
    files = tuple({account.fingerprint: account.name for account in found} for found, _, _ in gathered)
    summaries = tuple(
        SourceSummary(
            name=label,
            path=source.path,
            weight=source.weight,
            documents=kept_documents[index],
            bytes=kept_bytes[index],
            file_count=len(set(files[index].values())),
            fingerprint=key_of(sorted(files[index])),
            files={name: mark for mark, name in list(files[index].items())[:_LISTED_FILES]},
        )
        for index, (source, label) in enumerate(zip(sources, labels(sources), strict=True))
    )
    snapshot = Snapshot(
        key=survey.key, corpus=corpus, sources=summaries, parts=tuple(parts), receipts=tuple(receipts), files=files
    )
    store.write(path_of(snapshot.key), snapshot)
    return snapshot
