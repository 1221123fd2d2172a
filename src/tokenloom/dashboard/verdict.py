"""The two questions about a version, answered in a few words: is it better, and is it safe to take?"""

from dataclasses import dataclass
from typing import Literal

from tokenloom.dashboard.library import Library
from tokenloom.reporting import wording
from tokenloom.reporting.versions import Version
from tokenloom.storage.manifest import Run

Tone = Literal["good", "warn", "bad", "plain"]


@dataclass(frozen=True)
class Answer:
    tone: Tone
    short: str
    long: str = ""


def better(version: Version) -> Answer:
    evaluation = version.manifest.evaluation
    rival = evaluation.against("production", "baseline", "base")
    if rival is None:
        return Answer("plain", "Nothing to compare with", "It is the first version, and no baseline is set.")
    if (gain := rival.gain) is None:
        return Answer("plain", "Not measured", "There was no text to evaluate on.")
    long = wording.basis(rival, version.vocab_size, evaluation.metrics.unk_rate) + f"; {wording.companions(rival)}."
    name = f"v{version.manifest.production}" if "production" in rival.roles else rival.name
    if (bounds := wording.interval(rival)) is None or bounds[0] <= 0 <= bounds[1]:
        return Answer("plain", f"No clear difference from {name}", long)
    return Answer("good" if gain.value > 0 else "bad", f"{wording.change(gain.value)} than {name}", long)


def safe(library: Library, version: Version, production: int | None) -> Answer:
    """Against production as it is now, which may not be what the version was compared with."""
    manifest = version.manifest
    if production == version.version:
        return Answer("good", "In production", f"Whoever loads {version.domain} gets this version.")
    if production is None:
        return Answer("plain", "No production yet", "No version has passed its gates.")
    compatibility = manifest.compatibility
    if manifest.production != production:
        compatibility = library.compare(f"{version.domain}@v{production}", version.ref).compatibility
    if compatibility == "breaking":
        return Answer("bad", "Breaking", f"A model trained with v{production} cannot use it: ids or pipeline differ.")
    if compatibility == "append-only":
        return Answer("warn", "Append-only", f"Every id of v{production} stays; a model needs new embedding rows.")
    return Answer("good", "Identical", f"It gives the same ids as v{production}.")


def attention(latest: Version | None, pointers: dict[str, int], run: Run | None) -> list[Answer]:
    found = []
    if run and run.error:
        found.append(Answer("bad", f"The last run {run.status}", run.error.message))
    if latest and not latest.manifest.evaluation.gates.passed and not {"staging", "production"} & set(latest.aliases):
        missed = (it.reason for it in latest.manifest.evaluation.gates.results if it.status == "failed")
        found.append(Answer("warn", f"v{latest.version} missed a gate", "; ".join(missed)))
    if pointers.get("staging", 0) > pointers.get("production", 0):
        found.append(Answer("plain", f"v{pointers['staging']} waits in staging", "It passed its gates."))
    advice = run.evaluation.advice if run and run.evaluation else ()
    return found + [Answer("warn", "Drift", it) for it in advice if it.startswith("Production has drifted")]
