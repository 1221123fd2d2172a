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
    run = services.journal.run
    bundle = services.workspace.stored(candidate.artifact)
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
    store: Store, run: Run, candidate: Candidate, manifest_for: Callable[[int], Manifest]
) -> tuple[Manifest, list[Notice]]:
    """Finds or creates the candidate's version. Returns it, with the warnings that only the registry can give."""
    before = versions.latest(store, run.domain)
    if candidate.version:
        manifest = versions.read(store, run.domain, candidate.version)
    else:
        manifest = versions.register(store, run.domain, candidate.artifact, manifest_for)
    text_kept = stale_text.warnings_about(store, [before] if before else [], run.snapshots)
    if not text_kept:
        last_to_read = runs.last_to_read_sources(store, run.domain)
        text_kept = stale_text.warnings_since(store, last_to_read, run.snapshots)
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
    """Works out when the sources last had something new.

    Documents count for more than files' times: an export that is written again each night brings nothing new.
    """
    by_file_times = changes.freshness_of(chain.from_iterable(listed.files), None)
    if last is None:
        return by_file_times
    if _has_new_documents(store, corpus, last):
        return by_file_times.model_copy(update={"last_new": now()})
    at_the_latest = last.sources.last_new if last.sources else last.started
    return by_file_times.model_copy(update={"last_new": min(by_file_times.last_new, at_the_latest)})


def register(
    spec: Domain, text: TextPlan, corpora: Corpora, candidate: Candidate, assessment: Assessment, services: Services
) -> RunResult:
    """Makes the candidate a version, moves aliases and finishes the run. Safe to repeat after a storage error."""
    services.begin("register")
    services.warn(services.workspace.repair.warnings())
    store = services.workspace.store
    journal = services.journal
    corpus = corpora.training
    last = runs.last_success(store, spec.domain, "retrain")
    if spec.monitor.max_age and text.training and corpus:
        journal.note(sources=_freshness(store, text.training, corpus, last))

    manifest_for = partial(_manifest, spec, corpus, candidate, assessment, services)
    manifest, registry_warnings = _commit(store, journal.run, candidate, manifest_for)
    journal.note(version=manifest.version, sample=assessment.sample)

    # An unchanged version is judged, and reported, by what this run read and measured.
    warnings = as_fields([*_warnings(manifest.ref, assessment, services), *registry_warnings])
    measured = {
        "corpus": corpus.corpus if corpus else Corpus(),
        "training": candidate.training,
        "evaluation": assessment.evaluation,
        "production": assessment.production,
        "compatibility": assessment.compatibility,
    }
    manifest = manifest.model_copy(update=measured | warnings)
    catalog = Catalog(store)
    version = catalog.named(manifest, catalog.standing(spec.domain))
    judged = verdict.against(pack.opened(store, spec.domain), version, assessment.production, spec.limits)
    for alias in promotion.advance(store, manifest, spec.promote, assessment.production, judged):
        journal.note(moved=(*journal.run.moved, alias))
    if journal.run.moved:
        after_moves = catalog.named(manifest, catalog.standing(spec.domain))
        version = replace(version, aliases=after_moves.aliases)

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
