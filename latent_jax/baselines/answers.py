"""Finds the answer in a worked solution. It is a word, or else maths as text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_LONGEST_ANSWER = 400

_NOTE = re.compile(r"<<[^<>\n]*(?:>>|>?\Z)")  # GSM8K's calculator, as in <<9*2=18>>
_NEXT_PROBLEM = re.compile(r"\n[ #*]{0,8}(?:Problem|Question|Exercise|Q) ?[\d.]{0,8}:")
_MARKER = re.compile(
    r"(?P<box>\\(?:boxed|fbox)\b)|(?P<hashes>(?<!#)####(?!#))"
    r"|(?P<phrase>\banswer is\b(?:,? (?:therefore|thus|then)\b,?)?|\bfinal answer(?=\W{0,3}:))",
    re.IGNORECASE,
)
_LEAD_IN = re.compile(r"[\s:*]*")
_WORD = re.compile(r"[^\W\d_]\w*")
_BRACE = re.compile(r"\\.|[{}]")
_TEXT_COMMAND = re.compile(r"\\(?:text|textbf|mathrm|mbox) ?\{([^{}]*)\}")
# In "$5 and $6" the signs are money: the one that closes maths follows no space and has no digit.
_DELIMITED = re.compile(
    r"\$\$([^$]+)\$\$|\$( [^$\n]+|[^$\n]*[^$\s])\$(?!\d)|\\\((.{1,400}?)\\\)|\\\[(.{1,400}?)\\\]",
    re.DOTALL,
)
_SENTENCE_END = re.compile(r"\n|[.!?;]\s")
_PROSE = re.compile(r"(?<![\\{a-zA-Z])[a-zA-Z]{2}|(?<=\d) (?:\(|[a-zA-Z]\b(?! ?[-+*/^=\d]))")
_NUMBER = re.compile(r"(?:(?<![\w)])-)?(?:\d+(?:,\d{3})*(?:\.\d+)?|\.\d+)(?:/\d+)?")


class _Statement(NamedTuple):
    """An answer, the kind of marker before it, and whether more text could still change it."""

    answer: str
    marker: str
    finished: bool


def is_word(answer: str) -> bool:
    return bool(_WORD.fullmatch(answer))


def reference_answer(solution: str) -> str | None:
    r"""What a corpus's solution ends in, or None if it states no answer.

    >>> [reference_answer(text) for text in ("#### 18", r"$\boxed{x^{2}}$", "answer is tall .")]
    ['18', 'x^{2}', 'tall']
    """
    text = _NOTE.sub("", solution)
    found = list(_statements(text, word=False))
    for marker in "hashes", "box":
        if marked := [own for own in found if own.marker == marker]:
            return marked[-1].answer
    for match in reversed(list(_MARKER.finditer(text))):
        ending = text[match.end() :].strip(" \n:*.")
        if is_word(ending):
            return ending
    return found[-1].answer if found else None


def first_answer(text: str, word: bool = False) -> str | None:
    """A model's answer: the first that it states, or else its last expression.

    Args:
        text: What it wrote. Nothing counts from where it poses another problem.
        word: Whether the problem's answer is a word.

    >>> first_answer("The answer is 7. Next: the answer is 8."), first_answer("So 3 + 4 = 7 cows")
    ('7', '7')
    """
    text = _NEXT_PROBLEM.split(_NOTE.sub("", text), maxsplit=1)[0]
    if stated := next(_statements(text, word), None):
        return stated.answer
    if word:
        return next(reversed(_WORD.findall(text)), None)
    expressions = [*_NUMBER.finditer(text), *_DELIMITED.finditer(text)]
    if not expressions:
        return None
    last = max(expressions, key=lambda match: match.end())
    return tidy(last[last.lastindex or 0][:_LONGEST_ANSWER]) or None


def has_answered(text: str, word: bool = False) -> bool:
    """Whether `first_answer` would be the same, whatever came next."""
    text = _NOTE.sub("", text)
    stated = next(_statements(text, word), None)
    return bool((stated and stated.finished) or _NEXT_PROBLEM.search(text))


def _statements(text: str, word: bool) -> Iterator[_Statement]:
    for match in _MARKER.finditer(text):
        rest = text[match.end() : match.end() + _LONGEST_ANSWER]
        rest = _LEAD_IN.sub("", rest, count=1)
        if match["box"]:
            answer, finished = _box(rest)
        elif word and (first := _WORD.match(rest)):
            answer, finished = first[0], bool(rest[first.end() :].strip())
        else:
            answer, finished = _maths(rest)
        if answer := tidy(answer):
            yield _Statement(answer, str(match.lastgroup), finished)


def _box(rest: str) -> tuple[str, bool]:
    r"""What the braces hold. MATH also has `\boxed 9`."""
    if not rest.startswith("{"):
        return _maths(rest.replace("$", "\n"))
    depth = 0
    for brace in _BRACE.finditer(rest):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return rest[1 : brace.start()], True
    return "", False


def _maths(rest: str) -> tuple[str, bool]:
    """The expression that `rest` starts with. One that holds a box is left to that marker."""
    sentence, *after = _SENTENCE_END.split(rest, maxsplit=1)
    if delimited := _DELIMITED.match(rest):
        expression = delimited[delimited.lastindex or 0]
        finished = delimited.end() < len(rest)
    else:
        expression = _PROSE.split(sentence, maxsplit=1)[0]
        finished = bool(after)
        if not re.search(r"\d|\\[a-z]", expression):
            return "", False
    if _MARKER.search(expression):
        return "", False
    return expression, finished


def tidy(answer: str) -> str:
    r"""Without money signs, a closing stop, or `\text` around a word."""
    answer = re.sub(r"\\?\$|[€£]", "", answer).replace("−", "-").strip().rstrip(" .,:*")
    inner = _TEXT_COMMAND.fullmatch(answer)
    return inner[1].strip() if inner and is_word(inner[1].strip()) else answer
