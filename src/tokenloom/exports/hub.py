"""Uploads a tokenizer to the Hugging Face Hub."""

from fnmatch import fnmatchcase

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalTokenNotFoundError

from tokenloom.errors import InputError, RefusedError, StorageError
from tokenloom.registry.find import FoundTokenizer
from tokenloom.reporting.exports import Pushed
from tokenloom.tokenizer.bundle import CARD, OVERRIDING, SENTENCEPIECE_FILES, TOKEN_MAP

# Some loaders prefer these to tokenizer.json, and others lay them over it.
_TOKENIZER_FILES = (
    *OVERRIDING,
    TOKEN_MAP,
    "chat_template.json",
    "additional_chat_templates/*",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    *SENTENCEPIECE_FILES,
    "tokenizer.model.v*",
    "tokenizer.tiktoken",
    "tiktoken.json",
    "tiktoken.model",
    "tekken.json",
)


def _is_tokenizer_file(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in _TOKENIZER_FILES)


def push(found: FoundTokenizer, repository: str, *, public: bool) -> Pushed:
    """Uploads a tokenizer in one commit, which also removes the files of an earlier one.

    A vocabulary can give away its corpus, so going public must be asked for.
    """
    api = HfApi()
    files = dict(found.bundle.files)
    present = []
    is_private = not public
    try:
        if "/" not in repository:  # the Hub takes a bare name only when it creates a repository
            repository = f"{api.whoami()['name']}/{repository}"
        try:
            repository = api.create_repo(repository, private=not public).repo_id
        except HfHubHTTPError as error:
            # Someone who may write to a repository, and may not create one, is refused even if it exists.
            status = error.response.status_code
            if status != 409 and not (status == 403 and api.repo_exists(repository)):
                raise
            existing = api.model_info(repository)
            if not public and not existing.private:
                raise RefusedError(f"{repository} exists and is public. Pass --public to push to it.") from None
            is_private = bool(existing.private)
            present = [sibling.rfilename for sibling in existing.siblings or ()]
            if CARD in present and "tokenloom" not in (existing.tags or ()):
                files.pop(CARD, None)  # a model's own card
        stale = [name for name in present if name not in files and _is_tokenizer_file(name)]
        additions = [CommitOperationAdd(name, data) for name, data in files.items()]
        deletions = [CommitOperationDelete(name) for name in stale]
        commit = api.create_commit(repository, [*additions, *deletions], commit_message=f"Add {found.name}")
        return Pushed(ref=found.name, url=str(commit.commit_url), removed=tuple(stale), private=is_private)
    except HFValidationError as error:
        raise InputError(str(error)) from None
    except RefusedError:
        raise
    except Exception as error:  # which classes these are depends on the client's version
        answer = getattr(getattr(error, "response", None), "status_code", None)
        if answer in (401, 403) or isinstance(error, LocalTokenNotFoundError):
            raise InputError(
                f"The Hub refused to write to {repository}. Run `hf auth login`, or set HF_TOKEN."
            ) from None
        raise StorageError(f"Could not push to {repository}: {error}") from None
