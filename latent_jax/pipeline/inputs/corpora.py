"""A run's corpora: as documents, and as the token ids that the model reads."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from latent_jax.errors import InputError
from latent_jax.pipeline.inputs.context import CONTEXT, Context, exist
from latent_jax.pipeline.inputs.model import MODEL, Model
from latent_jax.pipeline.stage import Identified, Input, Source, source
from latent_jax.settings import Seed
from latent_jax.text.corpus import Corpus, builtin_corpus, read_corpus
from latent_jax.text.settings import CorpusSettings, DataCorpus, Length, SpanCorpus, TraceCorpus
from latent_jax.text.sources import on_hub

if TYPE_CHECKING:
    from latent_jax.text.packing import Tokens
    from latent_jax.text.prompts import Split
    from latent_jax.text.tokenizer import TokenizedCorpus

BUILTIN_DOCUMENTS = 400
_ESTIMATED_FROM = 2000


class Documents(Identified):
    """A corpus, known by the digest of its text.

    Attributes:
        role: `data`, `traces`, `spans` or `own traces`.
        about: The corpus, as results describe it. It has no digest if it was not even read.
    """

    def __init__(self, role: str, read: Callable[[], Corpus], about: dict[str, Any]) -> None:
        self.role = role
        self.about = about
        self.identity = {f"{role} corpus": about["digest"]}
        self._read = read

    @functools.cached_property
    def corpus(self) -> Corpus:
        corpus = self._read()
        if corpus.digest != self.about["digest"]:
            raise InputError(
                f"{corpus.name} has changed: add --switch-inputs to use it as it is now"
            )
        return corpus


def recalled(
    role: str, named: object, read: Callable[[], Corpus], context: Context, on_disk: bool = False
) -> Documents:
    """Reads the corpus only if the folder does not know it, or it may have been edited."""
    read = functools.cache(read)
    return Documents(role, read, context.recall(role, named, lambda: read().about, on_disk))


def _named_corpus(settings: CorpusSettings, seed: Seed, context: Context) -> Documents:
    sources = settings.sources
    most = settings.max_documents

    def read() -> Corpus:
        if not sources:
            return builtin_corpus(most or BUILTIN_DOCUMENTS, seed.seed)
        options = settings.model_dump(include={"stratify", "deduplicate"})
        return read_corpus(sources, settings.text_fields, most, **options, seed=seed.seed)

    role = settings.section
    named = [settings.model_dump(), seed.seed]
    local = [source for source in sources if not on_hub(source)]
    if context.estimating and most and local != sources and not context.knows(role, named):
        unread = Corpus([], [], role).about | {"digest": None, "documents": most}
        return Documents(role, read, unread)  # A dataset is not downloaded just to be counted.
    context.memory.setdefault("sources", {})[role] = list(map(_stamp, sources))
    only_on_hub = sources and not local
    return recalled(role, named, read, context, exist(local) and not only_on_hub)


def _stamp(source: str) -> str:
    """Changes when a source is another, or is edited."""
    if not exist([source]):
        return source
    status = Path(source).expanduser().stat()
    return f"{source} {status.st_size} {status.st_mtime_ns}"


def _other_corpus(
    settings: CorpusSettings, data: Documents, seed: Seed, context: Context
) -> Documents:
    """One that names no source is the start of `data`."""
    most = settings.max_documents
    if settings.sources:
        own = _named_corpus(settings, seed, context)
        return data if own.about["digest"] and own.about["digest"] == data.about["digest"] else own
    if not most or most >= data.about["documents"]:
        return data

    def start() -> Corpus:
        whole = data.corpus
        return dataclasses.replace(
            whole, documents=whole.documents[:most], problems=whole.problems[:most]
        )

    if data.about["digest"] is None:
        return Documents(settings.section, start, data.about | {"documents": most})
    return recalled(settings.section, [data.about, most], start, context)


class Text(Identified):
    """A corpus as the model reads it. `about` describes it, and has its size in `tokens`."""

    def __init__(self, about: dict[str, Any]) -> None:
        self.about = about

    @functools.cached_property
    def documents(self) -> list[Tokens]:
        """The token ids of each document."""
        raise NotImplementedError("this text is not written yet")

    def median_norms(self) -> list[float]:
        """Each layer's, by which sinks are known. With none, they are measured on this text."""
        return []


class Tokenized(Text):
    def __init__(self, corpus: Documents, model: Model, length: Length, context: Context) -> None:
        self._corpus = corpus
        self._model = model
        self._longest = length.max_length
        named = [corpus.about["digest"], model.revision, length.max_length]
        counts = context.recall(f"{corpus.role} tokens", named, lambda: self._count(context))
        self._longest = counts["max_length"]
        super().__init__(corpus.about | counts)
        self.about["skipped"] += corpus.about["documents"] - counts["documents"]
        cut = counts["max_length"] if counts["truncated"] else None
        self.identity = {f"{corpus.role} text": [corpus.about["digest"], cut]}

    @functools.cached_property
    def documents(self) -> list[Tokens]:
        return self._encode(self._corpus.corpus.documents).documents

    @functools.cached_property
    def splits(self) -> list[Split]:
        """Each of `documents`, as a prompt and its continuation."""
        from latent_jax.text.prompts import split_documents

        return split_documents(self._corpus.corpus, self._model.tokenizer, self._longest)

    def _encode(self, texts: list[str]) -> TokenizedCorpus:
        return self._model.tokenizer.encode_corpus(texts, self._longest)

    def _count(self, context: Context) -> dict[str, int]:
        self._longest = min(self._longest, self._model.preview.architecture.context)
        total = self._corpus.about["documents"]
        counts = {"documents": total, "tokens": total * self._longest, "truncated": 0}
        if self._corpus.about["digest"] and context.estimating:
            some = self._encode(self._corpus.corpus.documents[:: 1 + total // _ESTIMATED_FROM])
            counts["tokens"] = total * sum(map(len, some.documents)) // max(len(some.documents), 1)
        elif self._corpus.about["digest"]:
            encoded = self._encode(self._corpus.corpus.documents)
            if all(len(ids) < 2 for ids in encoded.documents):
                name = self._corpus.about["name"]
                raise InputError(f"no document of {name} is longer than one token")
            self.documents = encoded.documents
            counts["documents"] = len(self.documents)
            counts["tokens"] = sum(map(len, self.documents))
            counts["truncated"] = encoded.truncated
        return counts | {"max_length": self._longest}


_READING: dict[str, Input] = {"seed": Seed, "context": CONTEXT}
_TOKENIZING: dict[str, Input] = {"model": MODEL, "length": Length, "context": CONTEXT}

DATA = Source(_named_corpus, {"settings": DataCorpus, **_READING})
PROBLEMS = Source(_other_corpus, {"settings": TraceCorpus, "data": DATA, **_READING})
SPAN_CORPUS = Source(_other_corpus, {"settings": SpanCorpus, "data": DATA, **_READING})
TEXT = Source(Tokenized, {"corpus": DATA, **_TOKENIZING})


def _text_of(documents: Source) -> Source:
    @source(corpus=documents, data=TEXT, **_TOKENIZING)
    def text(corpus: Documents, data: Text, model: Model, length: Length, context: Context) -> Text:
        return data if corpus.role == "data" else Tokenized(corpus, model, length, context)

    return text


GIVEN_TRACES = _text_of(PROBLEMS)
SPAN_TEXT = _text_of(SPAN_CORPUS)
