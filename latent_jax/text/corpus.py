"""A corpus is a list of documents: from files, from Hub datasets or from our own generator."""

import dataclasses
import hashlib
import itertools
import os
import unicodedata
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from latent_jax.errors import InputError
from latent_jax.text import mixing
from latent_jax.text.fields import DOCUMENT_FIELDS, Fields, Row
from latent_jax.text.readers import read_rows
from latent_jax.text.sources import source_files, source_name
from latent_jax.text.synthetic import worked_problems

MAX_BUILTIN_DOCUMENTS = 200_000

Source = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Documents, and where they came from.

    Attributes:
        documents: The texts, none of them empty.
        problems: The first field of each, or the first turn of a chat.
        synthetic: Whether a generator wrote the documents.
        skipped: The number of empty rows passed over.
        duplicates: The number of rows passed over because their problem came before.
    """

    documents: list[str] = dataclasses.field(repr=False)
    problems: list[str] = dataclasses.field(repr=False)
    name: str
    synthetic: bool = False
    skipped: int = 0
    duplicates: int = 0

    @property
    def digest(self) -> str:
        """Equal for the same documents, whatever file they came from and model reads them."""
        digest = hashlib.sha256()
        for text in self.documents:
            digest.update(b"\xff" + text.encode())
        return digest.hexdigest()[:16]

    @property
    def about(self) -> dict[str, Any]:
        """The corpus, as results describe it."""
        return {
            "name": self.name,
            "digest": self.digest,
            "synthetic": self.synthetic,
            "documents": len(self.documents),
            "skipped": self.skipped,
            "duplicates": self.duplicates,
        }


def read_corpus(
    sources: Source | Sequence[Source],
    text_fields: Sequence[str] = (),
    max_documents: int | None = None,
    *,
    stratify: Sequence[str] = (),
    deduplicate: bool | None = None,
    seed: int = 0,
) -> Corpus:
    """Reads JSONL, plain text, CSV, TSV or Parquet files, or datasets on the Hub.

    One source is read in its own order. With several, or with `stratify`, the documents are a
    seeded draw in which the sources have equal shares, as far as they last.

    Args:
        sources: A file, a dataset's id or an `hf://datasets/` address, or several of them.
        text_fields: The fields that make a document, joined by a newline. By default `text`,
            else `question` and `answer`, else `problem` and `solution`, else `messages`.
        stratify: Fields whose values keep their shares of a source in the draw.
        deduplicate: Whether to keep only the first row of each problem. By default, in a draw.
    """
    paths = [sources] if isinstance(sources, str | os.PathLike) else sources
    names = [os.fspath(path) for path in paths]
    strata = _as_tuple(stratify)
    if max_documents is not None and max_documents < 1:
        raise InputError(f"max_documents must be 1 or more, not {max_documents}")
    drawn = len(names) != 1 or bool(strata)
    if deduplicate is None:
        deduplicate = drawn
    fields = Fields((_as_tuple(text_fields),)) if text_fields else DOCUMENT_FIELDS
    reader = _Reader(fields._replace(optional=strata), deduplicate)
    if drawn:
        rows = _draw([reader.read(name) for name in names], strata, max_documents, seed)
    else:
        rows = reader.read(names[0], max_documents)
    return Corpus(
        ["\n".join(row.cells) for row in rows],
        [row.cells[0] for row in rows],
        " + ".join(map(source_name, names)),
        skipped=reader.skipped,
        duplicates=reader.duplicates,
    )


def builtin_corpus(num_documents: int, seed: int = 0) -> Corpus:
    """Distinct worked maths problems. A longer corpus extends a shorter one of the same seed."""
    if not 1 <= num_documents <= MAX_BUILTIN_DOCUMENTS:
        raise InputError(
            f"the built-in corpus holds 1 to {MAX_BUILTIN_DOCUMENTS:,} documents, "
            f"not {num_documents:,}"
        )
    documents = list(itertools.islice(worked_problems(seed), num_documents))
    problems = [text.partition("\n")[0] for text in documents]
    return Corpus(documents, problems, "built-in maths problems", synthetic=True)


def _draw(
    sources: list[list[Row]], strata: Sequence[str], size: int | None, seed: int
) -> list[Row]:
    """A seeded subset of the sources' rows, whose optional fields are the `strata`."""
    for index, field in enumerate(strata):
        if all(row.optional[index] is None for row in itertools.chain(*sources)):
            raise InputError(f"no source has a field {field!r} to stratify by")
    items = [[(row.cells[0], row.optional) for row in rows] for rows in sources]
    return [sources[source][index] for source, index in mixing.draw(items, size, seed)]


@dataclasses.dataclass
class _Reader:
    """Reads one source after another, and counts the rows that it passes over."""

    fields: Fields
    deduplicate: bool
    skipped: int = 0
    duplicates: int = 0
    seen: set[bytes] = dataclasses.field(default_factory=set)

    def read(self, source: str, most: int | None = None) -> list[Row]:
        kept = []
        skipped_before = self.skipped
        duplicates_before = self.duplicates
        for file in source_files(source):
            with closing(read_rows(file, self.fields)) as rows:
                for row in rows:
                    cells = tuple(text for text in row.cells if text.strip())
                    if not cells:
                        self.skipped += 1
                    elif self.deduplicate and not self._is_new(cells[0]):
                        self.duplicates += 1
                    else:
                        kept.append(row._replace(cells=cells))
                    if len(kept) == most:
                        return kept
        if not kept and self.duplicates == duplicates_before:
            message = f"{source}: the corpus is empty"
            if self.skipped > skipped_before:
                message += f" ({self.skipped - skipped_before} empty rows)"
            raise InputError(message)
        return kept

    def _is_new(self, problem: str) -> bool:
        """Datasets copy problems from each other with other spacing."""
        text = "".join(unicodedata.normalize("NFC", problem).split())
        before = len(self.seen)
        self.seen.add(hashlib.sha256(text.encode()).digest())
        return len(self.seen) > before


def _as_tuple(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
