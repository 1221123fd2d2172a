"""How a new tokenizer's ids relate to those of a model's own."""

import json
from collections.abc import Iterator
from itertools import accumulate, pairwise, takewhile

from tokenloom.notices import Notice
from tokenloom.tokenizer.bundle import TOKEN_MAP, Bundle
from tokenloom.tokenizer.token_map import token_map


class IdMapping:
    """`shared` maps each new id that keeps a row to its old id. The others are `fresh`, and have `pieces`, or none."""

    def __init__(self, old: Bundle, new: Bundle, rows: int) -> None:
        self.old, self.new = old, new
        self.pieces = [[at for at in pieces if at < rows] for pieces in token_map(old, new)]
        self.shared: dict[int, int] = {}
        by_id = {at: token for token, at in new.vocab.items()}
        heirs: set[int] = set()
        # A token of the same name comes first, and then one that only has the same text or role.
        for is_namesake in (True, False):
            for at, pieces in enumerate(self.pieces):
                if (
                    len(pieces) == 1
                    and pieces[0] not in heirs
                    and self._inherits(at, by_id[at], pieces[0], is_namesake)
                ):
                    self.shared[at] = pieces[0]
                    heirs.add(pieces[0])
        self.fresh = [at for at in range(new.size) if at not in self.shared]
        for at in self.fresh:
            # A pad token that copied the row of EOS would be generated as often as EOS.
            if new.added.get(at, {}).get("special"):
                self.pieces[at] = []
        self._heirs = {was: now for now, was in self.shared.items()}

    def _inherits(self, at: int, token: str, was: int, is_namesake: bool) -> bool:
        if is_namesake:
            return self.old.vocab.get(token) == was
        return bool(self.new.added.get(at, {}).get("special")) or self.old.spelling(was) == self.new.spelling(at)

    def moved(self, was: int) -> int | None:
        """The new id of an old one, if it has any."""
        by_role = (self.new.role_id(role) for role in self.old.roles if self.old.role_id(role) == was)
        return self._heirs[was] if was in self._heirs else next((at for at in by_role if at is not None), None)

    @property
    def keeps_ids(self) -> bool:
        return all(self.new.vocab.get(token) == at for token, at in self.old.vocab.items())

    @property
    def new_controls(self) -> tuple[str, ...]:
        """The new special tokens that a role or the chat template uses. Padding is masked, and needs no learning."""
        used = [token for role, token in self.new.roles.items() if role != "pad"]
        tokens = (self.new.added[at]["content"] for at in self.fresh if self.new.added.get(at, {}).get("special"))
        return tuple(it for it in tokens if it in used or it in str(self.new.config.get("chat_template", "")))

    def respelled(self, ids: list[int]) -> tuple[list[int], list[int]]:
        """The same text in old ids, and where each new token ends in them. Each must have pieces."""
        spelled = [self.pieces[at] for at in ids]
        return [piece for pieces in spelled for piece in pieces], [end - 1 for end in accumulate(map(len, spelled))]

    def _is_from_another_base(self, mode: str | None) -> bool:
        if TOKEN_MAP not in self.new.files or self.keeps_ids:
            return False
        recorded = json.loads(self.new.files[TOKEN_MAP])["old_ids"]
        taken = {at: ids[0] for at, ids in enumerate(recorded) if len(ids) == 1 and at not in self.new.added}
        if mode is None:  # a folder does not say, but only extending and pruning leave the base's tokens in order
            in_order = len(list(takewhile(lambda pair: pair[0] < pair[1], pairwise(taken.values()))))
            mode = "extend" if in_order > 0.9 * len(taken) else "retrain"
        return mode != "retrain" and any(self.pieces[at] != [was] for at, was in taken.items())

    def warnings(self, mode: str | None, model: str) -> Iterator[Notice]:
        if self._is_from_another_base(mode):
            yield Notice(
                "other_base",
                f"The base of this version is not the tokenizer of {model}, so only {len(self.shared):,} of its "
                f"{self.new.size:,} tokens keep a row, and ids move. Train a version with --base {model}.",
            )
        if self.old.config.get("chat_template") and not self.new.config.get("chat_template"):
            yield Notice("chat_template_lost", "The model's tokenizer has a chat template, and this one has none.")
