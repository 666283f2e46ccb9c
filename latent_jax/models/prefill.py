"""Runs prompts through the model before their turn, so that a free row need not wait for one."""

import math
from collections.abc import Sequence

import numpy as np

from latent_jax.models.decoding import Decoder
from latent_jax.models.forward import KeysAndValues
from latent_jax.models.packed_model import PackedModel
from latent_jax.text.packing import Chunk, Tokens, pack, round_up
from latent_kernels import tuning


def chunk_tokens(rows: int, longest: int) -> int:
    """The tokens that a device with `rows` rows runs at once, unless one prompt needs more."""
    return min(tuning.DECODING().prefill_tokens, round_up(rows * longest))


class WaitingPrompts:
    """Prompts in sorted order, a chunk at a time. A prefix that they share in it costs once."""

    def __init__(self, model: PackedModel, prompts: Sequence[Tokens], rows: int) -> None:
        self._model = model
        self._order = sorted(range(len(prompts)), key=lambda index: prompts[index].tolist())
        self._taken = 0
        longest = max(map(len, prompts))
        self._width = round_up(longest)
        lanes = model.forward.lanes
        devices = model.mesh.shape["data"]
        capacity = chunk_tokens(math.ceil(rows / devices), longest) * devices // lanes
        ordered = [prompts[index] for index in self._order]
        self._chunks = pack(ordered, capacity, lanes, share_prefixes=True)
        self._slots: list[Tokens] = []
        self._packed: list[KeysAndValues] = []
        self._run(next(self._chunks))

    def __len__(self) -> int:
        return len(self._order) - self._taken

    def admit(self, decoder: Decoder, rows: Sequence[int]) -> list[int]:
        """Puts the next prompts into these rows, as far as they go, and says which they are."""
        first = self._taken
        while rows and len(self):
            if not self._slots:
                self._run(next(self._chunks))
            count = min(len(rows), len(self._slots))
            slots = np.zeros((count, self._width), np.int32)
            for row, prompt_slots in enumerate(self._slots[:count]):
                slots[row, : len(prompt_slots)] = prompt_slots
            decoder.fill(rows[:count], self._packed, slots)
            rows = rows[count:]
            self._taken += count
            del self._slots[:count]
            if not self._slots:
                self._packed.clear()
        return self._order[first : self._taken]

    def _run(self, chunk: Chunk) -> None:
        dtype = self._model.dtype
        self._slots = list(chunk.slots)
        for _, _, packed in self._model.stream_with_cache(chunk):
            if packed:
                keys, values = packed
                self._packed.append((keys.astype(dtype), values.astype(dtype)))
