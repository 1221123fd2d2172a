"""Commands that only read: list, runs, show, diff, encode, evaluate."""

import os
from typing import Annotated, Any

import typer

from tokenloom.cli import options as o
from tokenloom.cli import output
from tokenloom.cli.options import argument, flag, option

commands = typer.Typer()
_EVALUATED_MB = 100


def _gain(report: Any) -> str:
    from tokenloom.reporting import wording

    baseline = report and report.against("baseline", "base")
    return wording.change(baseline.gain.value) if baseline and baseline.gain else "–"


@commands.command("list")
def list_versions(
    domain: Annotated[str | None, argument("[DOMAIN]", "List this domain's versions.")] = None,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """List the domains, or one domain's versions."""
    from tokenloom.registry.lookup import Catalog
    from tokenloom.reporting import wording

    catalog = Catalog(o.open_store(store))
    if domain is None:
        domains = catalog.overview()
        if as_json:
            return output.emit(domains)
        if not domains:
            return output.say(f"The store {catalog.store.url} has no domain yet. Try `tokenloom demo`.")
        rows = [
            (it["name"], it["versions"], ", ".join(f"{a} v{n}" for a, n in it["aliases"].items())) for it in domains
        ]
        return output.table(["Domain", "Versions", "Aliases"], rows, left=[0, 2])
    versions = catalog.versions(domain)
    if as_json:
        return output.emit([version.to_dict() for version in versions])
    lines = [
        (
            version.ref,
            f"{version.created:%Y-%m-%d %H:%M}",
            f"{version.vocab_size:,}",
            wording.figure("bytes_per_token", (evaluation := version.manifest.evaluation).metrics.bytes_per_token),
            _gain(evaluation),
            "passed" if evaluation.gates.passed else "missed",
            ", ".join(version.aliases),
        )
        for version in versions
    ]
    header = ["Version", "Created (UTC)", "Tokens", "Bytes/token", "Against baseline", "Gates", "Aliases"]
    return output.table(header, lines, left=[0, 1, 5, 6])


@commands.command()
def runs(
    domain: o.DomainName,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Default: 20; all with --json.")] = None,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """List a domain's runs, the newest first."""
    from tokenloom.registry import runs as records
    from tokenloom.registry.lookup import Catalog

    Catalog(place := o.open_store(store)).require(domain)
    found = records.read(place, domain, limit or (None if as_json else 20))
    if as_json:
        return output.emit([run.to_dict() for run in found])
    rows = [
        (
            f"{run.started:%Y-%m-%d %H:%M:%S}",
            run.status,
            f"v{run.version}" if run.version else "",
            f"{sum(run.seconds.values()):.1f}",
            f"{run.work.files_read:,}",
            run.error.message if run.error else ", ".join(f"moved {alias}" for alias in run.moved),
        )
        for run in found
    ]
    return output.table(["Started (UTC)", "Status", "Version", "Seconds", "Files read", ""], rows, left=[0, 1, 5])


@commands.command()
def history(domain: o.DomainName, store: o.StoreUrl = None, as_json: o.AsJson = False) -> None:
    """List who moved a domain's aliases, when and why."""
    from tokenloom.registry import aliases
    from tokenloom.registry.lookup import Catalog

    Catalog(place := o.open_store(store)).require(domain)
    moves = aliases.history(place, domain)
    if as_json:
        return output.emit([move.to_dict() for move in moves])
    rows = [
        (
            f"{it.at:%Y-%m-%d %H:%M}",
            it.alias,
            f"v{it.previous} → " * bool(it.previous) + f"v{it.version}",
            it.kind,
            it.by,
            it.reason,
        )
        for it in moves
    ]
    return output.table(["When (UTC)", "Alias", "Move", "How", "Who", "Why"], rows, left=range(6))


@commands.command()
def show(reference: o.Reference, store: o.StoreUrl = None, as_json: o.AsJson = False) -> None:
    """Show a version: its corpus, measurements and gates."""
    from tokenloom.registry.lookup import Catalog

    place = o.open_store(store)
    report = Catalog(place).resolve(reference).to_dict()
    output.emit(report) if as_json else output.report(report, place.url)


@commands.command()
def diff(
    old: Annotated[str, argument("OLD", "What a model uses now: a reference, a ./folder or a Hub id.")],
    new: Annotated[str, argument("NEW", "What it would move to.")],
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """Say if a move is identical, append-only or breaking."""
    from tokenloom.registry.diff import compare
    from tokenloom.registry.names import find_tokenizer

    was, now = (find_tokenizer(name, o.open_store(store)) for name in (old, new))
    result = compare(was.bundle, now.bundle, (was.manifest, now.manifest) if was.manifest and now.manifest else None)
    if as_json:
        return output.emit(result)
    lines = [("Why", reason) for reason in result.reasons]
    for kind, examples in result.examples.items():
        if examples:
            lines.append((kind.capitalize(), f"{getattr(result, kind):,}, such as {' '.join(map(repr, examples[:8]))}"))
    for section in ("recipe", "corpus", "metrics"):
        lines += [(section.capitalize(), f"{key}: {change}") for key, change in getattr(result, section).items()]
    return output.facts(f"{was.name} → {now.name}: {result.compatibility}", lines)


@commands.command()
def encode(
    tokenizer: o.AnyTokenizer,
    text: Annotated[str, argument("TEXT", "The text to encode.")],
    special: Annotated[bool, flag("--add-special-tokens", "Apply the template, as a model's input would.")] = False,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """Show a text's tokens and ids."""
    from tokenloom.registry.names import find_tokenizer
    from tokenloom.reporting import wording

    bundle = find_tokenizer(tokenizer, o.open_store(store)).bundle
    encoding = bundle.encode(text, add_special_tokens=special)
    if as_json:
        return output.emit({"ids": encoding.ids, "tokens": encoding.tokens})
    lines = [("Tokens", "│".join(bundle.pieces(encoding.ids))), ("Ids", " ".join(map(str, encoding.ids)))]
    return output.facts(wording.several(len(encoding.ids), "token"), lines)


@commands.command()
def evaluate(
    tokenizers: Annotated[list[str], argument("TOKENIZER...", "References, ./folders or Hub ids.")],
    on: Annotated[list[str], option("--on", "SOURCE...", "The text to measure on.")],
    terms: o.Terms = None,
    text: o.Text = None,
    split: o.Split = None,
    encoding: o.Encoding = None,
    kind: o.Format = None,
    group_by: o.GroupBy = None,
    on_error: o.OnError = None,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """Measure tokenizers on the same text."""
    from tokenloom import progress
    from tokenloom.config import domain_file
    from tokenloom.config.spec import Domain
    from tokenloom.corpus.cleaned import empty_corpus
    from tokenloom.corpus.preview import Preview
    from tokenloom.corpus.sample import Reservoir
    from tokenloom.evaluation import metrics
    from tokenloom.registry.names import find_tokenizer
    from tokenloom.reporting import wording

    reading = {"text": text, "split": split, "encoding": encoding, "format": kind, "group_by": group_by}
    given = {
        "domain": "evaluate",
        "sources": o.sources_from(on, on_error=on_error, **reading),
        "evaluate": {"terms": terms},
    }
    resolved, secrets = domain_file.resolve(Domain.parse(given))
    os.environ.update(secrets)
    bundles = {name: find_tokenizer(name, o.open_store(store)).bundle for name in tokenizers}
    preview, reservoir = Preview(resolved.spec.sources, resolved.spec.clean), Reservoir(_EVALUATED_MB * 10**6)
    with output.progress_bar():
        for document in preview:
            reservoir.add([document])
        if not (documents := reservoir.documents()):
            raise empty_corpus(resolved.spec.sources, preview.funnel.dropped)
        progress.begin("Measuring")
        sample = metrics.Sample(documents)
        measured = {name: metrics.measure(bundle, sample, resolved.terms) for name, bundle in bundles.items()}
    if as_json:
        extras = {name: it.model_dump(mode="json", exclude={"metrics", "costs"}) for name, it in measured.items()}
        return output.emit({name: it.metrics.model_dump() | extras[name] for name, it in measured.items()})
    first, *_ = columns = list(measured.values())
    rows = [
        ("Vocabulary", *(f"{it.vocab_size:,}" for it in columns)),
        ("Tokens", *(f"{it.metrics.tokens:,}" for it in columns)),
    ]
    gains = [metrics.gain(it, first) for it in columns[1:]]
    rows += [("Against the first", "", *(wording.change(it.value) if it else "–" for it in gains))] * bool(gains)
    for name, (label, _) in wording.METRICS.items():
        if getattr(first.metrics, name) is not None:
            rows.append((label, *(wording.figure(name, getattr(it.metrics, name)) for it in columns)))
    for index, part in enumerate(first.slices):
        if part.kind == "group" or len(on) > 1:
            figures = (wording.figure("bytes_per_token", it.slices[index].metrics.bytes_per_token) for it in columns)
            rows.append((f"Bytes per token, {part.name}", *figures))
    output.table(["", *measured], rows)
    return output.say(f"Measured on {len(documents):,} of {wording.several(preview.funnel.documents, 'document')}.")
