"""The results of `pull`, `export`, `push` and `tokenize`."""

from tokenloom.records.base import Record, WithWarnings
from tokenloom.records.metrics import ReadStats
from tokenloom.reporting.view import Result, View
from tokenloom.reporting.wording import several, size, tally


class Written(Result):
    """A tokenizer's files, written to a folder."""

    ref: str
    path: str
    files: tuple[str, ...]

    def _view(self) -> View:
        return View(f"Wrote {self.ref} to {self.path}: {', '.join(self.files)}")


class Pulled(Written):
    """A version's folder, as `pull` wrote it."""

    digest: str


class Exported(Written, WithWarnings):
    """A tokenizer that was written in another library's format."""

    def _view(self) -> View:
        return View(super()._view().title, [("Warning", warning) for warning in self.warnings])


class Pushed(Result):
    """A version that was uploaded to the Hugging Face Hub."""

    ref: str
    url: str
    removed: tuple[str, ...]
    private: bool

    def _view(self) -> View:
        facts = [("Access", "private; change that in the repository's settings" if self.private else "public")]
        if self.removed:
            facts.append(("Removed", f"the older tokenizer's {', '.join(self.removed)}"))
        return View(f"Pushed {self.ref}: {self.url}", facts)


class SplitSize(Record):
    """The size of one split of a tokenized corpus."""

    documents: int
    tokens: int  # with each document's BOS and EOS
    bytes: int  # of text


class Tokenized(Result, WithWarnings):
    """A corpus that was written as token ids."""

    ref: str
    digest: str
    fingerprint: str | None = None  # of a registered version
    vocab_size: int
    path: str
    format: str
    dtype: str
    bos_token_id: int | None = None
    eos_token_id: int | None
    splits: dict[str, SplitSize]
    files: dict[str, int]  # the size of each
    checksums: dict[str, str] = {}  # XXH3-128 of each
    corpus: ReadStats | None  # how other sources than the version's own were read
    proved: int  # documents
    key: str  # equal for equal tokenizers, texts and options
    encoded: int = 0  # units
    reused: int = 0

    def _view(self) -> View:
        facts = []
        for name, split in self.splits.items():
            label = name.replace("_", " ").capitalize()
            facts.append((label, f"{several(split.documents, 'document')}, {several(split.tokens, 'token')}"))
        if self.corpus and self.corpus.dropped:
            facts.append(("Dropped", tally(self.corpus.dropped)))
        ending = "no EOS" if self.eos_token_id is None else f"each document ends in id {self.eos_token_id}"
        if self.bos_token_id is not None:
            ending += f", and each starts with id {self.bos_token_id}"
        facts += [
            ("Files", f"{len(self.files):,} ({size(sum(self.files.values()))}) of {self.dtype}; {ending}"),
            ("Work", f"encoded {several(self.encoded, 'part')}, reused {self.reused:,}"),
            ("Proof", f"the same ids as `tokenizers` on {several(self.proved, 'sampled document')}"),
            *(("Warning", warning) for warning in self.warnings),
        ]
        return View(f"Wrote the ids of {self.ref} to {self.path}, as {self.format}", facts)
