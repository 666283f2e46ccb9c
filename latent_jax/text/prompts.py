"""Splits each document into a prompt, and the corpus's own continuation of it."""

from typing import NamedTuple

import numpy as np

from latent_jax.text.corpus import Corpus
from latent_jax.text.packing import Tokens
from latent_jax.text.tokenizer import Tokenizer


class Split(NamedTuple):
    """A document's tokens. Both parts have some, unless it has only one.

    Attributes:
        solution: The whole text after the problem, or None if the document poses no problem.
    """

    prompt: Tokens
    continuation: Tokens
    solution: str | None


def split_documents(corpus: Corpus, tokenizer: Tokenizer, max_length: int) -> list[Split]:
    """The prompt is the problem, or the first half of a document that has no separate one."""
    encoded = tokenizer.encode_corpus(corpus.documents, max_length)
    problems = tokenizer.encode_corpus(corpus.problems, max_length)
    problem_ids = dict(zip(problems.places, problems.documents, strict=True))
    splits = []
    for place, ids in zip(encoded.places, encoded.documents, strict=True):
        solution = corpus.documents[place][len(corpus.problems[place]) :].strip()
        cut = _shared_tokens(ids, problem_ids.get(place, ids[:0]))
        if solution and 0 < cut < len(ids):
            splits.append(Split(ids[:cut], ids[cut:], solution))
        else:
            half = (len(ids) + 1) // 2
            splits.append(Split(ids[:half], ids[half:], None))
    return splits


def _shared_tokens(document: Tokens, problem: Tokens) -> int:
    """A problem's last token may merge with what follows it in the document."""
    length = min(len(document), len(problem))
    differing = np.flatnonzero(document[:length] != problem[:length])
    return int(differing[0]) if len(differing) else length
