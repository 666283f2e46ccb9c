"""The code h of a batch, as dense arrays or as lists, behind one interface.

The gradient is written once against this interface. Products round their dense operands to the
dtype of the weights, and are summed in float32.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped, UInt32

from latent_jax.crosscoder.dictionary import ReluDictionary, Weights, exact_einsum, running_sum
from latent_kernels import threshold, tuning
from latent_kernels.sparse import Pattern, add_product, sample_product

LikeValues = Shaped[Array, "..."]
"""One item for each activation that a code stores: [L, T, C] if it is dense, [N] if sparse."""


def list_capacity(active: int, rows: int, features: int) -> int | None:
    """Room for `active` entries in `rows` tokens × layers, or None if a dense code is faster.

    Capacities are far apart, because each one is compiled afresh.
    """
    limit = rows * features // tuning.STEP().break_even
    if active > limit:
        return None
    capacity = rows * tuning.STEP().least_room
    while capacity < active:
        capacity *= 4
    return max(1, min(capacity, limit))


class DenseCode(NamedTuple):
    """Every activation, in the dtype of the weights. Tokens that are not `real` have none."""

    values: Float[Array, "L T C"]

    @classmethod
    def encode(
        cls,
        dictionary: ReluDictionary,
        weights: Weights,
        x: Float[Array, "L T d"],
        real: Bool[Array, " T"],
    ) -> "DenseCode":
        values = dictionary.encode(weights, x).astype(weights.encoder.dtype)
        return cls(jnp.where(real[:, None], values, 0))

    def decode(
        self, dictionary: ReluDictionary, decoder: Float[Array, "L C d"]
    ) -> Float[Array, "L T d"]:
        """x̂."""
        return dictionary.decode(decoder, self.values)

    def spread(self, table: Float[Array, "L C"]) -> LikeValues:
        """The item of `table` for each activation."""
        return table[:, None]

    def fired(self) -> Int[Array, "L C"]:
        """The tokens on which each feature is active."""
        return (self.values > 0).sum(axis=1, dtype=jnp.int32)

    def project(
        self, rows: Float[Array, "L T d"], columns: Float[Array, "L C d"], onward: bool
    ) -> LikeValues:
        """rows[l, t] · columns[l, c] for each activation; if `onward`, summed from its layer on."""
        products = exact_einsum("ltd,lcd->ltc", rows, columns).astype(columns.dtype)
        return running_sum(products, reverse=True) if onward else products

    def add_outer(
        self,
        total: Float[Array, "L C d"],
        like_values: LikeValues,
        rows: Float[Array, "L T d"],
        onward: bool,
    ) -> tuple[Float[Array, "L C d"], Float[Array, "L C"]]:
        """Adds Σ_t like_values[l, t, c] rows[l, t]; if `onward`, at later layers too.

        The same sum without `rows` comes second.
        """
        scale = running_sum(like_values) if onward else like_values
        return total + exact_einsum("ltc,ltd->lcd", scale, rows), scale.sum(1, jnp.float32)


class SparseCode(NamedTuple):
    """The active entries, ordered by token. The methods are those of `DenseCode`."""

    values: Float[Array, " N"]
    layers: Int[Array, " N"]
    tokens: Int[Array, " N"]
    by_token: Pattern
    by_feature: Pattern
    feature_order: Int[Array, " N"]

    @classmethod
    def encode(
        cls,
        dictionary: ReluDictionary,
        weights: Weights,
        x: Float[Array, "L T d"],
        bits: UInt32[Array, "L T W"],
        capacity: int,
    ) -> "SparseCode":
        """Lists the set bits, and computes their activations."""
        num_layers, num_features = weights.bias.shape
        layers, tokens, features = threshold.compact(bits, capacity)
        counts = threshold.count_active(bits)
        real = jnp.arange(capacity) < counts.sum()
        features = jnp.where(real, features, num_features)
        by_token = Pattern.from_counts(counts, features)
        products = sample_product(by_token, x.astype(weights.encoder.dtype), weights.encoder)
        values = dictionary.activation(products + weights.bias[layers, features])
        values = jnp.where(real, values, 0)

        # The same entries again, ordered by feature and then by layer, for the gradient's columns.
        keys = jnp.where(real, features * num_layers + layers, weights.bias.size - 1)
        if tuning.STEP().packed_sort:
            order = _stable_argsort(keys, weights.bias.size)
        else:
            order = jnp.argsort(keys, stable=True)
        uses = jnp.zeros(weights.bias.shape, jnp.int32).at[layers, features].add(1, mode="drop")
        by_feature = Pattern.from_counts(uses, tokens[order])
        return cls(values, layers, tokens, by_token, by_feature, order)

    @property
    def features(self) -> Int[Array, " N"]:
        """Each entry's feature. It is C in the unused room at the end."""
        return self.by_token.columns

    def decode(
        self, dictionary: ReluDictionary, decoder: Float[Array, "L C d"]
    ) -> Float[Array, "L T d"]:
        if dictionary.form == "target":
            return add_product(None, self.by_token.cumulative(), self.values, decoder)[0]
        return running_sum(add_product(None, self.by_token, self.values, decoder)[0])

    def spread(self, table: Float[Array, "L C"]) -> LikeValues:
        return table[self.layers, self.features]

    def fired(self) -> Int[Array, "L C"]:
        zeros = jnp.zeros(self.by_feature.starts.shape, jnp.int32)
        active = (self.values > 0).astype(jnp.int32)
        return zeros.at[self.layers, self.features].add(active, mode="drop")

    def project(
        self, rows: Float[Array, "L T d"], columns: Float[Array, "L C d"], onward: bool
    ) -> LikeValues:
        pattern = self.by_token.cumulative() if onward else self.by_token
        return sample_product(pattern, rows, columns)

    def add_outer(
        self,
        total: Float[Array, "L C d"],
        like_values: LikeValues,
        rows: Float[Array, "L T d"],
        onward: bool,
    ) -> tuple[Float[Array, "L C d"], Float[Array, "L C"]]:
        pattern = self.by_feature.cumulative() if onward else self.by_feature
        return add_product(total, pattern, like_values[self.feature_order], rows)


def _stable_argsort(keys: Int[Array, " N"], limit: int) -> Int[Array, " N"]:
    """A radix sort of keys below `limit`, with a digit and a position packed in each word.

    On a CPU, XLA sorts one array of integers five times as fast as keys with a payload.
    """
    position_bits = (len(keys) - 1).bit_length()
    positions = jnp.arange(len(keys), dtype=jnp.uint32)
    order = positions
    for shift in range(0, (limit - 1).bit_length(), 32 - position_bits):
        digits = keys[order].astype(jnp.uint32) >> shift
        packed = jnp.sort(digits << position_bits | positions, stable=False)
        order = order[packed & (2**position_bits - 1)]
    return order.astype(jnp.int32)
