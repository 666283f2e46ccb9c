"""Times crosscoder training against the same loss in PyTorch, dense and sparse.

    python experiments/benchmarks/crosscoder.py [--json]                            # One step
    python experiments/benchmarks/crosscoder.py --whole_run [--data=gsm8k.jsonl]    # 300 steps
    python experiments/benchmarks/crosscoder.py --width=1536 --tokens=60000 --pallas  # On a GPU

Each contender has a process of its own, and all must reach the same loss. For one step at the
default sizes, dense PyTorch needs about 16 GB. `speedup` is over the fastest of the peers.
"""

import functools
import tempfile
from typing import Any

import crosscoder_run
import crosscoder_step
import harness
import numpy as np
from absl import app, flags

_LAYERS = flags.DEFINE_integer("layers", 8, "L, for one step.", 1)
_WIDTH = flags.DEFINE_integer("width", 576, "d, for one step.", 1)
_ACTIVE = flags.DEFINE_float("active", 20, "Active features at a token and layer, likewise.", 1)
_SKEW = flags.DEFINE_float("skew", 0, "The exponent of features' frequencies, likewise.", 0)
_FEATURES = flags.DEFINE_integer("features", None, "C: 32,768, or 8,192 in a whole run.", 2)
_TOKENS = flags.DEFINE_integer("tokens", None, "In a step: 2,048, or 1,024 in a whole run.", 1)
_STEPS = flags.DEFINE_integer("steps", None, "3 to take the median of, or 300 in a whole run.", 1)
_PEERS = flags.DEFINE_list("peers", "eager,compiled,sparse", "Compiling needs C++.")
_XLA = flags.DEFINE_bool("xla", False, "Also time our step without Pallas.")
_PALLAS = flags.DEFINE_bool("pallas", False, "Also time it with every Pallas kernel.")
_WHOLE_RUN = flags.DEFINE_bool("whole_run", False, "Train on a model's activations.")
_MODEL = flags.DEFINE_string("model", "HuggingFaceTB/SmolLM2-135M", "For a whole run.")
_DATA = flags.DEFINE_string("data", None, "A corpus. By default, the built-in one.")
_DOCUMENTS = flags.DEFINE_integer("documents", 200, "The first so many.", 2)


def benchmark() -> dict[str, Any]:
    peers = [f"torch_{mode}" for mode in _PEERS.value]
    if not peers or set(peers) - set(crosscoder_step.PEERS):
        raise app.UsageError("--peers takes one or more of eager, compiled and sparse")
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        contender = _whole_run(folder) if _WHOLE_RUN.value else _one_step()
        ours = ["ours"]
        if not _WHOLE_RUN.value:
            ours += [f"ours_{flag.name}" for flag in (_XLA, _PALLAS) if flag.value]
        for name in [*ours, *peers]:
            results[name] = found = harness.alone(contender, name)
            line = "{seconds:8.3f} s {peak_host_gb:5.1f} GB  loss {loss:.5f}".format(**found)
            if "matmul_flops" in found:
                line += f"  matmul {found['matmul_flops'] / 1e9:,.0f} GFLOP/s"
            print(f"{name:15}{line}", flush=True)
            np.testing.assert_allclose(found["loss"], results["ours"]["loss"], rtol=1e-2)
    best = min(results[name]["seconds"] for name in peers)
    speedups = {name: best / results[name]["seconds"] for name in results if name not in peers}
    print(*(f"{name}: {x:.2f}× the fastest PyTorch" for name, x in speedups.items()), sep="\n")
    return results | {
        "speedup_xla": speedups.get("ours_xla"),
        "speedup_pallas": speedups.get("ours_pallas"),
        "speedup": speedups["ours"],
    }


def _one_step() -> functools.partial:
    features = _FEATURES.value or 2**15
    tokens = _TOKENS.value or 2048
    if _ACTIVE.value >= features:
        raise app.UsageError("--active must be below --features")
    shape = _LAYERS.value, _WIDTH.value, features, tokens
    sizes = crosscoder_step.Sizes(*shape, _ACTIVE.value, _SKEW.value)
    return functools.partial(crosscoder_step.measure, sizes=sizes, steps=_STEPS.value or 3)


def _whole_run(folder: str) -> functools.partial:
    inputs = _MODEL.value, _DATA.value, _DOCUMENTS.value, folder
    stage = harness.alone(crosscoder_run.store_activations, *inputs)["stage"]
    sizes = {"features": _FEATURES.value or 8192, "batch_tokens": _TOKENS.value or 1024}
    recipe = sizes | {"steps": _STEPS.value or 300, "learning_rate": 1e-3}
    return functools.partial(crosscoder_run.train, stage=stage, recipe=recipe)


if __name__ == "__main__":
    harness.run(benchmark)
