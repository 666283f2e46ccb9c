"""A folder of files in the OpenAI Batch format: our requests, and answers under any other name."""

import gzip
import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from latent_jax.errors import InputError

MAX_REQUESTS = 50_000  # OpenAI's limits on one file
MAX_BYTES = 200_000_000


def write_requests(folder: Path, task: str, bodies: Mapping[str, Any]) -> list[Path]:
    """Makes the folder's request files hold these bodies alone, in the order of their ids.

    A file is named after its content. So one that was edited, or overwritten with answers, is no
    longer taken for ours, and is never replaced or deleted.
    """
    folder.mkdir(parents=True, exist_ok=True)
    common = {"method": "POST", "url": "/v1/chat/completions"}
    rows = ({"custom_id": id_, **common, "body": bodies[id_]} for id_ in sorted(bodies))
    paths = []
    for content in _split(json.dumps(row, ensure_ascii=False).encode() + b"\n" for row in rows):
        path = folder / f"requests-{task}-{_digest(content)}.jsonl"
        while path.exists() and not _is_ours(path):
            path = path.with_name(path.name.replace("-", "-again-", 1))
        partial = path.with_name(f".{path.name}.partial")
        partial.write_bytes(content)
        paths.append(partial.replace(path))
    for path in _files(folder):
        if path not in paths and _is_ours(path):
            path.unlink()
    return paths


def read_answers(folder: Path) -> Iterator[tuple[str, dict[str, Any] | None]]:
    """The place and content of each answer line. The content is None if it is not such a line."""
    for path in _files(folder):
        if _is_ours(path):
            continue
        try:
            content = path.read_bytes()
            content = gzip.decompress(content) if path.suffix.lower() == ".gz" else content
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise InputError(f"{path} is not a whole gzip file; fetch it again") from None
        for number, line in enumerate(content.splitlines(), 1):
            row = _object(line)
            if isinstance(row.get("custom_id"), str) and (row.get("response") or row.get("error")):
                yield f"{path.name}, line {number}", row
            elif line.strip() and "method" not in row:  # A copy of our requests does no harm.
                yield f"{path.name}, line {number}", None


def _object(line: bytes) -> dict[str, Any]:
    try:
        row = json.loads(line.decode("utf-8-sig"))
    except ValueError:
        return {}
    return row if isinstance(row, dict) else {}


def _split(lines: Iterable[bytes]) -> Iterator[bytes]:
    part: list[bytes] = []
    size = 0
    for line in lines:
        if part and (len(part) == MAX_REQUESTS or size + len(line) > MAX_BYTES):
            yield b"".join(part)
            part = []
            size = 0
        part.append(line)
        size += len(line)
    if part:
        yield b"".join(part)


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.is_file())


def _is_ours(path: Path) -> bool:
    return path.match("requests-*.jsonl") and path.stem.endswith(_digest(path.read_bytes()))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]
