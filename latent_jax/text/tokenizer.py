"""A checkpoint's tokenizer, exactly as its `tokenizer.json` defines it."""

import copy
import dataclasses
import functools
import re
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Int

from latent_jax.errors import InputError, first_line
from latent_jax.text.packing import Tokens

if TYPE_CHECKING:
    import tokenizers
    from transformers import PreTrainedTokenizerFast

# Only the start of a huge document is tokenised: enough characters for ordinary text, and failing
# that, enough for the longest tokens of a vocabulary.
_USUAL_CHARACTERS_PER_TOKEN = 8
_MOST_CHARACTERS_PER_TOKEN = 256
# The last tokens before a cut may differ from those of the whole text.
_SPARE_TOKENS = 64
_DOCUMENTS_PER_BATCH = 256
_MATCHES_NOTHING = "(?!)"


@dataclasses.dataclass(frozen=True)
class TokenizedCorpus:
    """Token ids of each document, and how many documents were cut to the length limit.

    Attributes:
        places: Each document's index among the texts. A text without tokens has no document.
    """

    documents: list[Tokens]
    truncated: int
    places: list[int]


class Tokenizer:
    """Turns documents and conversations into token ids, and ids back into text."""

    def __init__(self, tokenizer: "PreTrainedTokenizerFast") -> None:
        self._wrapper = tokenizer
        self._backend = tokenizer.backend_tokenizer
        self._backend.no_padding()
        self._backend.no_truncation()
        added = self._backend.get_added_tokens_decoder()
        self._special = {id_: token for id_, token in added.items() if token.special}

    @property
    def special_ids(self) -> Int[np.ndarray, "special"]:
        """Ids of the control tokens, such as those that begin and end a text."""
        return np.array(sorted(self._special), np.int32)

    @property
    def eos_id(self) -> int | None:
        return self._wrapper.eos_token_id

    @property
    def has_chat_template(self) -> bool:
        return bool(self._wrapper.chat_template)

    def encode(self, text: str) -> list[int]:
        """The tokenizer's default encoding: a BOS token only if it adds one itself."""
        return self._backend.encode(text).ids

    def encode_plain(self, text: str) -> list[int]:
        """A piece of text, with no control tokens added or read from it."""
        return self._literal.encode(text)

    def encode_chat(
        self, messages: Sequence[Mapping[str, str]], reply_prefix: str = ""
    ) -> list[int]:
        """A conversation in the model's chat template, up to the start of the model's reply.

        The template places every control token. A message cannot forge one.
        """
        from jinja2 import TemplateError

        if not self.has_chat_template:
            raise InputError("this model has no chat template: use an instruction-tuned one")
        hidden = [
            {key: self._literal.hide(text) for key, text in message.items()} for message in messages
        ]
        try:
            text = self._wrapper.apply_chat_template(
                hidden, tokenize=False, add_generation_prompt=True
            )
        except TemplateError as error:
            raise InputError(f"the model's chat template failed: {first_line(error)}") from error
        return self._literal.encode(self._literal.mark(f"{text}{reply_prefix}"))

    def encode_corpus(self, documents: Sequence[str], max_length: int) -> TokenizedCorpus:
        """The first `max_length` tokens of each document that has any."""
        wanted = max_length + _SPARE_TOKENS
        usual = wanted * _USUAL_CHARACTERS_PER_TOKEN
        most = wanted * _MOST_CHARACTERS_PER_TOKEN
        encoded = []
        truncated = 0
        for start in range(0, len(documents), _DOCUMENTS_PER_BATCH):
            batch = documents[start : start + _DOCUMENTS_PER_BATCH]
            encodings = self._backend.encode_batch_fast([text[:usual] for text in batch])
            for text, encoding in zip(batch, encodings, strict=True):
                if len(text) > usual and len(encoding) < wanted:
                    encoding = self._backend.encode(text[:most])
                if len(encoding) > max_length or len(text) > most:
                    truncated += 1
                encoded.append(np.array(encoding.ids[:max_length], np.int32))
        places = [place for place, ids in enumerate(encoded) if len(ids)]
        return TokenizedCorpus([encoded[place] for place in places], truncated, places)

    def decode(self, ids: Sequence[int] | Tokens) -> str:
        """The text of `ids`, without control tokens."""
        return self._backend.decode(np.asarray(ids).tolist())

    def pieces(self, ids: Sequence[int] | Tokens) -> list[str]:
        """The text that each token adds. A character split over tokens goes to the last."""
        from tokenizers.decoders import DecodeStream

        stream = DecodeStream(skip_special_tokens=True)
        return [stream.step(self._backend, id_) or "" for id_ in np.asarray(ids).tolist()]

    def save(self, folder: Path) -> None:
        """Writes the files that `models.load_tokenizer` reads."""
        self._wrapper.save_pretrained(folder)

    @functools.cached_property
    def _literal(self) -> "_LiteralEncoder":
        return _LiteralEncoder(self._backend, self._special)


class _LiteralEncoder:
    """Reads the spelling of a control token as plain text, unless `mark` has replaced it.

    A marked token is an alias that no text can guess. The whole text is then encoded in one go, so
    the tokens next to a control token are those of the default encoding.
    """

    def __init__(
        self, backend: "tokenizers.Tokenizer", special: Mapping[int, "tokenizers.AddedToken"]
    ) -> None:
        from tokenizers import AddedToken

        self._backend = copy.deepcopy(backend)
        self._backend.encode_special_tokens = True
        self._gap = uuid.uuid4().hex
        secret = uuid.uuid4().hex
        self._aliases = {token.content: f"<{secret}:{id_}>" for id_, token in special.items()}
        self._backend.add_tokens(
            [
                AddedToken(
                    alias, lstrip=token.lstrip, rstrip=token.rstrip, normalized=token.normalized
                )
                for alias, token in zip(self._aliases.values(), special.values(), strict=True)
            ]
        )
        alias_ids = map(self._backend.token_to_id, self._aliases.values())
        self._ids = dict(zip(alias_ids, special, strict=True))
        longest_first = sorted(self._aliases, key=len, reverse=True)
        any_spelling = "|".join(map(re.escape, longest_first))
        self._spelling = re.compile(any_spelling or _MATCHES_NOTHING)
        self._first_character = re.compile(f"(?={self._spelling.pattern}).", re.DOTALL)

    def hide(self, text: str) -> str:
        """Breaks each spelling of a control token, so that `mark` passes over it."""
        return self._first_character.sub(lambda match: match[0] + self._gap, text)

    def mark(self, text: str) -> str:
        """Replaces each control token by its alias, and mends those that were hidden."""
        marked = self._spelling.sub(lambda match: self._aliases[match[0]], text)
        return marked.replace(self._gap, "")

    def encode(self, text: str) -> list[int]:
        ids = self._backend.encode(text, add_special_tokens=False).ids
        return [self._ids.get(id_, id_) for id_ in ids]
