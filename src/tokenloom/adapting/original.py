"""The folder of the model that is adapted, and which of its files the new folder takes over."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from huggingface_hub import HfApi, snapshot_download
from huggingface_hub.errors import HfHubHTTPError

from tokenloom.adapting import weight_files
from tokenloom.errors import StorageError
from tokenloom.registry.lineage import MODEL_LABEL
from tokenloom.tokenizer import folders
from tokenloom.tokenizer.bundle import CONFIG, OVERRIDING, TOKEN_MAP, Json

MODULES = "modules.json"
TEMPLATE = "chat_template.jinja"
PROCESSOR_FILES = ("processor_config.json", "preprocessor_config.json")
TOKENIZER_FILES = {
    *folders.MAIN_FILES,
    folders.MERGES,
    folders.TIKTOKEN_SETTINGS,
    CONFIG,
    TOKEN_MAP,
    *OVERRIDING,
    MODEL_LABEL,
}
_OTHER_TOKENIZER_FILES = re.compile(r"unigram\.json|tokenizer\.model\.v\w+")
_TEMPLATES = re.compile(rf"{re.escape(TEMPLATE)}|additional_chat_templates/.*")
_WEIGHTS = re.compile(
    r"((pytorch|tf|flax|rust|openvino)_)?model([-._].*)?\.(safetensors|bin|pt|pth|h5|msgpack|ot)(\.index(\..*)?\.json)?"
    r"|consolidated.*|.*\.(onnx|onnx_data|gguf|tflite|mlmodel|ckpt.*)"
)
_NOT_THE_MODELS = re.compile(r"(\.git|\.cache|\.adapting-[^/]*)(/.*)?")


def _top_folder(name: str) -> str:
    return name.partition("/")[0] if "/" in name else ""


def _without_old_weights(names: Iterable[str], modules: list[Json]) -> list[str]:
    """Leaves the old model's weights out of a list of files.

    A subfolder with weights is the old model in another form, such as ONNX, unless it is one of its modules.
    """
    names = [name for name in names if not _NOT_THE_MODELS.fullmatch(name)]
    of_modules = {_top_folder(f"{module.get('path', '')}/") for module in modules} - {""}
    weights = {name for name in names if _WEIGHTS.fullmatch(PurePosixPath(name).name)}
    other_forms = set(map(_top_folder, weights)) - {""}
    kept = []
    for name in names:
        folder = _top_folder(name)
        is_old_model = name in weights or folder in other_forms
        if folder in of_modules or not is_old_model:
            kept.append(name)
    return sorted(kept)


def _modules_in(folder: Path) -> list[Json]:
    """The modules that the folder lists for sentence-transformers."""
    path = folder / MODULES
    listed = json.loads(path.read_bytes()) if path.is_file() else []
    return [module for module in listed if isinstance(module, dict)]


def _downloaded(repository: str, commit: str | None) -> tuple[Path, bool]:
    """Downloads a repository, without the weights in formats that nothing here reads.

    Returns its folder, and whether that is known to be complete.
    """
    try:
        names = HfApi().list_repo_files(repository, revision=commit)
    except Exception as error:  # offline, or in an outage; which class that raises depends on the client's version
        try:
            return Path(snapshot_download(repository, revision=commit, local_files_only=True)), False
        except (OSError, ValueError):
            raise StorageError(f"Could not list the files of {repository} on the Hugging Face Hub.") from error
    main = weight_files.main_file(names)
    indexes = [main] if main and main.endswith(".json") else []
    try:
        folder = Path(snapshot_download(repository, revision=commit, allow_patterns=["config.json", MODULES, *indexes]))
        wanted = [*weight_files.shards_of(folder, main), *_without_old_weights(names, _modules_in(folder))]
        return Path(snapshot_download(repository, revision=commit, allow_patterns=wanted)), True
    except (OSError, HfHubHTTPError) as error:
        raise StorageError(f"Could not fetch {repository} from the Hugging Face Hub.") from error


class OriginalFolder:
    """The original model's files on this disk. `name` is a folder, or a repository on the Hub."""

    def __init__(self, name: str, commit: str | None) -> None:
        if os.path.isdir(name):
            self.path = Path(name)
            self.is_whole = True
        else:
            self.path, self.is_whole = _downloaded(name, commit)
        self.has_processor = any((self.path / file).is_file() for file in PROCESSOR_FILES)
        self.shards = weight_files.names_in(self.path)

    @property
    def weight_bytes(self) -> int:
        return sum(path.stat().st_size for path in map(self.path.joinpath, self.shards) if path.exists())

    @property
    def is_sentence_model(self) -> bool:
        """Whether `SentenceTransformer` loads it. Rerankers and sparse encoders have the same files."""
        settings = self.path / "config_sentence_transformers.json"
        kind = json.loads(settings.read_bytes()).get("model_type") if settings.is_file() else None
        return self.has_modules and kind in (None, "SentenceTransformer")

    @property
    def has_modules(self) -> bool:
        return (self.path / MODULES).is_file()

    def _is_of_the_old_tokenizer(self, name: str) -> bool:
        if _TEMPLATES.fullmatch(name):  # a processor does not look for them among the tokenizer's settings
            return not self.has_processor
        return name in TOKENIZER_FILES or bool(_OTHER_TOKENIZER_FILES.fullmatch(name))

    def carried_over(self) -> list[str]:
        """Every file but the old weights and the old tokenizer."""
        paths = (Path(folder, file) for folder, _, files in os.walk(self.path, followlinks=True) for file in files)
        names = [path.relative_to(self.path).as_posix() for path in paths if path.is_file()]
        kept = _without_old_weights(names, _modules_in(self.path))
        return [name for name in kept if name not in self.shards and not self._is_of_the_old_tokenizer(name)]
