"""Documents with planted rules, and models that continue their prompts more or less soundly.

A few links between features are strict. Features of one topic occur together, which makes their
rules plausible. A rule with two premises has the stronger label of the two. Base rates span a
factor of 40, and a link's strength and a model's skill are shared by the links of a feature.
"""

import numpy as np
from jaxtyping import Bool, Float, Int

from latent_jax.presence import Concepts
from latent_jax.rules import position_levels

STRICT, PLAUSIBLE, NOISE = range(3)
MIN_SUPPORT = 30
SMOOTHING = 1.0

_TOPICS = 11
_ON_TOPIC = 5  # How many times more often a feature appears in its own topic
_STRICT_SHARE = 0.0016
_SAME_WORD = 4  # So many descriptions share a word, and restate each other.
_STRICT_RESTATEMENTS = 0.06
_WINDOW = 5
_IN_PROMPT = 0.4
_ABSENT = _WINDOW + 1
_LAYERS = 4
_KNOWN = 0.62  # The `half` model follows a link if it knows both features, each with this chance.


class World:
    """One dictionary, its corpus, and three models' own texts.

    Args:
        strength: The range of the chance that a strict link's conclusion follows in the corpus.
        unspoken: The share of strict links that no text ever spells out.

    Attributes:
        classes: For each premise and conclusion, `STRICT`, `PLAUSIBLE` or `NOISE`.
        tables: Levels by layer (`paper`), and by position in the `corpus` and each model's text.
    """

    def __init__(
        self,
        seed: int,
        features: int = 480,
        documents: int = 1200,
        strength: tuple[float, float] = (0.25, 0.8),
        unspoken: float = 0.0,
    ) -> None:
        rng = self._rng = np.random.default_rng(seed)
        self.features = features
        words = np.arange(features) // _SAME_WORD
        self.restates = words[:, None] == words
        self.texts = [f"Exact pattern: 'group{word} item{n}'" for n, word in enumerate(words)]
        topics = rng.integers(_TOPICS, size=features)
        fan_out = rng.gamma(2, 1 / 2, (features, 1))
        chance = np.where(self.restates, _STRICT_RESTATEMENTS, _STRICT_SHARE) * fan_out
        strict = (rng.random(chance.shape) < chance) & ~np.eye(features, dtype=bool)
        related = np.where(topics[:, None] == topics, PLAUSIBLE, NOISE)
        self.classes = np.where(strict, STRICT, related).astype(np.int8)
        self._links = np.argwhere(strict)

        rates = np.exp(rng.uniform(np.log(0.01), np.log(0.4), features))
        on_topic = rng.integers(_TOPICS, size=(documents, 1)) == topics
        topical = np.where(on_topic, _ON_TOPIC, 1) / (1 + (_ON_TOPIC - 1) / _TOPICS)
        topical = np.minimum(rates * topical, 1)
        self._prompts = rng.random(topical.shape) < _IN_PROMPT * topical
        follows = self._by_link(rng.uniform(*strength, (2, features))).mean(axis=0)
        follows *= rng.random(len(follows)) >= unspoken
        wobble = self._by_link(rng.lognormal(-0.02, 0.2, (2, features))).prod(axis=0)
        knows = self._by_link(rng.random((2, features)) < _KNOWN).all(axis=0)
        # The judge's errors on plausible rules hurt most if the unsound model keeps to the topic
        # and the sound one does not.
        self.tables = {
            "corpus": self._write(topical, follows),
            "unsound": self._write(topical, 0 * follows),
            "half": self._write(topical, knows * wobble * follows),
            "sound": self._write(np.broadcast_to(rates, topical.shape), wobble * follows),
        }
        self.present: Bool[np.ndarray, "documents features"] = self.tables["corpus"] > 0
        layers = rng.binomial(_LAYERS - 1, rng.uniform(0.2, 0.8, features), topical.shape)
        self.tables["paper"] = ((1 + layers) * self.present).astype(np.uint8)

    def concepts(self, explained: Int[np.ndarray, " n"]) -> Concepts:
        """Those of some features, given in ascending order."""
        common = {"passed": True, "threshold": 1.0}
        return Concepts(
            [
                common | {"feature": n, "counted_as": n, "description": self.texts[n]}
                for n in explained.tolist()
            ]
        )

    def _by_link(self, values: np.ndarray) -> np.ndarray:
        """The first row's value at each link's premise, and the second's at its conclusion."""
        return np.take_along_axis(values, self._links.T, axis=1)

    def _write(
        self, rates: Float[np.ndarray, "documents features"], follows: Float[np.ndarray, " links"]
    ) -> Int[np.ndarray, "documents features"]:
        rng = self._rng
        appears = rng.random(rates.shape) < (1 - _IN_PROMPT) * rates
        unprompted = np.where(appears, rng.integers(1, _WINDOW, size=rates.shape), _ABSENT)
        causes = np.where(self._prompts, 0, unprompted)
        first = causes.copy()
        for (premise, conclusion), chance in zip(self._links, follows, strict=True):
            drawn = np.where(rng.random(len(first)) < chance, causes[:, premise] + 1, _ABSENT)
            first[:, conclusion] = np.minimum(first[:, conclusion], drawn)
        return position_levels(first, np.ones(len(first), int), _WINDOW)
