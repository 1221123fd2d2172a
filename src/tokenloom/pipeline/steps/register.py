"""Makes a version of a candidate, moves the aliases that a run may move, and closes the run's record."""

from typing import Any, Literal

from tokenloom.corpus.snapshot import Snapshot
from tokenloom.notices import Notice, as_fields
from tokenloom.pipeline.plan import Plan
from tokenloom.pipeline.results import Assessment, Candidate
from tokenloom.pipeline.run import ActiveRun
from tokenloom.registry import aliases, promotion, stale_text, versions
from tokenloom.registry.lookup import Catalog
from tokenloom.registry.runs import RunJournal
from tokenloom.reporting.run_result import RunResult
from tokenloom.storage.manifest import Manifest
from tokenloom.storage.records import now
from tokenloom.storage.result_cache import libraries
from tokenloom.storage.summaries import Corpus


def _register(
    plan: Plan, journal: RunJournal, candidate: Candidate, assessment: Assessment, snapshot: Snapshot | None
) -> RunResult:
    """Safe to repeat after a storage error."""
    store, run, evaluation = plan.store, journal.run, assessment.evaluation
    corpus = snapshot.corpus if snapshot else Corpus()

    def warnings_for(version: int, *more: Notice) -> dict[str, Any]:
        flagged = assessment.flagged.warnings(f"{plan.domain}@v{version}")
        return as_fields([*plan.warnings, *corpus.notices, *assessment.warnings, *candidate.warnings, *flagged, *more])

    def numbered(version: int) -> Manifest:
        return Manifest(
            domain=plan.domain,
            version=version,
            created=now(),
            artifact=candidate.artifact,
            vocab_size=plan.stored(candidate.artifact).size,
            algorithm=plan.setup.blueprint.algorithm,
            recipe=plan.spec.tokenizer.model_dump(mode="json"),
            clean=plan.spec.clean.model_dump(mode="json"),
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
            **warnings_for(version),
            libraries=libraries(),
            run=run.id,
            prefect=run.prefect,
        )

    before = versions.latest(store, plan.domain)
    if candidate.version:
        manifest = versions.read(store, plan.domain, candidate.version)
    else:
        manifest = versions.register(store, plan.domain, candidate.artifact, numbered)
    journal.note(version=manifest.version, sample=assessment.sample)
    catalog = Catalog(store)
    today = [
        *stale_text.warnings_about(store, [before] if before else [], run.snapshots),
        *catalog.of_lineage(manifest),
    ]
    warnings = warnings_for(manifest.version, *today)
    if evaluation.gates.passed:
        for alias in promotion.advance(
            store, manifest, plan.spec.promote, assessment.production, assessment.compatibility
        ):
            journal.note(moved=(*journal.run.moved, alias))
    status: Literal["registered", "unchanged"] = "registered" if manifest.run == run.id else "unchanged"
    named = catalog.named(manifest, catalog.standing(plan.domain))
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
        aliases.rollback_of(store, plan.domain, manifest.version),
        withdrawn=named.withdrawn,
    )


def register(run: ActiveRun, candidate: Candidate, assessment: Assessment, snapshot: Snapshot | None) -> RunResult:
    run.begin("register")
    result = run.executor.call("register", _register, run.plan, run.journal, candidate, assessment, snapshot)
    run.executor.publish(result)
    return result
