"""Uploads a tokenizer to the Hugging Face Hub."""

from tokenloom.errors import InputError, RefusedError, StorageError
from tokenloom.registry.names import Found
from tokenloom.tokenizer.bundle import CARD


def push(found: Found, repository: str, *, public: bool) -> str:
    """Returns the commit's address. A vocabulary can give away its corpus, so going public must be asked for."""
    from huggingface_hub import CommitOperationAdd, HfApi
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError

    api, files = HfApi(), dict(found.bundle.files)
    try:
        try:
            repository = api.create_repo(repository, private=not public).repo_id
        except HfHubHTTPError as error:
            if error.response.status_code != 409:
                raise
            existing = api.model_info(repository)
            if not public and not existing.private:
                raise RefusedError(f"{repository} exists and is public. Pass --public to push to it.") from None
            if any(it.rfilename == CARD for it in existing.siblings or ()) and "tokenloom" not in (existing.tags or ()):
                files.pop(CARD, None)  # a model's own card
        operations = [CommitOperationAdd(name, data) for name, data in files.items()]
        return str(api.create_commit(repository, operations, commit_message=f"Add {found.name}").commit_url)
    except HFValidationError as error:
        raise InputError(str(error)) from None
    except RefusedError:
        raise
    except Exception as error:  # which classes these are depends on the client's version
        if getattr(getattr(error, "response", None), "status_code", None) in (401, 403):
            raise InputError(
                f"The Hub refused to write to {repository}. Run `hf auth login`, or set HF_TOKEN."
            ) from None
        raise StorageError(f"Could not push to {repository}: {error}") from None
