"""The results of `pull`, `export`, `push` and `adapt-model`."""

from pydantic import Field

from tokenloom.reporting.view import Result, View


class Written(Result):
    ref: str
    path: str
    files: tuple[str, ...]

    def _view(self) -> View:
        return View(f"Wrote {self.ref} to {self.path}: {', '.join(self.files)}")


class Pulled(Written):
    digest: str


class Pushed(Result):
    ref: str
    url: str
    removed: tuple[str, ...]

    def _view(self) -> View:
        facts = [("Removed", f"the older tokenizer's {', '.join(self.removed)}")] if self.removed else []
        return View(f"Pushed {self.ref}: {self.url}", facts)


class Adapted(Result):
    folder: str
    vocab_size: int
    rows_kept: int
    rows_new: int
    warnings: tuple[str, ...]
    ref: str = Field(exclude=True)
    model: str = Field(exclude=True)

    def _view(self) -> View:
        rows = f"{self.rows_kept:,} kept; {self.rows_new:,} start at the mean of their old pieces, and need training"
        facts = [("Rows", rows), *(("Warning", warning) for warning in self.warnings)]
        return View(f"Saved {self.model} with {self.ref} to {self.folder}", facts)
