"""Programs are written against these names. A line here may gain keywords with defaults, and may lose nothing."""

import inspect
import pkgutil

import pytest
from tokenloom.flows.monitor import monitor
from tokenloom.flows.retrain import retrain
from tokenloom.flows.sweep import sweep
from tokenloom.flows.tokenize import tokenize

import tokenloom

READING = (
    "text=(), split=None, encoding=None, format=None, exclude=(), group_by=None, owner=None, on_error=None, "
    "extract=None, join=None, detect_language=False, where=(), sample=None"
)
FUNCTIONS = {
    "adapt_model": f"(reference, model, folder, *, tune=None, untie=False, device=None, on=None, store=None, "
    f"{READING})",
    "audit": "(reference, *, store=None)",
    "diff": "(old, new, *, store=None)",
    "documents": "(reference, *, split='train', store=None)",
    "evaluate": "(tokenizers, *, on=None, texts=None, terms=None, parallel=None, reference=None, store=None, "
    f"{READING})",
    "export": "(reference, folder, *, format, model=None, converter=None, store=None)",
    "load": "(name, *, model=None, store=None)",
    "monitor": "(domain, *, store=None, direct=False, verbose=False)",
    "run": "(domain, *, store=None, force=False, direct=False, verbose=False, vocab_size=None, algorithm=None, "
    "min_frequency=None, new_tokens=None, holdout=None, dask=None, **recipe)",
    "tokenize": "(reference, out, *, on=None, output_format='parquet', bos=None, eos=True, parse_special=False, "
    f"dask=None, store=None, direct=False, verbose=False, {READING})",
    "train": f"(*, files=None, texts=None, store=None, {READING}, **recipe)",
}
PROPERTY = None
CLASSES = {
    "Registry": {
        "domains": "(self)",
        "history": "(self, domain)",
        "promote": "(self, reference, *, alias='production', breaking=False, reason='')",
        "resolve": "(self, reference)",
        "rollback": "(self, domain, *, alias='production', reason='')",
        "runs": "(self, domain, *, limit=None)",
        "versions": "(self, domain)",
        "withdraw": "(self, reference, *, reason)",
    },
    "Tokenizer": {
        "bos_token_id": PROPERTY,
        "decode": "(self, ids, *, skip_special_tokens=False)",
        "encode": "(self, text, *, add_special_tokens=False)",
        "encode_batch": "(self, texts, *, add_special_tokens=False)",
        "eos_token_id": PROPERTY,
        "get_vocab": "(self)",
        "load": "(name, *, model=None, store=None)",
        "pad_token_id": PROPERTY,
        "save": "(self, folder)",
        "to_transformers": "(self)",
        "tokenize": "(self, text, *, add_special_tokens=False)",
        "vocab_size": PROPERTY,
    },
}
ERRORS = ["DamageError", "InputError", "StorageError", "TokenloomError"]


def signature(function):
    if isinstance(function, property):
        return PROPERTY
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters]))


def test_what_is_public():
    assert sorted(tokenloom.__all__) == sorted([*FUNCTIONS, *CLASSES, *ERRORS])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_keeps_its_signature(name):
    assert signature(getattr(tokenloom, name)) == FUNCTIONS[name]


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_keeps_its_members(name):
    kind = getattr(tokenloom, name)
    assert {name: signature(getattr(kind, name)) for name in dir(kind) if not name.startswith("_")} == CLASSES[name]


def test_deployed_flows_keep_their_parameters():
    assert signature(retrain.fn) == (
        "(domain, store=None, vocab_size=None, algorithm=None, min_frequency=None, new_tokens=None, holdout=None, "
        "dask=None, force=False, revision=None)"
    )
    assert signature(sweep.fn) == "(domain, sizes, store=None, revision=None)"
    assert signature(monitor.fn) == "(domain, store=None)"
    assert signature(tokenize.fn) == (
        "(reference, out, store=None, on=None, output_format='parquet', eos=True, dask=None, reading=None, bos=None, "
        "parse_special=False)"
    )


def test_no_module_has_the_name_of_a_public_function():
    """Importing it would replace the function."""
    assert not {module.name for module in pkgutil.iter_modules(tokenloom.__path__)} & set(tokenloom.__all__)
