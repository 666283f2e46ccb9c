"""Compiles the packaged GPU configs for their cards, at their real size, with no GPU.

    make compile-for-gpus
    python experiments/compile_for_gpus --config=one_gpu:Qwen/Qwen2.5-7B --card=A100 --devices=2

It needs JAX's CUDA plug-in, but no driver, network or weights. It fails if a stage does not fit
the memory that JAX takes or would be refused, copies a weight table, or has a large float32 product
beside a bfloat16 model. Nothing is timed, and products are not autotuned. With
LATENT_JAX_KERNELS=pallas, it compiles the kernels that run only on request.
"""

import argparse
import gc
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["TQDM_DISABLE"] = "1"

import hlo_checks
from cards import CARDS, absent_devices
from rehearsal import Program, Rehearsal
from scenes import SCENES
from stand_in_models import in_place_of_the_hub

from latent_jax.config import load_config
from latent_jax.pipeline import resources
from latent_jax.pipeline.catalogue import commands
from latent_jax.pipeline.inputs.context import Context
from latent_jax.pipeline.inputs.model import MODEL
from latent_jax.pipeline.plan import Plan
from latent_jax.pipeline.stage import Place, call
from latent_jax.pipeline.stages.activations import LAYERS
from latent_jax.pipeline.stages.training import RECIPE
from latent_jax.pipeline.store.folder import RunFolder

# The config, the card, how many, and the share of memory that the config tells JAX to take
TARGETS = [
    ("colab_t4", "T4", 1, 0.75),
    ("one_gpu", "A100-40GB", 1, 0.75),
    ("one_gpu:Qwen/Qwen2.5-7B", "H100", 1, 0.9),
    ("soundness_paper:Qwen/Qwen2.5-1.5B", "H100", 1, 0.75),
    ("soundness_paper", "H100", 1, 0.9),
    ("gpu_node", "H100", 8, 0.75),
    ("gpu_node", "A100", 8, 0.75),
    ("geometry_paper", "T4", 1, 0.75),
    ("geometry_paper:Qwen/Qwen2.5-14B", "H100", 1, 0.75),
]
_SMALLEST_TABLE = 2**20


def check(config: str, card: str, count: int, stages: Collection[str], dump: Path | None) -> bool:
    """Prints a line for each stage and each fault, and says whether there were no faults."""
    usable = CARDS[card].usable_bytes
    print(f"{config} on {count} × {card}, of which JAX takes {usable / 1e9:.1f} GB", flush=True)
    rehearsal = Rehearsal(absent_devices(CARDS[card], count), usable)
    passed = True
    with (
        tempfile.TemporaryDirectory() as folder,
        in_place_of_the_hub(Path(folder) / "model") as tables,
        rehearsal.running(),
    ):
        plan = Plan(load_config(config), Context(RunFolder(folder), estimating=True))
        model = plan.value(MODEL)
        tables.add(
            (len(plan.value(LAYERS).numbers), plan.value(RECIPE).settings.features, model.width)
        )
        command = "geometry" if config.startswith("geometry") else "audit"
        jobs = {job.stage.name: job for job in reversed(plan.jobs(commands()[command]))}
        for name in filter(jobs.__contains__, stages):
            job = jobs[name]
            call(SCENES[name], job.arguments | {"job": job, "plan": plan, "rehearsal": rehearsal})
            programs = list(rehearsal.called.values())
            rehearsal.called.clear()
            model.release()
            gc.collect()
            if not programs:
                continue
            fullest = max(programs, key=lambda program: program.peak)
            needs = resources.needs(job, Place.DEVICE)
            foreseen = sum(need.size for need in needs)
            print(
                f"  {name:14}{fullest.peak / 1e9:5.1f} GB in {fullest.name}, the fullest of "
                f"{len(programs)} programs. The dry run says {foreseen / 1e9:.1f} GB."
            )
            faults = list(_faults(programs, usable, tables, model.dtype))
            if foreseen > usable and any(need.advice for need in needs):
                faults.append("by the dry run's count, the run is refused")
            for fault in dict.fromkeys(faults):
                print(f"    FAULT: {fault}")
                passed = False
            sys.stdout.flush()
            for index, program in enumerate(programs if dump else ()):
                (dump / f"{name}-{index}-{program.name}.hlo").write_text(program.hlo)
    return passed


def _faults(
    programs: list[Program], usable: int, tables: set[tuple[int, ...]], dtype: str
) -> Iterator[str]:
    for program in programs:
        if program.peak > usable:
            yield f"{program.name} does not fit: it adds {program.added / 1e9:.1f} GB"
        sizes = {math.prod(own) for whole, own in program.arguments if whole in tables}
        found = list(hlo_checks.copies(program.hlo, {n for n in sizes if n >= _SMALLEST_TABLE}))
        if dtype != "float32":
            found += hlo_checks.float32_products(program.hlo)
        yield from (f"{program.name} {fault}" for fault in found)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--config", help="as for latent-jax; unset, every packaged GPU config")
    parser.add_argument("--card", choices=CARDS, default="H100")
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--stages", nargs="+", choices=SCENES, default=list(SCENES))
    parser.add_argument("--dump", type=Path, help="with --config, a folder for the optimised HLO")
    flags = parser.parse_args()
    if flags.config:
        if flags.dump:
            flags.dump.mkdir(parents=True, exist_ok=True)
        return int(not check(flags.config, flags.card, flags.devices, flags.stages, flags.dump))
    failed = 0
    for config, card, count, share in TARGETS:  # Kernels are chosen once in a process.
        target = f"--config={config}", f"--card={card}", f"--devices={count}"
        command = [sys.executable, Path(__file__).parent, *target, "--stages", *flags.stages]
        environment = {"XLA_PYTHON_CLIENT_MEM_FRACTION": str(share), **os.environ}
        failed += subprocess.run(command, env=environment).returncode != 0
    print(f"{failed} of {len(TARGETS)} failed.")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
