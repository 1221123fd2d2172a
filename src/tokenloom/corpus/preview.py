"""The documents that a run would keep, straight from the sources: no store, no shards."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

from xxhash import xxh3_128_digest

from tokenloom import progress
from tokenloom.config.sources import Clean, Source
from tokenloom.corpus.documents import Batch
from tokenloom.corpus.in_memory import InMemoryTexts
from tokenloom.corpus.listing import SourceFile, opened
from tokenloom.corpus.reading import FileStats, Reader, Reject, check_source, funnel_of
from tokenloom.corpus.sample import Document
from tokenloom.corpus.survey import labels
from tokenloom.storage.retries import resumed
from tokenloom.storage.summaries import ReadStats


class Preview:
    """Once the documents have been read, `funnel` and `rejects` are complete."""

    def __init__(self, rules: Clean) -> None:
        self._rules = rules
        self.accounts: list[FileStats] = []
        self._seen: set[bytes] = set()
        self._duplicates = self._bytes = 0
        self.rejects: list[Reject] = []
        self.groups: dict[str | None, Counter[str]] = defaultdict(Counter)  # the documents and bytes of each

    def _distinct(
        self, source: Source, label: str, batches: Iterable[tuple[str, Batch]], file: SourceFile | None = None
    ) -> Iterator[Document]:
        reader = Reader(source, self._rules)
        for documents in reader.read(batches):
            for text, group in zip(documents.texts.to_pylist(), documents.groups, strict=True):
                data = text.encode()
                if (digest := xxh3_128_digest(data)) in self._seen:
                    self._duplicates += 1
                else:
                    self._seen.add(digest)
                    self._bytes += len(data)
                    self.groups[group].update(documents=1, bytes=len(data))
                    yield Document(text, label, group)
        self.accounts.append(reader.account(file))
        self.rejects += reader.rejects

    def of_texts(self, texts: InMemoryTexts) -> Iterator[Document]:
        return self._distinct(texts.source, texts.source.path, texts)

    def of_sources(self, sources: tuple[Source, ...], store_url: str) -> Iterator[Document]:
        """A store that lies inside a source is left out, as a run leaves it out."""
        named = sorted(zip(sources, labels(sources), strict=True), key=lambda pair: -pair[0].weight)
        listed = [(*opened(source, store_url), label) for source, label in named]
        progress.begin("Reading", sum(file.size for _, found, _ in listed for file in found))
        for files, found, label in listed:
            earlier = len(self.accounts)
            for file in found:
                yield from self._distinct(files.source, label, resumed(partial(files.read, file)), file)
                progress.advance(file.size)
            check_source(files.source, self.accounts[earlier:])

    @property
    def funnel(self) -> ReadStats:
        return funnel_of(self.accounts, len(self._seen), self._bytes, self._duplicates)
