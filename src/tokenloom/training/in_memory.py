"""`tokenloom.train`: the flow's counter and trainers on all the text, with no store, cleaning or hold-out."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, cycle
from threading import Lock
from typing import Any

from tokenloom.config.domain_file import recipe_keywords
from tokenloom.config.spec import Recipe, Source
from tokenloom.corpus.documents import Batch
from tokenloom.corpus.in_memory import InMemoryTexts
from tokenloom.corpus.listing import SourceFile, opened
from tokenloom.corpus.reading import Reader, total, warnings_of
from tokenloom.corpus.sample import Document, Reservoir
from tokenloom.counting.count_table import CountTable
from tokenloom.counting.counter import DocumentCounter, WordCounter
from tokenloom.errors import InputError
from tokenloom.evaluation.same_as_base import BaseChange, same_as_base
from tokenloom.machine import cores, release_memory
from tokenloom.notices import Notice
from tokenloom.storage.retries import resumed
from tokenloom.storage.store import Store, StoreArgument
from tokenloom.tokenizer import auto
from tokenloom.tokenizer.bundle import Bundle
from tokenloom.training import recipe_checks, superword, trainer
from tokenloom.training.job import TrainingJob
from tokenloom.training.prepared_recipe import PreparedRecipe
from tokenloom.training.recipe_inputs import find_base, with_files_read

Taker = Callable[[Any], None]  # counts an Arrow array of texts; each is used by one thread at a time
_PART_BYTES = 16 << 20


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


def _count(feed: Callable[[list[Taker]], None], setup: PreparedRecipe) -> TrainingJob:
    pipeline, recipe = setup.blueprint.pipeline, setup.recipe
    budget = superword.SAMPLE_BYTES if setup.blueprint.algorithm == "superword" else recipe_checks.SAMPLE_BYTES
    needs_sample = (
        setup.blueprint.algorithm == "superword" or recipe.pattern or (setup.base and setup.base.sentencepiece_file)
    )
    reservoir = Reservoir(budget) if needs_sample else None
    counters = [WordCounter(pipeline) for _ in range(cores())]
    by_document = [DocumentCounter(pipeline) for _ in counters] if recipe.least_documents > 1 else []

    def take(thread: int, texts: Any) -> None:
        counters[thread].add(texts)
        if by_document:
            by_document[thread].add(texts)
        if reservoir:
            reservoir.add(Document(text) for text in texts.to_pylist() if text)

    feed([partial(take, thread) for thread in range(len(counters))])
    release_memory()
    while len(counters) > 1:
        counters[0].absorb(counters.pop())
    documents = CountTable()
    for counter in by_document:
        documents.add(counter.finish())
    return TrainingJob.of(
        setup,
        counters.pop().finish(),
        documents.finish() if by_document else None,
        lambda _: reservoir.documents() if reservoir else [],
    )


def _recipe(given: Mapping[str, Any]) -> Recipe:
    recipe = with_files_read(Recipe.parse(recipe_keywords(given)))
    if recipe.continue_from:
        raise InputError("continue_from needs a domain. Pass that version as the base.")
    return recipe


def train(
    sources: Sequence[Source] | None, texts: Iterable[Any] | None, options: Mapping[str, Any], store: StoreArgument
) -> tuple[Bundle, list[Notice]]:
    """Returns the tokenizer and its warnings."""
    recipe = _recipe(options)
    if (sources is None) == (texts is None) and (recipe.needs_corpus or sources is not None):
        raise InputError("Give either files or texts.")
    base = find_base(recipe, Store.at(store))
    setup = PreparedRecipe(recipe, base.bundle if base else None)
    readers: list[tuple[Reader, SourceFile | None]] = []

    def stream(source: Source, batches: Iterable[tuple[str, Batch]], file: SourceFile | None = None) -> Iterator[Any]:
        readers.append((reader := Reader(source, None), file))
        return (documents.texts for documents in reader.read(batches))

    if texts is None:
        found = [opened(source, Store.at(store).url) for source in sources or ()]
        listed = [(files, file) for files, in_source in found for file in in_source]
        parts = [(files, part) for files, file in listed for part in files.row_groups(file, _PART_BYTES)]
        feed = partial(
            _share_streams, [stream(files.source, resumed(partial(files.read, part)), part) for files, part in parts]
        )
    else:
        feed = partial(_hand_out, stream(InMemoryTexts.source, InMemoryTexts(texts)))
    trained = trainer.train(_count(feed, setup))
    warnings = [*(base.warnings if base else ()), *trained.warnings]
    if base and base.original and recipe.mode != "retrain":
        change = BaseChange(recipe, base.bundle, base.original)
        warnings += same_as_base(auto.load(trained.bundle.files), trained.bundle, change, ())
    accounts = [reader.account(file) for reader, file in readers]
    skipped = [
        f"{count:,} records were skipped as {reason}." if texts is None else f"{count:,} empty cells were skipped."
        for reason, count in total(account.dropped for account in accounts).items()
    ]
    return trained.bundle, [
        *(Notice("records_skipped", text) for text in skipped),
        *warnings_of(accounts),
        *warnings,
    ]
