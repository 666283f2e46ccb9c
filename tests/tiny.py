"""A whole model that is small enough to audit in seconds, and settings to match."""

import json
import string

import numpy as np
import safetensors.numpy
import tokenizers

from latent_jax.config import load_config
from tests.models.make_references import REFERENCES

SPECIAL = ["<pad>", "<s>", "</s>"]
VOCABULARY = [*SPECIAL, *(" \n" + string.printable)[:93]]
SINK = "%"
CHAT_TEMPLATE = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}<s>reply\n"


def write_model(folder):
    """A random Llama that reads characters. One of them has 100 times the usual norm."""
    folder.mkdir()
    config = json.loads((REFERENCES / "llama" / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 4096}))
    tensors = safetensors.numpy.load_file(REFERENCES / "llama" / "model.safetensors")
    tensors = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
    tensors["model.embed_tokens.weight"][VOCABULARY.index(SINK)] *= 1000
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    ids = {piece: index for index, piece in enumerate(VOCABULARY)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ids, []))
    tokenizer.decoder = tokenizers.decoders.Fuse()
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    return folder


def overrides(model, **changes):
    """Settings by dotted key. In `changes`, `judge__rules` stands for `judge.rules`."""
    settings = {
        "model.name": model,
        "judge.model": model,
        "data.max_documents": 60,
        "crosscoder.features": 64,
        "crosscoder.steps": 40,
        "crosscoder.batch_tokens": 256,
        "crosscoder.learning_rate": 0.01,
        "crosscoder.sparsity": 0.05,
        "features.precision": 0.2,
        "rules.min_support": 5,
        "judge.rules": 40,
        "judge.max_rules": changes.get("judge__rules", 40),
        "geometry.sample_tokens": 600,
        "baselines.problems": 4,
        "baselines.samples": 2,
        "baselines.max_new_tokens": 16,
    }
    settings |= {key.replace("__", "."): value for key, value in changes.items()}
    return {key: str(value) for key, value in settings.items()}


def config(model, **changes):
    return load_config(overrides=overrides(model, **changes))


def flags(model, **changes):
    return [f"--config.{key}={value}" for key, value in overrides(model, **changes).items()]
