"""What each page shows. Jinja escapes every value."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from tokenloom.dashboard import charts, playground
from tokenloom.dashboard.store_view import StoreView
from tokenloom.errors import DamageError, InputError, TokenloomError
from tokenloom.maintenance import status
from tokenloom.records.base import is_name, now
from tokenloom.records.manifest import Move, Withdrawal
from tokenloom.records.metrics import Evaluation, compared_slices, share_a_script
from tokenloom.registry import aliases, pack, runs, verdict, versions, withdrawals
from tokenloom.registry.aliases import Rollbacks
from tokenloom.registry.lookup import Standing, pinned
from tokenloom.reporting import wording
from tokenloom.reporting.audits import KINDS
from tokenloom.reporting.escapes import printable
from tokenloom.reporting.maintenance import DomainStatus
from tokenloom.reporting.versions import Version
from tokenloom.storage.store import Store

# What a visitor should know about a domain at this moment.


_GRAVE = ("failed", "damaged", "full")


@dataclass(frozen=True)
class Banner:
    tone: Literal["warn", "bad", "plain"]
    text: str
    ends_with_command: bool = False


def for_a_page(error: TokenloomError) -> str:
    return str(error).removesuffix(error.for_terminal).strip()


def banners(state: DomainStatus) -> list[Banner]:
    """One for each problem, but for one that the recommendation states already."""
    is_about_latest = state.candidate == state.aliases.get("latest")
    return [
        Banner("bad" if problem.kind in _GRAVE else "warn", problem.message, problem.ends_with_command)
        for problem in state.problems
        if not (problem.kind == "held_back" and is_about_latest)
    ]


# What each page shows. Jinja escapes every value.


HERE = Path(__file__).parent
_ROWS = 25
_SHOWN_ALIASES = ("production", "latest")
_CHARTED_RUNS = 200


def _age(moment: datetime) -> str:
    return f"{wording.duration(span)} ago" if (span := now() - moment).total_seconds() >= 60 else "just now"


def _with_code(text: str) -> Markup:
    """What a message has between backticks is code. All of it is escaped."""
    parts = [escape(part) for part in str(text).split("`")]
    if len(parts) % 2 == 0:
        return escape(text)
    return Markup().join(Markup("<code>{}</code>").format(it) if at % 2 else it for at, it in enumerate(parts))


def _charts(library: StoreView, name: str, standing: Standing, shown: int | None = None) -> list[charts.Chart]:
    manifests = library.manifests(name, standing.numbers[-pack.NEWEST :])
    made_by = {f"{manifest.run}.json" for manifest in manifests}
    recorded = [it for it in runs.names(library.store, name)[: pack.NEWEST] if it.rpartition("/")[2] in made_by]
    numbers, rollbacks = [manifest.version for manifest in manifests], Rollbacks(library.store, name)
    rolled_back = [number for number in numbers if rollbacks.of(number)]
    marks = charts.Marks(standing.aliases.get("production"), standing.withdrawn.among(numbers), rolled_back, shown)
    return charts.by_version(manifests, runs.readable(library.store, recorded), marks)


def _damage(library: StoreView) -> list[Banner]:
    message = f"Damaged, and left out of this page: {wording.listed(sorted(library.damaged))}. Run: tokenloom verify"
    return [Banner("bad", message, ends_with_command=True)] if library.damaged else []


def _marked_rivals(library: StoreView, version: Version) -> tuple[set[str], set[str]]:
    """The names of those that are withdrawn, and of those that were rolled back, in whatever domain."""
    manifest, catalog = version.manifest, library.catalog
    withdrawn = {kept.name for kept in manifest.kept_with_it if catalog.withdrawal_of(manifest, kept)}
    rolled_back = set()
    for rival in manifest.evaluation.comparisons:
        domain, _, selector = rival.name.partition("@")
        number = pinned(selector)
        if number and domain in catalog.domains():
            if number in catalog.standing_as_far_as_known(domain)[0].withdrawn:
                withdrawn.add(rival.name)
            if Rollbacks(library.store, domain).of(number):
                rolled_back.add(rival.name)
    return withdrawn, rolled_back


def _groups(evaluation: Evaluation, production: str) -> tuple[list[tuple[Any, list[float | None]]], int | None]:
    """Each source and group with what it saves against each rival, and the rival whose worst come first.

    That is today's production, else a base or baseline. With neither, they go by their names.
    """
    rivals = evaluation.comparisons
    costs = [{(it.kind, it.name): it.cost for it in rival.slices} for rival in rivals]
    rows = [
        (part, [1 - part.cost / cost if (cost := rival.get((part.kind, part.name))) else None for rival in costs])
        for part in evaluation.slices
    ]
    rival = next((it for it in rivals if it.name == production), evaluation.against("base", "baseline"))
    column = rivals.index(rival) if rival else None
    return sorted(rows, key=lambda row: row[0].name if column is None else row[1][column] or 0), column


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
        self._templates.filters["with_code"] = _with_code
        self._templates.globals["store_option"] = wording.store_option(store.url, always=True)
        self._templates.globals |= {"wording": wording, "store": store.url, "standalone": False}

    def render(self, template: str, **values: Any) -> str:
        return self._templates.get_template(template).render(values)

    def _summary(self, library: StoreView, name: str) -> dict[str, Any]:
        library.open_domain(name)
        store, catalog = library.store, library.catalog
        state, standing = status.of_domain(store, name), catalog.standing_as_far_as_known(name)[0]
        shown = {state.aliases[alias] for alias in _SHOWN_ALIASES if alias in state.aliases}
        sound = {manifest.version: manifest for manifest in library.manifests(name, sorted(shown))}
        production, notices, judged = sound.get(state.aliases.get("production", 0)), banners(state), None
        with suppress(DamageError):  # the state has that among its problems
            for manifest in sound.values():
                notices += [Banner("warn", f"{manifest.ref}: {note.text}") for note in catalog.of_lineage(manifest)]
            if state.candidate != state.aliases.get("latest"):  # else the verdict says it all
                notices += [Banner("plain", note) for note in state.notes]
            if state.candidate:
                judged = verdict.judge(store, catalog.resolve(f"{name}@v{state.candidate}"), names_store=True)
        return {
            "name": name,
            "state": state,
            "withdrawn": standing.withdrawn.among(standing.numbers[-pack.NEWEST :]),
            "run": next(runs.newest(store, name, "retrain"), None),
            "verdict": judged,
            "baseline": production and production.evaluation.against("baseline", "base"),
            "notices": notices,
        }

    def overview(self) -> str:
        library, domains, strays = StoreView(self._store), [], []
        for name in library.store.names("domains") if library.store.exists() else ():
            if is_name(name) and {"versions", "runs", "specs"} & set(library.store.names(f"domains/{name}")):
                domains.append(self._summary(library, name))
            else:
                strays.append(name)
        message = f"These lie in the store's folder domains/, and are no domains: {wording.listed(strays)}."
        return self.render("overview.html", domains=domains, strays=[Banner("plain", message)] if strays else [])

    def domain(self, name: str, page: int = 1) -> str:
        library, page = StoreView(self._store), max(page, 1)
        store, summary = library.store, self._summary(library, name)
        standing = library.catalog.standing_as_far_as_known(name)[0]
        shown, run_names = slice((page - 1) * _ROWS, page * _ROWS), runs.names(store, name)
        moves, withdrawn = aliases.paths(store, name), withdrawals.paths(store, name)
        history: list[Move | Withdrawal] = [
            *store.read_sound(moves[::-1][: shown.stop], Move).records,
            *store.read_sound(withdrawn, Withdrawal).records,
        ]
        return self.render(
            "domain.html",
            domain=summary,
            drift=charts.of_drift(runs.readable(store, run_names[:_CHARTED_RUNS])),
            charts=_charts(library, name, standing),
            charted=min(len(standing.numbers), pack.NEWEST),
            version_count=len(standing.numbers),
            versions=library.catalog.versions(name, standing.numbers[::-1][shown]),
            erased=versions.erased_through(store, name),
            runs=runs.readable(store, run_names[shown]),
            run_count=len(run_names),
            moves=sorted(history, key=lambda entry: entry.at, reverse=True)[shown],
            page=page,
            has_more=max(len(standing.numbers), len(run_names), len(moves) + len(withdrawn)) > shown.stop,
        )

    def _version(self, reference: str, *, standalone: bool) -> str:
        version = (library := StoreView(self._store)).catalog.resolve(reference)
        store, standing = library.store, library.catalog.standing(version.domain)
        embedded, drawn = None, []
        if standalone:
            library.open_domain(version.domain)
            drawn = _charts(library, version.domain, standing, version.version)
            if not version.withdrawn:
                embedded = {"vocabulary": library.vocabulary(version.ref), "audit": self.audit(version.ref)}
        evaluation = version.manifest.evaluation
        groups, sorted_by = _groups(evaluation, f"{version.domain}@v{standing.aliases.get('production')}")
        withdrawn, rolled_back = _marked_rivals(library, version)
        return self.render(
            "version.html",
            withdrawn=withdrawn,
            rolled_back=rolled_back,
            notices=[
                *_damage(library),
                *(banner for banner in banners(status.of_domain(store, version.domain)) if not standalone),
                *(Banner("warn", it.text) for it in library.catalog.of_lineage(version.manifest)),
            ],
            languages=charts.by_language(evaluation),
            sorted_by=sorted_by,
            is_one_script=share_a_script(compared_slices(evaluation.slices)),
            version=version,
            manifest=version.manifest,
            evaluation=version.manifest.evaluation,
            verdict=verdict.judge(store, version, names_store=True),
            groups=groups,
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
            except (InputError, DamageError) as error:
                problems.append(Banner("bad", for_a_page(error), error.ends_with_command))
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
    own = {f"{domain}@v{at}": f"{domain}@v{at}{marks.get(at, '')}" for at in usable}
    kept = (library.catalog.kept_beside(latest) for latest in library.manifests(domain, [pointers["latest"]]))
    return own | {key: named.name for key, named in next(kept, {}).items()}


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
    except (InputError, DamageError):
        return name
    number = library.rival_of(manifest)
    return f"{manifest.domain}@v{number}" if number else next(iter(library.catalog.kept_beside(manifest)), name)
