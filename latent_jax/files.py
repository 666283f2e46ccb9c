"""Atomic, versioned files: a reader sees the whole of a write or none of it."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import shutil
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import xxhash

from latent_jax.errors import DamagedFile, InputError

FORMAT_VERSION = 1


def local_folder(path: str | os.PathLike[str]) -> Path:
    """Refuses an address such as gs://bucket/run, which would become a folder called `gs:`."""
    scheme, separator, _ = os.fspath(path).partition(":/")
    if separator and len(scheme) > 1 and scheme.isalnum():  # One letter is a Windows drive.
        raise InputError(
            f"{scheme}:// is not a folder on this machine: mount it, and give its path"
        )
    return Path(path).expanduser()


@contextlib.contextmanager
def replacing_path(path: Path) -> Iterator[Path]:
    """Where to write a file that takes the place of `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    with replacing_path(path) as partial, partial.open("wb") as file:
        yield file


def copy(source: Path, target: Path) -> None:
    with replacing_path(target) as partial:
        shutil.copyfile(source, partial)


def reserve(path: Path, size: int) -> None:
    """A file of zeros that owns its blocks: a memory map that fills the disk kills the process."""
    with replacing(path) as file:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        file.truncate(size)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def plain(value: Any) -> Any:
    """As JSON holds it. Arrays become lists, and dataclasses dicts."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return np.asarray(value).tolist() if hasattr(value, "dtype") else value


def json_bytes(content: Mapping[str, Any]) -> bytes:
    stamped = {"format_version": FORMAT_VERSION, **content}
    return json.dumps(stamped, indent=1, ensure_ascii=False, allow_nan=False).encode()


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_bytes(path, json_bytes(content))


def read_json(path: Path) -> dict[str, Any]:
    with _reading(path):
        content = json.loads(path.read_bytes())
        version = content["format_version"]
    _check_version(path, version)
    return content


def is_json(path: Path) -> bool:
    """Whether `read_json` can read it."""
    try:
        return bool(read_json(path))
    except (FileNotFoundError, DamagedFile):
        return False


def write_arrays(path: Path, **arrays: Any) -> None:
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, format_version=FORMAT_VERSION, **arrays)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with _reading(path), path.open("rb") as file:
        arrays = dict(np.load(file))
        version = int(arrays.pop("format_version"))
    _check_version(path, version)
    return arrays


class ArrayFolder:
    """Named sets of arrays, a file each."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def get(self, name: str) -> dict[str, np.ndarray] | None:
        file = self._path / f"{name}.npz"
        return read_arrays(file) if file.exists() else None

    def __setitem__(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        write_arrays(self._path / f"{name}.npz", **arrays)


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    import pyarrow.parquet

    table = pyarrow.Table.from_pylist(rows, metadata={"format_version": str(FORMAT_VERSION)})
    with replacing(path) as file:
        pyarrow.parquet.write_table(table, file)


def read_table(path: Path, columns: Sequence[str] | None = None) -> list[dict[str, Any]]:
    import pyarrow.parquet

    with _reading(path):
        table = pyarrow.parquet.ParquetFile(path).read(columns)
        version = int(table.schema.metadata[b"format_version"])
    _check_version(path, version)
    return table.to_pylist()


def digest(content: object) -> str:
    """A short name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def checksum(path: Path) -> str | None:
    """Of a file's whole content, or None if there is no such file."""
    if not path.is_file():
        return None
    status = path.stat()
    return _checksum(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.lru_cache(4096)
def _checksum(path: Path, *_unchanged_while: int) -> str:
    with path.open("rb", buffering=0) as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[arg-type]


def disk_use(path: Path) -> int:
    """The bytes in all the files under a folder."""
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        raise DamagedFile(path) from None


def _check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer latent-jax: upgrade to read it")
