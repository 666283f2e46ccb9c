"""What one pass through the model keeps of a layer: enough for Ω and the spectra, and mergeable."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from latent_jax.devices import on_cpu
from latent_jax.geometry.moments import Moments
from latent_jax.geometry.order import omega

TOKEN_SETS = ("all", "ordinary")
OMEGA_BINS = 200


@dataclasses.dataclass(frozen=True)
class LayerStatistics:
    """The statistics of disjoint chunks add. The axis `sets` follows `TOKEN_SETS`.

    Attributes:
        count, mean, scatter: The `Moments` of the ordinary tokens.
        sinks: The number of sinks.
        sink_factor: A matrix with the same Gram matrix as the rows [1, h] of the sinks. Their
            norms differ a hundredfold, which squared is more than float32 can hold apart.
        omega_histogram: Tokens in equal bins of Ω on [0, 1].
        omega_sums: For each document, Σ 1, Σ Ω and Σ Ω². Zero vectors have no Ω and are left out.
    """

    count: int
    mean: Float[Array, "d"]
    scatter: Float[Array, "d d"]
    sinks: int
    sink_factor: Float[np.ndarray, "rows d+1"]
    omega_histogram: Int[np.ndarray, "sets bins"]
    omega_sums: Float[np.ndarray, "sets documents 3"]

    @classmethod
    def of(
        cls,
        h: Float[Array, "t d"],
        ordinary: Bool[np.ndarray, "t"],
        documents: Int[np.ndarray, "t"],
        num_documents: int,
    ) -> "LayerStatistics":
        """Measures a chunk. Rows whose document is negative are padding."""
        omegas = _omega_or_nan(h)
        moments = Moments.of(h, ordinary)
        sinks = take_rows(h, np.flatnonzero((documents >= 0) & ~ordinary))
        values = np.asarray(omegas, np.float64)
        histograms = []
        sums = []
        for keep in (documents >= 0, ordinary):
            keep = keep & ~np.isnan(values)
            bins = (values[keep] * OMEGA_BINS).astype(int)
            histograms.append(np.bincount(bins, minlength=OMEGA_BINS))
            powers = (values[keep] ** power for power in range(3))
            sums.append([np.bincount(documents[keep], terms, num_documents) for terms in powers])
        return cls(
            count=moments.count,
            mean=moments.mean,
            scatter=moments.scatter,
            sinks=len(sinks),
            sink_factor=np.insert(sinks, 0, 1, axis=1),
            omega_histogram=np.array(histograms),
            omega_sums=np.array(sums, float).swapaxes(1, 2),
        )

    def __add__(self, other: "LayerStatistics") -> "LayerStatistics":
        factor = np.concatenate([self.sink_factor, other.sink_factor])
        if len(factor) > 2 * factor.shape[1]:
            factor = np.asarray(np.linalg.qr(factor, mode="r"))  # It works in float64 inside.
        moments = self._moments() + other._moments()
        return LayerStatistics(
            count=moments.count,
            mean=moments.mean,
            scatter=moments.scatter,
            sinks=self.sinks + other.sinks,
            sink_factor=factor,
            omega_histogram=self.omega_histogram + other.omega_histogram,
            omega_sums=self.omega_sums + other.omega_sums,
        )

    def tokens(self, token_set: str) -> int:
        if token_set == "all":
            return int(self.count + self.sinks)
        return int(self.count)

    def covariance(self, token_set: str) -> Float[np.ndarray, "d d"]:
        """The unbiased covariance, in float64. It is zero for fewer than two tokens."""
        scatter = np.array(self.scatter, np.float64)
        tokens = self.tokens(token_set)
        if tokens < 2:
            return np.zeros_like(scatter)
        if token_set == "all" and self.sinks:
            factor = self.sink_factor.astype(np.float64)
            ones = factor[:, 0]
            centred = factor[:, 1:] - factor[:, :1] * np.asarray(self.mean)
            total = ones @ centred
            scatter += centred.T @ centred
            scatter -= np.outer(total, total / tokens)
        return scatter / (tokens - 1)

    def omega_mean_and_variance(self, token_set: str) -> tuple[float | None, float | None]:
        """m(γ) and χ(γ) (Eq. 8), or None for a set without tokens."""
        count, total, squares = self.omega_sums[TOKEN_SETS.index(token_set)].sum(0)
        if not count:
            return None, None
        mean = total / count
        variance = squares / count - mean**2
        return float(mean), max(float(variance), 0.0)

    def _moments(self) -> Moments:
        return Moments(int(self.count), self.mean, self.scatter)


def take_rows(h: Float[Array, "t d"], rows: Int[np.ndarray, "n"]) -> Float[np.ndarray, "n d"]:
    """Copies a few rows from the device, through few compiled shapes."""
    if on_cpu():
        return np.asarray(h)[rows]
    padded = np.resize(rows, max(256, 1 << len(rows).bit_length()))
    return np.asarray(jnp.take(h, padded, axis=0))[: len(rows)]


_omega_or_nan = jax.jit(omega)
