"""Training from text: ours against PyTorch fed by transformers, and against the floor.

    python experiments/benchmarks/training.py --model=FOLDER [--data=FILE] [--json]

The default sizes are the paper's, and need a GPU of 80 GB. Every contender runs the model on the
same documents, shuffles in a buffer on the device, and starts from the same weights. A step's time
includes its share of the model's pass, and leaves out compilation.
"""

import contextlib
import itertools
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import harness
import numpy as np
from absl import flags

PEERS = ("torch_compiled", "torch_sparse")
ALPHA = 5e-3
# So low that the number of active features stays where it was put. It does not affect the work.
LEARNING_RATE = 1e-7
_TORCH_PASS_TOKENS = 2**15


class Sizes(NamedTuple):
    """`tokens` is a step's. A fill of the buffer serves `buffer_steps`, and `fills` are timed."""

    layers: int = 8
    features: int = 2**15
    tokens: int = 60_000
    active: int = 20
    buffer_steps: int = 4
    fills: int = 2


def measure(name: str, model: str, sizes: Sizes, data: str | None = None) -> dict[str, Any]:
    """The `seconds` of a step, and the `loss` at the start. Call it in a process of its own.

    Contenders draw their own batches, so their losses are only close.

    Args:
        name: `ours`, one of `PEERS`, `torch_eager`, or `floor`, which has no loss.
        model: The folder of a Llama or a Qwen2.
        data: A corpus. By default, the built-in one.
    """
    if name == "floor":
        return _floor(model, sizes)
    documents = _documents(model, data, 4 * sizes.buffer_steps * sizes.tokens)
    with mock.patch("latent_jax.crosscoder.model._ACTIVE_AT_START", sizes.active):
        if name == "ours":
            times, loss = _train(model, documents, sizes)
        else:
            times, loss = _train_in_torch(name, model, documents, sizes)
    # The first fill's steps are compiled, and the next starts with the buffer's first reuse.
    return {"seconds": float(np.median(np.diff(times[1:]))) / sizes.buffer_steps, "loss": loss}


def _documents(model: str, data: str | None, tokens: int) -> list[np.ndarray]:
    """Repeated until there are enough tokens, as a corpus that fits the buffer is run only once."""
    import tokenizers

    from latent_jax.text.corpus import builtin_corpus, read_corpus

    corpus = read_corpus(data) if data else builtin_corpus(2000)
    tokenizer = tokenizers.Tokenizer.from_file(f"{model}/tokenizer.json")
    documents = [np.array(own.ids, np.int32) for own in tokenizer.encode_batch(corpus.documents)]
    return documents * (1 + tokens // sum(map(len, documents)))


def _train(folder: str, documents: list[np.ndarray], sizes: Sizes) -> tuple[list[float], float]:
    """When each fill was ready, in the start of a run of the paper's length, and the loss."""
    from latent_jax import crosscoder, load_model
    from latent_jax.crosscoder.settings import sampled_layers

    model = load_model(folder)
    layers = sampled_layers(model.architecture.blocks, sizes.layers)
    settings = crosscoder.TrainSettings(
        features=sizes.features,
        batch_tokens=sizes.tokens,
        learning_rate=LEARNING_RATE,
        held_out_fraction=0.02,
    )
    tap = crosscoder.Tap.measure(model, layers, documents)
    buffer_tokens = sizes.buffer_steps * sizes.tokens
    source = crosscoder.from_model(model, tap, documents, settings, buffer_tokens, "benchmark")
    draw = source.batches
    times: list[float] = []

    def timed_batches(steps: range, mesh: Any) -> Iterator[Any]:
        batches = draw(steps, mesh)
        for _ in range(sizes.fills + 2):
            first = [next(batches).block_until_ready()]
            times.append(time.perf_counter())
            if len(times) == sizes.fills + 2:
                raise _Enough
            yield first.pop()
            yield from itertools.islice(batches, sizes.buffer_steps - 1)

    histories: list[Any] = []
    with mock.patch.object(source, "batches", timed_batches), contextlib.suppress(_Enough):
        crosscoder.train_from(source, settings, watch=histories.append)
    return times, histories[0]["held_out"]["loss"][0]


class _Enough(Exception):
    """Ends a run before its last step."""


def _train_in_torch(
    name: str, folder: str, documents: list[np.ndarray], sizes: Sizes
) -> tuple[list[float], float]:
    import torch
    import transformers
    from torch_crosscoder import DEVICE, DTYPE

    from latent_jax.crosscoder.settings import sampled_layers

    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModel.from_pretrained(folder, dtype=DTYPE).to(DEVICE)
    model.norm = torch.nn.Identity()  # The last layer is read before it.
    layers = sampled_layers(model.config.num_hidden_layers, sizes.layers)
    trainer = _torch_trainer(name, len(layers), sizes.features, model.config.hidden_size)
    shape = sizes.buffer_steps * sizes.tokens, len(layers), model.config.hidden_size
    buffer = torch.empty(shape, dtype=DTYPE, device=DEVICE)
    rng = np.random.default_rng(0)
    times = []
    losses = []
    for fill in range(sizes.fills + 2):
        order = [documents[index] for index in rng.permutation(len(documents))]
        _fill_in_torch(buffer, model, layers, order)
        if not fill:
            sample = buffer[torch.randperm(len(buffer))[:4096]].float()
            mean = sample.mean(0)
            scale = (sample - mean).square().sum(2).mean(0).sqrt()[:, None]
        buffer[0, 0, 0].item()  # Waits for the device.
        times.append(time.perf_counter())
        if fill <= sizes.fills:
            for rows in torch.randperm(len(buffer), device=DEVICE).split(sizes.tokens):
                inputs = trainer.put((buffer[rows] - mean).div_(scale))
                losses.append(trainer.step(inputs, ALPHA if losses else 0.0, LEARNING_RATE))
    return times, losses[0]


def _torch_trainer(name: str, layers: int, features: int, width: int) -> Any:
    import jax
    import torch_crosscoder

    from latent_jax.crosscoder.model import initial_weights

    jax.config.update("jax_platforms", "cpu")  # It only draws the start, and leaves the GPU free.
    arrays = list(map(np.array, initial_weights(jax.random.key(0), layers, features, width, True)))
    return torch_crosscoder.make_crosscoder(name, arrays)


def _fill_in_torch(buffer: Any, model: Any, layers: list[int], documents: list[np.ndarray]) -> None:
    """Documents of like length run together. Padding is on the right, and so needs no mask."""
    import torch

    enough = np.searchsorted(np.cumsum([len(ids) - 1 for ids in documents]), len(buffer)) + 1
    left = sorted(documents[:enough], key=len, reverse=True)
    filled = 0
    while left:
        count = max(1, min(_TORCH_PASS_TOKENS, len(buffer) // 8) // len(left[0]))
        ids = np.full((len(left[:count]), len(left[0])), -1)
        for row, own in zip(ids, left, strict=False):
            row[: len(own)] = own
        del left[:count]
        ordinary = np.flatnonzero((ids >= 0) & (np.arange(ids.shape[1]) > 0))
        kept = torch.from_numpy(ordinary[: len(buffer) - filled]).to(buffer.device)
        inputs = torch.from_numpy(ids.clip(0)).to(buffer.device)
        with torch.no_grad():
            states = model(inputs, output_hidden_states=True, use_cache=False).hidden_states
        for index, layer in enumerate(layers):
            buffer[filled : filled + len(kept), index] = states[layer].flatten(0, 1)[kept]
        filled += len(kept)


def _floor(model: str, sizes: Sizes) -> dict[str, Any]:
    """Dense products at this device's best rate, and all else at the rate of a plain copy.

    Columns that are gathered from a cache come faster than that, so a small dictionary can beat it.
    """
    import jax
    import jax.numpy as jnp

    from latent_jax.devices import resolve_dtype

    dtype = resolve_dtype("auto")
    flops = harness.matmul_peak(dtype)["flops"]
    array = jnp.ones(2**24 if jax.default_backend() == "cpu" else 2**29, jnp.float32)
    negate = jax.jit(jnp.negative)
    bandwidth = 2 * array.nbytes / harness.fastest(lambda: negate(array).block_until_ready())

    config = json.loads(Path(model, "config.json").read_text())
    width = config["hidden_size"]
    keys = width * config["num_key_value_heads"] // config["num_attention_heads"]
    block = width * (2 * width + 2 * keys + 3 * config["intermediate_size"])
    layers = min(sizes.layers, config["num_hidden_layers"] + 1)
    table = layers * sizes.features * width
    # An activation meets its encoder's column twice, and three times each later layer's decoder's.
    columns = sizes.active * (2 * layers + 3 * layers * (layers + 1) // 2)
    parts = {
        "model": 2 * sizes.tokens * config["num_hidden_layers"] * block / flops,
        "encoder": 2 * sizes.tokens * table / flops,
        "sparse": sizes.tokens * columns * width * jnp.dtype(dtype).itemsize / bandwidth,
        # E and D, their two moments and their gradient are each read and written once.
        "update": 2 * 4 * 2 * 4 * table / bandwidth,
    }
    return {"seconds": sum(parts.values()), "parts": parts, "flops": flops, "bandwidth": bandwidth}


def benchmark() -> dict[str, Any]:
    sizes = Sizes(*(flags.FLAGS[name].value for name in Sizes._fields))
    results = {}
    for name in "floor", "ours", *_PEERS.value:
        results[name] = harness.alone(measure, name, _MODEL.value, sizes, _DATA.value)
        print(f"{name}: {results[name]}", flush=True)
    ours = results["ours"]["seconds"]
    best = min((results[name]["seconds"] for name in _PEERS.value), default=None)
    ratios = {"over_floor": ours / results["floor"]["seconds"], "speedup": best and best / ours}
    print(ratios)
    return results | ratios


if __name__ == "__main__":
    _MODEL = flags.DEFINE_string("model", None, "A folder: see random_model.py.", required=True)
    _DATA = flags.DEFINE_string("data", None, "A corpus. By default, the built-in one.")
    _PEERS = flags.DEFINE_list("peers", list(PEERS), "What to compare with.")
    for field, default in Sizes._field_defaults.items():
        flags.DEFINE_integer(field, default, "See `Sizes`.", lower_bound=1)
    harness.run(benchmark)
