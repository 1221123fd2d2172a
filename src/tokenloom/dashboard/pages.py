"""What each page shows. Jinja escapes every value."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from tokenloom.dashboard import charts, playground
from tokenloom.dashboard.notices import Banner, notices
from tokenloom.dashboard.store_view import StoreView, kept_beside
from tokenloom.errors import DamageError, InputError
from tokenloom.registry import aliases, pack, runs, verdict, versions, withdrawals
from tokenloom.registry.lookup import DomainState
from tokenloom.reporting import wording
from tokenloom.reporting.audits import KINDS
from tokenloom.reporting.escapes import printable
from tokenloom.storage.manifest import Manifest, Move, Withdrawal
from tokenloom.storage.records import now
from tokenloom.storage.store import Store
from tokenloom.storage.summaries import Evaluation

HERE = Path(__file__).parent
_ROWS = 25


def _age(moment: datetime) -> str:
    return f"{wording.duration(span)} ago" if (span := now() - moment).total_seconds() >= 60 else "just now"


def _charts(store: Store, name: str, standing: DomainState) -> list[charts.Chart]:
    manifests = store.read_all([versions.path_of(name, it) for it in standing.numbers[-pack.NEWEST :]], Manifest)
    made_by = {f"{manifest.run}.json" for manifest in manifests}
    recorded = [it for it in runs.names(store, name)[: pack.NEWEST] if it.rpartition("/")[2] in made_by]
    return charts.by_version(manifests, runs.readable(store, recorded), standing.aliases.get("production"))


def _groups(evaluation: Evaluation) -> list[tuple[Any, list[float | None]]]:
    """Each source and group with what it saves against each rival, the worst first."""
    costs = [{(it.kind, it.name): it.cost for it in rival.slices} for rival in evaluation.comparisons]
    rows = [
        (part, [1 - part.cost / cost if (cost := rival.get((part.kind, part.name))) else None for rival in costs])
        for part in evaluation.slices
    ]
    return sorted(rows, key=lambda row: (row[1][0] or 0) if costs else row[0].metrics.bytes_per_token or 0)


class Pages:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._templates = Environment(
            loader=FileSystemLoader([HERE / "templates", HERE / "static"]),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.filters |= {"age": _age, "number": "{:,}".format, "size": wording.size, "printable": printable}
        self._templates.globals["store_option"] = wording.store_option(store.url, always=True)
        self._templates.globals |= {"wording": wording, "store": store.url, "standalone": False}

    def render(self, template: str, **values: Any) -> str:
        return self._templates.get_template(template).render(values)

    def _summary(self, library: StoreView, name: str) -> dict[str, Any]:
        library.open_domain(name)
        store, pointers = library.store, library.catalog.aliases(name)
        latest = library.catalog.resolve(f"{name}@latest") if "latest" in pointers else None
        in_use = versions.read(store, name, pointers["production"]) if "production" in pointers else None
        return {
            "name": name,
            "pointers": pointers,
            "run": next(runs.newest(store, name), None),
            "latest": latest,
            "verdict": latest and verdict.judge(store, latest, names_store=True),
            "baseline": in_use and in_use.evaluation.against("baseline", "base"),
            "notices": list(notices(store, name, latest)),
        }

    def overview(self) -> str:
        library, domains = StoreView(self._store), []
        for name in library.catalog.domains():
            try:
                domains.append(self._summary(library, name))
            except DamageError as error:  # one damaged domain must not hide the others
                domains.append(
                    {
                        "name": name,
                        "run": None,
                        "latest": None,
                        "notices": [Banner("bad", str(error), error.ends_with_command)],
                    }
                )
        return self.render("overview.html", domains=domains)

    def domain(self, name: str, page: int = 1) -> str:
        summary = self._summary(library := StoreView(self._store), name)
        store, standing, page = library.store, library.catalog.standing(name), max(page, 1)
        shown, run_names = slice((page - 1) * _ROWS, page * _ROWS), runs.names(store, name)
        listed = store.read_all([versions.path_of(name, number) for number in standing.numbers[::-1][shown]], Manifest)
        numbers = versions.numbers(store, name, "aliases")
        history: list[Move | Withdrawal] = [
            *store.read_all([aliases.path_of(name, number) for number in numbers[: -shown.stop - 1 : -1]], Move),
            *withdrawals.read_all(store, name),
        ]
        return self.render(
            "domain.html",
            domain=summary,
            charts=_charts(store, name, standing),
            charted=min(len(standing.numbers), pack.NEWEST),
            version_count=len(standing.numbers),
            versions=[library.catalog.named(manifest, standing) for manifest in listed],
            erased=versions.erased_through(store, name),
            runs=runs.readable(store, run_names[shown]),
            run_count=len(run_names),
            moves=sorted(history, key=lambda entry: entry.at, reverse=True)[shown],
            page=page,
            has_more=max(len(standing.numbers), len(run_names), len(numbers) + len(standing.withdrawn)) > shown.stop,
        )

    def _version(self, reference: str, *, standalone: bool) -> str:
        version = (library := StoreView(self._store)).catalog.resolve(reference)
        store, standing = library.store, library.catalog.standing(version.domain)
        embedded, drawn = None, []
        if standalone:
            library.open_domain(version.domain)
            drawn = _charts(store, version.domain, standing)
            if not version.withdrawn:
                embedded = {"vocabulary": library.vocabulary(version.ref), "audit": self.audit(version.ref)}
        return self.render(
            "version.html",
            version=version,
            manifest=version.manifest,
            evaluation=version.manifest.evaluation,
            verdict=verdict.judge(store, version, names_store=True),
            groups=_groups(version.manifest.evaluation),
            no_text=versions.why_no_text(store, version.manifest),
            numbers=standing.numbers,
            kinds=KINDS,
            standalone=standalone,
            today=now(),
            charts=drawn,
            embedded=embedded,
        )

    def audit(self, reference: str) -> dict[str, Any]:
        try:
            return StoreView(self._store).audit(reference)
        except DamageError as error:
            store_option = wording.store_option(self._store.url, always=True) if error.ends_with_command else ""
            return {"missing": f"{error}{store_option}"}

    def version(self, name: str, number: str) -> str:
        return self._version(f"{name}@v{number}" if number.isdecimal() else f"{name}@{number}", standalone=False)

    def report(self, reference: str) -> str:
        return self._version(reference, standalone=True)

    def compare(self, old: str | None = None, new: str | None = None, text: str | None = None) -> str:
        library = StoreView(self._store)
        if not (choices := _choices(library)):
            return self.overview()
        new = new or next(iter(next(iter(choices.values()))))
        sides, problems = [], []
        for name in (old or _natural_rival(library, new), new):
            try:
                label = library.find(name)[0]
                sides.append((name if "~" in name else label, label))
                choices.setdefault(name.partition("@")[0], {}).setdefault(*sides[-1])
            except InputError as error:
                problems.append(Banner("bad", str(error), error.ends_with_command))
                sides.append((name, name))
                choices.setdefault("Not usable", {})[name] = name
        difference = None if problems else library.compare(sides[0][0], sides[1][0])
        return self.render(
            "compare.html",
            choices=choices,
            sides=sides,
            problems=dict.fromkeys(problems),
            diff=difference,
            text=text,
            limit=playground.MAX_CHARACTERS,
        )


def _choices_of(library: StoreView, domain: str) -> dict[str, str]:
    """The label of each tokenizer that can be compared, the newest first."""
    if not (pointers := (standing := library.catalog.standing(domain)).aliases):
        return {}
    marks = {at: f" ({', '.join(it for it in pointers if pointers[it] == at)})" for at in pointers.values()}
    usable = (number for number in reversed(standing.numbers) if number not in standing.withdrawn)
    latest = versions.read(library.store, domain, pointers["latest"])
    own = {f"{domain}@v{at}": f"{domain}@v{at}{marks.get(at, '')}" for at in usable}
    return own | {key: named.name for key, named in kept_beside(latest).items()}


def _choices(library: StoreView) -> dict[str, dict[str, str]]:
    choices = {}
    for domain in library.catalog.domains():
        with suppress(DamageError):  # the overview shows that, and the other domains can still be compared
            if found := _choices_of(library, domain):
                choices[domain] = found
    return choices


def _natural_rival(library: StoreView, name: str) -> str:
    """Production, else the version before, else a base or baseline."""
    try:
        manifest = library.catalog.usable(name.partition("~")[0])
    except InputError:
        return name
    number = library.rival_of(manifest)
    return f"{manifest.domain}@v{number}" if number else next(iter(kept_beside(manifest)), name)
