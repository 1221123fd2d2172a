"""`mirror`: copies versions to another store, with nothing that says what their text was or where it lay."""

import json
from collections.abc import Iterator
from typing import Any

from tokenloom.errors import RefusedError
from tokenloom.maintenance import store_layout
from tokenloom.notices import Notice, as_fields
from tokenloom.records.base import damaged, sha256
from tokenloom.records.manifest import Manifest
from tokenloom.registry import aliases, versions, withdrawals
from tokenloom.registry.lookup import Catalog
from tokenloom.reporting.maintenance import Mirrored
from tokenloom.storage.store import Store

_NAMING_GATES = ("max_shrink", "max_group_regression", "withdrawn")  # their reasons name sources, groups or people
_NAMING_SETTINGS = ("redact_patterns", "function_folder")  # of `clean`


def _without_sources(manifest: Manifest) -> Manifest:
    """The manifest as a mirror holds it: whatever names or quotes a source goes, and the totals stay."""
    data: dict[str, Any] = manifest.model_dump(mode="json")
    data |= dict(sources=[], snapshots=[], shards=[], **as_fields([]), prefect=None, mirrored=True)
    data["corpus"] |= dict(fields=[], rejects=[], **as_fields([]))
    data["clean"] = {key: value for key, value in data["clean"].items() if key not in _NAMING_SETTINGS}
    parity = data["recipe"].get("parity")
    if parity:
        parity["parallel"] = "parallel text"
    training = data.get("training")
    if training:
        training["weights"] = {}
    evaluation = data["evaluation"]
    evaluation |= dict(slices=[], worst_terms=[], advice=[], advice_kinds=[])
    for comparison in evaluation["comparisons"]:
        comparison |= dict(slices=[], worst_group=None)
    for gate in evaluation["gates"]["results"]:
        if gate["name"] in _NAMING_GATES:
            gate["reason"] = "the mirror does not have the details"
    text = json.dumps(data)
    names = [manifest.recipe.get("base") or "", *(named.name for named in manifest.kept_with_it)]
    for number, path in enumerate(dict.fromkeys(name for name in names if name.startswith("/")), 1):
        text = text.replace(json.dumps(path), json.dumps(f"local tokenizer {number}"))
    return Manifest.model_validate_json(text)


def _check(target: Store, manifest: Manifest) -> None:
    """Raises if this version would clash with what the target has."""
    domain = manifest.domain
    if versions.numbers(target, domain) and not versions.is_mirror(target, domain):
        raise RefusedError(f"{target.url} has a domain {domain} of its own, whose numbers would clash.")
    there = target.read(versions.path_of(domain, manifest.version), Manifest)
    if there and there.artifact.identity != manifest.artifact.identity:
        raise RefusedError(f"{target.url} has another {manifest.ref} already, and a version is never replaced.")


def _copy_files(source: Store, target: Store, manifest: Manifest) -> Iterator[str]:
    """Copies the files of a version that the target lacks or has damaged, and yields their names."""
    for name, digest in store_layout.artifact_files(manifest).items():
        if sha256(target.get(name) or b"") != digest:
            data = source.get(name) or b""
            if sha256(data) != digest:
                raise damaged(name)
            target.put(name, data)
            yield name


def _follow(source: Store, target: Store, domain: str, chosen: set[int]) -> Iterator[str]:
    """Points the target's aliases as the source's point, where they name one of the chosen versions."""
    for alias, version in aliases.state(source, domain).aliases.items():
        if version in chosen and aliases.state(target, domain).aliases.get(alias) != version:
            if not aliases.move(
                target, domain, alias, version, kind="promote", reason="mirrored", allowed=lambda _: True
            ):
                withdrawal = aliases.state(target, domain).withdrawn.of(version)
                assert withdrawal is not None
                raise withdrawals.refusal(domain, version, withdrawal)
            yield f"{domain}@{alias}"


def _withdrawn_bases(source: Store, manifests: list[Manifest]) -> Iterator[Notice]:
    """Warns of each withdrawn base or baseline that is copied with one of these versions."""
    for manifest in manifests:
        for named in manifest.kept_with_it:
            if Catalog(source).withdrawal_of(manifest, named):
                message = f"{manifest.ref} is copied with its base or baseline {named.name}, which is withdrawn."
                yield Notice("withdrawn_base", message)


def _copy_withdrawals(source: Store, target: Store, domain: str, warnings: list[Notice]) -> Iterator[str]:
    """Withdraws the target's versions that are withdrawn in the source. Yields those for which that is new."""
    in_source = aliases.state(source, domain).withdrawn
    for number in versions.numbers(target, domain):
        withdrawal = in_source.of(number)
        if not withdrawal:
            continue
        path = withdrawals.path_of(domain, number)
        if not target.has(path):
            target.write(path, withdrawal.model_copy(update={"version": number}))
            yield f"{domain}@v{number}"
        if aliases.state(target, domain).aliases.get(aliases.PRODUCTION) == number:
            message = f"{domain}@v{number} is withdrawn, but loads while it is the mirror's production."
            warnings.append(Notice("withdrawn_in_production", message))


def mirror(source: Store, references: list[str], target: Store) -> Mirrored:
    """Copies the versions that the references name to `target`, and then their aliases and withdrawals."""
    if source.url == target.url:
        raise RefusedError("A store cannot be its own mirror. Give another with --to.")
    by_ref = {manifest.ref: manifest for manifest in map(Catalog(source).usable, references)}
    manifests = list(by_ref.values())
    if target.exists():
        for manifest in manifests:
            _check(target, manifest)
    target.initialise()

    copied = []
    files = 0
    for manifest in manifests:
        if not versions.is_mirror(target, manifest.domain):
            target.put(versions.mirror_mark(manifest.domain), b"{}")
        files += len(list(_copy_files(source, target, manifest)))
        path = versions.path_of(manifest.domain, manifest.version)
        if not target.has(path):
            target.create(path, _without_sources(manifest).sealed())
            copied.append(manifest.ref)

    moved: list[str] = []
    withdrawn: list[str] = []
    warnings: list[Notice] = []
    for domain in dict.fromkeys(manifest.domain for manifest in manifests):
        chosen = [manifest for manifest in manifests if manifest.domain == domain]
        moved += _follow(source, target, domain, {manifest.version for manifest in chosen})
        warnings += _withdrawn_bases(source, chosen)
        withdrawn += _copy_withdrawals(source, target, domain, warnings)
    return Mirrored(
        to=target.url,
        copied=tuple(copied),
        present=tuple(manifest.ref for manifest in manifests if manifest.ref not in copied),
        files=files + len(copied),
        moved=tuple(moved),
        withdrawn=tuple(withdrawn),
        **as_fields(warnings),
    )
