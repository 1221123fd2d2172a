"""Brings what earlier releases stored into today's form, as it is read. No other code knows of those releases.

Each function changes a record's JSON in place, and leaves a record of today as it is.
"""

from typing import Any

Json = dict[str, Any]

# Up to 0.3, a domain's stored settings spelled these out. Any other key was null or empty, or stored only if set.
_SOURCE_DEFAULTS = {"encoding": "utf-8", "on_error": "stop", "weight": 1, "max_errors": 1000}
_SECTION_DEFAULTS: dict[str, Json] = {
    "clean": {"nfc": True, "min_chars": 0, "strip_html": False, "fix_mojibake": False},
    "tokenizer": {
        "vocab_size": "auto",
        "min_frequency": 1,
        "pre_tokenizer": "default",
        "lowercase": False,
        "reserved_tokens": 0,
    },
    "evaluate": {"holdout": 0.05, "sample_mb": 2},
    "gates": {"min_gain": 0},
    "schedule": {"timezone": "UTC"},
    "execution": {"shard_mb": 32},
}


def _add_kinds(record: Json) -> None:
    """Gives warnings and advice the kind `unknown`. Up to 0.2, they had no kinds."""
    places = [
        (record, "warnings", "warning_kinds"),
        (record.get("corpus"), "warnings", "warning_kinds"),
        (record.get("evaluation"), "advice", "advice_kinds"),
    ]
    for holder, texts, kinds in places:
        if holder and not holder.get(kinds):
            holder[kinds] = ["unknown"] * len(holder.get(texts, ()))


def manifest(record: Json) -> None:
    """Upgrades a manifest. Its recipe and its cleaning stay as stored: they say what the version was made with."""
    _add_kinds(record)


def run(record: Json) -> None:
    """Upgrades a run's record from before it had the field `kind`."""
    if "kind" in record:
        return
    _add_kinds(record)
    if record.get("recorded_kind"):  # 0.3
        record["kind"] = record["recorded_kind"]
    else:
        record["kind"] = "sweep" if record["status"] == "swept" else "retrain"
        record["may_be_scheduled"] = True


def _without(defaults: Json, section: Json) -> Json:
    """A section's settings, less those that are empty or have their default."""
    return {key: value for key, value in section.items() if value not in (None, [], {}, defaults.get(key))}


def domain(record: Json) -> None:
    """Upgrades a domain's stored settings.

    An old default counts as unwritten, so that the schedule follows today's default, as its file does.
    """
    if "release" in record:
        return
    spec = record["spec"]
    for holder in (spec, spec["evaluate"]):
        holder["sources"] = [_without(_SOURCE_DEFAULTS, source) for source in holder["sources"]]
    for name, defaults in _SECTION_DEFAULTS.items():
        spec[name] = _without(defaults, spec.get(name) or {})
    record["spec"] = _without({"promote": "manual"}, spec)
    # Up to 0.2, each deployment started its schedule anew. 0.1 recorded neither time.
    record.setdefault("scheduled_since", record.get("deployed"))
