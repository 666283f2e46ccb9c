import numpy as np
import pytest

from latent_jax.crosscoder import top_activations, top_spans
from latent_jax.crosscoder.firings import firings
from latent_jax.errors import InputError
from latent_kernels import tuning
from tests.crosscoder.reference import integer_corpus, integer_crosscoder, literal_code


def literal_top(strength, documents, k):
    peaks = {}
    for row in np.flatnonzero(strength):
        if strength[row] > peaks.get(documents[row], (0, 0))[0]:
            peaks[documents[row]] = strength[row], row
    ranked = sorted(peaks.values(), key=lambda peak: (-peak[0], peak[1]))
    return (ranked + [(0, -1)] * k)[:k]


@pytest.fixture(autouse=True)
def blocks_of_64_features(monkeypatch):
    monkeypatch.setitem(tuning.FEEDING.values, "cpu", tuning.FEEDING()._replace(block_features=64))


@pytest.mark.parametrize("offset", [-19, 0], ids=["sparse", "dense"])
def test_firings_are_all_the_strengths_above_their_floors_in_order(offset):
    rng = np.random.default_rng(0)
    crosscoder = integer_crosscoder(rng, 3, 70, 8, offset)
    x, documents = integer_corpus(rng, 3, 8)
    floors = rng.integers(0, 3, 70)
    strengths = literal_code(crosscoder, x).sum(axis=1)
    found = map(np.hstack, zip(*firings(crosscoder, x, documents, floors), strict=True))
    above = strengths > floors
    np.testing.assert_array_equal(list(found), [*np.nonzero(above), strengths[above]])


@pytest.mark.parametrize("offset", [-19, 0], ids=["sparse", "dense"])
def test_top_activations_equal_a_literal_search(offset):
    rng = np.random.default_rng(0)
    crosscoder = integer_crosscoder(rng, 3, 70, 8, offset)
    x, documents = integer_corpus(rng, 3, 8)
    strengths = literal_code(crosscoder, x).sum(axis=1).T
    expected = np.array([literal_top(strength, documents, 12) for strength in strengths])
    values, rows = top_activations(crosscoder, x, documents, 12)
    np.testing.assert_array_equal(values, expected[..., 0])
    np.testing.assert_array_equal(rows, expected[..., 1])
    assert (rows == -1).any() == (offset < 0)


def test_layer_shares_divide_the_code_of_the_first_ten_rows():
    rng = np.random.default_rng(0)
    crosscoder = integer_crosscoder(rng, 3, 70, 8, -19)
    x, documents = integer_corpus(rng, 3, 8)
    _, rows = top_activations(crosscoder, x, documents, 12)
    code = literal_code(crosscoder, x)
    table = top_spans(crosscoder, x, documents, np.zeros(len(x), int), lambda _: ["a"], 1)
    for feature, row in enumerate(table):
        first = rows[feature, :10]
        totals = code[first[first >= 0], :, feature].sum(axis=0)
        np.testing.assert_allclose(np.array(row["layers"]) * totals.sum(), totals)


def test_no_tokens_give_no_spans_and_a_wrong_width_is_refused():
    crosscoder = integer_crosscoder(np.random.default_rng(0), 3, 5, 8, 0)
    values, rows = top_activations(crosscoder, np.zeros((0, 3, 8)), np.zeros(0, int), 2)
    assert (values.tolist(), rows.tolist()) == ([[0, 0]] * 5, [[-1, -1]] * 5)
    with pytest.raises(InputError, match=r"\(3, 8\), not \(3, 9\)"):
        top_activations(crosscoder, np.zeros((1, 3, 9)), [0], 2)
