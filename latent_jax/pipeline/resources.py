"""What jobs take of the machine: the figures of a dry run, and the refusal of what cannot fit."""

import collections
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from latent_jax import devices, files
from latent_jax.errors import InputError
from latent_jax.pipeline.plan import Job
from latent_jax.pipeline.stage import Need, Place, call

Sizes = dict[str, int]


def needs(job: Job, place: Place) -> list[Need]:
    declared = call(job.stage.needs, job.arguments)
    return [need for need in declared if isinstance(need, Need) and need.place is place]


def other_costs(jobs: Sequence[Job]) -> Iterator[str]:
    """A run's controls repeat some of its costs."""
    declared = (cost for job in jobs for cost in call(job.stage.needs, job.arguments))
    costs = collections.Counter(cost for cost in declared if isinstance(cost, str))
    for cost, times in costs.items():
        yield cost if times == 1 else f"{cost} With the controls, that is needed {times} times."


def estimate(jobs: Sequence[Job]) -> dict[Place, Sizes]:
    """Disk adds up over the jobs. Memory is that of the job that takes the most."""
    found: dict[Place, Sizes] = {}
    for place in Place.DEVICE, Place.HOST:
        each = ({need.what: need.size for need in needs(job, place)} for job in jobs)
        found[place] = max(each, key=lambda sizes: sum(sizes.values()), default={})
    disk = collections.Counter[str]()
    for job in jobs:
        disk.update({need.what: need.size for need in needs(job, Place.DISK)})
    return found | {Place.DISK: dict(disk)}


def require_room(jobs: Sequence[Job], folder: Path) -> None:
    """Refuses jobs that would run out of memory or disk, before anything is done for them."""
    disk = 0
    for job in jobs:
        on_device = needs(job, Place.DEVICE)
        on_host = needs(job, Place.HOST)
        _require_memory(on_device, devices.device_memory(), "on a device")
        if devices.on_cpu():
            on_host += [need._replace(size=need.size * devices.local_count()) for need in on_device]
        _require_memory(on_host, psutil.virtual_memory().total, "on the host")
        wanted = sum(need.size for need in needs(job, Place.DISK))
        disk += max(0, wanted - files.disk_use(job.result.folder))
    free = shutil.disk_usage(folder).free
    if disk > free:
        raise OSError(
            f"the run needs {disk / 1e9:,.1f} GB of disk, and {free / 1e9:,.1f} GB are free: "
            "choose another --workdir or a smaller job"
        )


def _require_memory(wanted: list[Need], available: int, where: str) -> None:
    total = sum(need.size for need in wanted)
    reducible = [need for need in wanted if need.advice]
    if total > available and reducible:
        largest = max(reducible, key=lambda need: need.size)
        raise InputError(
            f"with its {largest.what}, the run needs {total / 1e9:,.1f} GB {where}, which has "
            f"{available / 1e9:,.1f} GB: {largest.advice}"
        )
