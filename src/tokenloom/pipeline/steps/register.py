"""Makes a version of a candidate, moves the aliases that a run may move, and closes the run's record."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

from tokenloom.config.spec import Domain
from tokenloom.corpus import changes, snapshot
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.corpus.survey import Survey
from tokenloom.errors import DamageError
from tokenloom.notices import Notice, as_fields
from tokenloom.pipeline.plan import TextPlan
from tokenloom.pipeline.results import Assessment, Candidate, Corpora
from tokenloom.pipeline.run import Services, log
from tokenloom.records.base import now
from tokenloom.records.manifest import Manifest, Run
from tokenloom.records.metrics import Corpus, Freshness
from tokenloom.registry import pack, promotion, runs, stale_text, verdict, versions
from tokenloom.registry.lookup import Catalog
from tokenloom.reporting.run_result import RunResult
from tokenloom.storage.result_cache import libraries
from tokenloom.storage.store import Store
from tokenloom.tokenizer.fingerprint import fingerprint_of


def _warnings(ref: str, assessment: Assessment, services: Services) -> list[Notice]:
    return [*services.warnings, *assessment.flagged.warnings(ref)]


def _manifest(
    spec: Domain, corpus: Snapshot | None, candidate: Candidate, assessment: Assessment, services: Services, number: int
) -> Manifest:
    run, bundle = services.journal.run, services.workspace.stored(candidate.artifact)
    return Manifest(
        domain=spec.domain,
        version=number,
        created=now(),
        artifact=candidate.artifact,
        fingerprint=fingerprint_of(bundle),
        vocab_size=bundle.size,
        algorithm=candidate.algorithm,
        recipe=spec.tokenizer.model_dump(mode="json"),
        clean=spec.clean.model_dump(mode="json"),
        base=candidate.base,
        baselines=assessment.baselines,
        corpus=corpus.corpus if corpus else Corpus(),
        sources=corpus.sources if corpus else (),
        snapshots=run.snapshots,
        shards=tuple(sorted({part.shard for part in corpus.parts})) if corpus else (),
        training=candidate.training,
        evaluation=assessment.evaluation,
        production=assessment.production,
        compatibility=assessment.compatibility,
        **as_fields(_warnings(f"{spec.domain}@v{number}", assessment, services)),
        libraries=libraries(),
        run=run.id,
        prefect=run.prefect,
    )


def _commit(
    store: Store, run: Run, candidate: Candidate, numbered: Callable[[int], Manifest]
) -> tuple[Manifest, list[Notice]]:
    """The version that holds the candidate, and the warnings that only the registry can give."""
    before = versions.latest(store, run.domain)
    if candidate.version:
        manifest = versions.read(store, run.domain, candidate.version)
    else:
        manifest = versions.register(store, run.domain, candidate.artifact, numbered)
    text_kept = stale_text.warnings_about(store, [before] if before else [], run.snapshots)
    text_kept = text_kept or stale_text.warnings_since(
        store, runs.last_to_read_sources(store, run.domain), run.snapshots
    )
    return manifest, [*text_kept, *Catalog(store).of_lineage(manifest)]


def _has_new_documents(store: Store, corpus: Snapshot, last: Run) -> bool:
    if last.corpus and last.corpus.digest == corpus.corpus.digest:
        return False
    with suppress(DamageError):  # that run's text was erased
        if last.snapshots:
            earlier = snapshot.load(store, last.snapshots[0])
            return any(rows.any() for rows in changes.added_since(store, corpus, earlier))
    return True


def _freshness(store: Store, listed: Survey, corpus: Snapshot, last: Run | None) -> Freshness:
    """Documents count for more than files' times: an export that is written again each night brings nothing new."""
    seen = changes.freshness_of(chain.from_iterable(listed.files), None)
    if last is None:
        return seen
    if _has_new_documents(store, corpus, last):
        return seen.model_copy(update={"last_new": now()})
    at_the_latest = last.sources.last_new if last.sources else last.started
    return seen.model_copy(update={"last_new": min(seen.last_new, at_the_latest)})


def register(
    spec: Domain, text: TextPlan, corpora: Corpora, candidate: Candidate, assessment: Assessment, services: Services
) -> RunResult:
    """Safe to repeat after a storage error."""
    services.begin("register")
    services.warn(services.workspace.repair.warnings())
    store, journal, corpus = services.workspace.store, services.journal, corpora.training
    last = runs.last_success(store, spec.domain, "retrain")
    if spec.monitor.max_age and text.training and corpus:
        journal.note(sources=_freshness(store, text.training, corpus, last))

    numbered = partial(_manifest, spec, corpus, candidate, assessment, services)
    manifest, of_registry = _commit(store, journal.run, candidate, numbered)
    journal.note(version=manifest.version, sample=assessment.sample)

    # An unchanged version is judged, and reported, by what this run read and measured.
    warnings = as_fields([*_warnings(manifest.ref, assessment, services), *of_registry])
    measured = {
        "corpus": corpus.corpus if corpus else Corpus(),
        "training": candidate.training,
        "evaluation": assessment.evaluation,
        "production": assessment.production,
        "compatibility": assessment.compatibility,
    }
    manifest, catalog = manifest.model_copy(update=measured | warnings), Catalog(store)
    version = catalog.named(manifest, catalog.standing(spec.domain))
    judged = verdict.against(pack.opened(store, spec.domain), version, assessment.production, spec.limits)
    for alias in promotion.advance(store, manifest, spec.promote, assessment.production, judged):
        journal.note(moved=(*journal.run.moved, alias))
    if journal.run.moved:
        version = replace(version, aliases=catalog.named(manifest, catalog.standing(spec.domain)).aliases)

    journal.finish(
        status="registered" if manifest.run == journal.run.id else "unchanged",
        corpus=manifest.corpus,
        evaluation=assessment.evaluation.in_brief(),
        recommendation=judged.recommendation,
        drift=assessment.drift,
        **warnings,
    )
    result = version._as(RunResult, journal.run, judged)
    services.warn(manifest.notices)
    log.info(result._in_one_line())
    return result
