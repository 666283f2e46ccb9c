"""The settings that name a run's three corpora."""

from typing import Annotated

from pydantic import Field

from latent_jax.settings import Settings, Trait


class CorpusSettings(Settings):
    path: Annotated[str | None, Trait.PATH] = None
    """A file or a Hub dataset. With no source, `data` is the built-in corpus, and `traces` and
    `spans` are the start of `data`."""
    mix: Annotated[tuple[str, ...], Trait.PATH] = ()
    """Further sources. Documents are drawn from all of them in equal shares."""
    text_fields: tuple[str, ...] = ()
    """The fields that make a document. Unset, the usual ones."""
    max_documents: int | None = Field(None, ge=1)
    """How many documents to take. Unset, all of them, or 400 of the built-in corpus."""
    stratify: tuple[str, ...] = ()
    """Fields whose values keep their shares in a draw."""
    deduplicate: bool | None = None
    """Whether to keep only the first row of each problem. Unset, only in a draw."""

    @property
    def sources(self) -> list[str]:
        return [source for source in (self.path, *self.mix) if source]


class DataCorpus(CorpusSettings):
    """Geometry is measured on it, and rules are counted on it."""

    section = "data"


class TraceCorpus(CorpusSettings):
    """The crosscoder learns from it, or from the model's own solutions to its problems."""

    section = "traces"


class SpanCorpus(CorpusSettings):
    """Features are explained from it."""

    section = "spans"


class Length(Settings):
    section = "data"

    max_length: int = Field(1024, ge=2, le=2**20)
    """How many tokens are kept of each document, in every corpus."""
