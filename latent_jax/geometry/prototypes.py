"""The prototype mixture h = c_Z + ε (Hypothesis 2, Theorem 6.3)."""

import dataclasses

import numpy as np
import scipy
from jaxtyping import ArrayLike, Bool, Float, Int
from scipy import special

from latent_jax.errors import InputError, UndefinedResult
from latent_jax.geometry.random_matrix import fit_marchenko_pastur
from latent_jax.geometry.samples import (
    Sample,
    centred,
    checked,
    held_out,
    principal_axes,
    sample_spectrum,
    total_variance,
)
from latent_jax.geometry.spectrum import participation_ratio

MIN_TOKENS = 128
MAX_CLUSTERS = 16

_WARD_TOKENS = 2048
_SILHOUETTE_MARGIN = 0.05


@dataclasses.dataclass(frozen=True)
class Clusters:
    """Prototypes, with their held-out silhouette and that of a Gaussian cloud cut as finely."""

    centres: Float[np.ndarray, "k d"]
    silhouette: float
    null_silhouette: float


def nearest(x: Sample, centres: Float[np.ndarray, "k d"]) -> Int[np.ndarray, "n"]:
    """Each token's nearest centre."""
    return (np.square(centres).sum(1) - 2 * x @ centres.T).argmin(1)


def find_clusters(
    x: Sample, test: Bool[np.ndarray, "n"], max_clusters: int = MAX_CLUSTERS, seed: int = 0
) -> Clusters:
    """Ward's clustering of the training tokens, in their principal subspace.

    k is the one whose silhouette on the `test` tokens most exceeds that of a Gaussian cloud with
    the same covariance. It is 1 if none does by 0.05. The spectrum has no say in it.
    """
    if max_clusters < 2:
        raise InputError(f"max_clusters must be 2 or more, not {max_clusters}")
    training_tokens = (~test).sum()
    if training_tokens < 2 * max_clusters:
        raise UndefinedResult(
            f"{max_clusters} clusters need {2 * max_clusters} training tokens or more, "
            f"not {training_tokens}"
        )
    rng = np.random.default_rng(seed)
    mean = x[~test].mean(0)
    axes = principal_axes(x[~test], 2 * max_clusters)
    scores = ((x - mean) @ axes).astype(np.float64)
    training = scores[rng.permutation(np.flatnonzero(~test))[:_WARD_TOKENS]]
    centres, own = _cuts(training, scores[test], max_clusters)

    def gaussian_like(part: Sample) -> Sample:
        return rng.standard_normal(part.shape) * part.std(0)

    # Axes overstate the variance of the tokens that chose them, so each half keeps its own.
    _, null = _cuts(gaussian_like(training), gaussian_like(scores[test]), max_clusters)

    best = int((own - null).argmax())
    clustered = own[best] - null[best] > _SILHOUETTE_MARGIN
    found = centres[best] if clustered else np.zeros_like(scores[:1])
    return Clusters((mean + found @ axes.T).astype(x.dtype), float(own[best]), float(null[best]))


def _cuts(
    train: Sample, test: Sample, most: int
) -> tuple[list[Float[np.ndarray, "k d"]], Float[np.ndarray, "most-1"]]:
    """The centres for each k from 2, and the mean of 1 - nearest / second nearest distance."""
    tree = scipy.cluster.hierarchy.ward(train)
    centres = []
    silhouettes = []
    for k in range(2, most + 1):
        labels = scipy.cluster.hierarchy.fcluster(tree, k, "maxclust")
        for _ in range(3):  # Lloyd's steps mend Ward's early mistakes.
            means = _means(train, labels)
            labels = nearest(train, means)
        ranked = np.sort(scipy.spatial.distance.cdist(test, means), axis=1)
        centres.append(means)
        if len(means) > 1:
            silhouettes.append(1 - (ranked[:, 0] / ranked[:, 1]).mean())
        else:
            silhouettes.append(0.0)
    return centres, np.array(silhouettes)


def _means(x: Sample, labels: Int[np.ndarray, "n"]) -> Float[np.ndarray, "k d"]:
    members = (np.unique(labels)[:, None] == labels).astype(x.dtype)
    return members @ x / members.sum(1, keepdims=True)


def sphericity(spectrum: Float[np.ndarray, "d"], freedom: int) -> tuple[float, float]:
    """d / d_PR - 1 less its value for white noise, and its p-value (John's test, for any d / n)."""
    d = len(spectrum)
    excess = d / participation_ratio(spectrum) - 1 - (d + 1) / freedom
    return excess, float(special.ndtr(-freedom * excess / 2))


@dataclasses.dataclass(frozen=True)
class PrototypeMixture:
    """How far one layer is k prototypes plus isotropic noise.

    Attributes:
        k: The number of clusters. 1 means that there are none.
        shares: pᵢ.
        silhouette: On held-out tokens, for the best k above 1.
        null_silhouette: The same for a Gaussian cloud.
        explained: The share of Tr C that lies between the prototypes.
        spikes: In the sample's spectrum. Theorem 6.3 allows k - 1.
        noise_spikes: In the spectrum of ε. The hypothesis allows none.
        noise_variance: σ².
        anisotropy: The squared coefficient of variation of Cov ε's eigenvalues. 0 if isotropic.
        isotropy_p_value: For Gaussian noise.
        consistent: Whether k > 1, spikes ≤ k - 1 and isotropy is not rejected at 1%.
        labels: Each token's cluster.
    """

    k: int
    shares: Float[np.ndarray, "k"]
    silhouette: float
    null_silhouette: float
    explained: float
    spikes: int
    noise_spikes: int
    noise_variance: float
    anisotropy: float
    isotropy_p_value: float
    consistent: bool
    labels: Int[np.ndarray, "n"]


def prototype_mixture(
    h: Float[ArrayLike, "n d"],
    documents: Int[ArrayLike, "n"] | None = None,
    max_clusters: int = MAX_CLUSTERS,
    seed: int = 0,
) -> PrototypeMixture:
    """Clusters the tokens, counts spikes, and tests what the prototypes leave for isotropy."""
    x = centred(checked(h, "the prototype mixture", MIN_TOKENS))
    spikes = fit_marchenko_pastur(sample_spectrum(x), len(x)).spikes
    clusters = find_clusters(x, held_out(documents, len(x), seed), max_clusters, seed)
    classes = nearest(x, clusters.centres)
    _, labels, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    k = len(sizes)
    noise = x - _means(x, labels)[labels]
    spectrum = sample_spectrum(noise) * (len(x) - 1) / (len(x) - k)
    anisotropy, p_value = sphericity(spectrum, len(x) - k)
    return PrototypeMixture(
        k=k,
        shares=sizes / len(x),
        silhouette=clusters.silhouette,
        null_silhouette=clusters.null_silhouette,
        explained=max(1 - total_variance(noise) / total_variance(x), 0.0),
        spikes=spikes,
        noise_spikes=fit_marchenko_pastur(spectrum, len(x) - k + 1).spikes,
        noise_variance=float(spectrum.mean()),
        anisotropy=anisotropy,
        isotropy_p_value=p_value,
        consistent=k > 1 and spikes <= k - 1 and p_value > 0.01,
        labels=labels,
    )
