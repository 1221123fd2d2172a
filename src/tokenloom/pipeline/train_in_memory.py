"""`tokenloom.train`: the flow's counter and trainers on all the text, with no store, cleaning or hold-out."""

import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from itertools import chain, cycle
from statistics import median
from threading import Lock
from typing import Any

import pyarrow as pa

from tokenloom.config.domain_file import recipe_keywords
from tokenloom.config.recipe import Recipe, check_groups
from tokenloom.config.sources import Source
from tokenloom.config.spec import Execution
from tokenloom.corpus.arrow_buffers import arrow_on_system_allocator
from tokenloom.corpus.documents import Batch
from tokenloom.corpus.in_memory import InMemoryTexts
from tokenloom.corpus.listing import SourceFile, listed_together
from tokenloom.corpus.reading import Documents, Reader, check_owners, total, warnings_of
from tokenloom.corpus.sample import Document, Reservoir
from tokenloom.counting import stored_counts
from tokenloom.counting.counts import summed
from tokenloom.counting.stored_counts import WEIGHT_UNIT, Tally, TrainingTables, WeightedTable
from tokenloom.errors import InputError
from tokenloom.evaluation.same_as_base import BaseChange, same_as_base
from tokenloom.machine import release_memory
from tokenloom.notices import Notice
from tokenloom.pipeline.executor import Executor
from tokenloom.pipeline.sums import SumTree, training_words
from tokenloom.reporting import wording
from tokenloom.storage.retries import resumed
from tokenloom.storage.store import Store, StoreArgument
from tokenloom.tokenizer import auto
from tokenloom.tokenizer.bundle import Bundle
from tokenloom.training import memory, recipe_checks, superword, trainer
from tokenloom.training.job import TrainingJob
from tokenloom.training.prepared_recipe import PreparedRecipe, find_base, with_files_read
from tokenloom.training.selection import Selection, TrainingWords

Taker = Callable[[Documents], None]  # each is used by one thread at a time
_PART_BYTES = 16 << 20
_SPILL_BYTES = 32_000_000  # of text, after which a thread frees memory, and under a bound its tables too


def _share_streams(streams: list[Iterator[Any]], executor: Executor, takers: list[Taker]) -> None:
    """Each thread starts on a stream of its own, and then helps with those that others have not finished.

    With a share of the files for each, as in a run, one compressed file would leave all threads but one idle.
    """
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

    others = [executor.start(work, take) for take in takers[1:]]
    work(takers[0])
    for other in others:
        other.result()


def _read_files(streams: list[tuple[Iterator[Any], SourceFile]], executor: Executor, takers: list[Taker]) -> None:
    """A Parquet page is held whole. So large ones are read one at a time, and first, while the tables are small."""
    usual = median(part.size for _, part in streams) if streams else 0
    for stream, part in streams:
        if part.row_groups and part.size > 1.5 * usual:
            _share_streams([stream], executor, takers)
    _share_streams([stream for stream, _ in streams], executor, takers)


def _hand_out(stream: Iterator[Any], executor: Executor, takers: list[Taker]) -> None:
    """The caller's iterator is advanced on the caller's thread alone, as a database's cursor requires."""
    busy: deque[Future[None]] = deque()
    for texts, take in zip(stream, cycle(takers), strict=False):
        if len(busy) == len(takers):
            busy.popleft().result()
        busy.append(executor.start(take, texts))
    for future in busy:
        future.result()


class _ThreadTables:
    """What one thread has counted. Given a store, it moves its tables there whenever they may have grown large."""

    def __init__(self, setup: PreparedRecipe, reservoir: Reservoir | None, spill: Store | None, name: str) -> None:
        self._kind, self._reservoir, self._spill, self._name = setup.table, reservoir, spill, name
        self.tally, self._bytes = Tally([self._kind]), 0
        self.spilled: dict[str, int] = {}  # its files, with their sizes

    def take(self, documents: Documents) -> None:
        groups = documents.groups or [None] * len(documents.texts) if self.tally.needs_groups else None
        owners = documents.owners_or_own() if self.tally.needs_owners else None
        self.tally.add(documents.texts, owners, groups and pa.array(groups, pa.string()))
        if self._reservoir:
            whose = cycle([0]) if owners is None else owners.tolist()
            labelled = zip(documents.texts.to_pylist(), groups or cycle([None]), whose, strict=False)
            self._reservoir.add(Document(text, group=group, owner=owner) for text, group, owner in labelled if text)
        self._bytes += documents.texts.nbytes
        if self._bytes > _SPILL_BYTES:
            self._bytes = 0
            if self._spill:
                self.move_to(self._spill)
            release_memory()

    def move_to(self, store: Store) -> None:
        name = f"{self._name}-{len(self.spilled)}"
        self.spilled[name] = stored_counts.write(store, name, self.tally.finish()[0])
        self.tally = Tally([self._kind])


def _in_memory(threads: list[_ThreadTables], setup: PreparedRecipe, executor: Executor) -> TrainingWords:
    finished = executor.map(Tally.finish, [thread.tally for thread in threads])
    release_memory()
    # In thousandths, as a run's sums are. Each thread's table is freed once it is added.
    words = summed((tables.pop(), WEIGHT_UNIT) for tables in finished)
    selection = Selection(setup, words.groups)
    memory.check(setup, parts := [selection.of(words)])
    return selection.finish(parts)


def _through_files(
    threads: list[_ThreadTables], setup: PreparedRecipe, store: Store, executor: Executor
) -> TrainingWords:
    for spilling in [executor.start(thread.move_to, store) for thread in threads]:
        spilling.result()
    sizes = {name: size for thread in threads for name, size in thread.spilled.items()}
    words = SumTree(executor, store, sizes).top_of([WeightedTable(name, WEIGHT_UNIT) for name in sizes])
    return training_words(executor, store, TrainingTables(words, sizes), setup)


def _count(
    feed: Callable[[Executor, list[Taker]], None], setup: PreparedRecipe
) -> tuple[TrainingWords, Reservoir | None]:
    is_superword = setup.blueprint.algorithm == "superword"
    needs_sample = is_superword or setup.recipe.pattern or (setup.base and setup.base.sentencepiece_file)
    budget = superword.SAMPLE_BYTES if is_superword else recipe_checks.SAMPLE_BYTES
    reservoir = Reservoir(budget) if needs_sample else None
    with arrow_on_system_allocator(), ExitStack() as stack:
        spill = Store(stack.enter_context(tempfile.TemporaryDirectory())) if setup.recipe.max_distinct_mb else None
        executor = Executor()
        stack.enter_context(executor.working(Execution()))
        threads = [_ThreadTables(setup, reservoir, spill, str(number)) for number in range(executor.workers)]
        feed(executor, [thread.take for thread in threads])
        words = _through_files(threads, setup, spill, executor) if spill else _in_memory(threads, setup, executor)
        return words, reservoir


def _recipe(given: Mapping[str, Any]) -> Recipe:
    recipe = with_files_read(Recipe.parse(recipe_keywords(given)))
    if recipe.continue_from:
        raise InputError("continue_from needs a domain. Pass that version as the base.")
    return recipe


def train(
    sources: Sequence[Source] | None, texts: InMemoryTexts | None, options: Mapping[str, Any], store: StoreArgument
) -> tuple[Bundle, list[Notice]]:
    """Returns the tokenizer and its warnings."""
    recipe = _recipe(options)
    if (sources is None) == (texts is None) and (recipe.needs_corpus or sources is not None):
        raise InputError("Give either files or texts.")
    check_groups(recipe, [texts.source] if texts else sources or ())
    base = find_base(recipe, Store.at(store))
    setup = PreparedRecipe(recipe, base.bundle if base else None)
    readers: list[tuple[Reader, SourceFile | None]] = []

    def stream(source: Source, batches: Iterable[tuple[str, Batch]], file: SourceFile | None = None) -> Iterator[Any]:
        readers.append((reader := Reader(source, None), file))
        return reader.read(batches)

    if texts is None:
        found = listed_together([source.for_training() for source in sources or ()], Store.at(store).url)
        listed = [(files, file) for files, in_source in found for file in in_source]
        parts = [(files, part) for files, file in listed for part in files.row_groups(file, _PART_BYTES)]
        streams = [(stream(files.source, resumed(partial(files.read, it)), it), it) for files, it in parts]
        feed = partial(_read_files, streams)
    else:
        feed = partial(_hand_out, stream(texts.source, texts))
    words, reservoir = _count(feed, setup)
    accounts = [reader.account(file) for reader, file in readers]
    check_owners(zip((reader.source for reader, _ in readers), accounts, strict=True))
    trained = trainer.train(TrainingJob.of(setup, words, lambda _: reservoir.documents() if reservoir else []))
    warnings = [*(base.warnings if base else ()), *words.warnings, *trained.warnings, *trained.advice]
    if words.summary and words.threshold:
        warnings.append(Notice("words_sampled", f"Training {wording.sampled_words(words.summary)}."))
    if base and base.original and recipe.mode != "retrain":
        change = BaseChange(recipe, base.bundle, base.original)
        warnings += same_as_base(auto.load(trained.bundle.files), trained.bundle, change, ())
    skipped = [
        f"{count:,} records were skipped as {reason}."
        if texts is None or reason != "empty"
        else f"{count:,} empty cells were skipped."
        for reason, count in total(account.dropped for account in accounts).items()
    ]
    return trained.bundle, [
        *(Notice("records_skipped", text) for text in skipped),
        *warnings_of(accounts),
        *warnings,
    ]
