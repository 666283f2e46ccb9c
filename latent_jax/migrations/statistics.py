"""Reads the statistics that an earlier release saved in the middle of a pass."""

from typing import Any

import numpy as np


def upgrade_statistics(stored: dict[str, Any]) -> dict[str, Any]:
    """Sinks were kept as a matrix with the same Gram matrix as their rows [1, h]."""
    if "sink_factor" not in stored:
        return stored
    factor = stored["sink_factor"].astype(np.float64)
    ones = factor[:, 0]
    mean = ones @ factor[:, 1:] / max(ones @ ones, 1)
    centred = factor[:, 1:] - np.outer(ones, mean)
    return stored | {
        "sink_mean": mean,
        "sink_scatter": centred.T @ centred,
        "tokens": np.array([stored["count"] + stored["sinks"], stored["count"]]),
    }
