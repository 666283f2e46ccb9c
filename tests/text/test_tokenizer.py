"""The tokenizer of a checkpoint's folder, against its tokenizer.json and against transformers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, processors

from latent_jax.errors import InputError
from latent_jax.models.checkpoint import open_checkpoint
from tests.models.folders import edit_json, save_model, tiny_tensors
from tests.text.small_tokenizers import CONTROL_TOKENS, TEXTS, byte_level, sentencepiece

BOS = CONTROL_TOKENS[0]
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)
fragments = st.sampled_from([*CONTROL_TOKENS, "<|im_", "end|>", "<", " ", "\n", "tank", "🙂", "é"])


def load(folder, source, **config):
    save_model(folder, tiny_tensors())
    source.save(str(folder / "tokenizer.json"))
    edit_json(folder / "tokenizer_config.json", **config)
    return open_checkpoint(str(folder)).load_tokenizer()


def with_bos(source):
    source.post_processor = processors.TemplateProcessing(f"{BOS} $A", special_tokens=[(BOS, 0)])
    return source


def user(content):
    return [{"role": "user", "content": content}]


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat")
    return load(folder, with_bos(byte_level()), bos_token=BOS, chat_template=TEMPLATE)


@pytest.fixture(scope="module")
def both_styles(tmp_path_factory):
    return [load(tmp_path_factory.mktemp("style"), make()) for make in (byte_level, sentencepiece)]


@pytest.mark.parametrize(
    ("in_json", "config", "added"),
    [
        pytest.param(False, {}, [], id="listed but not added"),
        pytest.param(False, {"add_bos_token": False}, [], id="Qwen"),
        pytest.param(True, {}, [0], id="Llama-3"),
        pytest.param(True, {"add_bos_token": True}, [0], id="Mistral"),
        pytest.param(False, {"add_bos_token": True}, [0], id="DeepSeek"),
    ],
)
def test_bos_is_added_once_and_only_if_the_tokenizer_asks(in_json, config, added, tmp_path):
    source = with_bos(byte_level()) if in_json else byte_level()
    tokenizer = load(tmp_path, source, bos_token=BOS, chat_template=TEMPLATE, **config)
    expected = added + byte_level().encode(TEXTS[0]).ids
    assert tokenizer.encode(TEXTS[0]) == expected
    assert tokenizer.encode_corpus(TEXTS, 999).documents[0].tolist() == expected
    assert tokenizer.encode_chat(user("hello")).count(0) == 1


def test_tokenizer_json_wins_over_the_class_that_the_config_names(tmp_path):
    """DeepSeek-Math names Llama's class, which would drop the spaces of a byte-level vocabulary."""
    source = byte_level()
    source.enable_truncation(4)
    source.enable_padding(length=500)
    tokenizer = load(tmp_path, source, tokenizer_class="LlamaTokenizerFast", legacy=True)
    for text in TEXTS:
        assert tokenizer.encode(text) == byte_level().encode(text).ids
        assert tokenizer.decode(tokenizer.encode(text)) == text


def test_a_real_chat_is_encoded_as_transformers_does():
    from transformers import PreTrainedTokenizerFast

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    ours = open_checkpoint(name).load_tokenizer()
    theirs = PreTrainedTokenizerFast.from_pretrained(name)
    for text in TEXTS:
        expected = theirs.apply_chat_template(user(text), add_generation_prompt=True)["input_ids"]
        assert ours.encode_chat(user(text)) == expected


@pytest.mark.parametrize("flags", [{}, {"lstrip": True, "rstrip": True}, {"normalized": True}])
def test_a_chat_has_the_default_encoding_around_control_tokens(flags, tmp_path):
    source = sentencepiece()
    source.add_special_tokens([AddedToken("[END]", **{"normalized": False} | flags)])
    tokenizer = load(tmp_path, source, chat_template="<s>{{ messages[0].content }} [END] so</s>")
    assert (
        tokenizer.encode_chat(user("a tank"), "48") == source.encode("<s>a tank [END] so</s>48").ids
    )


@quick
@given(st.lists(fragments).map("".join))
def test_control_token_strings_in_a_message_stay_text(chat, text):
    ids = chat.encode_chat([{"role": text, "content": text}], reply_prefix="So")
    assert [id_ for id_ in ids if id_ in chat.special_ids] == [0, 1, 2, 1]
    assert chat.decode(ids) == f"{text}\n{text}assistant\nSo"
    assert chat.decode(chat.encode_plain(text)) == text


def test_a_missing_or_failing_chat_template_is_explained(tmp_path):
    with pytest.raises(InputError, match="no chat template"):
        load(tmp_path, byte_level()).encode_chat(user("hello"))
    failing = load(tmp_path, byte_level(), chat_template="{{ raise_exception('no such role') }}")
    with pytest.raises(InputError, match="chat template failed: no such role"):
        failing.encode_chat(user("hello"))


def test_a_damaged_tokenizer_is_named(tmp_path):
    load(tmp_path, byte_level())
    (tmp_path / "tokenizer.json").write_text("{")
    with pytest.raises(InputError, match=f"the tokenizer of {tmp_path} is damaged"):
        open_checkpoint(str(tmp_path)).load_tokenizer()


@quick
@given(st.text(" \n\tatnk48é🙂数\ufffd").map(lambda text: text + "."))
def test_pieces_join_to_the_text(both_styles, text):
    for tokenizer in both_styles:
        ids = tokenizer.encode(text)
        pieces = tokenizer.pieces(np.array(ids))
        assert (len(pieces), "".join(pieces)) == (len(ids), text)


def test_a_split_character_goes_to_its_last_token_and_control_tokens_are_empty(chat):
    assert chat.pieces(chat.encode("鸟")) == ["", "", "", "鸟"]


@pytest.mark.parametrize("max_length", [1, 7, 40, 500])
def test_documents_are_the_starts_of_their_whole_encodings(both_styles, max_length):
    documents = ["", "a", *TEXTS, *(text * 200 for text in TEXTS)]
    for tokenizer in both_styles:
        whole = [ids for ids in map(tokenizer.encode, documents) if ids]
        corpus = tokenizer.encode_corpus(documents, max_length)
        assert [ids.tolist() for ids in corpus.documents] == [ids[:max_length] for ids in whole]
        assert corpus.truncated == sum(len(ids) > max_length for ids in whole)


def test_a_document_of_exactly_the_limit_is_not_truncated(chat):
    length = len(chat.encode(TEXTS[0]))
    assert [chat.encode_corpus(TEXTS[:1], n).truncated for n in (length - 1, length)] == [1, 0]


def test_a_document_cut_at_the_character_limit_counts_as_truncated(tmp_path):
    source = byte_level()
    source.add_tokens([AddedToken("[GAP]", rstrip=True)])  # One token takes any number of spaces.
    corpus = load(tmp_path, source).encode_corpus(["[GAP]" + " " * 10**5 + "lost"], 10)
    assert (len(corpus.documents[0]), corpus.truncated) == (1, 1)
