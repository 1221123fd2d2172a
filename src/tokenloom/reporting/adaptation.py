"""The result of `adapt-model`."""

from pydantic import Field, computed_field

from tokenloom.records.base import Record, WithWarnings
from tokenloom.reporting.view import Result, View
from tokenloom.reporting.wording import several

HELD_OUT = "held-out text"
_TOLERATED = 0.01  # the loss under which a model is not sent for more training


class BeforeAndAfter(Record):
    before: int | float
    after: int | float

    @property
    def change(self) -> float:
        return self.after / self.before - 1 if self.before else 0


class Similarity(Record):
    """Cosines between the original's vector for a line and the new one."""

    mean: float
    lowest: float


class MeasuredText(Record):
    name: str  # HELD_OUT, or a source
    documents: int
    tokens: BeforeAndAfter
    bits_per_byte: BeforeAndAfter | None
    similarity: Similarity | None

    @property
    def loss(self) -> float:
        """By the best figure that there is for this kind of model."""
        return 1 - self.similarity.mean if self.similarity else (self.bits_per_byte or self.tokens).change

    @property
    def finding(self) -> str:
        if self.similarity:
            return f"its vectors for {self.name} have a mean cosine of {self.similarity.mean:.3f} to the original's"
        if not self.bits_per_byte:
            return f"it needs {abs(self.loss):.1%} {'more' if self.loss > 0 else 'fewer'} tokens for {self.name}"
        if abs(self.loss) <= _TOLERATED:
            return f"it predicts {self.name} about as well as before"
        return f"it predicts {self.name} {abs(self.loss):.1%} {'worse' if self.loss > 0 else 'better'} than before"

    def facts(self) -> list[tuple[str, str]]:
        tokens, price = self.tokens, self.bits_per_byte
        saved = f"{abs(tokens.change):.1%} {'more' if tokens.change > 0 else 'fewer'}"
        where = several(self.documents, "held-out document")
        if self.name != HELD_OUT:
            where = f"{several(self.documents, 'document')} of {self.name}"
        facts = [("Tokens", f"{saved}: {tokens.before:,} before, {tokens.after:,} after, on {where}")]
        if price:
            facts.append(
                ("Loss", f"{price.change:+.1%} bits per byte: {price.before:.3f} before, {price.after:.3f} after")
            )
        if cosine := self.similarity:
            facts.append(
                ("Similarity", f"a mean cosine of {cosine.mean:.3f} to the old vectors; lowest {cosine.lowest:.3f}")
            )
        return facts


class Adapted(Result, WithWarnings):
    folder: str
    commit: str | None  # of the original, on the Hub
    vocab_size: int
    rows_kept: int
    rows_new: int
    rows_removed: int
    tuned_tokens: int
    measured: tuple[MeasuredText, ...]
    ref: str = Field(exclude=True)
    model: str = Field(exclude=True)
    rows_to_learn: int = Field(exclude=True)  # new rows that stand for text
    new_controls: tuple[str, ...] = Field(exclude=True)  # special tokens that it will be given, and has never seen
    keeps_ids: bool = Field(exclude=True)
    embeds: bool = Field(exclude=True)
    proved_vectors: bool = Field(exclude=True)

    @property
    def _held_out(self) -> MeasuredText | None:
        return next((text for text in self.measured if text.name == HELD_OUT), None)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def documents(self) -> int:
        """Held-out ones, on which the next two are measured."""
        return self._held_out.documents if self._held_out else 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def tokens(self) -> BeforeAndAfter | None:
        return self._held_out.tokens if self._held_out else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def bits_per_byte(self) -> BeforeAndAfter | None:
        return self._held_out.bits_per_byte if self._held_out else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def similarity(self) -> Similarity | None:
        """The worst of all the measured texts."""
        found = [text.similarity for text in self.measured if text.similarity]
        return Similarity(mean=min(it.mean for it in found), lowest=min(it.lowest for it in found)) if found else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def needs_training(self) -> bool:
        return self._why_train() is not None

    @property
    def _has_run_the_model(self) -> bool:
        return any(text.bits_per_byte or text.similarity for text in self.measured)

    def _why_train(self) -> str | None:
        worst = max(self.measured, key=lambda text: text.loss, default=None)
        was_run = self._has_run_the_model
        if worst and worst.loss > _TOLERATED and (was_run or not self.rows_to_learn):
            return worst.finding
        if self.new_controls:
            return f"it has never seen {', '.join(self.new_controls[:5])}"
        if self.rows_to_learn and not was_run:
            return f"it was never trained with {several(self.rows_to_learn, 'new token')}"
        return None

    def _verdict(self) -> str:
        is_pruned = self.rows_removed and not self.rows_to_learn
        if why := self._why_train():
            remedy = ""
            if is_pruned and not self.new_controls:
                remedy = " Or prune less: a larger vocab_size or keep_scripts keeps the tokens that this text needs."
            elif self._has_run_the_model and self.documents and self.rows_to_learn and not self.tuned_tokens:
                remedy = f" --tune {300 * self.rows_to_learn} lowers that loss."
            return f"Train this model further before you use it: {why}.{remedy}"
        found = max(self.measured, key=lambda text: text.loss).finding if self.measured else "nothing was measured"
        advice = "Check it on your own task."
        if is_pruned and len(self.measured) <= bool(self._held_out):
            advice = "Other text may need the tokens that were removed, so measure yours with --on."
        return f"{found[0].upper()}{found[1:]}. {advice}"

    def _view(self) -> View:
        rows = [f"{self.rows_kept:,} kept", *[f"{self.rows_removed:,} removed"] * bool(self.rows_removed)]
        if self.rows_new:
            rows.append(f"{self.rows_new:,} new" + f", tuned on {self.tuned_tokens:,} tokens" * bool(self.tuned_tokens))
        same = "for the old ids" if self.keeps_ids else "for the shared tokens, whose ids moved"
        vectors = "; in sentence-transformers, the same vectors" * self.proved_vectors
        facts = [
            ("Embeddings", "; ".join(rows)),
            ("Proof", f"loaded again, it has the original's embeddings and outputs {same}{vectors}"),
            *(fact for text in self.measured for fact in text.facts()),
        ]
        if self.embeds and not self.measured:
            facts.append(("Similarity", "not measured: it needs held-out text, or --on"))
        elif not self._has_run_the_model:
            facts.append(
                ("Loss", "not measured: bits per byte need a causal language model, and held-out text or --on")
            )
        facts += [("Verdict", self._verdict()), *(("Warning", warning) for warning in self.warnings)]
        return View(f"Saved {self.model} with {self.ref} to {self.folder}", facts)
