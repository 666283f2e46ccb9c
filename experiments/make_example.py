"""Turns the demo's sound model into the precomputed report that other runs link to.

    latent-jax validate demo --config.score.controls=true --workdir=runs/logic
    python experiments/make_example.py runs/logic/english-usual-equal-0/sound-small/run

The page has the run's findings, figures and example rules, and none of the corpus's spans.
"""

import sys
from pathlib import Path

from latent_jax import report
from latent_jax.config import shareable
from latent_jax.pipeline import publishing
from latent_jax.pipeline.store.folder import RunFolder
from latent_jax.report.results import Part

if __name__ == "__main__":
    results = RunFolder.existing(sys.argv[1]).results()
    chapters = [own for own in publishing.chapters(results) if own.part is Part.SOUNDNESS]
    settings = shareable(results.summaries["config"]["config"])
    page = report.render(results, chapters, settings, example=True)["report.html"]
    Path(report.__file__).with_name("example.html").write_bytes(page)
