"""A model's loss on the corpus's own continuations of its prompts."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from latent_jax.models.likelihood import token_scores
from latent_jax.models.model import LanguageModel
from latent_jax.text.prompts import Split


class Loss(NamedTuple):
    """Of one continuation: −log P in all, and its length in tokens and in bytes of UTF-8."""

    nats: float
    tokens: int
    size: int


def document_losses(model: LanguageModel, splits: Sequence[Split]) -> list[Loss]:
    """The loss of each continuation after its own prompt. None may be empty."""
    decode = model.tokenizer.decode
    documents = [np.concatenate([split.prompt, split.continuation]) for split in splits]
    nats = []
    for chunk in model.pack([ids[:-1] for ids in documents]):
        own = splits[chunk.first : chunk.first + len(chunk.slots)]
        targets = [split.continuation for split in own]
        predicting = [slots[-len(ids) :] for slots, ids in zip(chunk.slots, targets, strict=True)]
        h = model.last_layer(chunk)
        scores = token_scores(model, h, np.concatenate(predicting), np.concatenate(targets))
        starts = np.cumsum([0, *map(len, targets[:-1])])
        nats += (-np.add.reduceat(scores, starts)).tolist()
    losses = []
    for split, ids, total in zip(splits, documents, nats, strict=True):
        # Decoded alone, a continuation could lose its leading space.
        size = len(decode(ids).encode()) - len(decode(split.prompt).encode())
        losses.append(Loss(total, len(split.continuation), max(size, 0)))
    return losses


def mean_loss(losses: Sequence[Loss]) -> dict[str, Any]:
    """Nats a token, its 95% interval over documents if there are two or more, and bits a byte."""
    nats, tokens, sizes = np.array(losses, float).T
    count = len(losses)
    loss = float(nats.sum() / tokens.sum())
    interval = None
    if count > 1:  # The standard error of a ratio of sums
        error = np.std(nats - loss * tokens, ddof=1) / tokens.mean() / math.sqrt(count)
        margin = float(scipy.special.stdtrit(count - 1, 0.975) * error)
        interval = [max(loss - margin, 0.0), loss + margin]
    return {
        "loss": loss,
        "loss_interval": interval,
        "bits_per_byte": float(nats.sum() / sizes.sum() / math.log(2)) if sizes.any() else None,
        "documents": count,
    }
