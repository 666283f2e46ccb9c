"""The paper's "exact pattern" explanation of a feature, found without a language model."""

import collections
import dataclasses
import functools
import re
from collections.abc import Sequence

from latent_jax.oracle.records import (
    MIN_SPANS,
    NO_PATTERN,
    PASSING_GRADES,
    PROPOSAL_SPANS,
    VERIFICATION_SPANS,
    Explanation,
    Span,
)

_MAX_UNITS = 4
_MAX_CHARACTERS = 64
# Markers within a pattern. Unicode reserves these code points for a program's internal use.
_ANY_NUMBER = "\ufdd0"
_PIECE = "\ufdd1"
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
# Read backwards, a unit is a word or LaTeX command, a number, or any one character.
_LAST_UNITS = re.compile(rf"(?:([^\W\d_]+\\?|{_NUMBER.pattern}|.) *)?" * _MAX_UNITS, re.DOTALL)
_VISIBLE = str.maketrans({_ANY_NUMBER: "<number>", "\n": "<newline>", "\t": "<tab>"})


def explain_lexically(spans: Sequence[Span]) -> Explanation:
    """Proposes an ending from a feature's 15 strongest spans, and verifies it on the top 30.

    The proposal is the most informative ending that is nearly as common as the commonest. Its
    grade is "yes" if it ends over 85% of the spans, "probably" over 65% and "maybe" over 40%.
    """
    endings = [_endings(span) for span in spans[:VERIFICATION_SPANS]]
    common = _common(endings[:PROPOSAL_SPANS])
    if not common:
        return dataclasses.replace(NO_PATTERN, match=0.0)
    proposal = common[0]
    match = sum(proposal in patterns for patterns in endings) / len(endings)
    earned = [grade for grade, share in PASSING_GRADES.items() if match > share]
    grade = earned[0] if earned and len(endings) >= MIN_SPANS else "no"
    return Explanation(_describe(proposal), grade, match)


def proposals(spans: Sequence[Span]) -> list[str]:
    """The description that `explain_lexically` proposes, and then the less informative ones."""
    return list(map(_describe, _common([_endings(span) for span in spans[:PROPOSAL_SPANS]])))


def _common(endings: Sequence[set[str]]) -> list[str]:
    counts = collections.Counter(pattern for patterns in endings for pattern in patterns)
    enough = PASSING_GRADES["yes"] * max(counts.values(), default=0)
    return sorted(
        (pattern for pattern, count in counts.items() if count > enough),
        key=lambda pattern: (-_information(pattern), pattern),  # Capitals win a tie.
    )


def descriptions_of(span: Span) -> set[str]:
    """Every description that this explainer could give, and that holds at the span's end."""
    return set(map(_describe, _endings(span)))


def plain_text(description: str) -> str:
    """What an exact pattern quotes. Any other description stays as it is.

    >>> plain_text("Exact pattern: 'ing' in a word"), plain_text("a sum")
    ('ing', 'a sum')
    """
    pattern = re.match("Exact pattern: '(.*)'", description)
    return pattern[1] if pattern else description


def _endings(span: Span) -> set[str]:
    """Every pattern that ends the span.

    These are its last one to four units, both as written and in lower case with any number for
    each number, and its last token as a piece of some word or number.
    """
    if not span or not span[-1]:  # A token that holds only part of a character adds no text.
        return set()
    text = "".join(span)[-_MAX_CHARACTERS:]
    patterns = set()
    for view in {text, _NUMBER.sub(_ANY_NUMBER, text.lower())}:
        units = _LAST_UNITS.match(view[::-1])
        assert units is not None
        patterns.update([view[-end:] for _, end in units.regs[1:] if end > 0])
    piece = span[-1].lstrip()
    if piece.isalnum():
        patterns.add(_PIECE + piece[-_MAX_CHARACTERS:])
    return patterns


def _information(pattern: str) -> float:
    """The length, marked down so that the number 5 beats the digit 5, which beats any number."""
    markdown = 1.25 if pattern.startswith(_PIECE) else 0
    return len(pattern) - markdown - 0.5 * pattern.count(_ANY_NUMBER)


@functools.lru_cache(2**16)
def _describe(pattern: str) -> str:
    if pattern.startswith(_PIECE):
        piece = pattern[1:]
        return f"Exact pattern: '{piece}' in a {'number' if piece.isdigit() else 'word'}"
    return f"Exact pattern: '{pattern.translate(_VISIBLE) if pattern.strip(' ') else '<space>'}'"
