"""A trained crosscoder on text: its code, and what the model loses by its reconstruction."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from latent_jax.crosscoder.model import Crosscoder
from latent_jax.crosscoder.tap import Tap
from latent_jax.errors import InputError
from latent_jax.models import LanguageModel, load_model
from latent_jax.models.likelihood import token_scores
from latent_jax.text.packing import Tokens

_DENSE_TOKENS = 512
_SPLICED_TOKENS = 2048


@dataclasses.dataclass(frozen=True)
class TextCode:
    """The text that each token adds, and its code h. A sink is not `ordinary`, and has no code."""

    tokens: list[str]
    code: Float[np.ndarray, "T L C"]
    ordinary: Bool[np.ndarray, " T"]


def encode_text(crosscoder: Crosscoder, text: str, model: LanguageModel | None = None) -> TextCode:
    """The features of each token of one document.

    Args:
        model: By default, the one that the crosscoder was trained on is loaded for this call.
    """
    tap = _tap(crosscoder)
    if model is None:
        model = _load_tapped_model(tap)
    width = crosscoder.weights.encoder.shape[2]
    if model.architecture.width != width:
        raise InputError(f"the crosscoder reads a stream of width {width}, unlike {model.name}'s")
    ids = model.check_ids(model.tokenizer.encode(text))
    residuals, ordinary = tap.read(model, next(model.pack([ids])))
    ordinary = ordinary[: len(ids)]
    code = np.asarray(crosscoder.encode(residuals[: len(ids)]))
    return TextCode(model.tokenizer.pieces(ids), code * ordinary[:, None, None], ordinary)


def spliced_losses(
    crosscoder: Crosscoder, model: LanguageModel, documents: Sequence[Tokens]
) -> tuple[float, list[float]]:
    """The model's loss in nats a token: as it is, and with x̂ in place of each sampled layer.

    One layer is replaced at a time. Sinks keep their own residuals.
    """
    tap = _tap(crosscoder)
    totals = np.zeros(1 + len(tap.layers))
    count = 0
    for chunk in model.pack(documents):
        residuals, ordinary = tap.read(model, chunk)
        parts = np.split(residuals, range(_DENSE_TOKENS, len(residuals), _DENSE_TOKENS))
        rebuilt = np.concatenate([crosscoder.reconstruct(part) for part in parts])
        spliced = np.where(ordinary[:, None, None], rebuilt, residuals)
        # The model goes on from each of these: first its own residuals, then each reconstruction.
        starts = [(tap.layers[-1], residuals[:, -1])]
        starts += zip(tap.layers, spliced.swapaxes(0, 1), strict=True)
        targets = np.flatnonzero(chunk.positions > 0)
        for index, (layer, stream) in enumerate(starts):
            if layer < model.architecture.blocks:
                h = model.last_layer(chunk, (layer, stream))
            else:
                h = model.forward.shard(stream)
            totals[index] -= token_scores(model, h, targets - 1, chunk.tokens[targets]).sum()
        count += len(targets)
    clean, *by_layer = (totals / count).tolist()
    return clean, by_layer


def _load_tapped_model(tap: Tap) -> LanguageModel:
    revision = None if Path(tap.model).expanduser().exists() else tap.revision
    model = load_model(tap.model, tap.dtype, revision=revision)
    if model.checkpoint.revision != tap.revision:
        raise InputError(f"{tap.model} has changed since training: pass it as `model` to use it")
    return model


def language_loss(
    crosscoder: Crosscoder, model: LanguageModel, documents: Sequence[Tokens]
) -> dict[str, Any]:
    """`spliced_losses` on the first documents that hold 2,048 tokens between them."""
    count = 1 + int(np.searchsorted(np.cumsum([len(ids) for ids in documents]), _SPLICED_TOKENS))
    clean, spliced = spliced_losses(crosscoder, model, documents[:count])
    return {"tokens": sum(map(len, documents[:count])), "clean": clean, "spliced": spliced}


def _tap(crosscoder: Crosscoder) -> Tap:
    if crosscoder.tap is None:
        raise InputError("this crosscoder names no model: load the crosscoder.safetensors of a run")
    return crosscoder.tap
