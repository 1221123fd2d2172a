"""The result of `adapt-model`."""

from pydantic import Field, computed_field

from tokenloom.reporting.view import Result, View
from tokenloom.reporting.wording import several
from tokenloom.storage.records import Record, WithWarnings

_TOLERATED = 0.01  # the loss under which a model is not sent for more training


class BeforeAndAfter(Record):
    before: int | float
    after: int | float

    @property
    def change(self) -> float:
        return self.after / self.before - 1


class Adapted(Result, WithWarnings):
    folder: str
    commit: str | None  # of the original, on the Hub
    vocab_size: int
    rows_kept: int
    rows_new: int
    tuned_tokens: int
    documents: int  # held-out ones, on which the next two are measured
    tokens: BeforeAndAfter | None
    bits_per_byte: BeforeAndAfter | None
    ref: str = Field(exclude=True)
    model: str = Field(exclude=True)
    rows_to_learn: int = Field(exclude=True)  # new rows that stand for text
    new_controls: tuple[str, ...] = Field(exclude=True)  # special tokens that it will be given, and has never seen
    keeps_ids: bool = Field(exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def needs_training(self) -> bool:
        if self.new_controls:
            return True
        if self.bits_per_byte:
            return self.bits_per_byte.change > _TOLERATED
        return bool(self.rows_to_learn or (self.tokens and self.tokens.change > _TOLERATED))

    def _verdict(self) -> str:
        price = self.bits_per_byte
        if not self.needs_training:
            found = "predicts this text about as well as before" if price else "has no new row that stands for text"
            return f"The model {found}. Check it on your own task."
        why = "it has not learned these tokens"
        if price and price.change > _TOLERATED:
            why = f"it predicts this text {price.change:.1%} worse than before"
        elif self.new_controls:
            why = f"it has never seen {', '.join(self.new_controls[:5])}"
        can_tune = self.documents and self.rows_to_learn and not self.tuned_tokens
        remedy = f" --tune {200 * self.rows_to_learn} cuts the price." if can_tune else ""
        return f"Train this model further before you use it: {why}.{remedy}"

    def _view(self) -> View:
        tuned = f", tuned on {self.tuned_tokens:,} tokens" if self.tuned_tokens else ""
        same = "for the old ids" if self.keeps_ids else "for the shared tokens, whose ids moved"
        facts = [
            ("Rows", f"{self.rows_kept:,} kept; {self.rows_new:,} new{tuned}"),
            ("Proof", f"loaded again, it has the original's rows and outputs {same}"),
        ]
        if tokens := self.tokens:
            saved = f"{abs(tokens.change):.1%} {'more' if tokens.change > 0 else 'fewer'}"
            where = several(self.documents, "held-out document")
            facts.append(("Tokens", f"{saved}: {tokens.before:,} before, {tokens.after:,} after, on {where}"))
        if price := self.bits_per_byte:
            facts.append(
                ("Price", f"{price.change:+.1%} bits per byte: {price.before:.3f} before, {price.after:.3f} after")
            )
        else:
            facts.append(("Price", "not measured: bits per byte need a causal language model, and held-out text"))
        facts += [("Verdict", self._verdict()), *(("Warning", warning) for warning in self.warnings)]
        return View(f"Saved {self.model} with {self.ref} to {self.folder}", facts)
