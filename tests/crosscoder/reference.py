"""Slow, literal versions of the crosscoder's formulas, and small inputs for them."""

import jax
import jax.numpy as jnp
import numpy as np

from latent_jax.crosscoder.model import Crosscoder, Normalisation, Weights


def literal_loss(weights, x, alpha, form):
    """Eq. 6 for x: [tokens, layers, width], averaged over tokens."""
    encoder, bias, decoder = weights
    layers = range(x.shape[1])
    code = [jax.nn.relu(x[:, i] @ encoder[i].T + bias[i]) for i in layers]
    loss = 0.0
    for target in layers:
        estimate = 0.0
        for source in range(target + 1):
            columns = decoder[target if form == "target" else source]
            estimate += code[source] @ columns
            if form == "target" or source == target:
                loss += alpha * (code[source] @ jnp.abs(columns).sum(axis=1)).sum()
        loss += jnp.square(x[:, target] - estimate).sum()
    return loss / len(x)


def literal_code(crosscoder, residuals):
    """h as [tokens, layers, features], in float64."""
    (encoder, bias, _), (mean, scale) = jax.device_get(
        (crosscoder.weights, crosscoder.normalisation)
    )
    x = (residuals.astype(np.float64) - mean) / scale[:, None]
    return np.maximum(np.einsum("tld,lcd->tlc", x, encoder, optimize=True) + bias, 0)


def random_weights(rng, layers, features, width, offset):
    """Standard normal inputs give products of unit variance, so `offset` sets the density."""
    encoder, decoder = rng.normal(size=(2, layers, features, width)) / np.sqrt(width)
    bias = offset + 0.1 * rng.normal(size=(layers, features))
    return Weights(*(jnp.asarray(w, jnp.float32) for w in (encoder, bias, decoder)))


def integer_crosscoder(rng, layers, features, width, offset):
    """On small integer residuals its code is exact in float32, ties included."""
    encoder = rng.integers(-2, 3, (layers, features, width))
    bias = offset + rng.integers(-2, 3, (layers, features))
    mean = rng.integers(-1, 2, (layers, width))
    scale = 2.0 ** rng.integers(0, 2, layers)
    weights = Weights(*(jnp.asarray(w, jnp.float32) for w in (encoder, bias, encoder)))
    return Crosscoder(weights, Normalisation(jnp.float32(mean), jnp.float32(scale)))


def identity_normalisation(layers, width):
    return Normalisation(np.zeros((layers, width), np.float32), np.ones(layers, np.float32))


def integer_corpus(rng, layers, width):
    """Several chunks, with gaps in the ids, one-token documents and one longer than a chunk."""
    lengths = np.concatenate([rng.integers(0, 4, 400), [2100, 1], rng.integers(0, 200, 30)])
    documents = np.repeat(np.arange(len(lengths)), lengths)
    return np.float32(rng.integers(-2, 3, (len(documents), layers, width))), documents
