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
from tokenloom.records.metrics import Evaluation, Slice, compared_slices, share_a_script
from tokenloom.registry import aliases, pack, runs, verdict, versions, withdrawals
from tokenloom.registry.aliases import Rollbacks
from tokenloom.registry.lookup import Standing, pinned
from tokenloom.reporting import wording
from tokenloom.reporting.audits import KINDS
from tokenloom.reporting.escapes import printable
from tokenloom.reporting.maintenance import DomainStatus
from tokenloom.reporting.versions import Version
from tokenloom.storage.store import Store

HERE = Path(__file__).parent
_ROWS = 25
_SHOWN_ALIASES = ("production", "latest")
_CHARTED_RUNS = 200
_GRAVE_PROBLEMS = ("failed", "damaged", "full")


@dataclass(frozen=True)
class Banner:
    """Something that a visitor should know about a domain at this moment."""

    tone: Literal["warn", "bad", "plain"]
    text: str
    ends_with_command: bool = False


def for_a_page(error: TokenloomError) -> str:
    """An error's message, without the advice that is meant for a terminal."""
    return str(error).removesuffix(error.for_terminal).strip()


def banners(state: DomainStatus) -> list[Banner]:
    """Makes a banner for each of a domain's problems, except one that the recommendation states already."""
    is_about_latest = state.candidate == state.aliases.get("latest")
    shown = []
    for problem in state.problems:
        if problem.kind == "held_back" and is_about_latest:
            continue
        tone: Literal["warn", "bad"] = "bad" if problem.kind in _GRAVE_PROBLEMS else "warn"
        shown.append(Banner(tone, problem.message, problem.ends_with_command))
    return shown


def _age(moment: datetime) -> str:
    age = now() - moment
    return f"{wording.duration(age)} ago" if age.total_seconds() >= 60 else "just now"


def _with_code(text: str) -> Markup:
    """Turns a message into HTML, in which what stood between backticks is code. All of it is escaped."""
    parts = [escape(part) for part in str(text).split("`")]
    if len(parts) % 2 == 0:  # a backtick lacks its partner
        return escape(text)
    for index in range(1, len(parts), 2):
        parts[index] = Markup("<code>{}</code>").format(parts[index])
    return Markup().join(parts)


def _charts(view: StoreView, name: str, standing: Standing, shown: int | None = None) -> list[charts.Chart]:
    """Draws the charts of a domain's newest versions. They open on the version `shown`, or else on production."""
    manifests = view.manifests(name, standing.numbers[-pack.NEWEST :])
    run_files = {f"{manifest.run}.json" for manifest in manifests}
    newest_runs = runs.names(view.store, name)[: pack.NEWEST]
    recorded = [path for path in newest_runs if path.rpartition("/")[2] in run_files]
    numbers = [manifest.version for manifest in manifests]
    rollbacks = Rollbacks(view.store, name)
    rolled_back = [number for number in numbers if rollbacks.of(number)]
    marks = charts.Marks(standing.aliases.get("production"), standing.withdrawn.among(numbers), rolled_back, shown)
    return charts.by_version(manifests, runs.readable(view.store, recorded), marks)


def _damage(view: StoreView) -> list[Banner]:
    """A banner that names the damaged versions that this request met, if it met any."""
    if not view.damaged:
        return []
    message = f"Damaged, and left out of this page: {wording.listed(sorted(view.damaged))}. Run: tokenloom verify"
    return [Banner("bad", message, ends_with_command=True)]


def _version_banners(view: StoreView, version: Version, *, standalone: bool) -> list[Banner]:
    """The banners of a version's page. A saved report leaves out the domain's current problems."""
    notices = _damage(view)
    problems = banners(status.of_domain(view.store, version.domain))
    if not standalone:
        notices += problems
    notices += [Banner("warn", notice.text) for notice in view.catalog.of_lineage(version.manifest)]
    return notices


def _marked_rivals(view: StoreView, version: Version) -> tuple[set[str], set[str]]:
    """The names of a version's rivals that are withdrawn, and of those that were rolled back, in whatever domain."""
    manifest = version.manifest
    catalog = view.catalog
    withdrawn = {kept.name for kept in manifest.kept_with_it if catalog.withdrawal_of(manifest, kept)}
    rolled_back = set()
    for rival in manifest.evaluation.comparisons:
        domain, _, selector = rival.name.partition("@")
        number = pinned(selector)
        if number and domain in catalog.domains():
            standing, _ = catalog.standing_as_far_as_known(domain)
            if number in standing.withdrawn:
                withdrawn.add(rival.name)
            if Rollbacks(view.store, domain).of(number):
                rolled_back.add(rival.name)
    return withdrawn, rolled_back


def _groups(evaluation: Evaluation, production: str) -> tuple[list[tuple[Slice, list[float | None]]], int | None]:
    """Each source and group with what it saves against each rival, and the rival whose worst come first.

    That is today's production, else a base or baseline. With neither, they go by their names.
    """
    rivals = evaluation.comparisons
    costs_by_rival = [{(part.kind, part.name): part.cost for part in rival.slices} for rival in rivals]
    rows = []
    for part in evaluation.slices:
        savings = []
        for costs in costs_by_rival:
            rival_cost = costs.get((part.kind, part.name))
            savings.append(1 - part.cost / rival_cost if rival_cost else None)
        rows.append((part, savings))

    base_or_baseline = evaluation.against("base", "baseline")
    main_rival = next((rival for rival in rivals if rival.name == production), base_or_baseline)
    if main_rival is None:
        return sorted(rows, key=lambda row: row[0].name), None
    column = rivals.index(main_rival)
    return sorted(rows, key=lambda row: row[1][column] or 0), column


def _is_domain(store: Store, name: str) -> bool:
    """Whether an entry of the store's folder `domains/` is a domain."""
    if not is_name(name):
        return False
    contents = store.names(f"domains/{name}")
    return any(folder in contents for folder in ("versions", "runs", "specs"))


class Pages:
    """Renders a store's pages as HTML."""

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

    def _summary(self, view: StoreView, name: str) -> dict[str, Any]:
        """Gathers what the overview and a domain's own page both say about the domain."""
        view.open_domain(name)
        store = view.store
        catalog = view.catalog
        state = status.of_domain(store, name)
        standing, _ = catalog.standing_as_far_as_known(name)
        shown = {state.aliases[alias] for alias in _SHOWN_ALIASES if alias in state.aliases}
        sound = {manifest.version: manifest for manifest in view.manifests(name, sorted(shown))}
        production = sound.get(state.aliases.get("production", 0))
        notices = banners(state)
        judged = None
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
            "baseline": production.evaluation.against("baseline", "base") if production else None,
            "notices": notices,
        }

    def overview(self) -> str:
        view = StoreView(self._store)
        names = view.store.names("domains") if view.store.exists() else []
        domains = []
        strays = []
        for name in names:
            if _is_domain(view.store, name):
                domains.append(self._summary(view, name))
            else:
                strays.append(name)
        message = f"These lie in the store's folder domains/, and are no domains: {wording.listed(strays)}."
        return self.render("overview.html", domains=domains, strays=[Banner("plain", message)] if strays else [])

    def domain(self, name: str, page: int = 1) -> str:
        view = StoreView(self._store)
        store = view.store
        summary = self._summary(view, name)
        standing, _ = view.catalog.standing_as_far_as_known(name)
        page = max(page, 1)
        shown = slice((page - 1) * _ROWS, page * _ROWS)
        run_names = runs.names(store, name)
        moves = aliases.paths(store, name)
        withdrawn = withdrawals.paths(store, name)
        history: list[Move | Withdrawal] = [
            *store.read_sound(moves[::-1][: shown.stop], Move).records,
            *store.read_sound(withdrawn, Withdrawal).records,
        ]
        return self.render(
            "domain.html",
            domain=summary,
            drift=charts.of_drift(runs.readable(store, run_names[:_CHARTED_RUNS])),
            charts=_charts(view, name, standing),
            charted=min(len(standing.numbers), pack.NEWEST),
            version_count=len(standing.numbers),
            versions=view.catalog.versions(name, standing.numbers[::-1][shown]),
            erased=versions.erased_through(store, name),
            runs=runs.readable(store, run_names[shown]),
            run_count=len(run_names),
            moves=sorted(history, key=lambda entry: entry.at, reverse=True)[shown],
            page=page,
            has_more=max(len(standing.numbers), len(run_names), len(moves) + len(withdrawn)) > shown.stop,
        )

    def _version(self, reference: str, *, standalone: bool) -> str:
        """Renders a version. A standalone page embeds its data, so that it works without the server."""
        view = StoreView(self._store)
        store = view.store
        version = view.catalog.resolve(reference)
        standing = view.catalog.standing(version.domain)
        embedded = None
        drawn = []
        if standalone:
            view.open_domain(version.domain)
            drawn = _charts(view, version.domain, standing, version.version)
            if not version.withdrawn:
                embedded = {"vocabulary": view.vocabulary(version.ref), "audit": self.audit(version.ref)}
        evaluation = version.manifest.evaluation
        groups, sorted_by = _groups(evaluation, f"{version.domain}@v{standing.aliases.get('production')}")
        withdrawn, rolled_back = _marked_rivals(view, version)
        return self.render(
            "version.html",
            withdrawn=withdrawn,
            rolled_back=rolled_back,
            notices=_version_banners(view, version, standalone=standalone),
            languages=charts.by_language(evaluation),
            sorted_by=sorted_by,
            is_one_script=share_a_script(compared_slices(evaluation.slices)),
            version=version,
            manifest=version.manifest,
            evaluation=evaluation,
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
        """A version's audit, or the reason why there is none. Damage is such a reason."""
        try:
            return StoreView(self._store).audit(reference)
        except DamageError as error:
            store_option = wording.store_option(self._store.url, always=True) if error.ends_with_command else ""
            return {"missing": f"{error}{store_option}"}

    def version(self, name: str, number: str) -> str:
        selector = f"v{number}" if number.isdecimal() else number
        return self._version(f"{name}@{selector}", standalone=False)

    def report(self, reference: str) -> str:
        """Renders a version's page as one file that needs no server."""
        return self._version(reference, standalone=True)

    def compare(self, old: str | None = None, new: str | None = None, text: str | None = None) -> str:
        view = StoreView(self._store)
        choices = _choices(view)
        if not choices:
            return self.overview()
        if not new:
            first_domains_choices = next(iter(choices.values()))
            new = next(iter(first_domains_choices))
        old = old or _natural_rival(view, new)
        sides = []  # each is a reference and its label
        problems = []
        for name in (old, new):
            try:
                label, _, _ = view.find(name)
                reference = name if "~" in name else label
                sides.append((reference, label))
                domain = name.partition("@")[0]
                choices.setdefault(domain, {}).setdefault(reference, label)
            except (InputError, DamageError) as error:
                problems.append(Banner("bad", for_a_page(error), error.ends_with_command))
                sides.append((name, name))
                choices.setdefault("Not usable", {})[name] = name
        old_reference, new_reference = (reference for reference, _ in sides)
        difference = None if problems else view.compare(old_reference, new_reference)
        return self.render(
            "compare.html",
            choices=choices,
            sides=sides,
            problems=dict.fromkeys(problems),
            diff=difference,
            text=text,
            limit=playground.MAX_CHARACTERS,
        )


def _choices_of(view: StoreView, domain: str) -> dict[str, str]:
    """The label of each tokenizer that can be compared, the newest first."""
    standing = view.catalog.standing(domain)
    if not standing.aliases:
        return {}
    labels = {}
    for number in reversed(standing.numbers):
        if number in standing.withdrawn:
            continue
        reference = f"{domain}@v{number}"
        its_aliases = [alias for alias, target in standing.aliases.items() if target == number]
        labels[reference] = f"{reference} ({', '.join(its_aliases)})" if its_aliases else reference
    for latest in view.manifests(domain, [standing.aliases["latest"]]):  # none if it is damaged
        for reference, named in view.catalog.kept_beside(latest).items():
            labels[reference] = named.name
    return labels


def _choices(view: StoreView) -> dict[str, dict[str, str]]:
    """The labels of the tokenizers that can be compared, by domain and then by reference."""
    choices = {}
    for domain in view.catalog.domains():
        with suppress(DamageError):  # the overview shows that, and the other domains can still be compared
            labels = _choices_of(view, domain)
            if labels:
                choices[domain] = labels
    return choices


def _natural_rival(view: StoreView, name: str) -> str:
    """Chooses what to compare a tokenizer with: production, else the version before, else a base or baseline."""
    try:
        manifest = view.catalog.usable(name.partition("~")[0])
    except (InputError, DamageError):
        return name
    number = view.rival_of(manifest)
    if number:
        return f"{manifest.domain}@v{number}"
    return next(iter(view.catalog.kept_beside(manifest)), name)
