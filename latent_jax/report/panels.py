"""What the report's figures share."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from latent_jax.report.results import Findings, Part, Results, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
    from matplotlib.figure import Figure as Figure
else:  # matplotlib is slow to import, and is needed only once something is drawn.
    Axes = Figure = Any

BLUE = "#0072b2"
ORANGE = "#d55e00"
GREEN = "#009e73"
GREY = "#7f7f7f"
TOKEN_SETS = {"all": ("All tokens", ORANGE), "ordinary": ("Ordinary tokens", BLUE)}
DEPTH = "Depth γ = layer / L"


@dataclasses.dataclass(frozen=True)
class Panel:
    """A figure of a report.

    Attributes:
        draw: Draws what `source` gives onto an empty matplotlib figure.
        height: In inches. Every figure is 10 wide.
        name: Of its file. By default, that of `draw`.
        source: Picks from a run's results. If it gives nothing, there is no figure.
        details: A template that follows the figure, and is given its `source`.
    """

    title: str
    caption: str
    draw: Callable[[Figure, Any], None]
    height: float = 3
    name: str = ""
    source: Callable[[Results], Any] = lambda results: results
    details: str | None = None

    @property
    def file(self) -> str:
        return f"figures/{self.name or self.draw.__name__}.png"


@dataclasses.dataclass(frozen=True)
class Chapter:
    """What a report says and draws of one published result."""

    name: str
    part: Part
    findings: Findings
    figures: Sequence[Panel] = ()
    outdated: bool = False


def column(layers: Sequence[Summary | None], *keys: str | int) -> np.ndarray:
    """One number of each layer's result: NaN, which is not drawn, where there is none."""

    def pick(layer: Summary | None) -> Any:
        if layer is None or "undefined" in layer:
            return None
        return functools.reduce(lambda value, key: value[key], keys, layer)  # type: ignore[index]

    return np.array([pick(layer) for layer in layers], float)


def profile(
    ax: Axes,
    values: Any,
    label: str | None = None,
    colour: str = BLUE,
    style: str = ".-",
    first: int = 0,
) -> None:
    """Plots a value for each layer from `first` to the last, against depth."""
    y = np.array(values, float)
    depth = np.linspace(0, 1, first + len(y))[first:]
    known = np.isfinite(y)
    ax.plot(depth[known], y[known], style, color=colour, label=label)


def plain_label(text: str) -> str:
    """A name that matplotlib neither reads as mathematics nor hides."""
    return text.replace("$", r"\$").lstrip("_")


def finish(axes: Any, *titles: str) -> None:
    for ax, title in zip(np.ravel(axes), titles, strict=True):
        ax.set(title=title, xlabel=ax.get_xlabel() or DEPTH)
        if ax.get_legend_handles_labels()[0]:
            ax.legend()
