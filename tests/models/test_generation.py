import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

import latent_jax as lj
from latent_jax.models import cache_bytes, kv_cache
from latent_jax.models.sampling import Sampler
from latent_kernels import tuning
from tests.models import make_references as references
from tests.models.folders import save_model, tiny_tensors
from tests.models.make_references import REFERENCES, TINY_IDS

PROMPTS = [TINY_IDS[:60], TINY_IDS[:3], np.r_[TINY_IDS[:40], 7, 9], TINY_IDS[:60], TINY_IDS[5:6]]


def tiny(name, **options):
    return lj.load_model(REFERENCES / name, **options)


def tune(monkeypatch, **values):
    monkeypatch.setitem(tuning.DECODING.values, "cpu", tuning.DECODING()._replace(**values))


def shortfalls(model, prompt, text):
    """How far each token's logit is below the best, in a pass with no cache."""
    logits = np.asarray(model.logits(np.resize(np.r_[prompt, text], 80)))
    logits = logits[len(prompt) - 1 :][: len(text)]
    return (logits.max(-1) - logits[np.arange(len(text)), text]) / logits.std()


@pytest.mark.parametrize(
    ("name", "kind"), [("gpt2", "cpu"), ("gemma2", "cpu"), ("gemma2", "gpu"), ("qwen3_moe", "cpu")]
)
def test_cached_greedy_tokens_are_the_argmax_of_a_full_pass(name, kind, monkeypatch):
    """The texts outgrow Gemma's window, and the last takes over a used row."""
    monkeypatch.setenv("LATENT_JAX_TUNING", kind)
    model = tiny(name)
    texts = model.generate(PROMPTS, 12, stop_ids=(), batch_size=4)
    for prompt, text in zip(PROMPTS, texts, strict=True):
        assert len(text) == 12 and not shortfalls(model, prompt, text).any()


def test_texts_of_mixed_length_survive_refills_growth_and_dropped_rows(monkeypatch):
    tune(monkeypatch, tokens_per_call=3, prefill_tokens=128, room=1, compile_flops=0)
    model = tiny("gpt2")
    prompts = [TINY_IDS[start : start + 3 + start] for start in range(0, 18, 2)]
    shown = []

    def until(text):
        shown.append(tuple(text))
        return len(text) > 1 + sum(text[:2]) % 50

    texts = model.generate(prompts, 40, stop_ids=(), batch_size=2, until=until)
    beginnings = [tuple(text[: end + 1]) for text in texts for end in range(len(text))]
    assert sorted(shown) == sorted(beginnings)
    assert len(set(map(len, texts))) > 4
    for prompt, text in zip(prompts, texts, strict=True):
        assert len(text) == min(40, 2 + sum(text[:2]) % 50)
        assert not shortfalls(model, prompt, text).any()


def test_a_bfloat16_cache_is_accurate_and_within_its_estimate():
    model = tiny("llama", dtype="bfloat16")
    architecture = model.architecture
    held = []

    def note_keys_and_values(_):
        arrays = [array for array in jax.live_arrays() if id(array) not in older]
        cached = [a for a in arrays if a.ndim > 2 and a.shape[-1] == architecture.head_size]
        assert {array.dtype.name for array in cached} == {"bfloat16"}
        held.append(sum(array.nbytes for array in cached))

    older = {id(array): array for array in jax.live_arrays()}
    texts = model.generate(PROMPTS, 12, stop_ids=(), batch_size=4, until=note_keys_and_values)
    assert max(held) <= cache_bytes(architecture, 4, 72, "bfloat16") <= 2 * max(held)
    for prompt, text in zip(PROMPTS, texts, strict=True):
        assert shortfalls(tiny("llama"), prompt, text).max() < 0.1


@pytest.mark.parametrize("name", ["thin", "plain", "cudnn"])
def test_each_attention_follows_its_formula(name, monkeypatch):
    """Without a GPU, JAX's reference stands in for cuDNN."""
    if jax.default_backend() != "gpu":
        fused = jax.nn.dot_product_attention
        monkeypatch.setattr(
            jax.nn, "dot_product_attention", lambda *a, implementation, **k: fused(*a, **k)
        )
    if name == "cudnn":
        kv_cache._check_cudnn("gpu")
    rng = np.random.default_rng(0)
    q, keys, values = (rng.normal(size=(3, 2, n, 64)).astype(jnp.bfloat16) for n in (6, 32, 32))
    q /= 8
    positions = np.array([0, 9, 31], np.int32)
    attend = jax.jit(getattr(kv_cache, f"_attend_{name}"))
    found = attend(q, kv_cache.Cache(keys, values), positions, 32, None)
    for row, position in enumerate(positions):
        k, v = (array[row, :, : position + 1].astype(float) for array in (keys, values))
        expected = scipy.special.softmax(q[row].astype(float) @ k.mT, axis=-1) @ v
        np.testing.assert_allclose(found[row], expected, atol=0.02)


def test_non_finite_activations_are_refused_at_their_token(tmp_path):
    tensors = tiny_tensors("gpt2")
    (positions,) = (name for name in tensors if "wpe" in name)
    tensors[positions][62] = np.nan
    save_model(tmp_path, tensors, "gpt2")
    model = lj.load_model(tmp_path)
    assert len(model.generate(PROMPTS, 3, stop_ids=(), batch_size=4)[0]) == 3
    with pytest.raises(lj.InputError, match="non-finite activations at new token 4"):
        model.generate(PROMPTS, 12, stop_ids=(), batch_size=4)


def test_a_text_ends_before_a_stop_token_and_at_the_end_of_the_context():
    model = tiny("gpt2")
    free, last = model.generate([PROMPTS[0], TINY_IDS], 12, stop_ids=())
    assert (len(free), len(last)) == (12, 160 - len(TINY_IDS) + 1)
    stopped, _ = model.generate([PROMPTS[0], TINY_IDS], 12, stop_ids=[free[5]])
    assert stopped == free[: free.index(free[5])]


def test_sampled_texts_depend_on_the_seed_and_not_on_batching_or_streaming():
    def sample(seed, batch_size, **options):
        return tiny("gpt2", **options).generate(
            PROMPTS, 4, temperature=2.0, top_p=0.9, stop_ids=(), seed=seed, batch_size=batch_size
        )

    texts = sample(0, 4)
    assert texts == sample(0, 2, stream_layers=True) != sample(1, 4)
    assert texts[0] != texts[3]  # The same prompt twice.


@pytest.mark.parametrize(("temperature", "top_p"), [(1.0, 1.0), (0.7, 0.8), (2.0, 0.3)])
def test_sampler_follows_the_sorted_definition_of_the_nucleus(temperature, top_p):
    logits = np.random.default_rng(0).normal(size=12).astype(np.float32)
    p = scipy.special.softmax(logits.astype(float) / temperature)
    order = np.argsort(-p)
    nucleus = order[np.cumsum(p[order]) - p[order] < top_p]
    keys = jax.random.split(jax.random.key(0), 20_000)
    drawn = jax.vmap(Sampler(temperature, top_p), (0, None))(keys, logits)
    counts = np.bincount(drawn, minlength=12)[nucleus]
    assert counts.sum() == len(keys)
    assert scipy.stats.chisquare(counts, len(keys) * p[nucleus] / p[nucleus].sum()).pvalue > 0.01


@pytest.mark.parametrize("top_p", [1.0, 0.6])
def test_a_key_draws_the_token_that_choice_would(top_p):
    """So stored texts stay valid. The vocabulary ends within a group, and has impossible tokens."""
    logits = 3 * np.random.default_rng(0).normal(size=1000).astype(np.float32)
    logits[100:300] = -np.inf
    p = scipy.special.softmax(logits)

    def expected(key):
        floor = 0
        while True:
            key, subkey = jax.random.split(key)
            token = int(jax.random.choice(subkey, len(p), p=np.where(p > floor, p, 0)))
            floor = p[token]
            if p[p > floor].sum() < top_p:
                return token

    keys = jax.random.split(jax.random.key(0), 100)
    drawn = jax.jit(jax.vmap(Sampler(1.0, top_p), (0, None)))(keys, logits)
    assert drawn.tolist() == list(map(expected, keys))


@pytest.mark.parametrize("sampler", [Sampler(), Sampler(1.0, 1e-60)])
def test_the_likeliest_token_is_found_in_any_group(sampler):
    tops = np.array([0, 127, 128, 299])
    logits = jnp.eye(300)[tops] - 5
    assert jax.jit(jax.vmap(sampler, (None, 0)))(jax.random.key(0), logits).tolist() == [*tops]


@pytest.mark.parametrize(
    "options", [{"temperature": -1}, {"top_p": 0}, {"batch_size": 0}, {"seed": [1]}]
)
def test_bad_settings_are_refused(options):
    with pytest.raises(lj.InputError, match=next(iter(options))):
        tiny("gpt2").generate(PROMPTS, 4, **options)


def greedy_replies():
    model = lj.load_model(references.CHAT_MODEL, dtype="float32")
    chats = [[{"role": "user", "content": question}] for question in references.QUESTIONS]
    prompts = [model.tokenizer.encode_chat(chat) for chat in chats]
    texts = map(model.tokenizer.decode, model.generate(prompts, references.NEW_TOKENS))
    return [{"prompt": p, "text": text} for p, text in zip(prompts, texts, strict=True)]


def test_greedy_chat_equals_the_stored_text_of_transformers():
    assert greedy_replies() == json.loads((REFERENCES / "greedy.json").read_text())


@pytest.mark.live
def test_greedy_chat_equals_transformers():
    assert greedy_replies() == references.greedy_replies()
