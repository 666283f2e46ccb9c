"""What a folder remembers of its inputs, so that a later command need not have them at hand."""

import dataclasses
import uuid
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import latent_jax as lj
from latent_jax import files
from latent_jax.pipeline.stage import Source
from latent_jax.pipeline.store.folder import RunFolder


@dataclasses.dataclass
class Context:
    """What sources work from, besides the config.

    Attributes:
        memory: Kept in `config.json`. Sources read it and add to it.
        functions: Those that the caller of `audit` gave, by the name of its argument.
        trusting: Whether to take all that is remembered as true, without a look at any file.
        estimating: Whether a corpus's size may be estimated, as in a dry run.
    """

    folder: RunFolder
    memory: dict[str, Any] = dataclasses.field(default_factory=dict)
    functions: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    new_marks: dict[str, str] = dataclasses.field(default_factory=dict)
    trusting: bool = False
    estimating: bool = False

    def recall(
        self, name: str, settings: object, look: Callable[[], Any], on_disk: bool = False
    ) -> Any:
        """What `look` finds. Under the same settings, only what is `on_disk` can have changed."""
        inputs = self.memory.setdefault("inputs", {})
        remembered = name in inputs and self.trusting
        unchanged = self.knows(name, settings) and not on_disk
        found = inputs[name]["found"] if remembered or unchanged else look()
        inputs[name] = {"asked": files.digest(settings), "found": found}
        return found

    def knows(self, name: str, settings: object) -> bool:
        """Whether an input was last looked at under these settings."""
        earlier = self.memory.get("inputs", {}).get(name, {})
        return earlier.get("asked") == files.digest(settings)

    def identify(self, stamp: str, paths: Iterable[Path]) -> str:
        """One name for the same content, wherever it lies and whenever it was last touched.

        `stamp` changes with the files' sizes and times. Only a new one has them read whole.
        """
        known = self.memory.setdefault("identities", {})
        if stamp not in known and (known or not self.estimating):
            content = files.digest([files.checksum(path) for path in paths])
            known[stamp] = known.setdefault(content, stamp)
        return known.get(stamp, stamp)

    def resolve_dtype(self, dtype: str) -> str:
        """`auto` keeps the meaning that it had on the folder's first device."""
        if dtype != "auto":
            return dtype
        if "auto_dtype" not in self.memory:
            self.memory["auto_dtype"] = lj.devices.resolve_dtype(dtype)
        return self.memory["auto_dtype"]

    def function_mark(self, name: str, scope: str = "") -> str | None:
        """Stands for a caller's function in keys. Each call gets a new one, as it may differ.

        Without the function, it is the mark of the latest result, if that had the same `scope`.
        """
        if self.functions.get(name):
            return self.new_marks.setdefault(name, f"{scope}/{uuid.uuid4().hex}")
        mark = self.memory.get("functions", {}).get(name)
        return mark if mark and mark.startswith(f"{scope}/") else None

    def keep_marks(self, depends: Mapping[str, Any]) -> None:
        """Remembers the marks of a result that is finished."""
        used = {name: mark for name, mark in self.new_marks.items() if mark in depends.values()}
        self.memory.setdefault("functions", {}).update(used)


def exist(paths: Iterable[str]) -> bool:
    return all(Path(path).expanduser().exists() for path in paths)


CONTEXT = Source(Context, {})
"""A plan supplies it."""
