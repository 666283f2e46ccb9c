"""Shows training as it goes: in `metrics.json`, and in TensorBoard."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from latent_jax import files
from latent_jax.crosscoder.tracking import History


class MetricsLog(contextlib.ExitStack):
    """A resumed run writes its whole history again, and TensorBoard drops what that replaces."""

    def __init__(self, folder: Path, layers: Sequence[int], enabled: bool) -> None:
        super().__init__()
        self._folder = folder
        self._layers = layers
        self._written = -1
        self._board: Any = None
        if enabled:
            from tensorboardX import SummaryWriter

            self._board = self.enter_context(SummaryWriter(folder / "tensorboard", purge_step=0))

    def write(self, history: History) -> None:
        if self._board is None:
            return
        files.write_json(self._folder / "metrics.json", {"layers": self._layers, **history})
        newest = history["held_out"]["step"][-1]
        points = [
            (step, f"{curve}/{name}", value)
            for curve, columns in history.items()
            for name in columns.keys() - {"step"}
            for step, value in zip(columns["step"], columns[name], strict=True)
            # The training point of a step is recorded after its held-out one.
            if step + (curve == "train") > self._written
        ]
        for step, tag, value in sorted(points):
            if isinstance(value, list):
                for layer, item in zip(self._layers, value, strict=True):
                    self._board.add_scalar(f"{tag}/{layer}", item, step)
            else:
                self._board.add_scalar(tag, value, step)
        self._board.flush()
        self._written = newest
