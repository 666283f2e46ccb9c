"""Work on a list of items, in parts that are kept as they finish and that all hosts share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import latent_jax as lj
from latent_jax import files
from latent_jax.pipeline import multihost
from latent_jax.progress import progress_bar


def in_parts(
    folder: Path,
    name: str,
    total: int,
    batch_size: int,
    work: Callable[[slice], Sequence[Any]],
    description: str,
) -> list[Any]:
    """A row for each of `total` problems on host 0, and none on the others, which call this too.

    Finished parts also serve a run with another `batch_size`, or another number of hosts.

    Args:
        name: What the rows are called in the file of each part.
        work: Gives the rows of some of the problems.
    """
    from latent_kernels import tuning  # It imports JAX.

    size = tuning.FEEDING().batches_in_a_part * batch_size
    left = multihost.from_lead(lambda: _missing(_finished(folder, name), total, size))
    own = left[lj.hosts.index() :: lj.hosts.count()]
    problems = sum(stop - start for start, stop in own)
    with multihost.together(), progress_bar(description, problems, "problem") as bar:
        for start, stop in own:
            files.write_json(folder / f"{start}.json", {name: work(slice(start, stop))})
            bar.update(stop - start)
    if not lj.hosts.leads():
        return []
    # On a shared disk, a listing can lag behind the files that other hosts wrote.
    starts = sorted({*(start for start, _ in left), *_starts(folder)})
    return [row for start in starts for row in files.read_json(folder / f"{start}.json")[name]]


def _starts(folder: Path) -> list[int]:
    return sorted(int(file.stem) for file in folder.glob("[0-9]*.json"))


def _finished(folder: Path, name: str) -> list[tuple[int, int]]:
    return [
        (start, start + len(files.read_json(folder / f"{start}.json")[name]))
        for start in _starts(folder)
    ]


def _missing(finished: list[tuple[int, int]], total: int, size: int) -> list[tuple[int, int]]:
    """The parts that fill the gaps, each from its start up to its stop.

    >>> _missing([(0, 2), (7, 9)], total=10, size=3)
    [(2, 5), (5, 7), (9, 10)]
    """
    parts = []
    covered = 0
    for start, stop in [*finished, (total, total)]:
        parts += [(first, min(first + size, start)) for first in range(covered, start, size)]
        covered = stop
    return parts
