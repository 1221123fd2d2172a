"""The tensors in a model's files. transformers loads only those that its class has a place for."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file, save_file
from transformers.modeling_utils import load_state_dict

from tokenloom.adapting.model import Tensor

SINGLE = "model.safetensors"
INDEX = "model.safetensors.index.json"
# transformers loads the first of these that a folder has.
MAIN_FILES = (SINGLE, INDEX, "pytorch_model.bin", "pytorch_model.bin.index.json")


def main_file(names: Iterable[str]) -> str | None:
    """Which of these files transformers would load the weights from."""
    present = set(names)
    return next((name for name in MAIN_FILES if name in present), None)


def shards_of(folder: Path, main: str | None) -> list[str]:
    """The files that hold the tensors. Only an index knows their names, which can be any."""
    if main is None:
        return []
    if not main.endswith(".json"):
        return [main]
    return sorted(set(json.loads((folder / main).read_bytes())["weight_map"].values()))


def names_in(folder: Path) -> list[str]:
    """The names of the folder's files that hold its tensors."""
    return shards_of(folder, main_file(path.name for path in folder.iterdir()))


def tensors_in(folder: Path) -> Iterator[tuple[str, Callable[[], Tensor]]]:
    """Each tensor's name, and a function that reads it. Call that before asking for the next."""
    for name in names_in(folder):
        if name.endswith(".safetensors"):
            with safe_open(folder / name, "pt") as file:
                for key in file.keys():  # noqa: SIM118 (it is no dict)
                    yield key, lambda key=key: file.get_tensor(key)  # type: ignore[misc]
        else:
            for key, tensor in load_state_dict(str(folder / name)).items():
                yield key, tensor.clone


def _plain_name(name: str, prefix: str) -> str:
    """A tensor's name, without what loading passes over: the base model's prefix, and TensorFlow's spellings."""
    name = name.removeprefix(f"{prefix}.")
    return re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))


def lacking_in(saved: Path, original: Path, model: Tensor) -> Iterator[tuple[str, Tensor]]:
    """The original's tensors that are not in the saved files, and are not tied to one that is."""
    prefix = model.base_model_prefix
    names = [*model.state_dict(), *(name for name, _ in tensors_in(saved))]
    present = {_plain_name(name, prefix) for name in names}
    for name, read in tensors_in(original):
        if _plain_name(name, prefix) not in present:
            yield name, read()


def append(folder: Path, tensors: dict[str, Tensor]) -> None:
    """Adds tensors to the last file of a folder that `save_pretrained` wrote."""
    last = folder / names_in(folder)[-1]
    grown = last.with_suffix(".grown")
    save_file(load_file(last) | tensors, grown, metadata={"format": "pt"})
    grown.replace(last)
    if (folder / INDEX).exists():
        index = json.loads((folder / INDEX).read_bytes())
        index["weight_map"] |= dict.fromkeys(tensors, last.name)
        index["metadata"]["total_size"] += sum(tensor.nbytes for tensor in tensors.values())
        (folder / INDEX).write_text(json.dumps(index, indent=2, sort_keys=True) + "\n")
