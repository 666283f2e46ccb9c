"""GGUF files against the stored transformers references and the tokenizers that they came from."""

import json
import re

import gguf
import jax
import numpy as np
import psutil
import pytest
from gguf import GGMLQuantizationType as Type

import latent_jax as lj
from latent_jax.models.checkpoint import open_checkpoint
from latent_jax.models.weights import gguf_file, gguf_tokenizer
from tests.models.make_references import REFERENCES, TINY_IDS, TINY_KEPT_TOKENS, TINY_MODELS
from tests.models.test_parity import worst_error
from tests.models.write_gguf import byte_level_keys, convert, sentencepiece_keys, write
from tests.text import small_tokenizers
from tests.text.small_tokenizers import TEXTS

LLAMA = {"general.architecture": "llama"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


@pytest.mark.parametrize("name", TINY_MODELS)
def test_every_family_matches_the_transformers_reference(name, path):
    model = lj.load_model(write(path, *convert(REFERENCES / name)), dtype="float32")
    stored = np.load(REFERENCES / name / "reference.npz")
    kept = TINY_KEPT_TOKENS
    assert worst_error(np.asarray(model.residuals(TINY_IDS))[:, kept], stored["residuals"]) < 1e-4
    assert worst_error(np.asarray(model.logits(TINY_IDS))[kept], stored["logits"]) < 1e-4


def test_linear_rope_scaling_slows_every_frequency(path):
    keys, tensors = convert(REFERENCES / "llama")
    keys |= {"llama.rope.scaling.type": "linear", "llama.rope.scaling.factor": 4.0}
    frequencies = open_checkpoint(str(write(path, keys, tensors))).architecture.rope_frequencies
    np.testing.assert_allclose(frequencies, 1e4 ** -(np.arange(3) / 3) / 4, rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "error"),
    [("F16", 1e-3), ("BF16", 4e-3), ("Q8_0", 0.01), ("Q5_1", 0.06), ("Q4_0", 0.12)],
)
def test_quantised_values_are_close_to_the_originals(kind, error, path):
    values = np.random.RandomState(0).randn(3, 5, 64).astype(np.float32)
    read = gguf_file.read_gguf(write(path, LLAMA, {"x": values}, Type[kind]))[1]["x"].read()
    assert 0 < np.linalg.norm(read.astype(np.float32) - values) / np.linalg.norm(values) < error


@pytest.mark.parametrize("kind", gguf.quants._type_traits, ids=lambda kind: kind.name)
def test_every_type_is_read_in_pieces_as_the_library_reads_it_whole(kind, path, monkeypatch):
    monkeypatch.setattr(gguf_file, "_VALUES_PER_PIECE", 1024)
    shape = gguf.quant_shape_to_byte_shape((5, 512), kind)
    blocks = np.random.RandomState(0).randint(0, 120, shape, np.uint8)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tensor("x", blocks, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    read = gguf_file.read_gguf(path)[1]["x"].read()
    np.testing.assert_array_equal(read.astype(np.float32), gguf.dequantize(blocks, kind))


def test_metadata_is_what_the_library_reads(path):
    write(path, LLAMA | sentencepiece_keys(["", "▁é", "🙂"]) | {"flags": [True, False]}, {})
    fields = gguf.GGUFReader(path).fields
    assert gguf_file.read_gguf(path)[0] == {key: field.contents() for key, field in fields.items()}


def test_the_file_does_not_stay_mapped(path):
    checkpoint = open_checkpoint(str(write(path, *convert(REFERENCES / "llama"))))
    arrays = [tensor.read() for tensor in jax.tree.leaves(vars(checkpoint.tensors))]
    assert arrays
    assert str(path) not in [mapping.path for mapping in psutil.Process().memory_maps()]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"general.architecture": "mamba"}, "architecture 'mamba'"),
        ({"split.count": 3}, "model.gguf is one of 3 parts"),
        ({"llama.block_count": None}, "lacks the key llama.block_count"),
        ({"llama.block_count": 4}, "lacks the tensor blk.3."),
        ({"llama.block_count": 2}, "do not use: blk.2."),
        ({"llama.feed_forward_length": 41}, "blk.0.ffn_down.weight has shape (24, 40)"),
        ({"llama.attention.head_count": 0}, "llama.attention.head_count=0"),
        ({"llama.expert_count": 8}, "llama.expert_count=8"),
        ({"llama.attention.causal": False}, "llama.attention.causal=False"),
        ({"llama.attention.max_alibi_bias": 8.0}, "llama.attention.max_alibi_bias"),
        ({"llama.rope.dimension_count": 4}, "llama.rope.dimension_count=4"),
        ({"llama.rope.scaling.type": "yarn"}, "RoPE scaling 'yarn'"),
    ],
)
def test_what_is_wrong_or_not_implemented_is_named(change, message, path):
    keys, tensors = convert(REFERENCES / "llama")
    with pytest.raises(lj.InputError, match=re.escape(message)):
        lj.load_model(write(path, keys | change, tensors))


def test_an_integer_tensor_is_refused(path):
    with pytest.raises(lj.InputError, match=r"tensor x in .*model.gguf has type I32"):
        lj.load_model(write(path, LLAMA, {"x": np.ones(32, np.int32)}))


def test_a_file_cut_anywhere_is_named(path):
    keys, tensors = convert(REFERENCES / "qwen2")
    whole = write(path, keys | sentencepiece_keys(list("abcdefgh")), tensors).read_bytes()
    for size in [*range(0, 1400, 13), 2500, len(whole) // 2, len(whole) - 40]:
        path.write_bytes(whole[:size])
        with pytest.raises(lj.InputError, match=r"model.gguf is truncated or damaged"):
            open_checkpoint(str(path))


def tokenizer_of(keys, path):
    return gguf_tokenizer.read_tokenizer(gguf_file.read_gguf(write(path, LLAMA | keys, {}))[0])


@pytest.mark.parametrize(
    ("name", "pre"), [("HuggingFaceTB/SmolLM2-135M", "smollm"), ("openai-community/gpt2", "gpt-2")]
)
def test_a_real_vocabulary_gives_the_ids_of_its_tokenizer_json(name, pre, path):
    from tokenizers import Tokenizer

    from latent_jax.hub_client import hub_client

    original = Tokenizer.from_file(hub_client().hf_hub_download(name, "tokenizer.json"))
    ours = tokenizer_of(byte_level_keys(original.to_str(), pre), path)
    for text in [*TEXTS, "one<|endoftext|> two"]:
        assert ours.encode(text) == original.encode(text).ids


@pytest.mark.parametrize("scored", [True, False])
@pytest.mark.parametrize("space_prefix", [True, False])
def test_sentencepiece_merges_are_recovered(space_prefix, scored, path):
    original = small_tokenizers.sentencepiece(space_prefix)
    scores = {} if scored else {"scores": [-1000.0] * original.get_vocab_size()}
    pieces = small_tokenizers.pieces_of(original)
    ours = tokenizer_of(sentencepiece_keys(pieces, add_space_prefix=space_prefix, **scores), path)
    for text in TEXTS:
        assert ours.encode(text) == [1, *original.encode(text).ids]
        assert ours.decode(ours.encode(text)) == text


@pytest.mark.parametrize(
    ("pre", "stated", "added"),
    [
        ("qwen2", None, []),
        ("llama-bpe", None, [0]),
        ("llama-bpe", False, []),
        ("deepseek-llm", True, [0]),
    ],
)
def test_bos_is_added_only_where_the_file_or_its_scheme_says(pre, stated, added, path):
    source = small_tokenizers.byte_level().to_str()
    ours = tokenizer_of(byte_level_keys(source, pre, bos_token_id=0, add_bos_token=stated), path)
    for text in TEXTS:
        assert ours.encode(text) == added + ours.encode_plain(text)
        assert ours.decode(ours.encode(text)) == text


def test_chat_template_control_tokens_and_stop_ids_come_from_the_file(path):
    source = small_tokenizers.byte_level()
    keys, tensors = convert(REFERENCES / "qwen2")
    keys |= byte_level_keys(source.to_str(), "qwen2", bos_token_id=1, eos_token_id=0)
    keys["tokenizer.chat_template"] = "{{ bos_token + messages[0].content }}<|im_end|>"
    checkpoint = open_checkpoint(str(write(path, keys, tensors)))
    ours = checkpoint.load_tokenizer()
    assert (checkpoint.stop_ids, ours.eos_id, ours.special_ids.tolist()) == ((0, 2), 0, [0, 1, 2])
    chat = ours.encode_chat([{"role": "user", "content": "<think>"}])
    assert chat == [1, source.token_to_id("<think>"), 2]


def test_llama3_takes_a_whole_word_that_no_merge_makes(path):
    source = json.loads(small_tokenizers.byte_level().to_str())
    source["added_tokens"].pop()
    source["model"]["vocab"]["zebra"] = id_ = len(source["model"]["vocab"])
    encode = {
        pre: tokenizer_of(byte_level_keys(json.dumps(source), pre), path).encode_plain
        for pre in ("llama-bpe", "qwen2")
    }
    assert encode["llama-bpe"]("zebra") == [id_] != encode["qwen2"]("zebra")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tokenizer.ggml.pre": "falcon"}, "pre-tokeniser 'falcon'"),
        ({"tokenizer.ggml.pre": None}, "lacks the key tokenizer.ggml.pre"),
        ({"tokenizer.ggml.model": "bert"}, "tokenizer 'bert'"),
        ({"tokenizer.ggml.merges": ["no such"]}, "tokenizer is damaged"),
    ],
)
def test_an_unknown_tokenizer_is_refused_by_name(change, message, path):
    keys = byte_level_keys(small_tokenizers.byte_level().to_str(), "qwen2")
    with pytest.raises(lj.InputError, match=re.escape(message)):
        tokenizer_of(keys | change, path)
