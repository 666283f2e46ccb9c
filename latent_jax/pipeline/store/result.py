"""The files of one stage under one key, and the record that vouches for them."""

import contextlib
import dataclasses
import functools
import shutil
from pathlib import Path
from typing import Any

from latent_jax import files
from latent_jax.errors import DamagedFile
from latent_jax.report.results import Summary

ABOUT = ("model", "corpus", "traces", "span_corpus")
"""The keys under which a published summary says what it is about."""
_NOT_FINDINGS = ("seconds", "settings")


@dataclasses.dataclass(frozen=True)
class Result:
    """A folder in `stages/`. Its JSON file is written last, and holds a checksum of each file."""

    name: str
    folder: Path

    @property
    def key(self) -> str:
        return self.folder.name

    @property
    def scratch(self) -> Path:
        """A folder for unfinished work. It outlives a stopped run, but not the stage's end."""
        return self.folder / "unfinished"

    def file(self, suffix: str) -> Path:
        return self.folder / (self.name + suffix)

    def summary(self) -> Summary:
        return files.read_json(self.file(".json"))

    def findings(self) -> Summary:
        """The summary, without how and when it was made."""
        how = (*_NOT_FINDINGS, "record", "checksum", "format_version")
        return {key: item for key, item in self.summary().items() if key not in how}

    def arrays(self) -> dict[str, Any]:
        return files.read_arrays(self.file(".npz"))

    def table(self, *columns: str) -> list[dict[str, Any]]:
        return files.read_table(self.file(".parquet"), columns or None)

    def record(self) -> Summary | None:
        """How the result was made, if its summary is there and is as it was written."""
        path = self.file(".json")
        return _read_record(path, files.checksum(path))

    def content(self) -> str | None:
        """Equal for two results only if all that they found is."""
        record = self.record()
        return record["content"] if record else None

    def is_whole(self) -> bool:
        """Whether the stage has finished, and none of its files has changed since."""
        record = self.record()
        if record is None:
            return False
        return all(
            files.checksum(self.file(suffix)) == own for suffix, own in record["files"].items()
        )

    def finish(self, summary: Summary, /, **record: Any) -> None:
        stored = sorted(set(self.folder.glob(f"{self.name}.*")) - {self.file(".json")})
        checksums = {file.name.removeprefix(self.name): files.checksum(file) for file in stored}
        found = {key: item for key, item in summary.items() if key not in _NOT_FINDINGS}
        record |= {"key": self.key, "files": checksums, "content": files.digest([found, checksums])}
        summary = summary | {"record": record}
        files.write_json(self.file(".json"), summary | {"checksum": _checksum(summary)})
        self.drop_scratch()

    def restore_from(self, top: Path) -> None:
        """Mends damaged files from their published copies, where those are whole."""
        published = Result(self.name, top)
        record = self.record() or published.record()
        if not self.folder.exists() or record is None or record["key"] != self.key:
            return
        for suffix, checksum in record["files"].items():
            copy = published.file(suffix)
            if files.checksum(copy) == checksum != files.checksum(self.file(suffix)):
                files.copy(copy, self.file(suffix))
        if self.record() is None:
            files.copy(published.file(".json"), self.file(".json"))

    def drop_scratch(self) -> None:
        for folder in self.folder.glob("unfinished*"):
            shutil.rmtree(folder)


@functools.lru_cache(1024)
def _read_record(path: Path, _content: str | None) -> Summary | None:
    with contextlib.suppress(FileNotFoundError, DamagedFile):
        summary = files.read_json(path)
        if summary.get("checksum") == _checksum(summary):
            return summary["record"]
    return None


def _checksum(summary: Summary) -> str:
    """The same for a summary and for its published copy."""
    added = ("format_version", "checksum", *ABOUT)
    return files.digest({key: item for key, item in summary.items() if key not in added})
