"""How a new tokenizer's ids relate to those of a model's own."""

import json
from collections.abc import Iterator
from itertools import accumulate, pairwise, takewhile

from tokenloom.notices import Notice
from tokenloom.tokenizer.bundle import TOKEN_MAP, Bundle
from tokenloom.tokenizer.token_map import token_map


class IdMapping:
    """Says which tokens of the new tokenizer keep a row of the model, and which need a new one.

    - `shared` maps each new id that keeps a row to its old id.
    - `fresh` lists the other new ids.
    - `pieces` has, for each new id, the old ids that spell it. There may be none.
    """

    def __init__(self, old: Bundle, new: Bundle, rows: int) -> None:
        self.old = old
        self.new = new
        self.pieces = [[old_id for old_id in pieces if old_id < rows] for pieces in token_map(old, new)]
        self.shared = self._find_shared()
        self.fresh = [new_id for new_id in range(new.size) if new_id not in self.shared]
        for new_id in self.fresh:
            # A pad token that copied the row of EOS would be generated as often as EOS.
            if self._is_special(new_id):
                self.pieces[new_id] = []
        self._new_ids = {old_id: new_id for new_id, old_id in self.shared.items()}

    def _is_special(self, new_id: int) -> bool:
        return bool(self.new.added.get(new_id, {}).get("special"))

    def _find_shared(self) -> dict[int, int]:
        """Gives each old row to at most one new token."""
        tokens = {new_id: token for token, new_id in self.new.vocab.items()}
        shared: dict[int, int] = {}
        taken: set[int] = set()
        # A token of the same name comes first, and then one that only has the same text or role.
        for by_name in (True, False):
            for new_id, pieces in enumerate(self.pieces):
                if len(pieces) != 1 or pieces[0] in taken:
                    continue
                old_id = pieces[0]
                if self._inherits(new_id, tokens[new_id], old_id, by_name):
                    shared[new_id] = old_id
                    taken.add(old_id)
        return shared

    def _inherits(self, new_id: int, token: str, old_id: int, by_name: bool) -> bool:
        if by_name:
            return self.old.vocab.get(token) == old_id
        return self._is_special(new_id) or self.old.spelling(old_id) == self.new.spelling(new_id)

    def moved(self, old_id: int) -> int | None:
        """The new id of an old one, if it has any: that of the token which keeps its row, or else has its role."""
        if old_id in self._new_ids:
            return self._new_ids[old_id]
        for role in self.old.roles:
            if self.old.role_id(role) == old_id:
                new_id = self.new.role_id(role)
                if new_id is not None:
                    return new_id
        return None

    @property
    def keeps_ids(self) -> bool:
        """Whether every old token has the same id in the new tokenizer."""
        return all(self.new.vocab.get(token) == old_id for token, old_id in self.old.vocab.items())

    @property
    def new_controls(self) -> tuple[str, ...]:
        """The new special tokens that a role or the chat template uses. Padding is masked, and needs no learning."""
        used = [token for role, token in self.new.roles.items() if role != "pad"]
        template = str(self.new.config.get("chat_template", ""))
        specials = [self.new.added[new_id]["content"] for new_id in self.fresh if self._is_special(new_id)]
        return tuple(token for token in specials if token in used or token in template)

    def respelled(self, ids: list[int]) -> tuple[list[int], list[int]]:
        """The same text in old ids, and where each new token ends in them. Each must have pieces."""
        spelled = [self.pieces[new_id] for new_id in ids]
        old_ids = [piece for pieces in spelled for piece in pieces]
        ends = [end - 1 for end in accumulate(map(len, spelled))]
        return old_ids, ends

    def _is_from_another_base(self, mode: str | None) -> bool:
        if TOKEN_MAP not in self.new.files or self.keeps_ids:
            return False
        recorded = json.loads(self.new.files[TOKEN_MAP])["old_ids"]
        taken = {}  # the base's id of each token that was taken from it
        for new_id, base_ids in enumerate(recorded):
            if len(base_ids) == 1 and new_id not in self.new.added:
                taken[new_id] = base_ids[0]
        if mode is None:  # a folder does not say, but only extending and pruning leave the base's tokens in order
            in_order = len(list(takewhile(lambda pair: pair[0] < pair[1], pairwise(taken.values()))))
            mode = "extend" if in_order > 0.9 * len(taken) else "retrain"
        return mode != "retrain" and any(self.pieces[new_id] != [base_id] for new_id, base_id in taken.items())

    def warnings(self, mode: str | None, model: str) -> Iterator[Notice]:
        """Warns if the tokenizer was made from another base than the model's, or has no chat template for it."""
        if self._is_from_another_base(mode):
            yield Notice(
                "other_base",
                f"The base of this version is not the tokenizer of {model}, so only {len(self.shared):,} of its "
                f"{self.new.size:,} tokens keep a row, and ids move. Train a version with --base {model}.",
            )
        if self.old.config.get("chat_template") and not self.new.config.get("chat_template"):
            yield Notice("chat_template_lost", "The model's tokenizer has a chat template, and this one has none.")
