"""Records what transformers computes, so that the parity tests need no PyTorch.

    python -m tests.models.make_references

For each tiny model it writes a random checkpoint too. Residuals are taken by hooks, because
transformers applies the final norm to its last hidden state.
"""

import json
import tempfile
from pathlib import Path

import numpy as np

REFERENCES = Path(__file__).parent / "references"
REAL_MODELS = ["HuggingFaceTB/SmolLM2-135M", "openai-community/gpt2"]
TEXT = (
    "A tank holds 48 litres. A pump removes 3/8 of the water, and then 6 litres more.\n"
    "How much is left? First, 48 * 3 / 8 = 18, so 48 - 18 - 6 = 24 litres are left."
)
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = ["What is the capital of France?", "Name three prime numbers.", "Why is ice cold?"]
NEW_TOKENS = 24
KEPT_TOKENS = [0, 1, 7, 25, -1]

_SIZES = {
    "vocab_size": 96,
    "hidden_size": 24,
    "intermediate_size": 40,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
_MOE = _SIZES | {"model_type": "qwen3_moe", "head_dim": 8, "moe_intermediate_size": 8}
TINY_MODELS = {
    "gpt2": {"model_type": "gpt2", "vocab_size": 96, "n_embd": 24, "n_layer": 3, "n_head": 4}
    | {"n_positions": 160, "n_inner": 40, "bos_token_id": 2, "eos_token_id": 2},
    "llama": _SIZES | {"model_type": "llama", "attention_bias": True, "mlp_bias": True},
    "llama3": _SIZES
    | {"model_type": "llama", "head_dim": 16}
    | {
        "rope_parameters": {
            "rope_type": "llama3",
            "rope_theta": 5000.0,
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 64,
        }
    },
    "mistral": _SIZES | {"model_type": "mistral", "sliding_window": 20},
    "qwen2": _SIZES | {"model_type": "qwen2", "tie_word_embeddings": True, "rope_theta": 1e6},
    "qwen3": _SIZES | {"model_type": "qwen3", "head_dim": 8},
    "qwen3_moe": _MOE | {"num_experts": 6, "num_experts_per_tok": 2, "norm_topk_prob": False},
    "qwen3_moe_renormalised": _MOE
    | {"num_experts": 6, "num_experts_per_tok": 3, "norm_topk_prob": True},
    "gemma2": _SIZES
    | {"model_type": "gemma2", "head_dim": 8, "query_pre_attn_scalar": 3, "sliding_window": 20}
    | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
}
TINY_IDS = np.random.RandomState(0).randint(3, 96, 150)
TINY_KEPT_TOKENS = slice(None, None, 7)


def load(name):
    import torch
    import transformers

    return transformers.AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, attn_implementation="eager"
    )


def run(model, ids):
    """Residuals [L + 1, T, d], logits [T, V] and attention weights [L, heads, T, T]."""
    import torch

    blocks = model.transformer.h if hasattr(model, "transformer") else model.model.layers
    layers = []
    hooks = [blocks[0].register_forward_pre_hook(lambda _, args: layers.append(args[0]))]
    hooks += [block.register_forward_hook(lambda *call: layers.append(call[2])) for block in blocks]
    with torch.no_grad():
        output = model(torch.tensor(np.array([ids])), output_attentions=True)
    for hook in hooks:
        hook.remove()
    return torch.cat(layers).numpy(), output.logits[0].numpy(), torch.cat(output.attentions).numpy()


def save_tiny_model(name, folder, seed=0):
    """Weights large enough that every option, norm and bias changes the output."""
    import torch
    import transformers

    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(**TINY_MODELS[name])
    model = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():
        parameter.data += 0.25 * torch.randn_like(parameter)
    with tempfile.TemporaryDirectory() as scratch:
        model.to(torch.bfloat16).save_pretrained(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for file in ("config.json", "model.safetensors"):
            (folder / file).write_bytes((Path(scratch) / file).read_bytes())


def greedy_replies():
    """The prompt's ids and the reply's text for each question, one at a time."""
    import transformers

    model = load(CHAT_MODEL)
    tokenizer = transformers.AutoTokenizer.from_pretrained(CHAT_MODEL)
    replies = []
    for question in QUESTIONS:
        inputs = tokenizer.apply_chat_template(
            [{"role": "user", "content": question}], add_generation_prompt=True, return_tensors="pt"
        )
        prompt = inputs["input_ids"][0].tolist()
        ids = model.generate(**inputs, max_new_tokens=NEW_TOKENS, do_sample=False)[0, len(prompt) :]
        replies.append({"prompt": prompt, "text": tokenizer.decode(ids, skip_special_tokens=True)})
    return replies


def main():
    import transformers

    (REFERENCES / "greedy.json").write_text(json.dumps(greedy_replies()) + "\n")
    for name in TINY_MODELS:
        save_tiny_model(name, REFERENCES / name)
        residuals, logits, attention = run(load(REFERENCES / name), TINY_IDS)
        np.savez(
            REFERENCES / name / "reference.npz",
            residuals=residuals[:, TINY_KEPT_TOKENS],
            logits=logits[TINY_KEPT_TOKENS],
            last_attention=attention[:, :, -1],
        )
    for name in REAL_MODELS:
        ids = transformers.AutoTokenizer.from_pretrained(name)(TEXT).input_ids
        residuals, logits, _ = run(load(name), ids)
        np.savez(
            REFERENCES / f"{Path(name).name}.npz",
            ids=ids,
            residuals=residuals[:, KEPT_TOKENS],
            logits=logits[KEPT_TOKENS, ::50],
        )


if __name__ == "__main__":
    main()
