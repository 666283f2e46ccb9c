"""Finds the files of a source of text, on disk or in a dataset on the Hugging Face Hub."""

import fnmatch
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from latent_jax.errors import InputError, first_line
from latent_jax.text.readers import is_readable

_ADDRESS = re.compile(r"hf://datasets/([^/]+/[^/@]+)(?:@([^/]+))?(?:/(.*))?")
_DATASET_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_MAIN_FOLDERS = ("main", "default", "data")
_PATIENCE_SECONDS = 30


def on_hub(source: str) -> bool:
    """`owner/name` is a dataset's id, unless it is a file's name or starts with a local folder."""
    if source.startswith("hf://"):
        return True
    if is_readable(source) or Path(source.partition("/")[0]).exists():
        return False
    return bool(_DATASET_ID.fullmatch(source))


def source_name(source: str) -> str:
    """A file's name goes without its folder, which a shared report should not reveal."""
    return source if on_hub(source) else Path(source).name


def source_files(source: str) -> Iterator[Path]:
    """Each file of a dataset is downloaded when its turn comes."""
    if not on_hub(source):
        yield Path(source).expanduser()
        return
    from latent_jax.hub_client import hub_client

    address = _ADDRESS.fullmatch(
        source if source.startswith("hf://") else f"hf://datasets/{source}"
    )
    if not address:
        raise InputError(f"{source} must look like hf://datasets/OWNER/NAME[@REVISION][/FILES]")
    name, revision, pattern = address.groups()
    try:
        api = hub_client()
        info = api.dataset_info(name, revision=revision, timeout=_PATIENCE_SECONDS)
        listed = [sibling.rfilename for sibling in info.siblings or ()]
        files = sorted(filter(is_readable, listed))
        chosen = fnmatch.filter(files, pattern) if pattern else _default_split(files)
        for file in chosen:
            yield Path(api.hf_hub_download(name, file, repo_type="dataset", revision=info.sha))
    except Exception as error:  # Those of its HTTP library come through too.
        raise InputError(
            f"{source} is not a local file, and the Hub did not give it as a dataset (a gated or "
            f"private one needs HF_TOKEN): {first_line(error)}"
        ) from error
    if not chosen:
        raise InputError(
            f"{source} has no such data; name some of its files, as hf://datasets/{name}/FILES: "
            + ", ".join(files[:8])
        )


def _default_split(files: list[str]) -> list[str]:
    """The training files, or else the test files: those of the main subset, if there is one."""
    for split in ("train", "test"):
        found = [file for file in files if split in re.split(r"[/_.-]", file)]
        main = [file for file in found if PurePosixPath(file).parts[0] in _MAIN_FOLDERS]
        if found:
            return main or found
    return []
