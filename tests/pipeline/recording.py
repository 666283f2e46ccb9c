"""What each stage gives on a fixed input, as `folders/recorded.tar.xz` holds it.

After raising a stage's version, run `python -m tests.pipeline.recording`. It keeps every result
whose key is unchanged, so recording again cannot hide a change that has no new version.
"""

import contextlib
import dataclasses
import tarfile
import tempfile
from pathlib import Path

from latent_jax import files
from latent_jax.config import load_config
from latent_jax.pipeline import residuals
from latent_jax.pipeline.inputs.context import Context
from latent_jax.pipeline.plan import Plan
from latent_jax.pipeline.store.folder import RunFolder
from latent_jax.text.corpus import read_corpus
from tests.oracle import mock_server
from tests.pipeline.helpers import FOLDERS, competent, unpack

SETTINGS = {
    "model.name": "tiny",
    "data.path": "problems.jsonl",
    "data.max_length": 32,
    "traces.generate": True,
    "traces.prompt": "Q: {problem}\nA:",
    "traces.max_new_tokens": 12,
    "geometry.analyses": "all",
    "geometry.sample_tokens": 500,
    "geometry.other_runs": "small,large",
    "crosscoder.features": 32,
    "crosscoder.steps": 20,
    "crosscoder.batch_tokens": 128,
    "crosscoder.learning_rate": 0.01,
    "crosscoder.sparsity": 0.05,
    "features.precision": 0.2,
    "rules.min_support": 3,
    "judge.model": "m",
    "judge.rules": 120,
    "judge.max_rules": 120,
}


@contextlib.contextmanager
def fixed_plan(scratch):
    """Over the recorded results, with the model and corpus of the released folders."""
    with contextlib.chdir(scratch), mock_server.serve(competent) as server:
        unpack("released", ".")
        unpack("recorded", ".")
        digest = read_corpus("problems.jsonl").digest
        for name, (size, end) in {"small": (5_000, 0.3), "large": (90_000, 0.6)}.items():
            about = {"model": {"name": name, "parameters": size}, "corpus": {"digest": digest}}
            profile = {"omega_mean": [0.2, 0.22, end - 0.03, end]}
            files.write_json(Path(name, "geometry.json"), about | {"ordinary": profile})
        context = Context(RunFolder("run"), functions={"metrics": {"spread": lambda h: h.std()}})
        context.function_mark = lambda name, scope="": {"metrics": "fixed"}.get(name)
        yield Plan(load_config(None, SETTINGS | {"judge.url": server.url}), context)


def compute(job, folder):
    """A job's result, from the recorded results of those before it."""
    job = dataclasses.replace(job, result=dataclasses.replace(job.result, folder=folder))
    summary = job.run()
    if job.stage.reads_pass:
        model = job.arguments["model"].loaded
        text = job.arguments["text"]
        medians = residuals.run_model(model, text.documents, [summary], 60, 0, text.median_norms())
        summary = summary.finish() | {"median_norm": medians}
    job.finish(summary | {"seconds": 0})
    return job.result


def record():
    with tempfile.TemporaryDirectory() as scratch, fixed_plan(scratch) as plan:
        while missing := [job for job in plan.jobs() if not job.is_done()]:
            missing[0].clear()
            print("Recorded", compute(missing[0], missing[0].result.folder).key)
            plan.refresh()
        with tarfile.open(FOLDERS / "recorded.tar.xz", "w:xz") as archive:
            for job in plan.jobs():
                for file in sorted(job.result.folder.glob(f"{job.stage.name}.*")):
                    archive.add(
                        file, filter=lambda own: own.replace(uname="", gname="", deep=False)
                    )


if __name__ == "__main__":
    record()
