"""The geometry paper's Figures 1 to 3 and Table 1, with its published values beside ours.

python experiments/geometry_figures.py --workdir=runs/geometry [--models MODEL ...]
"""

from typing import Any

import published
from suite import Suite

from latent_jax.report import geometry_figures
from latent_jax.report.panels import finish, plain_label, profile

# The paper gives these names only in part. The Hub ids are our reading of them.
MODELS = (
    "Qwen/Qwen2.5-1.5B",
    "google/gemma-2-2b",
    "meta-llama/Meta-Llama-3-8B",
    "Sao10K/Fimbulvetr-11B-v2",
    "miromind-ai/MiroThinker-v1.5-30B",
)


def order_parameter(figure: Any, suite: Suite) -> None:
    *ours, theirs = axes = figure.subplots(1, 3, sharey=True)
    for index, (name, results) in enumerate(suite.runs.items()):
        for ax, tokens in zip(ours, ("all", "ordinary"), strict=True):
            label = plain_label(name) if tokens == "all" else None
            profile(ax, results.summaries["geometry"][tokens]["omega_mean"], label, f"C{index}")
    for index, (name, omega) in enumerate(published.OMEGA.items()):
        profile(theirs, omega, name, f"C{9 - index}", style="--", first=1)
    axes[0].set(ylabel="Mean Ω", ylim=(0, 1))
    finish(axes, "Measured: all tokens", "Measured: ordinary tokens", "Published")


def table_1(suite: Suite) -> list[tuple]:
    rows: list[tuple] = []
    for name, results in suite.runs.items():
        means = (
            results.summaries["geometry"][key]["omega_mean"][1:] for key in ("all", "ordinary")
        )
        rows += [
            ("measured", name, block, *pair) for block, pair in enumerate(zip(*means, strict=True))
        ]
    for name, omega in published.OMEGA.items():
        rows += [("published", name, block, value, None) for block, value in enumerate(omega)]
    return rows


if __name__ == "__main__":
    suite = Suite(__doc__, "geometry", "geometry_paper", MODELS)
    suite.rows("figure_1", geometry_figures.omega_density)
    suite.rows("figure_2", geometry_figures.spectra)
    suite.figure("figure_3", order_parameter, 3.8)
    suite.table("table_1", ("source", "model", "block", "omega", "omega_ordinary"), table_1(suite))
    suite.finish()
