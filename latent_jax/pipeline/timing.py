"""How long jobs will take: their work, over the rates of this kind of device."""

import os
from collections.abc import Iterable, Sequence

import numpy as np

from latent_jax import devices
from latent_jax.analyses.declaration import ANALYSES
from latent_jax.errors import InputError
from latent_jax.pipeline import workloads
from latent_jax.pipeline.plan import Job, Plan
from latent_jax.pipeline.stage import call
from latent_jax.report.summary import Times
from latent_kernels import tuning
from latent_kernels.tuning import Rates, Work


def estimate(plan: Plan, groups: Sequence[Sequence[Job]]) -> Times:
    """A line for each group of jobs, which is one job or those that share a pass.

    The analyses share a line, and so do a stage and its repeats for the controls.
    """
    run_wide = workloads.run_wide_inputs(plan)
    lines: dict[str, list[Work]] = {}
    unknown = []
    for jobs in groups:
        known = {job: own for job in jobs if (own := workloads.workload(job.stage))}
        steps = list(known.items())
        if jobs[0].stage.reads_pass:
            steps.append((jobs[0], workloads.model_pass))
        try:
            pieces = [work for job, own in steps for work in call(own, run_wide | job.arguments)]
        except InputError:  # Its model cannot be found.
            pieces = []
            known = {}
        unknown += [job.stage.name for job in jobs if job not in known]
        if pieces:
            names = ("analyses" if job.stage.name in ANALYSES else job.stage.name for job in jobs)
            lines.setdefault(", ".join(names), []).extend(pieces)
    rates = machine_rates()
    work = {name: _total(pieces)._asdict() for name, pieces in lines.items()}
    return Times(work, rates.per_second._asdict(), rates.hardware, list(dict.fromkeys(unknown)))


def machine_rates() -> Rates:
    """Those of all this machine's devices or cores, which are taken to share work evenly."""
    hardware, one = tuning.RATES()
    count = (os.cpu_count() or 1) if tuning.device_kind() == "cpu" else devices.local_count()
    operations = bandwidth = float(count)
    for card, shares in tuning.SLOWER_GPUS.items():
        if card in devices.kinds()[0]:
            hardware += f", scaled by the data sheet of the {card}"
            operations, bandwidth = (count * share for share in shares)
    together = one._replace(
        model_operations=operations * one.model_operations,
        covariance_operations=operations * one.covariance_operations,
        encoder_operations=operations * one.encoder_operations,
        decoding_bytes=bandwidth * one.decoding_bytes,
        table_bytes=bandwidth * one.table_bytes,
        counts=bandwidth * one.counts,
    )
    return Rates(f"{count} × {hardware}", together)


def _total(pieces: Iterable[Work]) -> Work:
    return Work(*np.sum(list(pieces), axis=0, dtype=float).tolist())
