"""Checks and times every kernel and stage on the GPU or TPU at hand, with no network.

    python experiments/benchmarks/accelerator.py [--json]

Each part has a process and a time limit of its own, so that a kernel that hangs or crashes costs
only its own result, and the whole takes under eight minutes. A CPU gets small sizes. `speedup` is
that of the training step over PyTorch, if that is installed and sees the GPU.
"""

import functools
import importlib
import importlib.util
import json
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import crosscoder_step
import harness
import numpy as np

Result = dict[str, Any]


def machine() -> Result:
    import jax

    from latent_jax.devices import resolve_dtype
    from latent_kernels.backends import native_backend

    about = {"platform": jax.default_backend(), "device": jax.devices()[0].device_kind}
    return about | {"pallas": native_backend(), **harness.matmul_peak(resolve_dtype("auto"))}


def kernels(small: bool) -> Result:
    """On small integers, whose products are exact, so that every version must give the same."""
    import jax
    import jax.numpy as jnp

    from latent_jax.devices import resolve_dtype
    from latent_kernels.backends import native_backend

    tokens, features, width, pairs = (256, 4096, 64, 128) if small else (4096, 2**15, 1536, 512)
    dtype = resolve_dtype("auto")
    draw = functools.partial(jax.random.randint, jax.random.key(0))
    x, weights = (draw((8, n, width), -2, 3).astype(dtype) for n in (tokens, features))
    inputs = x, weights[:, ::-1], jnp.full((8, features), -6.4 * width**0.5)
    bounds = jnp.arange(0, tokens + 1, tokens // 8)
    active = draw((32, 256, pairs), 0, 2) > 0
    calls = {
        "active_bits": ("threshold", inputs, {}),
        "levels": ("threshold", (*inputs, bounds), {"threshold": 9.5, "kind": "layers"}),
        "pair_counts": ("pair_counts", (active, ~active), {"dtype": jnp.int32}),
    }
    result: Result = {}
    for name, (operation, arguments, options) in calls.items():
        outputs = []
        for backend in dict.fromkeys(["xla", native_backend()]):
            version = importlib.import_module(f"latent_kernels.{operation}.{backend}")
            call = functools.partial(
                jax.jit(functools.partial(getattr(version, name), **options)), *arguments
            )
            outputs.append(np.asarray(call()))
            times = (harness.timed(lambda call=call: call().block_until_ready()) for _ in range(5))
            result[f"{name}_{backend}_seconds"] = min(times)
        np.testing.assert_array_equal(outputs[0], outputs[-1], name)
    return result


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
    from model_shapes import MODEL_SHAPES
    from random_model import SMALL, write_random_model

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


def benchmark() -> Result:
    results: Result = {}

    def part(name: str, limit: float, contender: Callable[..., Result], *arguments: Any) -> Result:
        start = time.monotonic()
        try:
            results[name] = harness.alone(contender, *arguments, limit=limit)
        except Exception as error:
            results[name] = {"failed": f"{type(error).__name__}: {error}"[:500]}
        print(f"{name}, in {time.monotonic() - start:.0f} s: {results[name]}", flush=True)
        return results[name]

    os.environ["HF_HUB_OFFLINE"] = "1"
    about = part("machine", 30, machine)
    small = about.get("platform", "cpu") == "cpu"
    part("kernels", 60, kernels, small)
    part("counting", 90, counting, small)
    part("stages", 120, stages, small)
    sizes = crosscoder_step.Sizes(8, *((64, 2048, 256) if small else (1536, 2**15, 60_000)), 20)
    names = ["ours"]
    if about.get("pallas") != "xla":
        names.append("ours_xla")
    if about.get("platform") != "tpu" and importlib.util.find_spec("torch"):
        names.append("torch_eager")
    steps = {
        name: part(f"step_{name}", 55, crosscoder_step.measure, name, sizes, 2) for name in names
    }
    timed = {name: found for name, found in steps.items() if "failed" not in found}
    losses = [found["loss"] for found in timed.values()]
    results["ok"] = not any("failed" in found for found in results.values()) and bool(
        np.allclose(losses, losses[0], 1e-2)
    )
    print("Every check passed." if results["ok"] else "A CHECK FAILED.")
    both = {"ours", "torch_eager"} <= timed.keys()
    return results | {
        "speedup": timed["torch_eager"]["seconds"] / timed["ours"]["seconds"] if both else None
    }


if __name__ == "__main__":
    harness.run(benchmark)
