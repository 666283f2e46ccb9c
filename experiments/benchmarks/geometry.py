"""Times the whole geometry job, from text to spectra, against two transformers scripts.

    python experiments/benchmarks/geometry.py [--data=gsm8k.jsonl] [--documents=400] [--json]
    python experiments/benchmarks/geometry.py --shape=Qwen2.5-1.5B --dtype=bfloat16 --runs=2 \\
        --documents=20000 --peers=best  # On a GPU.

Each contender finds Ω and the spectrum of every layer, for all tokens and for ordinary ones, and
must agree with ours. Loading, tokenising and compiling are timed; imports are not.
"""

import tempfile
from pathlib import Path
from typing import Any

import geometry_job
import harness
from absl import flags
from model_shapes import MODEL_SHAPES
from random_model import SHAPES, write_random_model

from latent_jax.text.corpus import builtin_corpus, read_corpus

_MODEL = flags.DEFINE_string("model", "HuggingFaceTB/SmolLM2-135M", "A Hub id or a folder.")
_SHAPE = flags.DEFINE_enum("shape", None, SHAPES, "Use random weights of this shape instead.")
_DTYPE = flags.DEFINE_enum("dtype", "float32", ["float32", "bfloat16"], "For every contender.")
_DATA = flags.DEFINE_string("data", None, "A corpus. By default, the built-in one.")
_DOCUMENTS = flags.DEFINE_integer("documents", 400, "The first so many.", 2)
_PEERS = flags.DEFINE_list("peers", "best,usual", "Any of best, usual and streamed (our own).")
_RUNS = flags.DEFINE_integer("runs", 1, "With 2, the job is also timed when it is compiled.", 1)


def benchmark() -> dict[str, Any]:
    count = _DOCUMENTS.value
    corpus = read_corpus(_DATA.value, (), count) if _DATA.value else builtin_corpus(count)
    results: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder:
        model = _MODEL.value
        if _SHAPE.value:
            model = str(write_random_model(MODEL_SHAPES[_SHAPE.value], Path(folder) / "model"))
        job = geometry_job.Job(model, _DTYPE.value, corpus.documents)
        for name in "ours", *_PEERS.value:
            results[name] = found = harness.alone(geometry_job.measure, name, job, _RUNS.value)
            found["tokens_per_second"] = results["ours"]["tokens"] / found["seconds"]
            found["ours_is_faster_by"] = found["seconds"] / results["ours"]["seconds"]
            warm = f"  ({found['warm_seconds']:.1f} s when warm)" if _RUNS.value > 1 else ""
            print(
                f"{name:9}{found['seconds']:7.1f} s {found['tokens_per_second']:8,.0f} tokens/s "
                f"{found['peak_host_gb']:5.1f} GB  ours is {found['ours_is_faster_by']:.2f}× as "
                f"fast{warm}",
                flush=True,
            )
    expected, *profiles = (found.pop("profile") for found in results.values())
    if not all(geometry_job.agree(profile, expected, job.dtype) for profile in profiles):
        raise AssertionError("the contenders' profiles differ")

    peak = harness.alone(harness.matmul_peak, job.dtype)["flops"]
    floor = results["ours"]["flop"] / peak
    share = floor / results["ours"]["seconds"]
    print(f"Weight products and covariances run at {share:.0%} of {peak / 1e9:,.0f} GFLOP/s.")
    print(f"At that rate they would take {floor:.1f} s, which is the floor.")
    ratios = [results[name]["ours_is_faster_by"] for name in ("best", "usual") if name in results]
    return results | {
        "peak_flops": peak,
        "floor_seconds": floor,
        "share_of_peak": share,
        "speedup": min(ratios, default=None),
    }


if __name__ == "__main__":
    harness.run(benchmark)
