"""Makes a domain into something that a worker anywhere can run, and keeps that in the store."""

import os
from contextlib import suppress

from tokenloom.config import domain_file
from tokenloom.config.credentials import Concealed
from tokenloom.config.resolved import ResolvedDomain
from tokenloom.config.spec import Domain
from tokenloom.corpus.listing import read_lines
from tokenloom.errors import DamageError, NotFoundError
from tokenloom.maintenance import deployed
from tokenloom.records.base import check_name, key_of, now
from tokenloom.storage.store import Store
from tokenloom.training.prepared_recipe import with_files_read


def resolve(domain: Domain) -> ResolvedDomain:
    """Reads the small files that a domain names."""
    recipe = with_files_read(domain.tokenizer)
    spec = domain if recipe is domain.tokenizer else domain.model_copy(update={"tokenizer": recipe})
    if not domain.evaluate.terms:
        return ResolvedDomain(spec=spec)
    # No worker reads that file, so none needs its secrets.
    evaluate = domain.evaluate.model_copy(update={"terms": Concealed(domain.evaluate.terms)})
    return ResolvedDomain(spec=spec.model_copy(update={"evaluate": evaluate}), terms=read_lines(domain.evaluate.terms))


def resolve_file(path: str | os.PathLike[str]) -> ResolvedDomain:
    return resolve(domain_file.read(path))


def _name(domain: str, revision: str) -> str:
    return f"domains/{check_name(domain)}/specs/{check_name(revision, 'revision')}.json"


def save(store: Store, resolved: ResolvedDomain) -> str:
    """Stores the settings of a run by hand, and returns their revision.

    They get a revision of their own, so that they do not change what the schedule runs.
    """
    store.initialise()
    revision = key_of(resolved)
    store.write(_name(resolved.spec.domain, revision), resolved)
    return revision


def stamped(store: Store, resolved: ResolvedDomain) -> ResolvedDomain:
    """Sets the times that a domain needs to be deployed.

    An interval counts from its first deployment, or each restart would put the next run off.
    """
    times = dict.fromkeys(("deployed", "scheduled_since", "monitored_since"), now())
    with suppress(DamageError):
        earlier = deployed.read(store, resolved.spec.domain)
        if earlier:
            if earlier.scheduled_since and earlier.spec.schedule == resolved.spec.schedule:
                times["scheduled_since"] = earlier.scheduled_since
            if earlier.monitored_since and earlier.spec.monitor.schedule == resolved.spec.monitor.schedule:
                times["monitored_since"] = earlier.monitored_since
    return resolved.model_copy(update=times)


def deploy(store: Store, resolved: ResolvedDomain) -> None:
    """Stores the settings that the domain's deployments run with."""
    store.initialise()
    store.write(deployed.path_of(resolved.spec.domain), resolved)


def note_pause(store: Store, domain: str) -> None:
    """Records that the domain's deployments were paused just now."""
    path = deployed.path_of(domain)
    resolved = store.read(path, ResolvedDomain)
    if resolved:
        store.write(path, resolved.model_copy(update={"paused": now()}))


def is_file(domain: str) -> bool:
    return domain.lower().endswith((".yaml", ".yml"))


def load(store: Store, domain: str, revision: str | None) -> ResolvedDomain:
    """Finds a domain by its name in the store, or by the path of its file."""
    if is_file(domain):
        return resolve_file(domain)
    saved = store.read(_name(domain, revision or "deployed"), ResolvedDomain)
    if saved is None:
        raise NotFoundError(
            f"The domain {domain} is not deployed in {store.url}. Run `tokenloom deploy` or `tokenloom serve`."
        )
    return saved
