"""Rebuilds a model's tokenizer from the vocabulary in a GGUF file.

transformers does this only with PyTorch, and splits the text of SmolLM and DeepSeek as GPT-2's.
"""

import dataclasses

import tokenizers
from gguf import TokenType
from tokenizers import decoders, models, normalizers, pre_tokenizers

from latent_jax.errors import InputError, first_line
from latent_jax.models.weights.gguf_file import Metadata
from latent_jax.text.tokenizer import Tokenizer


@dataclasses.dataclass(frozen=True)
class _Scheme:
    """What a file leaves unsaid about a byte-level vocabulary, beyond a name.

    Attributes:
        splits: Patterns that cut text into words, one after another.
        whole_words: Whether a word in the vocabulary is one token, whatever the merges say.
        bos: Whether a text starts with BOS, if the file does not say.
        compose: Whether text is put in Unicode's composed form, NFC.
    """

    splits: tuple[str, ...]
    whole_words: bool = False
    bos: bool = False
    compose: bool = False


_GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_QWEN2 = _Scheme((_LLAMA3_WORDS.replace("{1,3}", ""),), compose=True)
_DEEPSEEK_SPLITS = (
    r"[\r\n]",
    # Cased letters, but for those of a few scripts and the mathematical alphabets.
    r"\s?[\p{Lu}\p{Ll}\p{Lt}&&[^\u0560-\u0588\u10c7-\u10ff\u1c80-\u1c8f\u2d00-\u2d2f\ua790-\ua7ff"
    r"\uab30-\uab6f\x{10570}-\x{105bf}\x{10d40}-\x{10d8f}\x{16e40}-\x{1dfff}]]+",
    r"\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+",
    r"\s+$",
    r"[\u0800-\u9fa5\uac00-\ud7ff]+",
    r"\p{N}+",
)
_SCHEMES = {
    "deepseek-llm": _Scheme(_DEEPSEEK_SPLITS),
    "deepseek-r1-qwen": _QWEN2,
    "gpt-2": _Scheme((_GPT2_WORDS,)),
    "llama-bpe": _Scheme((_LLAMA3_WORDS,), whole_words=True, bos=True),
    "qwen2": _QWEN2,
    "smollm": _Scheme((r"\p{N}", _GPT2_WORDS)),
}

# A file names one EOS token, but chat models end a turn or a text with any of these.
_STOP_TOKENS = {
    "<end_of_turn>",
    "<|end_of_text|>",
    "<|endoftext|>",
    "<|eom_id|>",
    "<|eot_id|>",
    "<|im_end|>",
}


def read_stop_ids(metadata: Metadata) -> tuple[int, ...]:
    """The tokens that end a generated text."""
    named = [metadata.get(f"tokenizer.ggml.{role}_token_id") for role in ("eos", "eot", "eom")]
    tokens = metadata.get("tokenizer.ggml.tokens", ())
    spelled = [id_ for id_, token in enumerate(tokens) if token in _STOP_TOKENS]
    return tuple(dict.fromkeys(id_ for id_ in named + spelled if id_ is not None))


def read_tokenizer(metadata: Metadata) -> Tokenizer:
    """The tokenizer, with its control tokens and chat template."""
    try:
        return _build(metadata)
    except InputError:
        raise
    except Exception as error:  # tokenizers raises the bare type.
        raise InputError(f"the GGUF file's tokenizer is damaged: {first_line(error)}") from error


def _build(metadata: Metadata) -> Tokenizer:
    from transformers import PreTrainedTokenizerFast

    match metadata["tokenizer.ggml.model"]:
        case "llama":
            backend = _sentencepiece(metadata)
            adds_bos = True
        case "gpt2":
            scheme = _scheme(metadata["tokenizer.ggml.pre"])
            backend = _byte_level(metadata, scheme)
            adds_bos = scheme.bos
        case kind:
            raise InputError(f"the GGUF file's tokenizer {kind!r} is not implemented")

    control = _tokens_of(metadata, TokenType.CONTROL) | _tokens_of(metadata, TokenType.UNKNOWN)
    whole = _tokens_of(metadata, TokenType.USER_DEFINED)
    backend.add_special_tokens([tokenizers.AddedToken(text, normalized=False) for text in control])
    backend.add_tokens([tokenizers.AddedToken(text, normalized=False) for text in whole])
    return Tokenizer(
        PreTrainedTokenizerFast(
            tokenizer_object=backend,
            bos_token=_named_token(metadata, "bos"),
            eos_token=_named_token(metadata, "eos"),
            chat_template=metadata.get("tokenizer.chat_template"),
            add_bos_token=metadata.get("tokenizer.ggml.add_bos_token", adds_bos),
            add_eos_token=metadata.get("tokenizer.ggml.add_eos_token", False),
        )
    )


def _scheme(name: str) -> _Scheme:
    if name not in _SCHEMES:
        raise InputError(
            f"the GGUF file's pre-tokeniser {name!r} is not implemented: "
            f"we support {', '.join(_SCHEMES)}"
        )
    return _SCHEMES[name]


def _vocabulary(metadata: Metadata) -> dict[str, int]:
    return {token: id_ for id_, token in enumerate(metadata["tokenizer.ggml.tokens"])}


def _tokens_of(metadata: Metadata, kind: TokenType) -> dict[str, int]:
    tokens = metadata["tokenizer.ggml.tokens"]
    kinds = metadata["tokenizer.ggml.token_type"]
    return {token: id_ for id_, token in enumerate(tokens) if kinds[id_] == kind}


def _named_token(metadata: Metadata, role: str) -> str | None:
    id_ = metadata.get(f"tokenizer.ggml.{role}_token_id")
    return None if id_ is None else metadata["tokenizer.ggml.tokens"][id_]


def _byte_level(metadata: Metadata, scheme: _Scheme) -> tokenizers.Tokenizer:
    merges = [tuple(merge.split(" ")) for merge in metadata["tokenizer.ggml.merges"]]
    model = models.BPE(_vocabulary(metadata), merges, ignore_merges=scheme.whole_words)
    backend = tokenizers.Tokenizer(model)
    if scheme.compose:
        backend.normalizer = normalizers.NFC()
    splits = [pre_tokenizers.Split(tokenizers.Regex(split), "isolated") for split in scheme.splits]
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.pre_tokenizer = pre_tokenizers.Sequence([*splits, to_bytes])
    backend.decoder = decoders.ByteLevel()
    return backend


def _sentencepiece(metadata: Metadata) -> tokenizers.Tokenizer:
    """SentencePiece joins first the two neighbours that make the token of the highest score."""
    from transformers.tokenization_utils_base import generate_merges

    vocabulary = _vocabulary(metadata)
    scores = metadata["tokenizer.ggml.scores"]
    ranks = {token: scores[id_] for token, id_ in _tokens_of(metadata, TokenType.NORMAL).items()}
    if len(set(ranks.values())) == 1:  # Some converters drop the scores, which fall as ids rise.
        ranks = {token: -vocabulary[token] for token in ranks}
    model = models.BPE(vocabulary, generate_merges(vocabulary, ranks), byte_fallback=True)
    backend = tokenizers.Tokenizer(model)
    encode: list[normalizers.Normalizer] = [normalizers.Replace(" ", "▁")]
    decode = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    if metadata.get("tokenizer.ggml.add_space_prefix", True):
        encode.append(normalizers.Prepend("▁"))
        decode.append(decoders.Strip(" ", left=1))
    backend.normalizer = normalizers.Sequence(encode)
    backend.decoder = decoders.Sequence(decode)
    return backend
