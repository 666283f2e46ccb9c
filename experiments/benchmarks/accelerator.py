"""Checks and times the kernels and the stages on the GPU or TPU at hand, with no network.

    python experiments/benchmarks/accelerator.py [--parts=training,geometry] [--json]

Training from text, geometry and generation run on a random Qwen2.5-1.5B, beside their floors and,
if PyTorch can use the device, their strongest peers. A CPU gets small sizes. Each contender has a
process and a time limit of its own, so that one that hangs or crashes costs only its own result.
None runs past eight minutes from the start. `speedup` is that of training.
"""

import importlib.util
import json
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import generation
import geometry_job
import harness
import numpy as np
import training
from absl import flags
from model_shapes import MODEL_SHAPES
from random_model import SMALL, write_random_model

from latent_jax.text.corpus import builtin_corpus

Result = dict[str, Any]

TOTAL_SECONDS = 470


def machine() -> Result:
    import jax

    from latent_jax.devices import resolve_dtype
    from latent_kernels.backends import native_backend

    about = {"platform": jax.default_backend(), "device": jax.devices()[0].device_kind}
    return about | {"pallas": native_backend(), **harness.matmul_peak(resolve_dtype("auto"))}


def counting(small: bool) -> Result:
    """At the paper's shape, with about 750 active features in a document."""
    from rules import our_histogram, time_blas, time_ours

    rng = np.random.default_rng(0)
    (documents, features) = (200, 256) if small else (3267, 2**15)
    active = (
        rng.random((documents, features), np.float32) < 30 / np.arange(30, 30 + features) ** 0.85
    )
    levels = rng.integers(1, 9, active.shape, np.int8) * active
    seconds, registry = time_ours(levels)
    some = levels[:, :: 1 + features // 1024]
    expected = time_blas(some, [0, 9, 99])[2]
    np.testing.assert_array_equal(
        our_histogram(time_ours(some)[1].candidates, [0, 9, 99]), expected
    )
    return {"seconds": seconds, "rules": registry.num_rules(2)}


def stages(small: bool) -> Result:
    """A random model of Qwen2.5-0.5B's shape, from text to counted rules."""
    from latent_jax import pipeline
    from latent_jax.config import complete

    shape = SMALL if small else MODEL_SHAPES["Qwen2.5-0.5B"]
    with tempfile.TemporaryDirectory() as folder:
        model = write_random_model(shape, Path(folder) / "model")
        run = Path(folder) / "run"
        settings = {
            "model": {"name": model},
            "data": {"max_documents": 60 if small else 400},
            "traces": {
                "generate": True,
                "max_documents": 64,
                "max_new_tokens": 32,
                "batch_size": 64,
            },
            "crosscoder": {"features": 128 if small else 4096, "steps": 50},
        }
        for command in "geometry", "rules":
            pipeline.run(command, complete(settings), run)
        found = json.loads((run / "config.json").read_text())
    return {"seconds_each": found["seconds"], "kernels": found["kernels"]}


def kernels(small: bool) -> Result:
    import kernel_versions

    return kernel_versions.measure(small)


def with_pallas(contender: Callable[..., Result], *arguments: Any) -> Result:
    """With every Pallas kernel that the device has, whether or not it is the default."""
    os.environ["LATENT_JAX_KERNELS"] = "pallas"
    found = contender(*arguments)
    from latent_kernels.backends import backends_used

    return found | {"kernels": backends_used()}


class Bench:
    """Runs contenders until time is up, and keeps their `results`."""

    def __init__(self, folder: Path) -> None:
        self._end = time.monotonic() + TOTAL_SECONDS
        self.results: Result = {}
        about = self.run("machine", 30, machine)
        platform = about.get("platform", "cpu")
        self.small = platform == "cpu"
        self.dtype = "float32" if self.small else "bfloat16"
        self.flops = about.get("flops", np.nan)
        self.has_pallas = about.get("pallas") == "gpu"
        self.has_peers = platform != "tpu" and bool(importlib.util.find_spec("torch"))
        shape = SMALL if self.small else MODEL_SHAPES["Qwen2.5-1.5B"]
        self.model = str(write_random_model(shape, folder / "model"))

    def run(self, name: str, limit: float, contender: Callable, *arguments: Any) -> Result:
        start = time.monotonic()
        try:
            if start >= self._end:
                raise TimeoutError("no time was left: run it with --parts")
            found = harness.alone(contender, *arguments, limit=min(limit, self._end - start))
        except Exception as error:
            found = {"failed": f"{type(error).__name__}: {error}"[:500]}
        self.results[name] = {key: found[key] for key in found.keys() - {"texts", "profile"}}
        print(f"{name}, in {time.monotonic() - start:.0f} s: {self.results[name]}", flush=True)
        return found

    def race(
        self, part: str, limit: float, peers: list[str], measure: Callable, *job: Any
    ) -> dict[str, Result]:
        """The results of those that finish, of `ours`, `ours_pallas` and the `peers`."""
        found = {"ours": self.run(f"{part}_ours", limit, measure, "ours", *job)}
        if self.has_pallas:
            name = "ours_pallas"
            found[name] = self.run(f"{part}_{name}", limit, with_pallas, measure, "ours", *job)
        for peer in peers if self.has_peers else []:
            found[peer] = self.run(f"{part}_{peer}", limit, measure, peer, *job)
        return {name: own for name, own in found.items() if "failed" not in own}

    def compare(self, part: str, seconds: dict[str, float], floor: float, agree: bool) -> None:
        peers = [own for name, own in seconds.items() if not name.startswith("ours")]
        self.results[part] = {
            "speedup": min(peers) / seconds["ours"] if peers else None,
            "over_floor": seconds["ours"] / floor,
        }
        if not agree:
            self.results[part]["failed"] = "the contenders' results differ"
        print(f"{part}: {self.results[part]}", flush=True)


def time_training(bench: Bench) -> None:
    sizes = training.Sizes(4, 1024, 512) if bench.small else training.Sizes()
    # On a CPU, compiling PyTorch's step would take longer than all the rest.
    peers = ["torch_sparse"] if bench.small else ["torch_sparse", "torch_compiled"]
    floor = bench.run("training_floor", 20, training.measure, "floor", bench.model, sizes)
    found = bench.race("training", 75, peers, training.measure, bench.model, sizes)
    if "ours" in found:
        agree = np.allclose([own["loss"] for own in found.values()], found["ours"]["loss"], 0.1)
        seconds = {name: own["seconds"] for name, own in found.items()}
        bench.compare("training", seconds, floor.get("seconds", np.nan), agree)


def time_geometry(bench: Bench) -> None:
    texts = builtin_corpus(100 if bench.small else 4000).documents
    job = geometry_job.Job(bench.model, bench.dtype, texts)
    found = bench.race("geometry", 50, ["best"], geometry_job.measure, job, 2)
    if "ours" in found:
        ours = found["ours"]
        profiles = [own["profile"] for own in found.values()]
        agree = all(geometry_job.agree(own, ours["profile"], job.dtype) for own in profiles)
        seconds = {name: own["warm_seconds"] for name, own in found.items()}
        bench.compare("geometry", seconds, ours["flop"] / bench.flops, agree)


def time_generation(bench: Bench) -> None:
    """In bfloat16, rounding soon parts greedy texts, so only their lengths must agree."""
    batch, new_tokens = (8, 8) if bench.small else (256, 128)
    prompts = np.random.default_rng(0).integers(1, 256, (batch, 64)).tolist()
    job = generation.Job(bench.model, bench.dtype, prompts, batch, new_tokens, warm=True)
    found = bench.race("generation", 50, generation.PEERS, generation.measure, job)
    if "ours" in found:
        ours = found["ours"]
        agree = all(
            own["texts"] == ours["texts"]
            if job.dtype == "float32"
            else np.shape(own["texts"]) == np.shape(ours["texts"])
            for own in found.values()
        )
        seconds = {name: own["seconds"] for name, own in found.items()}
        bench.compare("generation", seconds, ours["floor_seconds"], agree)


def time_counting(bench: Bench) -> None:
    bench.run("counting", 45, counting, bench.small)
    if bench.has_pallas:
        bench.run("counting_pallas", 45, with_pallas, counting, bench.small)


PARTS: dict[str, Callable[[Bench], object]] = {
    "training": time_training,
    "geometry": time_geometry,
    "generation": time_generation,
    "counting": time_counting,
    "kernels": lambda bench: bench.run("kernels", 45, kernels, bench.small),
    "stages": lambda bench: bench.run("stages", 120, stages, bench.small),
}


def benchmark() -> Result:
    os.environ["HF_HUB_OFFLINE"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        for part in flags.FLAGS.parts:
            PARTS[part](bench)
    ok = not any("failed" in found for found in bench.results.values())
    print("Every check passed." if ok else "A CHECK FAILED.")
    return bench.results | {"ok": ok, "speedup": bench.results.get("training", {}).get("speedup")}


if __name__ == "__main__":
    flags.DEFINE_list("parts", list(PARTS), "What to run, in this order.")
    flags.register_validator("parts", lambda names: set(names) <= set(PARTS), "unknown part")
    harness.run(benchmark)
