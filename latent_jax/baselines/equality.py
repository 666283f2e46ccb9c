"""Whether two answers are the same: as words, as numbers, or else as maths."""

import json
import re
import subprocess
import sys
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

from latent_jax.baselines.answers import is_word, tidy

SECONDS_FOR_A_PAIR = 10.0

_NUMBER = re.compile(r"[-+]?(?:\d+|\d{1,3}(?:,\d{3})+)(?:\.\d+|/0*[1-9]\d*)?")
_DECIMAL_PLACES = 6
_WORKER = Path(__file__).with_name("maths_worker.py")

Pair = tuple[str, str]


def are_equal(
    pairs: Sequence[tuple[str, str | None]], seconds: float = SECONDS_FOR_A_PAIR
) -> list[bool]:
    """For each (reference, answer). A pair that takes over `seconds` to compare is unequal.

    >>> are_equal([("1,000", "1000.0"), ("1/2", "0.5"), ("tall", "latl"), ("7", None)])
    [True, True, False, False]
    """
    given = [(reference, answer) for reference, answer in pairs if answer is not None]
    known = {pair: _plainly_equal(*pair) for pair in given}
    hard = [pair for pair, equal in known.items() if equal is None]
    known.update(zip(hard, _equal_as_maths(hard, seconds), strict=True))
    return [answer is not None and bool(known[reference, answer]) for reference, answer in pairs]


def _plainly_equal(reference: str, answer: str) -> bool | None:
    """None if it takes a parser. That never gets a word, which it would read as a product."""
    reference = tidy(reference)
    answer = tidy(answer)
    if reference == answer or is_word(reference) or is_word(answer):
        return reference == answer
    if not (_NUMBER.fullmatch(reference) and _NUMBER.fullmatch(answer)):
        return None
    expected, found = (Fraction(text.replace(",", "")) for text in (reference, answer))
    if "." in answer and expected.denominator > 1:
        return round(expected, _DECIMAL_PLACES) == round(found, _DECIMAL_PLACES) != 0
    return expected == found


def _equal_as_maths(pairs: list[Pair], seconds: float) -> list[bool]:
    """Asks a process of its own, and then another for the pairs after one that ended it."""
    results: list[bool] = []
    while len(results) < len(pairs):
        worker = subprocess.run(
            [sys.executable, "-P", _WORKER],
            input=json.dumps({"pairs": pairs[len(results) :], "seconds": seconds}),
            capture_output=True,
            text=True,
            errors="replace",
        )
        _, started, replies = worker.stdout.partition("ready:")
        if not started:
            cause = worker.stderr.strip().rpartition("\n")[2]
            raise OSError(f"math-verify, which compares answers, did not start: {cause}")
        results += [reply == "1" for reply in replies]
        if len(results) < len(pairs):
            results.append(False)
    return results
