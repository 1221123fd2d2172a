"""Reads a domain file, and resolves it into what a worker anywhere can run."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from tokenloom.config.credentials import conceal
from tokenloom.config.spec import Domain, Source
from tokenloom.corpus.listing import read_lines
from tokenloom.errors import InputError, NotFoundError
from tokenloom.storage.records import Record, check_name, key_of
from tokenloom.storage.store import Store, absolute
from tokenloom.tokenizer.hub import local_path


class Resolved(Record):
    """A domain with no relative path and no credential, and the terms that it names."""

    spec: Domain
    terms: tuple[str, ...] = ()


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # YAML would let the second `sources:` silently replace the first.
        for key, count in Counter(str(key.value) for key, _ in node.value).items():
            if count > 1:
                raise yaml.MarkedYAMLError(problem=f"{key!r} is given twice", problem_mark=node.start_mark)
        return super().construct_mapping(node, deep)


# Plain values stay text, for the models to convert: YAML reads the field `no` as false, and `010` as 8.
_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


def _typed(value: Any) -> Any:
    """Storage options go to a library as they are, so they need YAML's own types."""
    if isinstance(value, dict):
        return {key: _typed(inner) for key, inner in value.items()}
    if isinstance(value, str) and re.fullmatch(r"0|[1-9]\d*", value):
        return int(value)
    return {"true": True, "false": False}.get(value.lower(), value) if isinstance(value, str) else value


def read(path: str | os.PathLike[str]) -> Domain:
    try:
        data = yaml.load(Path(path).read_bytes(), _Loader)
    except OSError as error:
        raise NotFoundError(f"Cannot read the domain file {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:  # its own message quotes the line, which may hold a credential
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if not isinstance(data, dict):
        raise InputError(f"{path} is no domain file. `tokenloom init DOMAIN` writes one.")
    return Domain.parse(data, str(path))


def resolve(domain: Domain, start: str | os.PathLike[str] = ".") -> tuple[Resolved, dict[str, str]]:
    """Paths start at `start`. Also returns the environment variables that now hold its literal secrets."""
    variables: dict[str, str] = {}

    def sources(given: tuple[Source, ...], kind: str) -> tuple[Source, ...]:
        found = []
        for index, source in enumerate(given):
            path = source.path if source.path.startswith("${") else absolute(source.path, start)
            placed = source.model_copy(update={"path": path, "storage_options": _typed(source.storage_options)})
            hidden, secrets = conceal(placed, f"{domain.domain}/{kind}/{index}")
            variables.update(secrets)
            found.append(hidden)
        return tuple(found)

    def tokenizer(name: str) -> str:
        return local_path(name, start) or name

    recipe, evaluate = domain.tokenizer, domain.evaluate
    terms_path = evaluate.terms and absolute(evaluate.terms, start)
    evaluation = {
        "sources": sources(evaluate.sources, "evaluate"),
        "baselines": tuple(map(tokenizer, evaluate.baselines)),
        "terms": terms_path and conceal(Source(path=terms_path), "terms")[0].path,
    }
    update = {
        "sources": sources(domain.sources, "train"),
        "tokenizer": recipe.model_copy(update={"base": recipe.base and tokenizer(recipe.base)}),
        "evaluate": evaluate.model_copy(update=evaluation),
    }
    terms = read_lines(terms_path) if terms_path else ()
    return Resolved(spec=domain.model_copy(update=update), terms=terms), variables


def resolve_file(path: str | os.PathLike[str]) -> tuple[Resolved, dict[str, str]]:
    return resolve(read(path), Path(path).parent)


def _name(domain: str, revision: str) -> str:
    return f"domains/{check_name(domain)}/specs/{check_name(revision, 'revision')}.json"


def save(store: Store, resolved: Resolved, *, deployed: bool) -> str:
    """Returns its revision. A run by hand must not change what the schedule runs."""
    revision = "deployed" if deployed else key_of(resolved)
    store.initialise()
    store.write(_name(resolved.spec.domain, revision), resolved)
    return revision


def load(store: Store, domain: str, revision: str | None) -> Resolved:
    """By its name in the store, or by the path of its file."""
    if domain.lower().endswith((".yaml", ".yml")):
        resolved, variables = resolve_file(domain)
        os.environ.update(variables)
        return resolved
    if (saved := store.read(_name(domain, revision or "deployed"), Resolved)) is None:
        raise NotFoundError(
            f"The domain {domain} is not deployed in {store.url}. Run `tokenloom deploy` or `tokenloom serve`."
        )
    return saved
