"""One reader for each file format. Each yields rows lazily, the empty ones too."""

import csv
import gzip
import itertools
import json
import re
import warnings
import zlib
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from latent_jax.errors import InputError
from latent_jax.text.fields import (
    DOCUMENT_FIELDS,
    Fields,
    Row,
    find_fields,
    make_row,
    optional_fields,
    require_fields,
)

LAYOUT_LINES = 1000  # The start of a plain text file settles what a document is.
PARAGRAPH_LINES = 20  # Blocks longer than this on average are lists with stray blank lines.
HEADER_LINES = 50  # How far down a table's header may be.

_UNIT_SEPARATOR = "\x1f"
_FENCE = "```"  # Around a table that was pasted from Markdown
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")  # NUL, and bytes that failed to decode


def is_readable(name: str) -> bool:
    """Whether a file's extension is that of a known format."""
    return _suffix(name) in _READERS and not name.lower().endswith(".parquet.gz")


def _suffix(name: str) -> str:
    return Path(name.lower().removesuffix(".gz")).suffix


def read_rows(path: Path, fields: Fields) -> Generator[Row, None, None]:
    """The rows of a file. Every failure becomes one line that starts with its path."""
    try:
        if path.is_dir():
            raise InputError("this is a folder; name one file in it")
        if not path.exists():
            raise InputError("no such file")
        if not is_readable(path.name):
            raise InputError(
                f"unknown file type; use {', '.join(_READERS)} (all but Parquet may end in .gz)"
            )
        yield from _READERS[_suffix(path.name)](path, fields)
    except (InputError, OSError, EOFError, zlib.error) as error:
        cause = str(error)
        if isinstance(error, OSError) and error.strerror:
            cause = error.strerror  # It does not repeat the path.
        raise InputError(f"{path}: {' '.join(cause.split())}") from None


def _lines(path: Path) -> Iterator[str]:
    open_file = gzip.open if path.suffix.lower() == ".gz" else open
    with open_file(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, line in enumerate(file, 1):
            if found := _NOT_TEXT.search(line):
                cause = "holds a NUL, so it is not" if found[0] == "\0" else "is not"
                raise InputError(f"line {number} {cause} UTF-8 text; save the file as UTF-8")
            yield line


def _read_jsonl(path: Path, fields: Fields) -> Iterator[Row]:
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)  # Numbers stay as typed.
    for number, line in enumerate(_lines(path), 1):
        try:
            row = decoder.decode(line) if line.strip() else {}
            if not isinstance(row, dict):
                raise InputError("expected one JSON object a line")
            yield make_row(number, tuple(row), list(row.values()), fields) if row else Row(number)
        except json.JSONDecodeError as error:
            raise InputError(
                f"line {number}: expected one JSON object a line "
                f"(column {error.pos + 1}: {error.msg})"
            ) from None
        except InputError as error:
            raise InputError(f"line {number}: {error}") from None


def _read_plain(path: Path, fields: Fields) -> Iterator[Row]:
    if fields.choices != DOCUMENT_FIELDS.choices:
        raise InputError(f"plain text has no fields, so it lacks {fields.choices[0][0]!r}")
    rest = (line.rstrip() for line in _lines(path))
    head = list(itertools.islice(rest, LAYOUT_LINES))
    lines = itertools.chain(head, rest)
    text_lines = sum(1 for line in head if line)
    gaps = len(list(_paragraphs(head))) - 1
    by_paragraph = gaps > 0 and text_lines <= PARAGRAPH_LINES * (gaps + 1)
    if gaps > 0 and text_lines > gaps * PARAGRAPH_LINES / 2:
        warnings.warn(
            f"{path}: blank lines are rare, and each {'paragraph' if by_paragraph else 'line'} "
            "is taken as a document; if that is wrong, remove them or use JSONL",
            stacklevel=4,
        )
    texts = _paragraphs(lines) if by_paragraph else lines
    absent = (None,) * len(fields.optional)
    return (Row(number, (text.strip(),), absent) for number, text in enumerate(texts, 1))


def _paragraphs(lines: Iterable[str]) -> Iterator[str]:
    return ("\n".join(block) for has_text, block in itertools.groupby(lines, bool) if has_text)


class _Header(NamedTuple):
    """A line that may be a table's header, as one delimiter splits it. Lines count from 0."""

    line: int
    delimiter: str
    cells: tuple[str, ...]


def _read_table(path: Path, fields: Fields) -> Iterator[Row]:
    csv.field_size_limit(2**31 - 1)
    rest = _lines(path)
    head = list(itertools.islice(rest, HEADER_LINES))
    if not any(line.strip() for line in head):
        return
    start, delimiter, header = _find_header(head, fields, tabs=".tsv" in path.name.lower())
    require_fields(header, fields)
    fenced = any(line.startswith(_FENCE) for line in head[:start])
    # A row may leave out the columns after the last one that has a name.
    fewest_cells = max(index for index, name in enumerate(header) if name) + 1
    lines = itertools.chain(head[start:], rest)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for cells in reader:
            row = tuple(cell.strip() for cell in cells)
            if not any(row):
                yield Row(number)
            elif fenced and row == (_FENCE,):
                return
            elif not fewest_cells <= len(row) <= len(header):
                raise InputError(
                    f"line {number} has {len(row)} cells, but the header on line {start + 1} has "
                    f"{len(header)}; quote any cell that holds {delimiter!r} or a line break"
                )
            elif row != header:  # Joined files repeat their header.
                yield make_row(number, header[: len(row)], row, fields)
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"line {number} has a stray or unclosed quote ({error}); "
            "quote the whole cell, and double the quotes inside it"
        ) from None


def _find_header(head: list[str], fields: Fields, tabs: bool) -> _Header:
    """The first row with the fields, or else the likeliest. With `tabs`, a tab is tried first."""
    delimiters = "\t,;|" if tabs else ",;\t|"
    candidates = [
        _Header(index, delimiter, tuple(cell.strip() for cell in cells))
        for index, line in enumerate(head)
        for delimiter in delimiters
        for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    ]
    matches = [row for row in candidates if find_fields(row.cells, fields.choices)]
    if not matches:
        filled = [row for row in candidates if any(row.cells)]
        several_cells = [row for row in filled if sum(1 for cell in row.cells if cell) > 1]
        return several_cells[0] if several_cells else filled[0]
    # A title can be the name of a field, with the real header just below it.
    nearby = [row for row in matches if row.line <= matches[0].line + 2]
    widest = max(nearby, key=lambda row: len(row.cells))
    if len(widest.cells) > 1:
        return widest
    # One column shows no delimiter, so a comma or semicolon in it is part of the text.
    return widest._replace(delimiter=_UNIT_SEPARATOR)


def _read_parquet(path: Path, fields: Fields) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            header = tuple(file.schema_arrow.names)
            used = {*require_fields(header, fields), *optional_fields(header, fields)}
            names = tuple(name for index, name in enumerate(header) if index in used)
            batches = file.iter_batches(batch_size=1024, columns=list(names))
            rows = (row for batch in batches for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                yield make_row(number, names, [row[name] for name in names], fields)
    except pyarrow.ArrowException as error:
        raise InputError(f"not a readable Parquet file ({error})") from None


_READERS = {
    ".jsonl": _read_jsonl,
    ".ndjson": _read_jsonl,
    ".json": _read_jsonl,
    ".txt": _read_plain,
    ".md": _read_plain,
    ".csv": _read_table,
    ".tsv": _read_table,
    ".parquet": _read_parquet,
}
