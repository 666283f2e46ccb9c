"""The programs of a step, lowered from shapes alone."""

import jax
import jax.numpy as jnp

from latent_jax.crosscoder import step
from latent_jax.crosscoder.code import list_capacity


def lowered_parts(stepper):
    """For a stepper in bfloat16, on a mesh with one data shard."""
    state = stepper.state_shapes
    gradient = stepper.zero_gradient.eval_shape(state.weights)
    tables, partial, sums = stepper._begin.eval_shape(gradient, state.weights)
    tables = step._Tables(*tables)
    layers, features, width = gradient.encoder.shape
    residuals = jax.ShapeDtypeStruct((stepper._tokens, layers, width), jnp.bfloat16)
    inputs = stepper._normalisation, step._MicroBatch(residuals, 1)
    bits, _ = stepper._screen.eval_shape(tables.weights, *inputs)
    adding = partial, sums, tables, *inputs, bits, 0.1
    capacity = list_capacity(1, stepper._tokens * layers, features)
    return {
        "begin": stepper._begin.lower(gradient, state.weights),
        "screen": stepper._screen.lower(tables.weights, *inputs),
        "sparse": stepper._adder(capacity).lower(*adding),
        "dense": stepper._adder(None).lower(*adding),
        "pull": stepper._add_pull.lower(*partial, state.weights.decoder, 0.1),
        "update": stepper.update.lower(state, gradient),
    }
