"""From each layer's statistics to profiles over depth, as `geometry.json` and `.npz` hold them."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from latent_jax.geometry.depth import critical_depth
from latent_jax.geometry.spectrum import effective_rank, participation_ratio, spectral_entropy
from latent_jax.geometry.statistics import TOKEN_SETS, LayerStatistics

Figures = dict[str, Any]
_ARRAYS = ("spectrum", "omega_histogram", "omega_sums")


def layer_figures(
    statistics: LayerStatistics, token_set: str, spectrum: Float[np.ndarray, "d"]
) -> Figures:
    """Too few tokens or a constant layer leave some of these undefined: None."""
    mean, variance = statistics.omega_mean_and_variance(token_set)
    varies = spectrum.any()
    return {
        "tokens": statistics.tokens(token_set),
        "omega_mean": mean,
        "omega_var": variance,
        "spectral_entropy": spectral_entropy(spectrum) if varies else None,
        "effective_rank": effective_rank(spectrum) if varies else None,
        "participation_ratio": participation_ratio(spectrum) if varies else None,
        "spectrum": spectrum,
        "omega_histogram": statistics.omega_histogram(token_set),
        "omega_sums": statistics.omega_sums(token_set),
    }


def depth_profiles(
    layers: Sequence[Mapping[str, Figures]],
) -> tuple[Figures, dict[str, np.ndarray]]:
    """The summary and the arrays, from `layer_figures` of each token set at layers 0 to L."""
    summary: Figures = {}
    arrays = {}
    for name in TOKEN_SETS:
        columns = {key: [layer[name][key] for layer in layers] for key in layers[0][name]}
        for key in _ARRAYS:
            arrays[f"{name}_{key}"] = np.stack(columns.pop(key))
        summary[name] = columns | _depths(columns["omega_mean"][1:], columns["omega_var"][1:])
    summary["depth"] = np.linspace(0, 1, len(layers)).tolist()
    return summary, arrays


def _depths(mean: list[Any], variance: list[Any]) -> Figures:
    """Both of Definition 7.1's estimates, over block outputs, as (block counted from 0) / L."""
    if len(mean) < 2 or None in mean:
        return {"critical_depth": None, "susceptibility_peak": None}
    return {
        "critical_depth": dataclasses.asdict(critical_depth(np.array(mean))),
        "susceptibility_peak": int(np.argmax(variance)) / len(variance),
    }
