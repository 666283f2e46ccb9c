"""Times every command and public function as a user meets it, on a small input and a large one.

    python experiments/benchmarks/interface.py [--data=gsm8k.jsonl] [--json]

Each has a fresh process, so start-up and compilation count. The first audit then runs again in a
new folder, where it should find every program in the compilation cache. There is no peer, and so
no `speedup`. The commands' model is small, so that its own products hide none of our overhead.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import harness
import numpy as np
from absl import flags
from random_model import SMALL, write_random_model

import latent_jax as lj

_MODEL = flags.DEFINE_string("model", None, "For the commands. By default, a small random one.")
_DATA = flags.DEFINE_string("data", None, "A corpus. By default, the built-in one.")
_DOCUMENTS = flags.DEFINE_list("documents", "40,4000", "The sizes of the commands' corpus.")

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M"
STAGES = ("geometry", "activations", "crosscoder", "spans", "features", "rules", "judge", "sal")
SIZES = {
    "load_model": (1, 1),
    "residuals": (16, 5000),
    "omega": (16, 500_000),
    "critical_depth": (12, 1280),
    "count_rules": (60, 6400),
    "sal": (90, 200_000),
    "fit_scaling_law": (4, 400),
    "encode_text": (16, 2500),
}
"""Tokens, blocks, documents, rules or models."""


def call(name: str, n: int, run: str) -> dict[str, float]:
    rng = np.random.default_rng(0)
    inputs: dict[str, Callable[[], tuple]] = {
        "load_model": lambda: (REAL_MODEL,),
        "residuals": lambda: (rng.integers(1000, size=n),),
        "omega": lambda: (rng.random((n, 576), np.float32),),
        "critical_depth": lambda: (rng.random(n),),
        "count_rules": lambda: (rng.integers(-9, 9, (n, min(n, 2048)), np.int8).clip(0),),
        "sal": lambda: (rng.random(n), rng.choice(["strict", "plausible", "noise"], n)),
        "fit_scaling_law": lambda: tuple(rng.uniform(0.1, 0.9, (2, n))),
        "encode_text": lambda: (lj.load_crosscoder(run), " one" * n),
    }
    arguments = inputs[name]()
    start = time.perf_counter()
    result = getattr(lj.load_model(REAL_MODEL) if name == "residuals" else lj, name)(*arguments)
    getattr(result, "block_until_ready", lambda: None)()
    return {"seconds": time.perf_counter() - start}


def reopen(folder: str) -> dict[str, float]:
    start = time.perf_counter()
    run = lj.load_run(folder)
    rows = len(run.profiles) + len(run.features) + len(run.rules)
    return {"seconds": time.perf_counter() - start, "rows": rows}


def command(*arguments: str | Path) -> float:
    line = [sys.executable, "-m", "latent_jax", *arguments]
    return harness.timed(lambda: subprocess.run(line, check=True, capture_output=True))


def time_commands(model: str | Path, documents: str, folder: Path) -> dict[str, float]:
    settings = [f"--config.model.name={model}", f"--config.data.max_documents={documents}"]
    settings += [
        f"--config.data.path={_DATA.value}",
        f"--config.rules.min_support={min(30, int(documents) // 2)}",
    ]
    if int(documents) < 100:
        settings.append("--config.crosscoder.steps=20")
    run = folder / "run"
    sheet = folder / "sheet.csv"
    table = folder / "table.csv"
    seconds = {"--help": command("--help"), "--dry-run": command("audit", *settings, "--dry-run")}
    seconds |= {stage: command(stage, *settings, f"--workdir={run}") for stage in STAGES}
    seconds["audit, finished"] = command("audit", *settings, f"--workdir={run}")
    seconds["status"] = command("status", run)
    seconds["compare"] = command("compare", run, f"--workdir={folder / 'comparison'}")
    seconds["sheet"] = command("sheet", sheet, f"--rules={documents}", f"--workdir={run}")
    sheet.write_bytes(sheet.read_bytes().replace(b',""\r', b",noise\r"))
    seconds["agreement"] = command("agreement", sheet, f"--workdir={run}")
    rows = (f"m{i},{0.05 + i / 400},{0.2 + i / 200}" for i in range(min(int(documents), 100)))
    table.write_text("\n".join(["model,sal,accuracy", *rows]))
    seconds["law"] = command("law", table, f"--workdir={folder}")
    seconds["clean"] = command("clean", run)
    if documents == _DOCUMENTS.value[0]:
        programs = set(Path(os.environ["XDG_CACHE_HOME"]).glob("latent-jax/*"))
        seconds["audit, new folder"] = command("audit", *settings, f"--workdir={folder / 'again'}")
        again = set(Path(os.environ["XDG_CACHE_HOME"]).glob("latent-jax/*")) - programs
        print(f"A second run compiled {len(again)} programs, after {len(programs)} in the first.")
    return seconds


def benchmark() -> dict[str, Any]:
    from huggingface_hub.constants import HF_HOME

    seconds: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"HF_HOME": HF_HOME, "XDG_CACHE_HOME": scratch}
        model = _MODEL.value or write_random_model(SMALL, Path(scratch) / "model")
        for documents in _DOCUMENTS.value:
            for name, taken in time_commands(model, documents, Path(scratch) / documents).items():
                seconds.setdefault(f"latent-jax {name}", []).append(taken)
        run = str(Path(scratch) / documents / "run")
        folders = [str(Path(scratch) / own / "run") for own in _DOCUMENTS.value]
        seconds["load_run, with its tables"] = [
            harness.alone(reopen, f)["seconds"] for f in folders
        ]
        for name, sizes in SIZES.items():
            found = [harness.alone(call, name, n, run) for n in sizes]
            seconds[f"{name} {sizes}"] = [result["seconds"] for result in found]
    for name, times in seconds.items():
        print(f"{name:32}", *(f"{taken:8.2f} s" for taken in times))
    return {"seconds": seconds, "speedup": None}


if __name__ == "__main__":
    harness.run(benchmark)
