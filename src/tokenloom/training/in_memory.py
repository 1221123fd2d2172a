"""`tokenloom.train`: the flow's counter and trainers on all the text, with no store, cleaning or hold-out."""

import os
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, cycle
from threading import Lock
from typing import Any

import pyarrow as pa

from tokenloom.config.spec import Recipe, Source
from tokenloom.corpus.documents import BATCH_CHARACTERS, Bad, Dropped
from tokenloom.corpus.listing import Files
from tokenloom.corpus.sample import Document, Reservoir
from tokenloom.counting.counter import WordCounter
from tokenloom.counting.pipeline import Pipeline
from tokenloom.counting.table import Counts
from tokenloom.errors import InputError
from tokenloom.machine import cores
from tokenloom.registry.names import find_tokenizer
from tokenloom.storage.store import Store, StoreArgument, absolute
from tokenloom.tokenizer.light import Tokenizer
from tokenloom.training import superword, trainer
from tokenloom.training.job import Job
from tokenloom.training.setup import Setup

Path = str | os.PathLike[str]
Taker = Callable[[Any], None]  # counts an Arrow array of texts; each is used by one thread at a time
_PART_BYTES = 16 << 20
_SINGULAR = {"special_token": "special_tokens", "add_token": "add_tokens"}  # as the command line has them


def _array(texts: list[str], where: str) -> Any:
    try:
        return pa.array(texts, pa.large_string())
    except UnicodeEncodeError:
        raise InputError(f"{where}: a text holds half of a surrogate pair, which is no character.") from None


def _from_texts(texts: Iterable[str | None]) -> Iterator[Any]:
    if isinstance(texts, str | bytes | Mapping) or hasattr(texts, "columns"):
        raise InputError(
            f"texts must be an iterable of strings, not a {type(texts).__name__}. Pass a list or a column."
        )
    batch: list[str] = []
    size = empty = 0
    for row, text in enumerate(texts):
        if isinstance(text, str):
            batch.append(text)
            if (size := size + len(text) + 8) > BATCH_CHARACTERS:
                yield _array(batch, f"texts, rows up to {row}")
                batch, size = [], 0
        elif text is None or str(text) in ("nan", "<NA>"):
            empty += 1
        else:
            raise InputError(f"texts, row {row}: a {type(text).__name__} is not a string. Pass the text's column.")
    if empty:
        warnings.warn(f"{empty:,} empty cells among the texts were skipped.", stacklevel=2)
    yield _array(batch, "texts")


def _from_files(source: Source, skipped: list[str]) -> Iterator[Iterator[Any]]:
    files = Files(source)

    def arrays(part: Any) -> Iterator[Any]:
        for name, batch in files.read(part):
            if not isinstance(batch.entries, list):
                skipped.extend(["empty"] * batch.entries.null_count)
                yield batch.entries.drop_null()
                continue
            texts = batch.entries
            if set(map(type, texts)) != {str}:
                for entry, line in zip(texts, batch.lines, strict=True):
                    if isinstance(entry, Bad):
                        raise InputError(f"{name}, line {line}: {entry.problem}.")
                skipped.extend(entry.reason for entry in texts if isinstance(entry, Dropped))
                texts = [entry for entry in texts if isinstance(entry, str)]
            yield _array(texts, name)

    return (arrays(part) for file in files.listed() for part in files.parts(file, _PART_BYTES))


def _share_streams(streams: list[Iterator[Any]], takers: list[Taker]) -> None:
    """Each thread starts on a stream of its own, and then helps with those that others have not finished."""
    locks, unclaimed, failed = [Lock() for _ in streams], iter(range(len(streams))), list[bool]()

    def next_of(index: int) -> Any:
        with locks[index]:
            return None if failed else next(streams[index], None)

    def work(take: Taker) -> None:
        try:
            for index in chain(unclaimed, range(len(streams))):
                while (texts := next_of(index)) is not None:
                    take(texts)
        except BaseException:
            failed.append(True)
            raise

    with ThreadPoolExecutor(len(takers)) as pool:
        others = [pool.submit(work, take) for take in takers[1:]]
        work(takers[0])
        for other in others:
            other.result()


def _hand_out(stream: Iterator[Any], takers: list[Taker]) -> None:
    """The caller's iterator is advanced on the caller's thread alone, as a database's cursor requires."""
    with ThreadPoolExecutor(len(takers)) as pool:
        busy: deque[Future[None]] = deque()
        for texts, take in zip(stream, cycle(takers), strict=False):
            if len(busy) == len(takers):
                busy.popleft().result()
            busy.append(pool.submit(take, texts))
        for future in busy:
            future.result()


def _count(feed: Callable[[list[Taker]], None], pipeline: Pipeline, reservoir: Reservoir | None) -> Counts:
    def take(counter: WordCounter, texts: Any) -> None:
        counter.add(texts)
        if reservoir:
            reservoir.add(Document(text) for text in texts.to_pylist() if text)

    counters = [WordCounter(pipeline) for _ in range(cores())]
    feed([partial(take, counter) for counter in counters])
    pa.default_memory_pool().release_unused()
    while len(counters) > 1:
        counters[0].absorb(counters.pop())
    return counters[0].finish()


def train(
    *,
    files: Path | Iterable[Path] | None = None,
    texts: Iterable[str | None] | None = None,
    text: str | Sequence[str] = (),
    split: str | None = None,
    encoding: str | None = None,
    store: StoreArgument = None,
    **recipe: Any,
) -> Tokenizer:
    """Train on `files` (read as `text`, `split` and `encoding` say) or on `texts`.

    The other keywords are those of a domain file's `tokenizer` section, such as `vocab_size`.
    `store` is only where a `base` that is a reference is looked up.
    """
    options = {_SINGULAR.get(name, name): value for name, value in recipe.items()}
    named_base = options.get("base")
    parsed = Recipe.parse({**options, "base": named_base and os.fspath(named_base)})
    if parsed.continue_from:
        raise InputError("continue_from needs a domain. Pass that version as the base.")
    if (files is None) == (texts is None) and (parsed.needs_corpus or files is not None):
        raise InputError("Give either files or texts.")
    setup = Setup(parsed, find_tokenizer(named_base, Store.at(store)).bundle if named_base else None)
    streams: list[Iterator[Any]] = []
    skipped: list[str] = []
    for path in [files] if isinstance(files, str | os.PathLike) else files or ():
        reading = {"text": text, "split": split, "encoding": encoding}
        streams += _from_files(Source.parse({"path": absolute(os.fspath(path)), **reading}), skipped)
    reservoir = Reservoir(superword.SAMPLE_BYTES)
    feed = partial(_share_streams, streams) if texts is None else partial(_hand_out, _from_texts(texts))
    counts = _count(feed, setup.blueprint.pipeline, reservoir if parsed.algorithm == "superword" else None)
    trained = trainer.train(Job.of(setup, counts, reservoir.documents))
    counted = (f"{count:,} records were skipped as {reason}." for reason, count in Counter(skipped).items())
    for warning in (*counted, *trained.warnings):
        warnings.warn(warning, stacklevel=2)
    return Tokenizer(trained.bundle)
