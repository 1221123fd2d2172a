"""Holds the saved model, loaded again, to what the original did."""

import random
from collections.abc import Sequence

import torch

from tokenloom.adapting import devices, weight_files
from tokenloom.adapting.embeddings import EmbeddingTable
from tokenloom.adapting.id_mapping import IdMapping
from tokenloom.adapting.model import LoadedModel
from tokenloom.errors import CheckError

_LENGTH = 48  # tokens in one input


def failed(why: str) -> CheckError:
    """The error for a proof that failed."""
    return CheckError(f"The adapted model failed its proof, and was not saved: {why}.")


def _inputs_in_old_ids(original: LoadedModel, ids: IdMapping, texts: Sequence[str]) -> list[list[int]]:
    """Inputs that both models can read: text that has no new token, and then tokens from all over the vocabulary."""
    kept = dict.fromkeys(ids.shared.values())
    plain = dict.fromkeys(old_id for old_id in kept if old_id not in ids.old.added)
    bodies = [[old_id for old_id in ids.old.encode(text).ids if old_id in plain] for text in texts]
    bodies.append(random.Random(0).choices(list(plain or kept), k=_LENGTH))
    end = []
    eos = ids.old.role_id("eos")
    if eos is not None and eos in kept and not original.is_causal:  # BART's classifier needs an EOS
        end.append(eos)
    length = min(_LENGTH, original.window - 1)
    return [body[:length] + end for body in bodies if body]


class Proof:
    """Checks that the saved model keeps the original's rows and outputs, and can read its new tokens.

    It takes what it needs from the original at once, so that only one model is in memory at a time.
    """

    def __init__(
        self, original: LoadedModel, ids: IdMapping, tables: list[EmbeddingTable], texts: Sequence[str]
    ) -> None:
        self._ids = ids
        self._tables = tables
        self._missing = original.missing
        self._stored_types = original.stored_types
        self._original_folder = original.folder
        if not ids.shared:
            raise failed("the two tokenizers share no token")
        inputs = _inputs_in_old_ids(original, ids, texts)
        new_ids = {old_id: new_id for new_id, old_id in ids.shared.items()}
        self._inputs = [[new_ids[old_id] for old_id in sequence] for sequence in inputs]
        self._outputs = [original.output(sequence).cpu() for sequence in inputs]
        self._has_logits = original.head is not None

    def _check_rows(self, saved: LoadedModel) -> None:
        weights = saved.model.state_dict()
        ids = self._ids
        new_ids = list(ids.shared)
        old_ids = list(ids.shared.values())
        for table in self._tables:
            for name in table.names:
                rows = weights[name].reshape(saved.rows, -1)
                if saved.rows != ids.new.size or not torch.equal(rows[new_ids], table.old[old_ids]):
                    raise failed(f"old tokens have other rows in {name}")
                as_stored = table.fresh.to(self._stored_types[name]).to(rows.dtype)
                if not torch.equal(rows[ids.fresh], as_stored):
                    raise failed(f"the new rows of {name} are not finite, or not those that were made")

    def _check_outputs(self, saved: LoadedModel) -> None:
        # Matrices of another size are multiplied in another order, which costs the last digits.
        tolerance = 1e-4 if saved.model.dtype == torch.float32 else 4 * torch.finfo(saved.model.dtype).eps
        for sequence, expected in zip(self._inputs, self._outputs, strict=True):
            actual = saved.output(sequence).cpu()
            if not actual.isfinite().all():
                raise failed("its outputs are not finite")
            if self._has_logits:
                actual = actual[..., list(self._ids.shared)]
                expected = expected[..., list(self._ids.shared.values())]
            worst = (actual - expected).abs().max()
            if worst > tolerance * expected.abs().max():
                raise failed(f"on text with no new token, its outputs differ from the original's by up to {worst:.3g}")

    def _check_new_tokens(self, saved: LoadedModel) -> None:
        """Runs the model on some new tokens and on the highest id, which shows up any table that was not resized."""
        fresh = self._ids.fresh
        sampled = [*random.Random(0).sample(fresh, min(len(fresh), _LENGTH // 2)), self._ids.new.size - 1]
        # These stand for an image or a sound, which the model would ask for.
        media = {self._ids.new.vocab.get(token) for token in self._ids.new.named_tokens.values()}
        sequence = [token_id for token_id in sampled if token_id not in media]
        try:
            sequence.append(self._inputs[0][-1])
            outputs = saved.output(sequence[-saved.window :])
        except (IndexError, RuntimeError) as error:
            if devices.is_out_of_memory(error):
                raise
            raise failed(f"it cannot read its new tokens ({str(error).splitlines()[0]})") from None
        if not outputs.isfinite().all():
            raise failed("its outputs on the new tokens are not finite")

    def check(self, saved: LoadedModel) -> None:
        """Raises CheckError for the first way in which the saved model fails."""
        for name in saved.missing:
            if name not in self._missing:
                raise failed(f"it loads without {name}")
        for name, _ in weight_files.lacking_in(saved.folder, self._original_folder, saved.model):
            raise failed(f"its files lack the original's {name}")
        self._check_rows(saved)
        self._check_outputs(saved)
        self._check_new_tokens(saved)
