"""Finds a checkpoint on disk or on the Hub, and checks it without reading its weights."""

import dataclasses
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from latent_jax.errors import InputError, first_line
from latent_jax.models.architecture import Architecture
from latent_jax.models.families import FAMILIES, read_architecture
from latent_jax.models.parameters import Parts
from latent_jax.models.weights import hub
from latent_jax.models.weights.files import read_json
from latent_jax.models.weights.matching import match_tensors
from latent_jax.models.weights.shards import WEIGHT_FILES, open_tensors, shard_names
from latent_jax.text.tokenizer import Tokenizer

_SMALL_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
)

# `files_digest` samples each file at evenly spaced places.
_PLACES_READ = 64
_BYTES_PER_PLACE = 1024


@dataclasses.dataclass(frozen=True)
class Preview:
    """A model, apart from its weights.

    Attributes:
        revision: The Hub commit, or `files_digest` of the local files.
        local_files: The files that make a model on disk. A model on the Hub has none.
    """

    name: str
    revision: str
    architecture: Architecture
    load_tokenizer: Callable[[], Tokenizer]
    local_files: tuple[Path, ...]


@dataclasses.dataclass(frozen=True)
class Checkpoint(Preview):
    """A model whose weights are still on disk.

    Attributes:
        tensors: The `Tensor` of each parameter.
        stop_ids: The tokens that end a generated text.
    """

    tensors: Parts
    stop_ids: tuple[int, ...]


def open_checkpoint(name: str, revision: str | None = None) -> Checkpoint:
    """Opens a folder, a GGUF file or a Hub id.

    An unsupported model is refused before its weights download.
    """
    if not name:
        raise InputError("the model's name is empty")
    path = Path(name).expanduser()
    is_gguf = path.suffix.lower() == ".gguf"
    if not path.exists():
        if _names_a_path(name):
            raise InputError(f"the model's {'file' if is_gguf else 'folder'} {name} is missing")
        repository = hub.Repository(name, revision or None)
        return _open_folder(name, repository.fetch(_SMALL_FILES), repository)
    if revision:
        raise InputError(f"{name} is on disk, so it has no revision {revision}")
    # Absolute, because weights are read later, perhaps from another working directory.
    if path.is_dir():
        return _open_folder(name, path.absolute(), None)
    if not is_gguf:
        raise InputError(f"{name} is a file: give the model's folder, or a .gguf file")
    return _open_gguf(name, path.absolute())


def preview_checkpoint(name: str, revision: str | None = None) -> Preview:
    """What is known of a model without downloading its weights."""
    if Path(name).expanduser().exists() or _names_a_path(name):
        return open_checkpoint(name, revision)
    folder = hub.Repository(name, revision or None).fetch(_SMALL_FILES)
    return Preview(
        name=name,
        revision=folder.name,
        architecture=read_architecture(_read_config(name, folder)),
        load_tokenizer=lambda: load_tokenizer(name, folder),
        local_files=(),
    )


def _names_a_path(name: str) -> bool:
    """Whether a name cannot be an id on the Hub."""
    return (
        name.startswith((".", "~"))
        or bool(Path(name).anchor)
        or name.count("/") > 1
        or name.lower().endswith(".gguf")
    )


def _read_config(name: str, folder: Path) -> dict[str, Any]:
    if not (folder / "config.json").exists():
        raise InputError(f"{name} has no config.json (for GGUF, give the path of the file itself)")
    return read_json(folder / "config.json")


def _open_folder(name: str, folder: Path, repository: hub.Repository | None) -> Checkpoint:
    config = _read_config(name, folder)
    architecture = read_architecture(config)
    shards = _fetch_shards(name, folder, repository)
    tensors = _open_parameters(architecture, shards)
    if repository:
        local_files: tuple[Path, ...] = ()
        revision = folder.name
    else:
        small_files = [folder / file for file in _SMALL_FILES if (folder / file).exists()]
        local_files = (*small_files, *shards)
        revision = files_digest(*local_files)
    return Checkpoint(
        name=name,
        revision=revision,
        local_files=local_files,
        architecture=architecture,
        tensors=tensors,
        stop_ids=_read_stop_ids(folder, config),
        load_tokenizer=lambda: load_tokenizer(name, folder),
    )


def _fetch_shards(name: str, folder: Path, repository: hub.Repository | None) -> list[Path]:
    """The weight files, in the first format that the model has. Only those are downloaded."""

    def fetch(files: Sequence[str]) -> None:
        if repository and not all((folder / file).exists() for file in files):
            repository.fetch(files)

    for file in WEIGHT_FILES:
        fetch([file])
        if (folder / file).exists():
            shards = shard_names(folder / file)
            fetch(shards)
            return [folder / shard for shard in shards]
    raise InputError(f"{name} has no weights: looked for {', '.join(WEIGHT_FILES)}")


def _open_parameters(architecture: Architecture, shards: Sequence[Path]) -> Parts:
    family = FAMILIES[architecture.family]
    stored = open_tensors(shards, family.buffers)
    tensors = {name.removeprefix(family.tensor_prefix): tensor for name, tensor in stored.items()}
    return match_tensors(architecture, family.rearrange(architecture, tensors), family.tensor_names)


def _read_stop_ids(folder: Path, config: dict[str, Any]) -> tuple[int, ...]:
    stated = _read_optional(folder / "generation_config.json").get("eos_token_id")
    if stated is None:
        stated = config.get("eos_token_id")
    if isinstance(stated, int):
        return (stated,)
    return tuple(stated or ())


def _open_gguf(name: str, path: Path) -> Checkpoint:
    from latent_jax.models.weights import gguf_file, gguf_model, gguf_tokenizer

    metadata, tensors = gguf_file.read_gguf(path)
    architecture, parts = gguf_model.read_model(metadata, tensors)
    return Checkpoint(
        name=name,
        revision=files_digest(path),
        local_files=(path,),
        architecture=architecture,
        tensors=parts,
        stop_ids=gguf_tokenizer.read_stop_ids(metadata),
        load_tokenizer=lambda: gguf_tokenizer.read_tokenizer(metadata),
    )


def files_digest(*paths: Path) -> str:
    """Changes whenever one of these files or folders does, without reading gigabytes."""
    files: list[Path] = []
    for path in paths:
        files += sorted(path.glob("*.*")) if path.is_dir() else [path]
    digest = hashlib.sha256()
    for file in filter(Path.is_file, files):
        status = file.stat()
        digest.update(repr((file.name, status.st_size, status.st_mtime_ns)).encode())
        # Fine-tunes have the same names and sizes, and an archive can give them the same times.
        with file.open("rb", buffering=0) as content:
            for place in range(_PLACES_READ):
                content.seek(status.st_size * place // _PLACES_READ)
                digest.update(content.read(_BYTES_PER_PLACE))
    return digest.hexdigest()[:40]


def _read_optional(path: Path) -> dict[str, Any]:
    return read_json(path) if path.exists() else {}


def load_tokenizer(name: str, folder: Path) -> Tokenizer:
    """The tokenizer in a folder. `name` is what messages call the model."""
    # The generic class takes tokenizer.json as it is. A model's own class may rebuild it wrongly.
    from transformers import PreTrainedTokenizerFast

    if not (folder / "tokenizer.json").exists():
        raise InputError(f"{name} has no tokenizer.json")
    settings = _read_optional(folder / "tokenizer_config.json")
    try:
        tokenizer = PreTrainedTokenizerFast.from_pretrained(
            folder, local_files_only=True, trust_remote_code=False, fix_mistral_regex=False
        )
    except Exception as error:  # tokenizers raises the bare type.
        raise InputError(f"the tokenizer of {name} is damaged: {first_line(error)}") from error
    # DeepSeek's tokenizers ask for their BOS only in this setting, which transformers 5 ignores.
    if settings.get("add_bos_token") and not tokenizer.num_special_tokens_to_add():
        tokenizer.add_bos_token = True
    return Tokenizer(tokenizer)
