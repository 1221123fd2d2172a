"""The results of `pull`, `export` and `push`."""

from tokenloom.reporting.view import Result, View
from tokenloom.storage.records import WithWarnings


class Written(Result):
    ref: str
    path: str
    files: tuple[str, ...]

    def _view(self) -> View:
        return View(f"Wrote {self.ref} to {self.path}: {', '.join(self.files)}")


class Pulled(Written):
    digest: str


class Exported(Written, WithWarnings):
    def _view(self) -> View:
        return View(super()._view().title, [("Warning", warning) for warning in self.warnings])


class Pushed(Result):
    ref: str
    url: str
    removed: tuple[str, ...]
    private: bool

    def _view(self) -> View:
        facts = [("Access", "private; change that in the repository's settings" if self.private else "public")]
        if self.removed:
            facts.append(("Removed", f"the older tokenizer's {', '.join(self.removed)}"))
        return View(f"Pushed {self.ref}: {self.url}", facts)
