import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from latent_jax.text.packing import pack

sequences = st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=90), min_size=1, max_size=12)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(sequences, st.sampled_from([64, 128]), st.integers(1, 3), st.booleans())
def test_each_token_sees_exactly_the_start_of_its_own_sequence(items, capacity, lanes, share):
    arrays = [np.array(item) for item in items]
    seen = 0
    for chunk in pack(arrays, capacity, lanes, share):
        index = np.arange(len(chunk.tokens))
        lane = len(chunk.tokens) // lanes
        visible = (index <= index[:, None]) & (index[:, None] < index + chunk.reach)
        assert chunk.first == seen
        for slots in chunk.slots:
            assert chunk.tokens[slots].tolist() == items[seen]
            assert chunk.positions[slots].tolist() == list(range(len(slots)))
            assert len(set(slots // lane)) == 1
            for length, slot in enumerate(slots, 1):
                assert np.flatnonzero(visible[slot]).tolist() == slots[:length].tolist()
            seen += 1
        assert set(np.flatnonzero(chunk.real)) == set(np.concatenate(chunk.slots))
    assert seen == len(items)


def test_padding_is_less_than_a_document_for_each_chunk():
    lengths = np.random.default_rng(0).integers(50, 400, 2000)
    *full, _ = pack([np.ones(length, int) for length in lengths], 8192)
    assert all((~chunk.real).sum() < lengths.max() for chunk in full)
    assert np.mean([chunk.real.mean() for chunk in full]) > 0.98


def test_a_shared_prefix_takes_its_slots_once():
    (chunk,) = pack([np.r_[np.arange(50), tail] for tail in range(10)], 512, share_prefixes=True)
    assert chunk.real.sum() == 50 + 10
