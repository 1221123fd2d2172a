"""Holds the saved model, loaded again, to what the original did."""

import random
from collections.abc import Sequence

import torch

from tokenloom.adapting import devices, weight_files
from tokenloom.adapting.embeddings import EmbeddingTable
from tokenloom.adapting.id_mapping import IdMapping
from tokenloom.adapting.model import LoadedModel
from tokenloom.errors import CheckError

_LENGTH = 48


def failed(why: str) -> CheckError:
    return CheckError(f"The adapted model failed its proof, and was not saved: {why}.")


class Proof:
    """Takes what it needs from the original, so that only one model is in memory at a time."""

    def __init__(
        self, original: LoadedModel, ids: IdMapping, tables: list[EmbeddingTable], texts: Sequence[str]
    ) -> None:
        self._ids, self._tables, self._missing = ids, tables, original.missing
        self._stored_types, self._original_folder = original.stored_types, original.folder
        if not ids.shared:
            raise failed("the two tokenizers share no token")
        heirs = {was: now for now, was in ids.shared.items()}
        plain = [was for was in heirs if was not in ids.old.added] or list(heirs)
        # Text that has no new token, and then tokens from all over the vocabulary. BART's classifier needs an EOS.
        bodies = [
            [was for was in ids.old.encode(text).ids if was in heirs and was not in ids.old.added] for text in texts
        ]
        bodies.append(random.Random(0).choices(plain, k=_LENGTH))
        end = [was for was in [ids.old.role_id("eos")] if was in heirs and not original.is_causal]
        inputs = [body[: min(_LENGTH, original.window - 1)] + end for body in bodies if body]
        self._inputs = [[heirs[was] for was in each] for each in inputs]
        self._outputs = [original.output(each).cpu() for each in inputs]
        self._has_logits = original.head is not None

    def _check_rows(self, saved: LoadedModel) -> None:
        weights, ids = saved.model.state_dict(), self._ids
        for table in self._tables:
            for name in table.names:
                rows = weights[name].reshape(saved.rows, -1)
                if saved.rows != ids.new.size or not torch.equal(
                    rows[list(ids.shared)], table.old[list(ids.shared.values())]
                ):
                    raise failed(f"old tokens have other rows in {name}")
                if not torch.equal(rows[ids.fresh], table.fresh.to(self._stored_types[name]).to(rows.dtype)):
                    raise failed(f"the new rows of {name} are not finite, or not those that were made")

    def _check_outputs(self, saved: LoadedModel) -> None:
        # Matrices of another size are multiplied in another order, which costs the last digits.
        tolerance = 1e-4 if saved.model.dtype == torch.float32 else 4 * torch.finfo(saved.model.dtype).eps
        for each, expected in zip(self._inputs, self._outputs, strict=True):
            found = saved.output(each).cpu()
            if not found.isfinite().all():
                raise failed("its outputs are not finite")
            if self._has_logits:
                found, expected = found[..., list(self._ids.shared)], expected[..., list(self._ids.shared.values())]
            if (worst := (found - expected).abs().max()) > tolerance * expected.abs().max():
                raise failed(f"on text with no new token, its outputs differ from the original's by up to {worst:.3g}")

    def _check_new_tokens(self, saved: LoadedModel) -> None:
        """The highest id shows up any table that was not resized."""
        fresh = self._ids.fresh
        some = [*random.Random(0).sample(fresh, min(len(fresh), _LENGTH // 2)), self._ids.new.size - 1]
        # These stand for an image or a sound, which the model would ask for.
        media = {self._ids.new.vocab.get(token) for token in self._ids.new.named_tokens.values()}
        try:
            outputs = saved.output([*(it for it in some if it not in media), self._inputs[0][-1]][-saved.window :])
        except (IndexError, RuntimeError) as error:
            if devices.is_out_of_memory(error):
                raise
            raise failed(f"it cannot read its new tokens ({str(error).splitlines()[0]})") from None
        if not outputs.isfinite().all():
            raise failed("its outputs on the new tokens are not finite")

    def check(self, saved: LoadedModel) -> None:
        if lacking := [name for name in saved.missing if name not in self._missing]:
            raise failed(f"it loads without {lacking[0]}")
        for name, _ in weight_files.lacking_in(saved.folder, self._original_folder, saved.model):
            raise failed(f"its files lack the original's {name}")
        self._check_rows(saved)
        self._check_outputs(saved)
        self._check_new_tokens(saved)
