"""What each page shows. Jinja escapes every value."""

from datetime import datetime
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from tokenloom.dashboard import charts, playground, verdict
from tokenloom.dashboard.library import Library, kept_beside
from tokenloom.errors import DamageError
from tokenloom.registry import aliases, runs, versions
from tokenloom.reporting import wording
from tokenloom.reporting.escapes import printable
from tokenloom.storage.manifest import Manifest
from tokenloom.storage.records import now
from tokenloom.storage.store import Store

HERE = Path(__file__).parent
_ROWS, _CHARTED_VERSIONS, _CHARTED_RUNS = 25, 100, 1000


def _age(moment: datetime) -> str:
    seconds = (now() - moment).total_seconds()
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return wording.several(int(seconds // length), unit) + " ago"
    return "just now"


class Pages:
    def __init__(self, store: Store) -> None:
        self.library = Library(store)
        self._store, self._catalog = store, self.library.catalog
        self._templates = Environment(
            loader=FileSystemLoader([HERE / "templates", HERE / "static"]),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.filters |= {"age": _age, "number": "{:,}".format, "size": wording.size, "printable": printable}
        self._templates.globals |= {"wording": wording, "store": store.url, "standalone": False}

    def render(self, template: str, **values: Any) -> str:
        return self._templates.get_template(template).render(values)

    def _summary(self, name: str) -> dict[str, Any]:
        pointers = self._catalog.aliases(name)
        run = next(iter(runs.read(self._store, name, 1)), None)
        summary: dict[str, Any] = {"name": name, "pointers": pointers, "run": run, "latest": None}
        if pointers:
            latest = self._catalog.resolve(f"{name}@latest")
            in_use = versions.read(self._store, name, pointers.get("production", latest.version))
            summary |= {"latest": latest, "baseline": in_use.evaluation.against("baseline", "base")}
            summary["better"] = verdict.better(latest)
            summary["safe"] = verdict.safe(self.library, latest, pointers.get("production"))
        return {**summary, "attention": verdict.attention(summary["latest"], pointers, run)}

    def overview(self) -> str:
        domains = []
        for name in self._catalog.domains():
            try:
                domains.append(self._summary(name))
            except DamageError as error:  # one damaged domain must not hide the others
                damage = [verdict.Answer("bad", "Damaged", str(error))]
                domains.append({"name": name, "pointers": {}, "run": None, "latest": None, "attention": damage})
        return self.render("overview.html", domains=domains)

    def domain(self, name: str, page: int = 1) -> str:
        self._catalog.require(name)
        summary, store = self._summary(name), self._store
        numbers = versions.numbers(store, name)[::-1]
        run_names = runs.names(store, name)
        shown = slice((max(page, 1) - 1) * _ROWS, max(page, 1) * _ROWS)

        def manifests(wanted: list[int]) -> list[Manifest]:
            return store.read_all([versions.path_of(name, number) for number in wanted], Manifest)

        recent, recent_runs = manifests(numbers[:_CHARTED_VERSIONS]), runs.read(store, name, _CHARTED_RUNS)
        listed = recent[shown] if shown.stop <= _CHARTED_VERSIONS else manifests(numbers[shown])
        moves = aliases.history(store, name)[::-1]
        return self.render(
            "domain.html",
            domain=summary,
            version_charts=charts.across_versions(recent[::-1]),
            run_charts=charts.across_runs(recent_runs[::-1]),
            versions=[self._catalog.named(manifest, self._catalog.standing(name)) for manifest in listed],
            runs=(recent_runs if shown.stop <= _CHARTED_RUNS else runs.read(store, name, shown.stop))[shown],
            run_count=len(run_names),
            moves=moves[shown],
            page=max(page, 1),
            has_more=max(len(numbers), len(run_names), len(moves)) > shown.stop,
        )

    def _version(self, reference: str, *, standalone: bool) -> str:
        version = self._catalog.resolve(reference)
        production = self._catalog.aliases(version.domain).get("production")
        return self.render(
            "version.html",
            version=version,
            manifest=version.manifest,
            evaluation=version.manifest.evaluation,
            production=production,
            better=verdict.better(version),
            safe=verdict.safe(self.library, version, production),
            standalone=standalone,
            vocabulary=self.library.vocabulary(version.ref) if standalone else None,
        )

    def version(self, name: str, number: str) -> str:
        return self._version(f"{name}@v{number}" if number.isdecimal() else f"{name}@{number}", standalone=False)

    def report(self, reference: str) -> str:
        return self._version(reference, standalone=True)

    def compare(self, old: str | None = None, new: str | None = None) -> str:
        choices: dict[str, dict[str, str]] = {}
        for domain in self._catalog.domains():
            if pointers := self._catalog.aliases(domain):
                refs = {number: f"{domain}@v{number}" for number in range(pointers["latest"], 0, -1)}
                marks = {
                    number: ", ".join(it for it in pointers if pointers[it] == number) for number in pointers.values()
                }
                choices[domain] = {ref: ref + (f" ({marks[at]})" if at in marks else "") for at, ref in refs.items()}
                latest = versions.read(self._store, domain, pointers["latest"])
                choices[domain] |= {key: named.name for key, named in kept_beside(latest).items()}
        if not choices:
            return self.render("overview.html", domains=[])
        manifest = self._catalog.resolve((new or next(iter(next(iter(choices.values()))))).partition("~")[0]).manifest
        new = new if new and "~" in new else manifest.ref
        before = manifest.production or manifest.version - 1
        old = old or (f"{manifest.domain}@v{before}" if before else next(iter(kept_beside(manifest)), new))
        sides = [
            (name if "~" in name else found, found) for name in (old, new) for found in self.library.find(name)[:1]
        ]
        for key, label in sides:
            choices[key.partition("@")[0]].setdefault(key, label)
        difference = self.library.compare(old, new)
        return self.render(
            "compare.html", choices=choices, sides=sides, diff=difference, limit=playground.MAX_CHARACTERS
        )
