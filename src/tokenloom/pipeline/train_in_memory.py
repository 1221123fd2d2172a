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
from tokenloom.corpus.listing import Files, SourceFile, listed_together
from tokenloom.corpus.reading import Documents, FileStats, Reader, check_owners, total, warnings_of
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

Taker = Callable[[Documents], None]  # counts documents; each is used by one thread at a time
Feed = Callable[[Executor, list[Taker]], None]  # passes all the documents to the takers
_PART_BYTES = 16 << 20
_SPILL_BYTES = 32_000_000  # of text, after which a thread frees memory, and under a bound its tables too


def _share_streams(streams: list[Iterator[Any]], executor: Executor, takers: list[Taker]) -> None:
    """Passes the streams' documents to the takers, on a thread for each taker.

    Each thread starts on a stream of its own, and then helps with those that others have not finished.
    With a share of the files for each, as in a run, one compressed file would leave all threads but one idle.
    """
    locks = [Lock() for _ in streams]
    unclaimed = iter(range(len(streams)))
    has_failed = False

    def next_of(index: int) -> Any:
        with locks[index]:
            return None if has_failed else next(streams[index], None)

    def work(take: Taker) -> None:
        nonlocal has_failed
        try:
            for index in chain(unclaimed, range(len(streams))):
                while (texts := next_of(index)) is not None:
                    take(texts)
        except BaseException:
            has_failed = True
            raise

    others = [executor.start(work, take) for take in takers[1:]]
    work(takers[0])
    for other in others:
        other.result()


def _read_files(streams: list[tuple[Iterator[Any], SourceFile]], executor: Executor, takers: list[Taker]) -> None:
    """Passes the files' documents to the takers.

    A Parquet page is held whole. So large ones are read one at a time, and first, while the tables are small.
    """
    median_size = median(part.size for _, part in streams) if streams else 0
    for stream, part in streams:
        if part.row_groups and part.size > 1.5 * median_size:
            _share_streams([stream], executor, takers)
    _share_streams([stream for stream, _ in streams], executor, takers)


def _hand_out(stream: Iterator[Any], executor: Executor, takers: list[Taker]) -> None:
    """Passes one stream's documents to the takers in turn.

    The caller's iterator is advanced on the caller's thread alone, as a database's cursor requires.
    """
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
        self._kind = setup.table
        self._reservoir = reservoir
        self._spill = spill
        self._name = name
        self._bytes = 0  # of text, since memory was last freed
        self.tally = Tally([self._kind])
        self.spilled: dict[str, int] = {}  # its files, with their sizes

    def take(self, documents: Documents) -> None:
        """Counts the documents' words, and offers the documents to the sample."""
        groups = None
        if self.tally.needs_groups:
            groups = documents.groups or [None] * len(documents.texts)
        owners = documents.owners_or_own() if self.tally.needs_owners else None
        self.tally.add(documents.texts, owners, pa.array(groups, pa.string()) if groups else groups)
        if self._reservoir:
            owner_labels = cycle([0]) if owners is None else owners.tolist()
            group_labels = groups or cycle([None])
            labelled = zip(documents.texts.to_pylist(), group_labels, owner_labels, strict=False)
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


def _sum_in_memory(threads: list[_ThreadTables], setup: PreparedRecipe, executor: Executor) -> TrainingWords:
    finished = executor.map(Tally.finish, [thread.tally for thread in threads])
    release_memory()
    # In thousandths, as a run's sums are. Each thread's table is freed once it is added.
    words = summed((tables.pop(), WEIGHT_UNIT) for tables in finished)
    selection = Selection(setup, words.groups)
    parts = [selection.of(words)]
    memory.check(setup, parts)
    return selection.finish(parts)


def _sum_through_files(
    threads: list[_ThreadTables], setup: PreparedRecipe, store: Store, executor: Executor
) -> TrainingWords:
    for spilling in [executor.start(thread.move_to, store) for thread in threads]:
        spilling.result()
    sizes = {name: size for thread in threads for name, size in thread.spilled.items()}
    words = SumTree(executor, store, sizes).top_of([WeightedTable(name, WEIGHT_UNIT) for name in sizes])
    return training_words(executor, store, TrainingTables(words, sizes), setup)


def _reservoir_for(setup: PreparedRecipe) -> Reservoir | None:
    """Makes a reservoir for a sample of the documents, if the recipe needs text as well as counts."""
    if setup.blueprint.algorithm == "superword":
        return Reservoir(superword.SAMPLE_BYTES)
    if setup.recipe.pattern or (setup.base and setup.base.sentencepiece_file):
        return Reservoir(recipe_checks.SAMPLE_BYTES)
    return None


def _count(feed: Feed, setup: PreparedRecipe) -> tuple[TrainingWords, Reservoir | None]:
    """Counts the words of all the documents, and samples the documents if the recipe needs that."""
    reservoir = _reservoir_for(setup)
    with arrow_on_system_allocator(), ExitStack() as stack:
        spill = None
        if setup.recipe.max_distinct_mb:
            spill = Store(stack.enter_context(tempfile.TemporaryDirectory()))
        executor = Executor()
        stack.enter_context(executor.working(Execution()))
        threads = [_ThreadTables(setup, reservoir, spill, str(number)) for number in range(executor.workers)]
        feed(executor, [thread.take for thread in threads])
        if spill:
            return _sum_through_files(threads, setup, spill, executor), reservoir
        return _sum_in_memory(threads, setup, executor), reservoir


def _recipe(given: Mapping[str, Any]) -> Recipe:
    recipe = with_files_read(Recipe.parse(recipe_keywords(given)))
    if recipe.continue_from:
        raise InputError("continue_from needs a domain. Pass that version as the base.")
    return recipe


def _open_input(
    sources: Sequence[Source] | None, texts: InMemoryTexts | None, store: StoreArgument
) -> tuple[Feed, list[tuple[Reader, SourceFile | None]]]:
    """Returns a feed of the texts, or else of the sources' files, and the readers that will account for them."""
    readers: list[tuple[Reader, SourceFile | None]] = []

    def stream(source: Source, batches: Iterable[tuple[str, Batch]], file: SourceFile | None = None) -> Iterator[Any]:
        reader = Reader(source, None)
        readers.append((reader, file))
        return reader.read(batches)

    if texts is not None:
        return partial(_hand_out, stream(texts.source, texts)), readers

    training_sources = [source.for_training() for source in sources or ()]
    parts: list[tuple[Files, SourceFile]] = []
    for files, listed in listed_together(training_sources, Store.at(store).url):
        for file in listed:
            parts += [(files, part) for part in files.row_groups(file, _PART_BYTES)]
    streams = []
    for files, part in parts:
        batches = resumed(partial(files.read, part))
        streams.append((stream(files.source, batches, part), part))
    return partial(_read_files, streams), readers


def _warnings_about_skipped(accounts: list[FileStats], *, is_in_memory: bool) -> list[Notice]:
    warnings = []
    for reason, count in total(account.dropped for account in accounts).items():
        if is_in_memory and reason == "empty":
            message = f"{count:,} empty cells were skipped."
        else:
            message = f"{count:,} records were skipped as {reason}."
        warnings.append(Notice("records_skipped", message))
    return warnings


def train(
    sources: Sequence[Source] | None, texts: InMemoryTexts | None, options: Mapping[str, Any], store: StoreArgument
) -> tuple[Bundle, list[Notice]]:
    """Trains a tokenizer on files or on texts in memory. Returns the tokenizer and its warnings."""
    recipe = _recipe(options)
    has_both = sources is not None and texts is not None
    has_neither = sources is None and texts is None
    if has_both or (has_neither and recipe.needs_corpus):
        raise InputError("Give either files or texts.")
    check_groups(recipe, [texts.source] if texts else sources or ())
    base = find_base(recipe, Store.at(store))
    setup = PreparedRecipe(recipe, base.bundle if base else None)

    feed, readers = _open_input(sources, texts, store)
    words, reservoir = _count(feed, setup)
    accounts = [reader.account(file) for reader, file in readers]
    check_owners(zip((reader.source for reader, _ in readers), accounts, strict=True))

    def draw_sample(_budget: int) -> list[Document]:
        return reservoir.documents() if reservoir else []

    trained = trainer.train(TrainingJob.of(setup, words, draw_sample))

    warnings = [*(base.warnings if base else ()), *words.warnings, *trained.warnings, *trained.advice]
    if words.summary and words.threshold:
        warnings.append(Notice("words_sampled", f"Training {wording.sampled_words(words.summary)}."))
    if base and base.original and recipe.mode != "retrain":
        change = BaseChange(recipe, base.bundle, base.original)
        warnings += same_as_base(auto.load(trained.bundle.files), trained.bundle, change, ())
    skipped = _warnings_about_skipped(accounts, is_in_memory=texts is not None)
    return trained.bundle, [*skipped, *warnings_of(accounts), *warnings]
