"""The domain file's JSON Schema, for editors. It admits the short forms that the models' validators take."""

import ast
import inspect
from itertools import pairwise
from typing import Any

from tokenloom.config.reading_options import OPTIONS
from tokenloom.config.section import Section
from tokenloom.config.spec import Domain

Json = dict[str, Any]
FILE = "tokenloom.schema.json"
_TEXT, _NULL = {"type": "string"}, {"type": "null"}
_EXTENDS = "Domain files whose settings this one starts from. Mappings merge, and a list or a value replaces."
# Where text is taken besides the key's own type.
_ALSO_TEXT = {("Recipe", "vocab_size"), ("Recipe", "balance"), ("Recipe", "parity"), ("Source", "sample")}


def descriptions(model: type[Section]) -> dict[str, str]:
    """The docstrings under its keys. pydantic could read them too, but would do so at every start."""
    (definition,) = ast.parse(inspect.getsource(model)).body
    found = {
        ast.unparse(key.target): " ".join(ast.literal_eval(text.value).split())
        for key, text in pairwise(ast.iter_child_nodes(definition))
        if isinstance(key, ast.AnnAssign) and isinstance(text, ast.Expr)
    }
    return found | {name: OPTIONS[name].help.text for name in model.model_fields if name not in found}


def _models(base: type[Section] = Section) -> dict[str, type[Section]]:
    return {
        name: it for model in base.__subclasses__() for name, it in {model.__name__: model, **_models(model)}.items()
    }


def _forms(owner: str, key: str, schema: Json) -> list[Json]:
    """Null stands for the default, and one item for a list of one."""
    own = {name: value for name, value in schema.items() if name not in ("title", "default", "description")}
    forms = [form for form in own.get("anyOf", [own]) if form != _NULL]
    if key == "interval":
        return [_TEXT, {"type": "number"}, _NULL]
    if items := own.get("items"):
        items = {"anyOf": [items, _TEXT]} if key == "sources" else items
        forms = [{**own, "items": items}, items]
    return [*forms, *([_TEXT] if (owner, key) in _ALSO_TEXT else []), _NULL]


def json_schema() -> Json:
    schema, models = Domain.model_json_schema(), _models()
    for owner, section in {**schema["$defs"], "Domain": schema}.items():
        described = descriptions(models[owner])
        section["properties"] = {
            key: {"description": described[key], "anyOf": _forms(owner, key, it)}
            | ({} if it.get("default") in (None, [], {}) else {"default": it["default"]})
            for key, it in sorted(section["properties"].items(), key=lambda pair: list(described).index(pair[0]))
        }
    schema["properties"]["extends"] = {"description": _EXTENDS, "anyOf": [_TEXT, {"type": "array", "items": _TEXT}]}
    del schema["required"]  # a file that others extend needs no name
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "A Tokenloom domain file"}
