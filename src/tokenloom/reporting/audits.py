"""The result of `audit`."""

from pydantic import Field

from tokenloom.reporting import wording
from tokenloom.reporting.view import Result, View
from tokenloom.storage.records import Record

RARE = 10  # occurrences
FEW_DOCUMENTS = 3
_EXAMPLES = 8
KINDS = {
    "sensitive": ("Sensitive", "like an e-mail address, a key or an account number"),
    "few_documents": ("Few documents", f"in fewer than {FEW_DOCUMENTS} documents"),
    "rare": ("Rare", f"used fewer than {RARE} times"),
    "unused": ("Unused", "never used"),
}


class AuditedToken(Record):
    id: int
    token: str
    count: int
    documents: int

    def __str__(self) -> str:
        return f"{self.token!r} ({self.count:,}× in {self.documents:,})" if self.count else repr(self.token)


class Audit(Result):
    ref: str = Field(default="", exclude=True)
    unused: tuple[AuditedToken, ...]
    rare: tuple[AuditedToken, ...]
    few_documents: tuple[AuditedToken, ...]
    sensitive: tuple[AuditedToken, ...]

    def _view(self) -> View:
        facts = []
        for kind, (label, meaning) in KINDS.items():
            entries: tuple[AuditedToken, ...] = getattr(self, kind)
            shown = ", ".join(map(str, entries[:_EXAMPLES])) + (", …" if len(entries) > _EXAMPLES else "")
            facts.append((label, f"{wording.several(len(entries), 'token')} {meaning}: {shown}" if entries else "none"))
        if self.sensitive or self.few_documents:
            advice = "A vocabulary ships with its tokenizer. To keep such text out, set min_documents or clean.redact."
            facts.append(("Advice", advice))
        return View(f"The tokens that {self.ref} learned, counted in its training text (--json lists all)", facts)
