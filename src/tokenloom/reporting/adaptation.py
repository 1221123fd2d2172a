"""The result of `adapt-model`."""

from pydantic import Field, computed_field

from tokenloom.records.base import Record, WithWarnings
from tokenloom.reporting.view import Fact, Result, View
from tokenloom.reporting.wording import several

HELD_OUT = "held-out text"
_TOLERATED = 0.01  # the loss under which a model is not sent for more training
_TUNING_TOKENS_PER_ROW = 300


class BeforeAndAfter(Record):
    """One figure, of the original model and of the adapted one."""

    before: int | float
    after: int | float

    @property
    def change(self) -> float:
        """The relative change: 0.1 for a tenth more."""
        return self.after / self.before - 1 if self.before else 0


class Similarity(Record):
    """Cosines between the original's vector for a line and the new one."""

    mean: float
    lowest: float


class MeasuredText(Record):
    """How the adapted model compares with the original on one text."""

    name: str  # HELD_OUT, or a source
    documents: int
    tokens: BeforeAndAfter
    bits_per_byte: BeforeAndAfter | None
    similarity: Similarity | None

    @property
    def loss(self) -> float:
        """How much worse the model became, by the best figure that there is for this kind of model."""
        if self.similarity:
            return 1 - self.similarity.mean
        if self.bits_per_byte:
            return self.bits_per_byte.change
        return self.tokens.change

    @property
    def finding(self) -> str:
        """The loss in words, as a clause about the model."""
        if self.similarity:
            return f"its vectors for {self.name} have a mean cosine of {self.similarity.mean:.3f} to the original's"
        if not self.bits_per_byte:
            direction = "more" if self.loss > 0 else "fewer"
            return f"it needs {abs(self.loss):.1%} {direction} tokens for {self.name}"
        if abs(self.loss) <= _TOLERATED:
            return f"it predicts {self.name} about as well as before"
        direction = "worse" if self.loss > 0 else "better"
        return f"it predicts {self.name} {abs(self.loss):.1%} {direction} than before"

    def facts(self) -> list[Fact]:
        """A labelled line for each figure that was measured."""
        tokens = self.tokens
        direction = "more" if tokens.change > 0 else "fewer"
        saved = f"{abs(tokens.change):.1%} {direction}"
        if self.name == HELD_OUT:
            where = several(self.documents, "held-out document")
        else:
            where = f"{several(self.documents, 'document')} of {self.name}"
        facts = [("Tokens", f"{saved}: {tokens.before:,} before, {tokens.after:,} after, on {where}")]
        if self.bits_per_byte:
            bits = self.bits_per_byte
            sentence = f"{bits.change:+.1%} bits per byte: {bits.before:.3f} before, {bits.after:.3f} after"
            facts.append(("Loss", sentence))
        if self.similarity:
            cosine = self.similarity
            sentence = f"a mean cosine of {cosine.mean:.3f} to the old vectors; lowest {cosine.lowest:.3f}"
            facts.append(("Similarity", sentence))
        return facts


class Adapted(Result, WithWarnings):
    """A model that was given a tokenizer's embeddings: what changed, and what that costs."""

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
        """The number of held-out documents, on which `tokens` and `bits_per_byte` are measured."""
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
        """The worst similarity of all the measured texts."""
        cosines = [text.similarity for text in self.measured if text.similarity]
        if not cosines:
            return None
        return Similarity(mean=min(cosine.mean for cosine in cosines), lowest=min(cosine.lowest for cosine in cosines))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def needs_training(self) -> bool:
        return self._why_train() is not None

    @property
    def _has_run_the_model(self) -> bool:
        return any(text.bits_per_byte or text.similarity for text in self.measured)

    def _worst_text(self) -> MeasuredText | None:
        return max(self.measured, key=lambda text: text.loss, default=None)

    def _why_train(self) -> str | None:
        """The reason why the model needs more training, or None if it needs none."""
        worst = self._worst_text()
        was_run = self._has_run_the_model
        if worst and worst.loss > _TOLERATED and (was_run or not self.rows_to_learn):
            return worst.finding
        if self.new_controls:
            return f"it has never seen {', '.join(self.new_controls[:5])}"
        if self.rows_to_learn and not was_run:
            return f"it was never trained with {several(self.rows_to_learn, 'new token')}"
        return None

    @property
    def _is_only_pruned(self) -> bool:
        return bool(self.rows_removed) and not self.rows_to_learn

    def _remedy(self) -> str:
        """What else would help a model that needs training, as a sentence to append. It may be empty."""
        if self._is_only_pruned and not self.new_controls:
            return " Or prune less: a larger vocab_size or keep_scripts keeps the tokens that this text needs."
        if self._has_run_the_model and self.documents and self.rows_to_learn and not self.tuned_tokens:
            return f" --tune {_TUNING_TOKENS_PER_ROW * self.rows_to_learn} lowers that loss."
        return ""

    def _verdict(self) -> str:
        why = self._why_train()
        if why:
            return f"Train this model further before you use it: {why}.{self._remedy()}"
        worst = self._worst_text()
        finding = worst.finding if worst else "nothing was measured"
        other_texts = len(self.measured)
        if self._held_out:
            other_texts -= 1
        if self._is_only_pruned and not other_texts:
            advice = "Other text may need the tokens that were removed, so measure yours with --on."
        else:
            advice = "Check it on your own task."
        return f"{finding[0].upper()}{finding[1:]}. {advice}"

    def _embeddings(self) -> str:
        parts = [f"{self.rows_kept:,} kept"]
        if self.rows_removed:
            parts.append(f"{self.rows_removed:,} removed")
        if self.rows_new:
            tuned = f", tuned on {self.tuned_tokens:,} tokens" if self.tuned_tokens else ""
            parts.append(f"{self.rows_new:,} new{tuned}")
        return "; ".join(parts)

    def _proof(self) -> str:
        scope = "for the old ids" if self.keeps_ids else "for the shared tokens, whose ids moved"
        proof = f"loaded again, it has the original's embeddings and outputs {scope}"
        if self.proved_vectors:
            proof += "; in sentence-transformers, the same vectors"
        return proof

    def _view(self) -> View:
        facts = [("Embeddings", self._embeddings()), ("Proof", self._proof())]
        for text in self.measured:
            facts += text.facts()
        if self.embeds and not self.measured:
            facts.append(("Similarity", "not measured: it needs held-out text, or --on"))
        elif not self._has_run_the_model:
            facts.append(
                ("Loss", "not measured: bits per byte need a causal language model, and held-out text or --on")
            )
        facts.append(("Verdict", self._verdict()))
        facts += [("Warning", warning) for warning in self.warnings]
        return View(f"Saved {self.model} with {self.ref} to {self.folder}", facts)
