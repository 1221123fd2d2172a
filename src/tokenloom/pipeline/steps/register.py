"""Makes a version of a candidate, moves the aliases that a run may move, and closes the run's record."""

from typing import Literal

from tokenloom.config.spec import Domain
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.notices import Notice, as_fields
from tokenloom.pipeline.results import Assessment, Candidate, Corpora
from tokenloom.pipeline.run import Services, log
from tokenloom.registry import aliases, promotion, runs, stale_text, versions
from tokenloom.registry.lookup import Catalog
from tokenloom.reporting.run_result import RunResult
from tokenloom.storage.manifest import Manifest
from tokenloom.storage.records import now
from tokenloom.storage.result_cache import libraries
from tokenloom.storage.summaries import Corpus


def _register(
    spec: Domain, snapshot: Snapshot | None, candidate: Candidate, assessment: Assessment, services: Services
) -> RunResult:
    workspace, journal = services.workspace, services.journal
    store, run, evaluation = workspace.store, journal.run, assessment.evaluation
    corpus = snapshot.corpus if snapshot else Corpus()
    services.warn(workspace.repair.warnings())

    def warnings_for(version: int, *more: Notice) -> list[Notice]:
        return [*services.warnings, *assessment.flagged.warnings(f"{spec.domain}@v{version}"), *more]

    def numbered(version: int) -> Manifest:
        return Manifest(
            domain=spec.domain,
            version=version,
            created=now(),
            artifact=candidate.artifact,
            vocab_size=workspace.stored(candidate.artifact).size,
            algorithm=candidate.algorithm,
            recipe=spec.tokenizer.model_dump(mode="json"),
            clean=spec.clean.model_dump(mode="json"),
            base=candidate.base,
            baselines=assessment.baselines,
            corpus=corpus,
            sources=snapshot.sources if snapshot else (),
            snapshots=run.snapshots,
            shards=tuple(dict.fromkeys(part.shard for part in snapshot.parts)) if snapshot else (),
            training=candidate.training,
            evaluation=evaluation,
            production=assessment.production,
            compatibility=assessment.compatibility,
            **as_fields(warnings_for(version)),
            libraries=libraries(),
            run=run.id,
            prefect=run.prefect,
        )

    before = versions.latest(store, spec.domain)
    if candidate.version:
        manifest = versions.read(store, spec.domain, candidate.version)
    else:
        manifest = versions.register(store, spec.domain, candidate.artifact, numbered)
    journal.note(version=manifest.version, sample=assessment.sample)
    catalog = Catalog(store)
    text_kept = stale_text.warnings_about(store, [before] if before else [], run.snapshots)
    text_kept = text_kept or stale_text.warnings_since(store, runs.last_success(store, spec.domain), run.snapshots)
    today = [*text_kept, *catalog.of_lineage(manifest)]
    warnings = as_fields(warnings_for(manifest.version, *today))
    if evaluation.gates.passed:
        for alias in promotion.advance(store, manifest, spec.promote, assessment.production, assessment.compatibility):
            journal.note(moved=(*journal.run.moved, alias))
    status: Literal["registered", "unchanged"] = "registered" if manifest.run == run.id else "unchanged"
    named = catalog.named(manifest, catalog.standing(spec.domain))
    journal.finish(status=status, corpus=corpus, evaluation=evaluation.in_brief(), **warnings)
    # An unchanged version is reported with what this run read and measured.
    current = {
        "corpus": corpus,
        "training": candidate.training,
        **warnings,
        "production": assessment.production,
        "compatibility": assessment.compatibility,
        "evaluation": evaluation,
    }
    return RunResult(
        manifest.model_copy(update=current),
        named.aliases,
        store.url,
        status,
        run.work,
        journal.run.moved,
        aliases.rollback_of(store, spec.domain, manifest.version),
        withdrawn=named.withdrawn,
    )


def register(
    spec: Domain, corpora: Corpora, candidate: Candidate, assessment: Assessment, services: Services
) -> RunResult:
    """Safe to repeat after a storage error."""
    services.begin("register")
    result = _register(spec, corpora.training, candidate, assessment, services)
    services.warn(result.manifest.notices)
    log.info(result._in_one_line())
    return result
