"""The stream: packing, layer streaming, hooks, dtypes and meshes change nothing but rounding."""

import dataclasses
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import latent_jax as lj
from latent_jax.models import LanguageModel
from latent_jax.models.attention import Layout
from latent_jax.models.finite import FiniteCheck
from latent_jax.models.tensors import Tensor
from latent_jax.text.packing import pack
from latent_kernels import attention, tuning
from latent_kernels.attention import xla
from tests.models.make_references import REFERENCES, TINY_IDS
from tests.models.test_parity import worst_error


def tiny(name="gemma2", **options):
    return lj.load_model(REFERENCES / name, **options)


def documents(seed, count):
    rng = np.random.default_rng(seed)
    return [rng.integers(0, 96, rng.integers(1, 150)) for _ in range(count)]


def by_document(model, chunks):
    layers = [(c, np.stack([h for _, h in model.stream(c)])) for c in chunks]
    assert all(np.isfinite(h).all() for _, h in layers)
    return [h[:, slots] for chunk, h in layers for slots in chunk.slots]


def alone(model, ids):
    """Later tokens change nothing, so one compiled length serves every document."""
    return np.asarray(model.residuals(np.resize(ids, 150)))[:, : len(ids)]


@pytest.mark.parametrize("name", ["gemma2", "gpt2"])
def test_packed_documents_do_not_see_each_other(name):
    model = tiny(name)
    docs = documents(0, 40)
    for ids, packed in zip(
        docs, by_document(model, pack(docs, 1024, model.forward.lanes)), strict=True
    ):
        assert worst_error(packed, alone(model, ids)) < 1e-5


def test_threads_that_share_a_long_document_give_the_same_stream_and_keys():
    model = tiny()
    chunk = next(pack([TINY_IDS, TINY_IDS[:9]], 192, model.forward.lanes))
    streams = []
    for length in 2048, 8:
        tuned = model.forward.tuned._replace(long_document=length, step_tokens=32)
        model.forward = dataclasses.replace(model.forward, tuned=tuned)
        streams.append(jax.tree.leaves(list(model.stream_with_cache(chunk))))
    for alone, shared in zip(*streams, strict=True):
        np.testing.assert_allclose(shared, alone, atol=1e-4)


@pytest.mark.parametrize("fuses", [False, True])
def test_a_block_as_a_gpu_runs_it_gives_the_same_stream_and_keys(fuses, monkeypatch):
    """The kernel has its own tests. Here its formula stands in for it."""

    def last_block():
        model = tiny()
        (chunk,) = model.pack([TINY_IDS])
        *_, (_, h, (keys, values)) = model.stream_with_cache(chunk)
        return h[: len(TINY_IDS)], keys[:, : len(TINY_IDS)], values[:, : len(TINY_IDS)]

    expected = last_block()
    monkeypatch.setenv("LATENT_JAX_TUNING", "gpu")
    if fuses:  # A tuning of its own, so that it is compiled anew.
        monkeypatch.setitem(
            tuning.MODEL_PASS.values, "gpu", tuning.MODEL_PASS()._replace(few_rows=1)
        )
        monkeypatch.setattr(attention, "can_fuse", lambda *_: True)
        monkeypatch.setattr(attention, "attention", xla.attention)
    for found, wanted in zip(last_block(), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-3)


def test_a_chunk_of_other_lanes_is_refused():
    with pytest.raises(lj.InputError, match="packed for other devices"):
        list(tiny().stream(next(pack(documents(0, 3), 512, lanes=3))))


def test_streamed_layers_give_the_same_stream_and_keep_no_weights():
    streamed = tiny(stream_layers=True)
    np.testing.assert_array_equal(streamed.residuals(TINY_IDS), tiny().residuals(TINY_IDS))
    before = len(jax.live_arrays())
    fresh = tiny(stream_layers=True)
    fresh.residuals(TINY_IDS)
    assert len(jax.live_arrays()) <= before + 1  # The embedding.


def test_layers_stream_only_when_they_do_not_fit(monkeypatch):
    assert not tiny().weights.streamed
    monkeypatch.setattr("latent_jax.devices.device_memory", lambda: 50_000)
    assert tiny().weights.streamed


def test_a_stream_stops_early_without_reading_later_blocks_and_resumes():
    model = tiny()
    expected = tiny().residuals(TINY_IDS)
    (chunk,) = model.pack([TINY_IDS])
    tensors = model.checkpoint.tensors
    unreadable = jax.tree.map(lambda t: Tensor(t.shape, pytest.fail), tensors.blocks[2])
    tensors = dataclasses.replace(tensors, blocks=[*tensors.blocks[:2], unreadable])
    short = LanguageModel(dataclasses.replace(model.checkpoint, tensors=tensors), model.dtype)
    *_, last = short.stream(chunk, stop=2)
    ((layer, h),) = model.stream(chunk, resume=last)
    assert layer == 3
    np.testing.assert_array_equal(h[: len(TINY_IDS)], expected[3])


def test_an_edit_takes_over_from_its_layer():
    model = tiny()
    other = TINY_IDS[::-1]
    donor = model.residuals(other)

    def transplant(layer, h):
        return donor[1] if layer == 1 else h

    edited = model.residuals(TINY_IDS, transplant)
    np.testing.assert_array_equal(edited[0], model.residuals(TINY_IDS)[0])
    np.testing.assert_array_equal(edited[1:], donor[1:])
    np.testing.assert_array_equal(model.logits(TINY_IDS, transplant), model.logits(other))


def test_non_finite_activations_name_their_layer():
    with pytest.raises(lj.InputError, match="non-finite activations at layer 2"):
        tiny().residuals(TINY_IDS, lambda layer, h: h * jnp.inf if layer == 2 else h)


def test_a_caller_can_put_off_the_check_of_non_finite_activations():
    model = tiny()
    check = FiniteCheck(model.name)
    (chunk,) = model.pack([TINY_IDS])
    stream = model.stream(chunk, edit=lambda layer, h: h / (layer - 1), check=check)
    assert len(list(stream)) == 4
    with pytest.raises(lj.InputError, match="non-finite activations at layer 1"):
        check.confirm()


def test_likelihoods_of_a_prefix_tree_equal_those_of_each_text_alone():
    model = tiny()
    prompts = [TINY_IDS[:100], TINY_IDS[:70], np.r_[TINY_IDS[:90], 4, 5], TINY_IDS[3:4]]
    continuations = [[9, 8, 7], [9], [5, 6], [9, 8, 1]]
    expected = np.zeros((4, 4))
    for (i, j), _ in np.ndenumerate(expected):
        ids = np.r_[prompts[i], continuations[j]]
        table = np.asarray(jax.nn.log_softmax(model.logits(np.resize(ids, 150))))
        expected[i, j] = sum(table[t - 1, ids[t]] for t in range(len(prompts[i]), len(ids)))
    np.testing.assert_allclose(model.log_likelihoods(prompts, continuations), expected, rtol=1e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [("bfloat16", 0.05), ("float16", 0.01)])
def test_half_precision_survives_scores_beyond_float16(dtype, tolerance):
    """A bias on the slowest rotary coordinates adds about 90,000 to every score, as in Qwen2."""
    checkpoint = tiny("qwen2").checkpoint
    for name in ("query", "key"):
        bias = checkpoint.tensors.blocks[0][name]["bias"]
        values = np.where(np.arange(bias.shape[0]) % 6 == 5, 470, bias.read()).astype(np.float32)
        checkpoint.tensors.blocks[0][name]["bias"] = Tensor(bias.shape, values.copy)
    exact, half = (
        LanguageModel(checkpoint, jnp.dtype(d)).residuals(TINY_IDS[:20]) for d in ("float32", dtype)
    )
    assert (
        np.median(np.linalg.norm(half - exact, axis=-1) / np.linalg.norm(exact, axis=-1))
        < tolerance
    )


def test_gemma_rounds_its_embedding_scale_to_the_dtype():
    exact, rounded = (tiny(dtype=d).residuals(TINY_IDS)[0] for d in ("float32", "bfloat16"))
    np.testing.assert_allclose(rounded, exact * 4.90625 / 24**0.5, rtol=1e-6)


def test_attention_memory_is_linear_in_the_length_of_a_document():
    model = tiny()
    (params,) = model.weights.blocks(0, 1)

    def scratch_bytes(length):
        index = jax.ShapeDtypeStruct((length,), jnp.int32)
        h = jax.ShapeDtypeStruct((length, 24), jnp.float32)
        layout = Layout(index, index, 1 << 20)
        compiled = (
            type(model.forward)._block.lower(model.forward, params, h, layout, False, 0).compile()
        )
        return compiled.memory_analysis().temp_size_in_bytes

    assert scratch_bytes(65_536) <= 8 * scratch_bytes(8192)


@pytest.mark.parametrize("ids", [[], [[1, 2]], [1.5], [96], [-1], [1] * 513])
def test_ids_that_the_model_cannot_read_are_refused(ids):
    with pytest.raises(lj.InputError, match="token"):
        tiny().residuals(ids)


def outputs(model):
    docs = documents(1, 12)
    residuals = np.concatenate(by_document(model, model.pack(docs)), axis=1)
    return residuals, model.generate(docs[:3], 4, stop_ids=())


def test_eight_devices_agree_with_one(tmp_path):
    script = f"""
import jax, pickle, pathlib
from tests.models.test_model import outputs, tiny
results = []
for name, shards in [("gemma2", 1), ("gpt2", 4), ("qwen3_moe", 2)]:
    model = tiny(name, model_shards=shards)
    assert dict(model.mesh.shape) == dict(data=8 // shards, model=shards)
    (block,) = model.weights.blocks(0, 1)
    query = block["query"]["weight"]
    assert query.addressable_shards[0].data.size * shards == query.size
    results.append((name, *outputs(model)))
pathlib.Path({str(tmp_path / "results")!r}).write_bytes(pickle.dumps(results))
"""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "8", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    for name, residuals, texts in np.load(tmp_path / "results", allow_pickle=True):
        expected_residuals, expected_texts = outputs(tiny(name))
        assert worst_error(residuals, expected_residuals) < 1e-5
        assert texts == expected_texts
