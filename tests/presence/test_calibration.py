"""Thresholds, precision and recall of features whose firings are planted."""

import itertools
import types

import jax.numpy as jnp
import numpy as np
import pytest

from latent_jax import presence
from latent_jax.crosscoder.dictionary import Weights
from latent_jax.crosscoder.model import Crosscoder, Normalisation
from latent_jax.oracle.lexical import explain_lexically
from latent_jax.presence.sampling import BANDS, sample_firings
from latent_jax.presence.thresholds import Evidence, fit_threshold

WORDS = np.array([" ant", " bee", " cat", " dog", " elk", " fox"])
DOCUMENTS = 600
LENGTH = 8


def identity(features):
    """A feature's strength is one coordinate of the residuals."""
    weights = Weights(jnp.eye(features)[None], jnp.zeros((1, features)), jnp.eye(features)[None])
    return Crosscoder(weights, Normalisation(jnp.zeros((1, features)), jnp.ones(1)))


def reading(words, strengths):
    documents, positions = np.indices(words.shape).reshape(2, -1)
    activations = np.float32(strengths).reshape(len(documents), 1, -1)
    return presence.Reading(activations, documents, positions, len(words), lambda d: [*words[d]])


def text(seed):
    rng = np.random.default_rng(seed)
    return WORDS[rng.integers(len(WORDS), size=(DOCUMENTS, LENGTH))], rng


def calibrated(readings, oracle=None):
    """Each feature is explained from its top spans in the first text."""
    first = readings[0]
    features = []
    for number, strengths in enumerate(first.activations[:, 0].T):
        top = np.argsort(-strengths, kind="stable")[:30]
        spans = [first.span(row, 4) for row in top]
        row = {"feature": number, "spans": spans, "strengths": strengths[top].tolist()}
        features.append(row | {"description": explain_lexically(spans).description, "passed": True})
    crosscoder = identity(len(features))
    options = {"span_tokens": 4, "precision": 0.9, "seed": 0}
    found = presence.calibrate(crosscoder, features, readings, oracle, **options)
    return presence.verified(features, found, 0.9)


def noisy_ant(words, rng):
    """Strong on most ants, and weak on anything."""
    strong = (words == " ant") & (rng.random(words.shape) < 0.7)
    return np.where(strong, rng.uniform(2, 4, words.shape), rng.uniform(-1, 1.5, words.shape))


def test_the_threshold_lies_where_the_description_stops_holding():
    words, rng = text(0)
    strengths = noisy_ant(words, rng)
    (row,) = calibrated([reading(words, strengths)])
    assert row["passed"] and row["description"] == "Exact pattern: 'ant'"
    assert 1.45 < row["threshold"] < 2.05
    present = strengths > row["threshold"]
    assert row["precision"] == pytest.approx(np.mean(words[present] == " ant"), abs=0.02)
    assert row["recall"] == pytest.approx(np.mean(present[words == " ant"]), abs=0.05)


def test_a_description_that_holds_only_in_the_corpus_does_not_pass():
    """The feature fires after a bee. The corpus always goes on with a cat, and the model never."""
    readings = []
    for seed, following in enumerate([" cat", " dog"]):
        words, rng = text(seed)
        words[:, 0] = " elk"
        words[:, 1::2] = np.where(words[:, 0::2] == " bee", following, " fox")
        after_bee = np.roll(words == " bee", 1, axis=1)
        readings.append(reading(words, after_bee * rng.uniform(2, 4, words.shape)))
    assert calibrated(readings[:1])[0]["passed"]
    assert not calibrated(readings)[0]["passed"]


def test_a_pattern_gives_way_to_a_shorter_one_only_if_that_fits_better():
    words, rng = text(1)
    ant = words == " ant"
    bee_ant = ant & np.roll(words == " bee", 1, axis=1)
    bee_ant[:, 0] = False
    jitter = rng.uniform(1, 1.1, words.shape)
    general, specific = calibrated(
        [reading(words, np.stack([ant + bee_ant, bee_ant], -1) * jitter[..., None])]
    )
    assert general["description"] == "Exact pattern: 'ant'"
    assert specific["description"] == "Exact pattern: 'bee ant'"
    assert general["recall"] > 0.9
    assert specific["recall"] > 0.8  # The spans that made its description are not counted.


def test_an_oracle_reads_spans_of_every_strength_and_no_answer_passes_nothing():
    words, rng = text(2)
    planted = [reading(words, noisy_ant(words, rng))]
    shown = []

    def match(items):
        shown.extend(spans for _, spans in items)
        return [[span[-1] == " ant" for span in spans] for _, spans in items]

    oracle = types.SimpleNamespace(match=match, require_finished=lambda _: None)
    (row,) = calibrated(planted, oracle)
    assert row["passed"] and row["precision"] > 0.9 and 1.2 < row["threshold"] < 2.2
    assert len(shown) == 2 and all(20 < len(spans) <= 32 for spans in shown)
    assert not set(map(tuple, shown[0])) <= set(map(tuple, shown[1]))
    oracle.match = lambda items: [None] * len(items)
    assert not calibrated(planted, oracle)[0]["passed"]


def test_features_with_one_description_are_counted_as_the_best_of_them():
    words, rng = text(3)
    ant = (words == " ant") * rng.uniform(1, 2, words.shape)
    rare = rng.random(words.shape) < 0.3
    strengths = np.stack([ant * rare, ant * ~rare, (words == " dog") * 1.0], -1)
    planted = reading(words, strengths)
    table = calibrated([planted])
    assert [row["counted_as"] for row in table] == [1, 1, 2]
    concepts = presence.Concepts(table)
    first = presence.first_positions(identity(3), planted, concepts.thresholds)
    earliest = LENGTH - concepts.merge(np.maximum(LENGTH - first, 0))
    expected = [[*own, " ant"].index(" ant") for own in words]
    assert earliest[:, 0].tolist() == expected


def test_the_sample_counts_every_firing_and_names_a_true_one():
    words, rng = text(4)
    strengths = np.float32(noisy_ant(words, rng)).ravel()
    planted = reading(words, strengths)
    sample = sample_firings(identity(1), [planted, planted], np.array([4.0]), 6, seed=0)
    for group, band in itertools.product(range(6), range(BANDS)):
        inside = (strengths > 0) & (strengths // 0.5 == band) & (planted.documents % 6 == group)
        assert sample.counts[0, group, band] == 2 * inside.sum()
        if inside.any():
            row = sample.rows[0, group, band] % len(strengths)
            assert inside[row] and sample.strengths[0, group, band] == strengths[row]


@pytest.mark.parametrize("seed", range(10))
def test_no_other_threshold_gains_more(seed):
    rng = np.random.default_rng(seed)
    strengths = rng.integers(1, 9, 30).astype(float)
    evidence = Evidence(strengths, rng.integers(1, 5, 30), rng.random(30) < strengths / 7)

    def gain(threshold):
        return (evidence.weights * (evidence.holds - 0.8))[strengths > threshold].sum()

    found = fit_threshold(evidence, 0.8)
    assert gain(9 if found is None else found) == pytest.approx(max(map(gain, range(10))))


def test_a_conclusion_restates_a_premise_if_they_share_a_word_that_is_not_filler():
    texts = [
        "'is tall'",
        "'Tall people'",
        "'is wise'",
        "'('",
        "'f('",
        *(f"'is w{i}'" for i in range(8)),
    ]
    rows = [
        {"feature": i, "counted_as": i, "passed": True, "threshold": 1.0}
        | {"description": f"Exact pattern: {own}"}
        for i, own in enumerate(texts)
    ]
    concepts = presence.Concepts(rows)
    assert np.flatnonzero(concepts.restating([0])).tolist() == [0, 1]
    assert np.flatnonzero(concepts.restating([2, 3])).tolist() == [2, 3]
    assert np.flatnonzero(concepts.restating([4])).tolist() == [3, 4]
