"""The sizes of the models of both papers, as their `config.json` files spell them."""

from typing import Any


def _config(
    family: str,
    vocabulary: int,
    width: int,
    hidden: int,
    blocks: int,
    heads: int,
    kv_heads: int,
    context: int,
) -> dict[str, Any]:
    return {
        "model_type": family,
        "vocab_size": vocabulary,
        "hidden_size": width,
        "intermediate_size": hidden,
        "num_hidden_layers": blocks,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "max_position_embeddings": context,
        "tie_word_embeddings": False,
    }


_TIED = {"tie_word_embeddings": True}
_QWEN = {"rms_norm_eps": 1e-6, "rope_theta": 1e6}
_QWEN3 = _QWEN | {"head_dim": 128}
_LLAMA3 = {"rms_norm_eps": 1e-5, "rope_theta": 5e5}
_MISTRAL = {"rms_norm_eps": 1e-5, "rope_theta": 1e4}
_SOLAR = _config("llama", 32000, 4096, 14336, 48, 32, 8, 4096) | _MISTRAL

MODEL_SHAPES: dict[str, dict[str, Any]] = {
    "Qwen2.5-0.5B": _config("qwen2", 151936, 896, 4864, 24, 14, 2, 32768) | _QWEN | _TIED,
    "Qwen2.5-1.5B": _config("qwen2", 151936, 1536, 8960, 28, 12, 2, 131072) | _QWEN | _TIED,
    "Qwen2.5-7B": _config("qwen2", 152064, 3584, 18944, 28, 28, 4, 131072) | _QWEN,
    "Qwen2.5-14B": _config("qwen2", 152064, 5120, 13824, 48, 40, 8, 131072)
    | _QWEN
    | {"rms_norm_eps": 1e-5},
    "Qwen2.5-32B": _config("qwen2", 152064, 5120, 27648, 64, 40, 8, 131072)
    | _QWEN
    | {"rms_norm_eps": 1e-5},
    "Llama-3-8B": _config("llama", 128256, 4096, 14336, 32, 32, 8, 8192) | _LLAMA3,
    "Llama-3.1-8B": _config("llama", 128256, 4096, 14336, 32, 32, 8, 131072)
    | _LLAMA3
    | {
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 8192,
        }
    },
    "Mistral-7B-v0.1": _config("mistral", 32000, 4096, 14336, 32, 32, 8, 32768)
    | _MISTRAL
    | {"sliding_window": 4096},
    "Gemma-2-2B": _config("gemma2", 256000, 2304, 9216, 26, 8, 4, 8192)
    | _TIED
    | {
        "head_dim": 256,
        "query_pre_attn_scalar": 256,
        "sliding_window": 4096,
        "attn_logit_softcapping": 50.0,
        "final_logit_softcapping": 30.0,
        "rms_norm_eps": 1e-6,
        "rope_theta": 1e4,
    },
    "SOLAR-10.7B": _SOLAR,
    "Fimbulvetr-11B": _SOLAR,
    "DeepSeek-Math-7B": _config("llama", 102400, 4096, 11008, 30, 32, 32, 4096)
    | {"rms_norm_eps": 1e-6, "rope_theta": 1e4},
    "Qwen3-0.6B": _config("qwen3", 151936, 1024, 3072, 28, 16, 8, 40960) | _QWEN3 | _TIED,
    # The config of Qwen3-30B-A3B, whose sizes MiroThinker has. Its own context is longer.
    "MiroThinker-30B": _config("qwen3_moe", 151936, 2048, 6144, 48, 32, 4, 40960)
    | _QWEN3
    | {
        "num_experts": 128,
        "num_experts_per_tok": 8,
        "moe_intermediate_size": 768,
        "norm_topk_prob": True,
    },
}
