"""The result of `audit`."""

from pydantic import Field

from tokenloom.records.base import Record
from tokenloom.reporting import wording
from tokenloom.reporting.view import Result, View

RARE = 10  # occurrences
FEW_DOCUMENTS = 3
_EXAMPLES = 8
# The label and the meaning of each list of tokens in an audit.
KINDS = {
    "sensitive": ("Sensitive", "like an e-mail address, a key or an account number"),
    "few_documents": ("Few documents", f"used in fewer than {FEW_DOCUMENTS} documents, or by fewer owners"),
    "rare": ("Rare", f"used fewer than {RARE} times"),
    "unused": ("Unused", "never used"),
}


class AuditedToken(Record):
    """A token, with how often and in how many documents the training text uses it."""

    id: int
    token: str
    count: int
    documents: int

    def __str__(self) -> str:
        return f"{self.token!r} ({self.count:,}× in {self.documents:,})" if self.count else repr(self.token)


class Audit(Result):
    """A version's tokens that are unused or rare, or may give its corpus away."""

    ref: str = Field(default="", exclude=True)
    unused: tuple[AuditedToken, ...]
    rare: tuple[AuditedToken, ...]
    few_documents: tuple[AuditedToken, ...]
    sensitive: tuple[AuditedToken, ...]
    min_documents: int | None = None  # that training asked of each token's text; None if it had no safeguards
    documents: int = 0
    owned: int = 0  # of the documents, those that name an owner

    def _safeguards(self) -> str:
        if self.min_documents is None:
            return "None: it is plain, or older than them. Train it again without `plain` to keep rare text out."
        count = self.min_documents
        least = f"the documents of {count} owners" if self.owned else f"{count} documents"
        return (
            f"Each new token's text stands in at least {least}, and has at most three "
            "digits in a row. Addresses, keys, hashes and base64 were not learned from."
        )

    def _cannot_know(self) -> str:
        if not self.owned:
            return (
                "Whether a token is a name. It does not know whose the documents are, so a name that stands in "
                "several of one person's can be learned. Set `owner` to count those as one."
            )
        text = "Whether a token is a name. One that several owners' documents hold can be learned."
        without_owner = self.documents - self.owned
        if without_owner:
            text += f" {wording.several(without_owner, 'document')} had no owner, and counted as their own."
        return text

    def _view(self) -> View:
        facts = []
        for kind, (label, meaning) in KINDS.items():
            tokens: tuple[AuditedToken, ...] = getattr(self, kind)
            if not tokens:
                facts.append((label, f"none {meaning}"))
                continue
            examples = ", ".join(map(str, tokens[:_EXAMPLES]))
            if len(tokens) > _EXAMPLES:
                examples += ", …"
            facts.append((label, f"{wording.several(len(tokens), 'token')} {meaning}: {examples}"))
        facts += [
            ("Checked", "Each token's form, and how often, where and by whom it is used."),
            ("Safeguards", self._safeguards()),
            ("Cannot know", self._cannot_know()),
        ]
        return View(f"The tokens that {self.ref} learned, counted in its training text (--json lists all)", facts)
