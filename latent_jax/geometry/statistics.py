"""What one pass through the model keeps of a layer: enough for Ω and the spectra.

It stays on the device, where a chunk is added with no wait for the host.
"""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Sharding
from jaxtyping import Array, Bool, Float, Int

from latent_jax.geometry.gram import Gram, gram
from latent_jax.geometry.moments import Moments, measure
from latent_jax.geometry.order import omega
from latent_kernels import tuning

TOKEN_SETS = ("all", "ordinary")
OMEGA_BINS = 200


class _Tally(NamedTuple):
    """What takes 64 bits. The axis `sets` follows `TOKEN_SETS`.

    Attributes:
        sinks: Their norms differ a hundredfold, which squared is more than float32 can hold apart.
        omega_histogram: Tokens in equal bins of Ω on [0, 1].
        omega_sums: For each document, Σ 1, Σ Ω and Σ Ω². Zero vectors have no Ω and are left out.
    """

    sinks: Moments
    tokens: Int[Array, "sets"]
    omega_histogram: Int[Array, "sets bins"]
    omega_sums: Float[Array, "sets documents 3"]


class _Extract(NamedTuple):
    """The little of a chunk that a `_Tally` needs. `sinks` has room for more rows than it fills."""

    sinks: Float[Array, "room d"]
    filled: Bool[Array, "room"]
    members: Bool[Array, "sets t"]
    omegas: Float[Array, "t"]
    documents: Int[Array, "t"]


class LayerStatistics(NamedTuple):
    """The moments of the ordinary tokens in float32, and everything else in 64 bits."""

    ordinary: Moments
    tally: _Tally

    @classmethod
    def empty(cls, width: int, documents: int, sharding: Sharding) -> "LayerStatistics":
        with jax.enable_x64(), jax.default_device(_host_if_needed()):
            tally = _no_tally(width, documents)
        return cls(_no_moments(width, jnp.float32), tally)._placed(sharding)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], sharding: Sharding) -> "LayerStatistics":
        """The inverse of `arrays`."""
        ordinary = Moments(np.float32(arrays["count"]), arrays["mean"], arrays["scatter"])  # type: ignore[arg-type]
        sinks = Moments(np.float64(arrays["sinks"]), arrays["sink_mean"], arrays["sink_scatter"])  # type: ignore[arg-type]
        tally = _Tally(sinks, arrays["tokens"], arrays["omega_histogram"], arrays["omega_sums"])
        return cls(ordinary, tally)._placed(sharding)

    def arrays(self) -> dict[str, Any]:
        return vars(self.ordinary) | {
            "sinks": self.tally.sinks.count,
            "sink_mean": self.tally.sinks.mean,
            "sink_scatter": self.tally.sinks.scatter,
            "tokens": self.tally.tokens,
            "omega_histogram": self.tally.omega_histogram,
            "omega_sums": self.tally.omega_sums,
        }

    def add(
        self,
        h: Float[Array, "t d"],
        ordinary: Bool[Array, "t"],
        documents: Int[Array, "t"],
        room: int,
        gram: Gram,
    ) -> tuple["LayerStatistics", Int[Array, ""]]:
        """Uses these statistics up, and returns them with a chunk added, and its number of sinks.

        Args:
            documents: Negative for padding.
            room: For sinks. A chunk that has more adds nothing, and must be given again.
            gram: How the ordinary tokens are multiplied.
        """
        extract, ordinary, sinks = _extract(h, ordinary, documents, room)
        moments = _add_moments(self.ordinary, h, ordinary, gram)
        with jax.enable_x64():
            tally = _add_extract(self.tally, _to_64_bit_device(extract))
        return LayerStatistics(moments, tally), sinks

    def tokens(self, token_set: str) -> int:
        return int(np.asarray(self.tally.tokens)[TOKEN_SETS.index(token_set)])

    def omega_histogram(self, token_set: str) -> Int[np.ndarray, "bins"]:
        return np.array(self.tally.omega_histogram)[TOKEN_SETS.index(token_set)]

    def omega_sums(self, token_set: str) -> Float[np.ndarray, "documents 3"]:
        return np.array(self.tally.omega_sums)[TOKEN_SETS.index(token_set)]

    def covariances(self) -> dict[str, Float[Array, "d d"]]:
        """Each set's unbiased covariance, in float64. It is zero for fewer than two tokens."""
        with jax.enable_x64():
            return _covariances(_to_64_bit_device(self.ordinary), self.tally)

    def omega_mean_and_variance(self, token_set: str) -> tuple[float | None, float | None]:
        """m(γ) and χ(γ) (Eq. 8), or None for a set without tokens."""
        count, total, squares = self.omega_sums(token_set).sum(0)
        if not count:
            return None, None
        mean = total / count
        variance = squares / count - mean**2
        return float(mean), max(float(variance), 0.0)

    def _placed(self, sharding: Sharding) -> "LayerStatistics":
        with jax.enable_x64():
            tally = jax.device_put(self.tally, _host_if_needed() or sharding)
        return LayerStatistics(jax.device_put(self.ordinary, sharding), tally)


def statistics_bytes(width: int, documents: int) -> int:
    """About what a `LayerStatistics` takes."""
    return (4 + 8) * width**2 + 8 * 3 * len(TOKEN_SETS) * documents


def _host_if_needed() -> Any:
    """The host's CPU, where the device has no float64."""
    return None if tuning.GEOMETRY().float64 else jax.local_devices(backend="cpu")[0]


def _to_64_bit_device[Arrays](arrays: Arrays) -> Arrays:
    host = _host_if_needed()
    return jax.device_put(arrays, host) if host else arrays


@functools.partial(jax.jit, static_argnums=(0, 1))
def _no_moments(width: int, dtype: jax.typing.DTypeLike) -> Moments:
    return Moments(jnp.zeros((), dtype), jnp.zeros(width, dtype), jnp.zeros((width, width), dtype))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _no_tally(width: int, documents: int) -> _Tally:
    sets = len(TOKEN_SETS)
    return _Tally(
        _no_moments(width, jnp.float64),
        jnp.zeros(sets, jnp.int64),
        jnp.zeros((sets, OMEGA_BINS), jnp.int64),
        jnp.zeros((sets, documents, 3), jnp.float64),
    )


@functools.partial(jax.jit, static_argnums=3)
def _extract(
    h: Float[Array, "t d"], ordinary: Bool[Array, "t"], documents: Int[Array, "t"], room: int
) -> tuple[_Extract, Bool[Array, "t"], Int[Array, ""]]:
    """Also the ordinary tokens that are to be added, and the number of sinks."""
    real = documents >= 0
    so_far = jnp.cumsum(real & ~ordinary)
    sinks = so_far[-1]
    fits = sinks <= room
    ranks = jnp.arange(room)
    rows = jnp.searchsorted(so_far, ranks + 1, method="compare_all")
    members = jnp.stack([real, ordinary]) & fits
    gathered = jnp.take(h, rows, axis=0, mode="clip")
    extract = _Extract(gathered, (ranks < sinks) & fits, members, omega(h), documents)
    return extract, ordinary & fits, sinks


@functools.partial(jax.jit, static_argnums=3, donate_argnums=0)
def _add_moments(
    moments: Moments, h: Float[Array, "t d"], keep: Bool[Array, "t"], gram: Gram
) -> Moments:
    return moments + measure(h, keep, gram)


@functools.partial(jax.jit, donate_argnums=0)
def _add_extract(tally: _Tally, extract: _Extract) -> _Tally:
    defined = ~jnp.isnan(extract.omegas)
    omegas = jnp.where(defined, extract.omegas, 0).astype(jnp.float64)
    counted = extract.members & defined
    bins = (omegas * OMEGA_BINS).astype(int)
    powers = jnp.stack([jnp.ones_like(omegas), omegas, jnp.square(omegas)], axis=-1)
    return _Tally(
        tally.sinks + measure(extract.sinks.astype(jnp.float64), extract.filled, gram),
        tally.tokens + extract.members.sum(1),
        tally.omega_histogram.at[:, bins].add(counted),
        tally.omega_sums.at[:, extract.documents].add(counted[..., None] * powers),
    )


@jax.jit
def _covariances(ordinary: Moments, tally: _Tally) -> dict[str, Float[Array, "d d"]]:
    all_tokens, ordinary_tokens = tally.tokens
    exact = Moments(ordinary_tokens, ordinary.mean.astype(float), ordinary.scatter.astype(float))
    return {
        "all": (exact + tally.sinks).scatter / jnp.maximum(all_tokens - 1, 1),
        "ordinary": exact.scatter / jnp.maximum(ordinary_tokens - 1, 1),
    }
