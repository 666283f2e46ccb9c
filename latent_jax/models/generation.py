"""Continues many prompts in the rows of one batch. A finished row takes the next that waits."""

import dataclasses
import math
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from latent_jax.errors import InputError
from latent_jax.models.architecture import Architecture
from latent_jax.models.decoding import NON_FINITE, Decoder, Rows
from latent_jax.models.packed_model import PackedModel
from latent_jax.models.prefill import WaitingPrompts, chunk_tokens
from latent_jax.models.sampling import Sampler
from latent_jax.progress import progress_bar
from latent_jax.text.packing import Tokens, round_up, round_up_to_multiple
from latent_kernels import tuning

# A text that is still running is not expected to add more tokens than this.
_EXPECTED_TOKENS = 64


@dataclasses.dataclass
class _Text:
    """A prompt and what has been added to it, which may be `limit` tokens at most."""

    prompt: Tokens
    seed: int
    limit: int
    written: list[int] = dataclasses.field(default_factory=list)

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self.written)

    @property
    def left(self) -> int:
        return self.limit - len(self.written)


def generate(
    model: PackedModel,
    prompts: Sequence[Tokens],
    max_new_tokens: int,
    sampler: Sampler,
    stop_ids: Collection[int],
    seeds: Sequence[int],
    batch_size: int,
    until: Callable[[list[int]], bool],
) -> list[list[int]]:
    """What follows each prompt, up to a stop token (left out), the limit or the model's context."""
    if max_new_tokens < 1 or batch_size < 1:
        raise InputError("max_new_tokens and batch_size must be 1 or more")
    if len(seeds) < len(prompts):
        raise InputError(f"{len(prompts)} prompts need as many seeds, not {len(seeds)}")
    if not prompts:
        return []
    context = model.architecture.context
    texts = [
        _Text(prompt, seed, min(max_new_tokens, context + 1 - len(prompt)))
        for prompt, seed in zip(prompts, seeds, strict=False)
    ]
    stops = {int(token) for token in stop_ids}

    def extend(text: _Text, tokens: list[int]) -> bool:
        """Adds tokens up to the text's end, and says whether it goes on."""
        for token in tokens:
            if token == NON_FINITE:
                step = len(text.written) + 1
                raise InputError(f"{model.name} gives non-finite activations at new token {step}")
            if token in stops:
                return False
            text.written.append(token)
            if until(text.written):
                return False
        return text.left > 0

    batch = _Batch(model, sampler, texts, batch_size)
    with progress_bar("Generating", sum(text.limit for text in texts), "tok") as bar:
        while batch.refill():
            tokens = batch.write()
            done = 0
            for row, text in list(batch.running.items()):
                done += text.left
                if extend(text, tokens[row]):
                    done -= text.left
                else:
                    del batch.running[row]
            bar.update(done)
    return [text.written for text in texts]


class _Batch:
    """Which text is `running` in which row of a decoder, whose caches it fits to their needs."""

    def __init__(
        self, model: PackedModel, sampler: Sampler, texts: list[_Text], batch_size: int
    ) -> None:
        self._model = model
        self._texts = texts
        self._longest = max(len(text.prompt) + text.limit - 1 for text in texts)
        rows = self._shared_out(_batch_rows(len(texts), batch_size))
        size = self._size_after(max(len(text.prompt) for text in texts))
        self._decoder = Decoder(model, sampler, rows, size)
        with ThreadPoolExecutor(1) as pool:
            compiling = pool.submit(self._decoder.compiler())
            self._waiting = WaitingPrompts(model, [text.prompt for text in texts], rows)
            compiling.result()
        self.running: dict[int, _Text] = {}

    def refill(self) -> bool:
        """Gives free rows to waiting prompts, and says whether any text is left to write."""
        free = [row for row in range(self._decoder.rows) if row not in self.running]
        for row, index in zip(free, self._waiting.admit(self._decoder, free), strict=False):
            self.running[row] = self._texts[index]
        return bool(self.running)

    def write(self) -> list[list[int]]:
        """The next few tokens of each row. None passes its text's limit."""
        decoder = self._decoder
        self._drop_free_rows()
        count = min(decoder.tokens_per_call, *(text.left for text in self.running.values()))
        needed = max(text.length for text in self.running.values()) + count - 1
        if needed > decoder.size:
            decoder.resize(range(decoder.rows), self._size_after(needed))
        rows = Rows.blank(decoder.rows)
        for row, text in self.running.items():
            rows.tokens[row] = (text.written or text.prompt)[-1]
            rows.positions[row] = text.length - 1
            rows.written[row] = len(text.written)
            rows.seeds[row] = text.seed
        return decoder.write(rows, count).tolist()

    def _drop_free_rows(self) -> None:
        """Goes on with fewer rows, if that is likely to save more time than compiling takes."""
        decoder = self._decoder
        rows = self._shared_out(_batch_rows(len(self.running), decoder.rows))
        steps = min(_EXPECTED_TOKENS, max(text.left for text in self.running.values()))
        saved_flops = 2 * self._model.num_parameters * (decoder.rows - rows) * steps
        if saved_flops > tuning.DECODING().compile_flops:
            decoder.resize(np.resize(list(self.running), rows).tolist(), decoder.size)
            self.running = dict(enumerate(self.running.values()))

    def _shared_out(self, rows: int) -> int:
        return round_up_to_multiple(rows, self._model.mesh.shape["data"])

    def _size_after(self, tokens: int) -> int:
        """A size for caches that hold `tokens` now. A long one grows by half."""
        room = max(tuning.DECODING().room, tokens // 2)
        return _cache_size(min(self._longest, tokens + room))


def _cache_size(tokens: int) -> int:
    return round_up_to_multiple(tokens, tuning.DECODING().size_step)


def _batch_rows(prompts: int, batch_size: int) -> int:
    """Texts of one length fill the rows evenly. Rows are rounded up so that few shapes compile.

    >>> _batch_rows(3, 128), _batch_rows(400, 128), _batch_rows(512, 128)
    (4, 104, 128)
    """
    batches = math.ceil(prompts / batch_size)
    rows = math.ceil(prompts / batches)
    rounded = 1 << (rows - 1).bit_length() if rows <= 8 else round_up_to_multiple(rows, 8)
    return min(batch_size, rounded)


def cache_bytes(
    architecture: Architecture,
    batch_size: int,
    length: int,
    dtype: jax.typing.DTypeLike,
) -> int:
    """The most keys and values that each device holds, for texts of up to `length` tokens.

    They are those of the batch, and of a chunk of waiting prompts.
    """
    rows = math.ceil(batch_size / jax.local_device_count())
    smallest_chunk = 2 * round_up(length)  # A prompt fits in each lane, of two at most.
    waiting = max(chunk_tokens(rows, length), smallest_chunk)
    per_token = 2 * architecture.blocks * architecture.kv_heads * architecture.head_size
    return (rows * _cache_size(length) + waiting) * per_token * np.dtype(dtype).itemsize
