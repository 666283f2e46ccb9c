"""A file that only grows, one JSON line a record. A kill can tear only the line being written."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from latent_jax.errors import InputError

_HEADER = b'{"format": "latent-jax answers", "version": 2}\n'


class Journal:
    """Opens or starts the file, and mends a torn end."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        content = path.read_bytes() if path.exists() else b""
        self._size = len(content)
        if _HEADER.startswith(content):
            self._write(_HEADER[len(content) :])
        elif not content.startswith(_HEADER):
            raise InputError(f"{path} is not a file of answers of this version; move it away")
        elif not content.endswith(b"\n"):
            self._write(b"\n")

    def __iter__(self) -> Iterator[dict[str, Any]]:
        content = self._path.read_bytes()
        self._size = len(content)
        for line in content.splitlines()[1:]:
            try:
                yield json.loads(line)
            except ValueError:
                continue  # Torn by a kill or a full disk

    def has_news(self) -> bool:
        """Whether another writer has added to the file since it was last read."""
        return self._path.stat().st_size != self._size

    def append(self, record: Mapping[str, Any]) -> None:
        self._write(json.dumps(record).encode() + b"\n")

    def _write(self, data: bytes) -> None:
        with self._path.open("ab") as file:
            file.write(data)
        self._size += len(data)
