"""Each command that worked on a folder: when, for how long, at what cost, and how it ended."""

import contextlib
import datetime
import json
import time
from collections.abc import Iterator

from latent_jax import files, interrupts
from latent_jax.errors import AwaitingAnswers
from latent_jax.pipeline.store.folder import RunFolder
from latent_jax.pipeline.store.result import Summary


def date(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat(timespec="seconds")


def read_history(folder: RunFolder) -> list[Summary]:
    """Oldest first. Of the lines about one command, the last that is whole counts."""
    file = folder.stages / "history.jsonl"
    entries = {}
    for line in file.read_bytes().splitlines() if file.exists() else ():
        with contextlib.suppress(ValueError):
            entry = json.loads(line)
            entries[entry["started"]] = entry
    return list(entries.values())


class Entry:
    """A command in progress. One that is killed stays `unfinished`, as it was last saved.

    Attributes:
        computed: The stages that it has finished.
        spent: The requests and tokens that it has asked of the judge.
    """

    def __init__(self, folder: RunFolder, command: str, changed: Summary, started: float) -> None:
        self._folder = folder
        self._started = started
        self._facts = {
            "command": command,
            "date": date(started),
            "started": started,
            "changed": changed,
        }
        self.computed: list[str] = []
        self.spent = lambda: {"requests": 0, "tokens": 0}

    def save(self, outcome: str = "unfinished") -> None:
        entry = self._facts | {
            "outcome": outcome,
            "seconds": time.time() - self._started,
            "computed": self.computed,
            "judge": self.spent(),
            "disk_bytes": files.disk_use(self._folder.path),
        }
        with (self._folder.stages / "history.jsonl").open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps(entry))  # The line before may have been cut short.


@contextlib.contextmanager
def recording(
    folder: RunFolder, command: str, changed: Summary | None = None, started: float | None = None
) -> Iterator[Entry]:
    entry = Entry(folder, command, changed or {}, started or time.time())
    entry.save()
    outcome = "failed"
    try:
        with interrupts.before_exit(lambda: entry.save("interrupted")):
            yield entry
        outcome = "finished"
    except KeyboardInterrupt:
        outcome = "interrupted"
        raise
    except AwaitingAnswers:
        outcome = "awaiting answers"
        raise
    finally:
        with contextlib.suppress(OSError):  # A full disk has its own message.
            entry.save(outcome)
