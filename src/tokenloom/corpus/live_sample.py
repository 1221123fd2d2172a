"""A bounded sample of live text, straight from its sources. Nothing of it is stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from tokenloom.config.sources import Clean, Source
from tokenloom.corpus.listing import Files, SourceFile, listed_together
from tokenloom.corpus.preview import FileShare, Preview
from tokenloom.corpus.sample import LONGEST_MEASURED

_MOST_FILES = 2000
_LEAST_SHARE = 0.02  # of the sample, that one file may give
_MOST_PARTS = 256  # of one file
_NO_TIME = datetime.max.replace(tzinfo=UTC)  # a file that has none may always be new


@dataclass(frozen=True)
class LiveFile:
    """A file of live text, with the source that reads it."""

    source: Files
    file: SourceFile

    @property
    def modified(self) -> datetime:
        return self.file.modified or _NO_TIME


def list_files(sources: Sequence[Source], store_url: str) -> list[LiveFile]:
    """The sources' files, the newest first. Bad records are passed over, since an error about one could quote it."""
    tolerant = [source.model_copy(update={"on_error": "skip"}) for source in sources]
    live_files = [LiveFile(source, file) for source, files in listed_together(tolerant, store_url) for file in files]
    return sorted(live_files, key=lambda live: (live.modified, live.file.name), reverse=True)


def _shares(files: Sequence[LiveFile], budget: int) -> Iterator[FileShare]:
    share = round(budget * max(1 / len(files), _LEAST_SHARE))
    for live in files[:_MOST_FILES]:
        # The newest lines of a large log are its last.
        parts = live.source.parts(live.file, max(share, live.file.size // _MOST_PARTS))
        yield FileShare(live.source, parts[::-1], share)


def draw(files: Sequence[LiveFile], rules: Clean, budget: int) -> list[str]:
    """About `budget` bytes, in equal shares from the newest files, cleaned as a run would clean them."""
    if not files:
        return []
    preview = Preview(rules, longest=LONGEST_MEASURED)
    return [document.text for document in preview.of_shares(_shares(files, budget), budget)]
