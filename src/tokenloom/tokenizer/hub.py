"""The files of a tokenizer on the Hugging Face Hub, all from one commit."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tokenloom.errors import InputError, NotFoundError, StorageError
from tokenloom.machine import write_atomically


def _status(error: BaseException) -> int | None:
    """The HTTP status behind an error or its cause, if there is one."""
    for failure in (error, error.__cause__):
        response = getattr(failure, "response", None)
        if response is not None:
            status: int | None = response.status_code
            return status
    return None


def _is_absent(error: Exception) -> bool:
    """Whether an error means "not there", as opposed to an outage. Its class depends on the client's version."""
    return _status(error) in (401, 403, 404) or type(error).__name__ == "HFValidationError"


def is_hub_name(name: str) -> bool:
    return "/" in name.partition("@")[0]


class HubFolder:
    """A tokenizer's repository on the Hub.

    `name` is `org/name` or `org/name@revision`. It must hold one of `main_files`.
    """

    def __init__(self, name: str, main_files: Sequence[str]) -> None:
        self._name = name
        self._repository, at_sign, revision = name.partition("@")
        if at_sign and not revision:
            raise InputError(f"{name} names no revision. Put a commit, a tag or a branch after the @.")
        self._is_down = False
        self._snapshot = self._find_snapshot(main_files, revision or None)
        self.commit = self._snapshot.name

    def _find_snapshot(self, main_files: Sequence[str], revision: str | None) -> Path:
        """The cache's folder for the commit."""
        from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

        # Asked once: each download would wait half a minute for a Hub that is out of reach.
        try:
            get_hf_file_metadata(hf_hub_url(self._repository, main_files[0], revision=revision), timeout=20)
        except Exception as error:
            self._is_down = not _is_absent(error)
        for file in main_files:
            try:
                path = hf_hub_download(self._repository, file, revision=revision, local_files_only=self._is_down)
                return Path(path).parent
            except Exception as error:
                if not _is_absent(error) and (not self._is_down or file == main_files[-1]):
                    raise StorageError(f"Could not fetch {self._name} from the Hugging Face Hub.") from error
        meant = "a revision of a Hub repository" if revision else "a Hub repository"
        raise NotFoundError(
            f"Found no tokenizer at {self._name}. It is no path, and not {meant} that you may read and that holds one."
        )

    def read(self, file: str, *, is_needed: bool = True) -> bytes | None:
        """A file's content, or None if the commit has no such file.

        Offline, a file that the cache knows nothing of is an error if it `is_needed`.
        """
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        # The cache answers with a path, with a mark that the commit has no such file, or with None.
        cached = try_to_load_from_cache(self._repository, file, revision=self.commit)
        if cached is not None:
            return Path(cached).read_bytes() if isinstance(cached, str) else None
        if self._is_down and not is_needed:
            return None
        if self._is_down:
            raise StorageError(
                f"The Hub is out of reach, and the cache holds only part of {self._name}: it has no {file}, and no "
                f"record that there is none. Run once online or, if nothing is missing, name {self._snapshot} instead."
            )
        try:
            return Path(hf_hub_download(self._repository, file, revision=self.commit)).read_bytes()
        except Exception as error:
            if _status(error) != 404:
                raise StorageError(f"Could not fetch {file} of {self._name} from the Hugging Face Hub.") from error
        with suppress(OSError):  # the client marks a missing file too, but not behind a mirror
            write_atomically(self._snapshot.parents[1] / ".no_exist" / self.commit / file, b"")
        return None

    def names_in(self, folder: str) -> list[str]:
        from huggingface_hub import HfApi

        if not self._is_down:
            with suppress(Exception):  # the folder is rare, and a mirror may not list at all
                return [entry.path for entry in HfApi().list_repo_tree(self._repository, folder, revision=self.commit)]
        return [f"{folder}/{path.name}" for path in (self._snapshot / folder).glob("*")]
