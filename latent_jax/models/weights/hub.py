"""Downloads files of a model from the Hugging Face Hub, through its cache."""

import contextlib
import glob
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.utils import tqdm

from latent_jax.errors import InputError, first_line
from latent_jax.hub_client import hub_client

# How long a silent Hub is waited for, in seconds. Left alone, its client waits for ever.
_PATIENCE_IF_CACHED = 3.0
_PATIENCE = 60.0


class _SlowDownloadsOnly(tqdm):
    """Files that are already in the cache get no progress bar."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"delay": 2})


class Repository:
    """One commit of a model on the Hub. If the Hub does not answer, the cache stands in for it."""

    def __init__(self, name: str, revision: str | None) -> None:
        self._name = name
        self._revision = revision
        self._outage = self._probe(_PATIENCE_IF_CACHED)

    def fetch(self, files: Sequence[str]) -> Path:
        """The cache folder, named after the commit, with those of `files` that the model has."""
        try:
            if self._outage:
                with contextlib.suppress(errors.LocalEntryNotFoundError):
                    return self._snapshot(files)
                self._outage = self._probe(_PATIENCE)
            return self._snapshot(files)
        except Exception as error:  # Those of its HTTP library come through too.
            raise InputError(self._explain(error)) from error

    def _snapshot(self, files: Sequence[str]) -> Path:
        folder = huggingface_hub.snapshot_download(
            self._name,
            revision=self._revision,
            # With the config among them, the client never warns that nothing matched.
            allow_patterns=["config.json", *map(glob.escape, files)],
            local_files_only=self._outage is not None,
            tqdm_class=_SlowDownloadsOnly,
        )
        self._revision = Path(folder).name
        return Path(folder)

    def _probe(self, patience: float) -> Exception | None:
        """Why the Hub cannot be reached, if it cannot."""
        try:
            hub_client().model_info(self._name, revision=self._revision, timeout=patience)
        except errors.HfHubHTTPError as error:
            return error if error.response.status_code >= 500 else None
        except Exception as error:
            return error
        return None

    def _explain(self, error: Exception) -> str:
        name = self._name
        match error:
            case errors.GatedRepoError():
                return (
                    f"{name} is gated: accept its terms at https://huggingface.co/{name}, "
                    "then run `hf auth login` or set HF_TOKEN"
                )
            case errors.RevisionNotFoundError():
                return f"{name} has no revision {self._revision}"
            case errors.HFValidationError() | errors.RepositoryNotFoundError():
                return (
                    f"the model {name} is not a folder, and not on the Hub "
                    "(a private one needs HF_TOKEN)"
                )
        return (
            f"the model {name} is not a folder or wholly in the cache, and the Hub did not give "
            f"it: {first_line(self._outage or error.__cause__ or error)}"
        )
