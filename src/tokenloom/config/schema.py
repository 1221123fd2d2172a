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
_TEXT = {"type": "string"}
_NULL = {"type": "null"}
_EXTENDS = "Domain files whose settings this one starts from. Mappings merge, and a list or a value replaces."
# Where text is taken besides the key's own type.
_ALSO_TEXT = {("Recipe", "vocab_size"), ("Recipe", "balance"), ("Recipe", "parity"), ("Source", "sample")}


def descriptions(model: type[Section]) -> dict[str, str]:
    """Describes each key of a section, by the docstring under it or by a reading option's help.

    pydantic could read the docstrings too, but would do so at every start.
    """
    (definition,) = ast.parse(inspect.getsource(model)).body
    described = {}
    for key, text in pairwise(ast.iter_child_nodes(definition)):
        if isinstance(key, ast.AnnAssign) and isinstance(text, ast.Expr):
            described[ast.unparse(key.target)] = " ".join(ast.literal_eval(text.value).split())
    return described | {name: OPTIONS[name].help.text for name in model.model_fields if name not in described}


def _models(base: type[Section] = Section) -> dict[str, type[Section]]:
    """All the classes that descend from `base`, by name."""
    models = {}
    for model in base.__subclasses__():
        models[model.__name__] = model
        models.update(_models(model))
    return models


def _forms(owner: str, key: str, schema: Json) -> list[Json]:
    """The forms in which a key may be written. Null stands for the default, and one item for a list of one."""
    own = {name: value for name, value in schema.items() if name not in ("title", "default", "description")}
    forms = [form for form in own.get("anyOf", [own]) if form != _NULL]
    if key == "interval":
        return [_TEXT, {"type": "number"}, _NULL]
    items = own.get("items")
    if items:
        if key == "sources":
            items = {"anyOf": [items, _TEXT]}
        forms = [{**own, "items": items}, items]
    if (owner, key) in _ALSO_TEXT:
        forms.append(_TEXT)
    return [*forms, _NULL]


def _properties(owner: str, model: type[Section], generated: Json) -> Json:
    """Rewrites the properties that pydantic generated for a section, in the order of their descriptions."""
    described = descriptions(model)
    properties = {}
    for key in sorted(generated, key=list(described).index):
        schema = generated[key]
        properties[key] = {"description": described[key], "anyOf": _forms(owner, key, schema)}
        if schema.get("default") not in (None, [], {}):
            properties[key]["default"] = schema["default"]
    return properties


def json_schema() -> Json:
    schema = Domain.model_json_schema()
    models = _models()
    for owner, section in {**schema["$defs"], "Domain": schema}.items():
        section["properties"] = _properties(owner, models[owner], section["properties"])
    schema["properties"]["extends"] = {"description": _EXTENDS, "anyOf": [_TEXT, {"type": "array", "items": _TEXT}]}
    del schema["required"]  # a file that others extend needs no name
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "A Tokenloom domain file"}
