"""The run folder: every stage's results under its key, and the current ones on top."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from latent_jax import files
from latent_jax.errors import DamagedFile, InputError
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.report.results import Results


class RunFolder:
    """Results under other settings are neither mixed in nor deleted: they stay in `stages/`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = files.local_folder(path)
        self.stages = self.path / "stages"
        self.answers = self.stages / "answers.jsonl"
        self.report = self.path / "report.html"
        self._marker = self.stages / "README.txt"
        self._configs = self.path / "config.json", self.stages / "config.json"

    @classmethod
    def existing(cls, path: str | os.PathLike[str]) -> "RunFolder":
        folder = cls(path)
        if "stages" not in folder.read_config():
            raise InputError(f"{path} is not a run folder")
        return folder

    @property
    def exists(self) -> bool:
        return self._marker.exists()

    def create(self, own_names: Iterable[str]) -> None:
        """Keeps us out of a folder of other files, if we would overwrite one of them."""
        for name in own_names:
            if (self.path / name).exists():
                raise InputError(
                    f"{self.path} is not a run folder with its stages/, and a run would replace "
                    f"its {name}"
                )
        files.write_bytes(self._marker, b"Results of latent-jax: a folder for each setting.\n")

    @contextlib.contextmanager
    def claim(self) -> Iterator[None]:
        """Keeps other runs out."""
        try:
            lock = filelock.FileLock(self.stages / "run.lock").acquire(blocking=False)
        except filelock.Timeout as error:
            raise InputError(f"another run is using {self.path}") from error
        with lock:
            yield

    def read_config(self) -> Summary:
        """What the folder remembers, from the first of two copies that is whole. May be empty."""
        copies = [file for file in self._configs if file.exists()]
        for file in copies:
            with contextlib.suppress(DamagedFile):
                return files.read_json(file)
        if copies and self.exists:
            raise DamagedFile(copies[0])
        return {}

    def write_config(self, content: Summary) -> None:
        for file in self._configs:
            files.write_json(file, content)

    def result(self, key: str) -> Result:
        key = Path(key).name
        return Result(key.rpartition("-")[0], self.stages / key)

    def stored(self, name: str = "*") -> list[Result]:
        """The results of a stage, or of all, under every key and whether finished or not."""
        return [self.result(folder.name) for folder in sorted(self.stages.glob(f"{name}-*/"))]

    def results(self) -> Results:
        """What the top of the folder holds."""
        config = self.read_config()
        names = [Path(name).name for name in (*config["stages"], "agreement")]
        summaries = dict(_Published(self.path, names, ".json", files.read_json))
        return Results(
            summaries={"config": config, **summaries},
            arrays=_Published(self.path, list(summaries), ".npz", files.read_arrays),
            tables=_Published(self.path, list(summaries), ".parquet", files.read_table),
        )


class _Published(Mapping[str, Any]):
    """The files of one kind by their stage's name, each read when it is first wanted."""

    def __init__(
        self, top: Path, names: list[str], suffix: str, read: Callable[[Path], Any]
    ) -> None:
        paths = {name: top / (name + suffix) for name in names}
        self._paths = {name: path for name, path in paths.items() if path.exists()}
        self._read = functools.cache(read)

    def __getitem__(self, name: str) -> Any:
        return self._read(self._paths[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)
