"""GGUF files against llama.cpp, whose tools must be on PATH."""

import collections
import json
import shutil
import subprocess
from pathlib import Path

import gguf
import jax
import numpy as np
import pytest

import latent_jax as lj
from latent_jax.hub_client import hub_client
from latent_jax.models.weights import gguf_file, gguf_tokenizer
from tests.models.make_references import REFERENCES, TEXT, TINY_IDS, TINY_MODELS
from tests.models.test_parity import worst_error
from tests.models.write_gguf import byte_level_keys, convert, sentencepiece_keys, write
from tests.text import small_tokenizers
from tests.text.small_tokenizers import TEXTS

TOOLS = ["llama-gguf-split", "llama-quantize", "llama-results", "llama-tokenize"]
pytestmark = [
    pytest.mark.live,
    pytest.mark.skipif(not all(map(shutil.which, TOOLS)), reason="llama.cpp is not on PATH"),
]


def run(*command, text=""):
    done = subprocess.run(list(map(str, command)), input=text.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr[-2000:].decode(errors="replace")
    return done.stdout


def their_results(path, text):
    """The token ids and logits of llama.cpp, with attention in float32."""
    output = path.with_name("results.gguf")
    exact = ["-c", 512, "-t", 2, "-fa", "off", "-ctk", "f32", "-ctv", "f32", "--no-escape"]
    run("llama-results", "-m", path, "-p", text, "-o", output, *exact)
    results = {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(output).tensors}
    ids = results["tokens"].tolist()
    return ids, results["logits"].reshape(len(ids), -1)


@pytest.mark.parametrize("name", [name for name in TINY_MODELS if name != "qwen3_moe"])
def test_llama_cpp_reads_our_tiny_files_as_we_do(name, tmp_path):
    """It always renormalises the experts' weights, and gives Mistral no window."""
    pieces = [chr(0x4E00 + id_) for id_ in range(3, 96)]
    keys, tensors = convert(REFERENCES / name)
    keys |= sentencepiece_keys(pieces, add_bos_token=False, add_space_prefix=False)
    ids = TINY_IDS[: 20 if name == "mistral" else None]
    path = write(tmp_path / "tiny.gguf", keys, tensors)
    their_ids, theirs = their_results(path, "".join(pieces[id_ - 3] for id_ in ids))
    assert their_ids == ids.tolist()
    stored = np.load(REFERENCES / name / "reference.npz")["logits"]
    error = worst_error(theirs[::7], stored[: len(theirs[::7])])
    print(f"{name}: llama.cpp against transformers {error:.1e}")
    assert error < (5e-3 if name in ("gpt2", "gemma2") else 1e-4)  # Its GELU is a float16 table.


@pytest.mark.parametrize("style", [*gguf_tokenizer._SCHEMES, "sentencepiece", "gemma"])
def test_token_ids_are_those_of_llama_cpp(style, tmp_path):
    if style in gguf_tokenizer._SCHEMES:
        source = small_tokenizers.byte_level().to_str()
        keys = byte_level_keys(source, style, bos_token_id=0, eos_token_id=2)
    else:
        pieces = small_tokenizers.pieces_of(small_tokenizers.sentencepiece())
        keys = sentencepiece_keys([*pieces, "   "], add_space_prefix=style != "gemma")
        if style == "gemma":
            keys["tokenizer.ggml.token_type"][-1] = int(gguf.TokenType.USER_DEFINED)
    path = write(tmp_path / "vocabulary.gguf", convert(REFERENCES / "llama")[0] | keys, {})
    ours = gguf_tokenizer.read_tokenizer(gguf_file.read_gguf(path)[0])
    text = "".join(TEXTS) + "<|im_end|>then</s>more <s> " + "".join(TEXTS)[::-1]
    theirs = run("llama-tokenize", "-m", path, "--ids", "--stdin", "--no-escape", text=text)
    assert ours.encode(text) == json.loads(theirs)


def test_a_part_of_a_split_file_is_refused(tmp_path):
    path = write(tmp_path / "whole.gguf", *convert(REFERENCES / "llama"))
    run("llama-gguf-split", "--split-max-tensors", 30, path, tmp_path / "part")
    for part in ("part-00001-of-00002.gguf", "part-00002-of-00002.gguf"):
        with pytest.raises(lj.InputError, match=f"{part} is one of 2 parts"):
            lj.load_model(tmp_path / part)


@pytest.fixture(scope="module")
def smollm(tmp_path_factory):
    files = ("config.json", "tokenizer.json", "model.safetensors")
    (folder,) = {
        Path(hub_client().hf_hub_download("HuggingFaceTB/SmolLM2-135M", file)).parent
        for file in files
    }
    keys, tensors = convert(folder)
    source = (folder / "tokenizer.json").read_text()
    keys |= byte_level_keys(source, "smollm", bos_token_id=0, eos_token_id=0)
    scratch = tmp_path_factory.mktemp("smollm")
    yield write(scratch / "F16.gguf", keys, tensors, gguf.GGMLQuantizationType.F16)
    shutil.rmtree(scratch)


def perplexity(logits, ids):
    return np.exp(-jax.nn.log_softmax(logits)[np.arange(len(ids) - 1), np.array(ids[1:])].mean())


@pytest.mark.parametrize(("kind", "blocks"), [("Q8_0", {"Q8_0"}), ("Q4_K_M", {"Q4_K", "Q6_K"})])
def test_a_file_quantised_by_llama_cpp_gives_its_logits(kind, blocks, smollm):
    path = smollm.with_name("quantised.gguf")
    widened = smollm.with_name("widened.gguf")
    run("llama-quantize", smollm, path, kind, 2)
    # K-quants need rows of 256 values: SmolLM2's width is 576, but its MLP's is 1536.
    types = collections.Counter(t.tensor_type.name for t in gguf_file._Reader(path).tensors)
    assert blocks <= set(types)

    text = TEXT + "".join(TEXTS)
    model = lj.load_model(path, dtype="float32")
    ids, theirs = their_results(path, text)
    assert model.tokenizer.encode(text) == ids
    ours = np.asarray(model.logits(ids))

    # Without BLAS, llama.cpp rounds activations to 8 bits, unless it first widens the weights.
    run("llama-quantize", "--allow-requantize", path, widened, "F32", 2)
    error = worst_error(ours, their_results(widened, text)[1])
    perplexities = perplexity(ours, ids), perplexity(theirs, ids)
    print(f"{kind} {dict(types)}: {len(ids)} tokens, logits {error:.1e}, perplexity {perplexities}")
    assert error < 1e-3
    assert perplexities[0] == pytest.approx(perplexities[1], rel=0.03)
