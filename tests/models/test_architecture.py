"""Configs in both spellings, what they may not leave out, and the papers' models at full size."""

import copy
import json
import re

import numpy as np
import pytest

from experiments.benchmarks.model_shapes import MODEL_SHAPES
from latent_jax.errors import InputError
from latent_jax.models.families import read_architecture
from latent_jax.models.parameters import count_parameters
from tests.models.make_references import REFERENCES, TINY_MODELS

PUBLISHED_COUNTS = {
    "Qwen2.5-0.5B": 494_032_768,
    "Qwen2.5-1.5B": 1_543_714_304,
    "Qwen2.5-7B": 7_615_616_512,
    "Qwen2.5-14B": 14_770_033_664,
    "Qwen2.5-32B": 32_763_876_352,
    "Llama-3-8B": 8_030_261_248,
    "Llama-3.1-8B": 8_030_261_248,
    "Mistral-7B-v0.1": 7_241_732_096,
    "Gemma-2-2B": 2_614_341_888,
    "SOLAR-10.7B": 10_731_524_096,
    "Fimbulvetr-11B": 10_731_524_096,
    "DeepSeek-Math-7B": 6_910_365_696,
    "Qwen3-0.6B": 596_049_920,
    "MiroThinker-30B": 30_532_122_624,
}


def tiny(name):
    return json.loads((REFERENCES / name / "config.json").read_text())


def without(config, *keys):
    return {key: value for key, value in config.items() if key not in keys}


def old_spelling(config):
    """As transformers 4 wrote it."""
    old = without(config, "rope_parameters", "layer_types", "dtype", "num_local_experts")
    old["torch_dtype"] = config["dtype"]
    if rope := config.get("rope_parameters"):
        old["rope_theta"] = rope["rope_theta"]
        old["rope_scaling"] = (
            None if rope["rope_type"] == "default" else without(rope, "rope_theta")
        )
    if "num_local_experts" in config:
        old["num_experts"] = config["num_local_experts"]
    return old


@pytest.mark.parametrize("name", MODEL_SHAPES)
def test_full_size_model_has_its_published_parameter_count(name):
    assert count_parameters(read_architecture(MODEL_SHAPES[name])) == PUBLISHED_COUNTS[name]


@pytest.mark.parametrize("name", TINY_MODELS)
def test_old_and_new_spellings_give_one_architecture(name):
    new = tiny(name)
    if name != "gpt2":
        new["rope_parameters"]["rope_theta"] = 777.0  # No family's default.
    old = old_spelling(new)
    before = copy.deepcopy(old)
    assert read_architecture(old) == read_architecture(new)
    assert name == "gpt2" or read_architecture(old) != read_architecture(tiny(name))
    assert old == before


@pytest.mark.parametrize("name", TINY_MODELS)
def test_no_number_is_silently_replaced_by_a_default(name):
    config = old_spelling(tiny(name))
    expected = read_architecture(config)
    # These follow from other sizes when they are left out, and the tensors' shapes check them.
    derived = {"n_inner", "head_dim"} if name not in ("gemma2", "qwen3") else set()
    if config["model_type"] == "llama":
        derived.add("num_key_value_heads")
    for key, value in config.items():
        if type(value) in (int, float) and key not in derived:
            try:
                assert read_architecture(without(config, key)) == expected, key
            except InputError as error:
                assert str(error).endswith(f"lacks {key}")


def test_the_oldest_llama_configs_mean_what_they_meant():
    config = without(old_spelling(tiny("llama")), "rope_theta", "num_key_value_heads", "head_dim")
    a = read_architecture(config | {"rope_scaling": {"type": "linear", "factor": 2.0}})
    assert (a.kv_heads, a.head_size) == (4, 6)
    np.testing.assert_allclose(a.rope_frequencies, 1e4 ** -(np.arange(3) / 3) / 2, rtol=1e-6)


def test_qwen_slides_only_when_told_to():
    config = old_spelling(tiny("qwen2")) | {"sliding_window": 8, "max_window_layers": 1}
    assert read_architecture(config | {"use_sliding_window": False}).windows == (None,) * 3
    assert read_architecture(config | {"use_sliding_window": True}).windows == (None, 8, 8)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("llama", {"model_type": "mamba"}, "family 'mamba'"),
        ("llama", {"model_type": None}, "family None"),
        ("llama", {"hidden_act": "relu2"}, "activation 'relu2'"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor=0.5"),
        ("llama", {"quantization_config": {"quant_method": "fp8"}}, "quantization_config="),
        ("llama", {"rope_scaling": {"type": "dynamic", "factor": 2.0}}, "scaling 'dynamic'"),
        ("qwen2", {"rope_parameters": {"rope_type": "yarn"}}, "scaling 'yarn'"),
        ("qwen2", {"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ("llama", {"rope_parameters": {"rope_type": "default"}}, "lacks rope_theta"),
        ("llama", {"rope_parameters": {"rope_type": "llama3", "rope_theta": 1.0}}, "factor"),
        ("llama", {"rope_scaling": "linear"}, "RoPE settings"),
        ("qwen3", {"layer_types": ["linear_attention"] * 3}, "layer type 'linear_attention'"),
        ("qwen3_moe", {"mlp_only_layers": [0]}, "mlp_only_layers=[0]"),
        ("qwen3_moe", {"decoder_sparse_step": 2}, "decoder_sparse_step=2"),
        ("qwen3_moe", {"num_experts_per_tok": 7}, "7 of 6 experts"),
        ("gemma2", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
        ("llama", {"num_key_value_heads": 3}, "4 heads cannot share 3"),
        ("llama", {"num_key_value_heads": 0}, "4 heads cannot share 0"),
        ("llama", {"hidden_size": "24"}, "hidden_size must be a positive number"),
        ("llama", {"num_hidden_layers": 0}, "num_hidden_layers must be a positive number"),
        ("llama", {"num_hidden_layers": 2.5}, "num_hidden_layers"),
    ],
)
def test_what_is_wrong_or_not_implemented_is_named(name, change, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_architecture(tiny(name) | change)
