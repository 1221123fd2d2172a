"""Makes a domain into something that a worker anywhere can run, and keeps that in the store."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import Field

from tokenloom.config import domain_file
from tokenloom.config.credentials import conceal
from tokenloom.config.sources import Source
from tokenloom.config.spec import Domain
from tokenloom.corpus.listing import read_lines
from tokenloom.errors import DamageError, NotFoundError
from tokenloom.machine import expanded
from tokenloom.maintenance import deployed
from tokenloom.storage.records import Record, check_name, key_of, now
from tokenloom.storage.store import Store, absolute, anchored, tokenizer_path
from tokenloom.training.recipe_inputs import template_text, with_files_read


class ResolvedDomain(Record):
    """A domain with no relative path and no credential, and the terms that it names."""

    spec: Domain
    terms: tuple[str, ...] = ()
    deployed: datetime | None = Field(default=None, exclude_if=lambda it: it is None)
    scheduled_since: datetime | None = Field(default=None, exclude_if=lambda it: it is None)
    paused: datetime | None = Field(default=None, exclude_if=lambda it: it is None)  # when `serve` stopped
    secrets: dict[str, str] = Field(default={}, exclude=True, repr=False)  # never stored


def _typed(value: Any) -> Any:
    """Storage options go to a library as they are, so they need YAML's own types."""
    if isinstance(value, dict):
        return {key: _typed(inner) for key, inner in value.items()}
    if isinstance(value, str) and re.fullmatch(r"0|[1-9]\d*", value):
        return int(value)
    return {"true": True, "false": False}.get(value.lower(), value) if isinstance(value, str) else value


def _tokenizer_name(name: str, start: str | os.PathLike[str]) -> str:
    return tokenizer_path(expanded(name), start) or expanded(name)


def with_overrides(domain: Domain, overrides: Mapping[str, Any]) -> Domain:
    """A path among a caller's keywords starts at the current folder, wherever the domain's file is."""
    keywords = domain_file.recipe_keywords(overrides)
    recipe = domain.overridden(**keywords).tokenizer
    if recipe.base and keywords.get("base"):
        keywords["base"] = _tokenizer_name(recipe.base, ".")
    if recipe.chat_template and keywords.get("chat_template"):
        keywords["chat_template"] = template_text(recipe.chat_template)
    if recipe.add_tokens_file and keywords.get("add_tokens_file"):
        keywords["add_tokens_file"] = absolute(expanded(recipe.add_tokens_file))
    if keywords.get("parallel"):
        keywords["parallel"] = anchored(keywords["parallel"])
    if recipe.parity and keywords.get("parity"):
        keywords["parity"] = {"parallel": anchored(recipe.parity.parallel), "after": recipe.parity.after}
    return domain.overridden(**keywords)


def resolve(domain: Domain, start: str | os.PathLike[str] = ".") -> ResolvedDomain:
    """Relative paths start at `start`."""
    variables: dict[str, str] = {}

    def sources(given: tuple[Source, ...], kind: str) -> tuple[Source, ...]:
        found = []
        for index, source in enumerate(given):
            path = anchored(source.path, start)
            placed = source.model_copy(update={"path": path, "storage_options": _typed(source.storage_options)})
            hidden, secrets = conceal(placed, f"{domain.domain}/{kind}/{index}")
            variables.update(secrets)
            found.append(hidden)
        return tuple(found)

    def address(path: str, kind: str) -> str:
        return sources((Source(path=path),), kind)[0].path

    recipe, evaluate = with_files_read(domain.tokenizer, start), domain.evaluate
    if parity := recipe.parity:
        parity = parity.model_copy(update={"parallel": address(parity.parallel, "parity")})
    terms_path = evaluate.terms and anchored(evaluate.terms, start)
    evaluation = {
        "parallel": evaluate.parallel and address(evaluate.parallel, "parallel"),
        "sources": sources(evaluate.sources, "evaluate"),
        "baselines": tuple(_tokenizer_name(name, start) for name in evaluate.baselines),
        "terms": terms_path and conceal(Source(path=terms_path), "terms")[0].path,
    }
    folder = absolute(domain.clean.function_folder or ".", start) if domain.clean.function else None
    update = {
        "clean": domain.clean.model_copy(update={"function_folder": folder}),
        "sources": sources(domain.sources, "train"),
        "tokenizer": recipe.model_copy(
            update={"base": recipe.base and _tokenizer_name(recipe.base, start), "parity": parity}
        ),
        "evaluate": evaluate.model_copy(update=evaluation),
    }
    terms = read_lines(terms_path) if terms_path else ()
    return ResolvedDomain(spec=domain.model_copy(update=update), terms=terms, secrets=variables)


def resolve_file(path: str | os.PathLike[str]) -> ResolvedDomain:
    return resolve(domain_file.read(path), Path(path).parent)


def _name(domain: str, revision: str) -> str:
    return f"domains/{check_name(domain)}/specs/{check_name(revision, 'revision')}.json"


def save(store: Store, resolved: ResolvedDomain) -> str:
    """For a run by hand. It gets a revision of its own, so that it does not change what the schedule runs."""
    store.initialise()
    store.write(_name(resolved.spec.domain, revision := key_of(resolved)), resolved)
    return revision


def scheduled_since(store: Store, spec: Domain) -> datetime:
    """An interval counts from its first deployment, or each restart would put the next run off."""
    with suppress(DamageError):
        if (earlier := deployed.read(store, spec.domain)) and earlier.spec.schedule == spec.schedule:
            return earlier.since or now()
    return now()


def deploy(store: Store, resolved: ResolvedDomain, since: datetime) -> None:
    store.initialise()
    marked = resolved.model_copy(update={"deployed": now(), "scheduled_since": since})
    store.write(deployed.path_of(resolved.spec.domain), marked)


def note_pause(store: Store, domain: str) -> None:
    if found := store.read(deployed.path_of(domain), ResolvedDomain):
        store.write(deployed.path_of(domain), found.model_copy(update={"paused": now()}))


def is_file(domain: str) -> bool:
    return domain.lower().endswith((".yaml", ".yml"))


def load(store: Store, domain: str, revision: str | None) -> ResolvedDomain:
    """Finds a domain by its name in the store, or by the path of its file."""
    if is_file(domain):
        return resolve_file(domain)
    if (saved := store.read(_name(domain, revision or "deployed"), ResolvedDomain)) is None:
        raise NotFoundError(
            f"The domain {domain} is not deployed in {store.url}. Run `tokenloom deploy` or `tokenloom serve`."
        )
    return saved
