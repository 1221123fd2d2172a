"""The documents that a run would keep, straight from the sources: no store, no shards."""

from collections.abc import Iterable, Iterator

from xxhash import xxh3_128_digest

from tokenloom import progress
from tokenloom.config.spec import Clean, Source
from tokenloom.corpus.documents import Batch
from tokenloom.corpus.given import GivenTexts
from tokenloom.corpus.listing import Files
from tokenloom.corpus.reading import Account, Reader, Reject, check_source, total
from tokenloom.corpus.sample import Document
from tokenloom.corpus.survey import labels
from tokenloom.storage.summaries import Funnel


class Preview:
    """Once the documents have been read, `funnel` and `rejects` are complete."""

    def __init__(self, rules: Clean) -> None:
        self._rules = rules
        self._accounts: list[Account] = []
        self._seen: set[bytes] = set()
        self._duplicates = self._bytes = 0
        self.rejects: list[Reject] = []

    def _distinct(self, source: Source, label: str, batches: Iterable[tuple[str, Batch]]) -> Iterator[Document]:
        reader = Reader(source, self._rules)
        for documents in reader.read(batches):
            for text, group in zip(documents.texts, documents.groups, strict=True):
                data = text.encode()
                if (digest := xxh3_128_digest(data)) in self._seen:
                    self._duplicates += 1
                else:
                    self._seen.add(digest)
                    self._bytes += len(data)
                    yield Document(text, label, group)
        self._accounts.append(reader.account())
        self.rejects += reader.rejects

    def of_texts(self, texts: GivenTexts) -> Iterator[Document]:
        return self._distinct(texts.source, texts.source.path, texts)

    def of_sources(self, sources: tuple[Source, ...]) -> Iterator[Document]:
        named = sorted(zip(sources, labels(sources), strict=True), key=lambda pair: -pair[0].weight)
        listed = [(files := Files(source), files.listed(), label) for source, label in named]
        progress.begin("Reading", sum(file.size for _, found, _ in listed for file in found))
        for files, found, label in listed:
            earlier = len(self._accounts)
            for file in found:
                yield from self._distinct(files.source, label, files.read(file))
                progress.advance(file.size)
            check_source(files.source, self._accounts[earlier:])

    @property
    def funnel(self) -> Funnel:
        accounts = self._accounts
        return Funnel(
            documents=len(self._seen),
            bytes=self._bytes,
            dropped=total([*(account.dropped for account in accounts), {"duplicate": self._duplicates}]),
            read=sum(account.read for account in accounts),
            changed=total(account.changed for account in accounts),
            fields=tuple(dict.fromkeys(field for account in accounts for field in account.fields)),
        )
