"""How derivations are put into words, and words into tokens."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from latent_jax.proving.logic import HINTS_PER_PROBLEM, STEPS, Derivations


@dataclasses.dataclass(frozen=True)
class Format:
    """Templates for the parts of a document. A word in capitals stands for an atom.

    Attributes:
        no_modifier: What stands for MODIFIER in a step that does not need it, if anything does.
    """

    problem: str
    step: str
    remark: str
    ending: str
    no_modifier: str | None = None

    @property
    def prompt_length(self) -> int:
        """The tokens of a problem, with BOS."""
        return 1 + len(self.problem.split())


FORMATS = {
    "symbols": Format(
        problem="START MODIFIER HINT1 HINT2 :",
        step="CONCLUSION",
        remark="REMARK",
        ending="answer is ANSWER",
    ),
    "arrows": Format(
        problem="START MODIFIER HINT1 HINT2 :",
        step="PREMISE MODIFIER -> CONCLUSION ;",
        remark="HINT ~ REMARK ;",
        ending="answer is ANSWER",
    ),
    "english": Format(
        problem="some START MODIFIER like HINT1 and HINT2 .",
        step="PREMISE MODIFIER are CONCLUSION .",
        remark="HINT suggests REMARK .",
        ending="the answer is ANSWER .",
        no_modifier="people",
    ),
}

SPECIAL_TOKENS = ("<s>", "</s>", "<unk>")
BOS, EOS, UNKNOWN = range(len(SPECIAL_TOKENS))
FUNCTION_WORDS = (
    *SPECIAL_TOKENS,
    *(":", ";", ".", "->", "~"),
    *("and", "answer", "are", "is", "like", "people", "some", "suggests", "the"),
)
"""The first tokens of every vocabulary. The atoms follow."""
FIRST_ATOM = len(FUNCTION_WORDS)
_OMITTED = -1


@dataclasses.dataclass(frozen=True)
class Documents:
    """Derivations as tokens.

    Attributes:
        tokens: BOS, the problem, the solution, and EOS up to the format's greatest length.
        conclusions: Where each step's conclusion stands.
    """

    tokens: Int[np.ndarray, "n t"]
    conclusions: Int[np.ndarray, "n steps"]


def write(derivations: Derivations, form: Format) -> Documents:
    """The tokens of each derivation."""
    chain = FIRST_ATOM + derivations.chain
    modifier = FIRST_ATOM + derivations.modifier
    hints = FIRST_ATOM + derivations.hints
    remarks = FIRST_ATOM + derivations.remarks
    no_modifier = FUNCTION_WORDS.index(form.no_modifier) if form.no_modifier else _OMITTED
    slots: list[str] = []
    columns: list[Int[np.ndarray, "n"]] = []

    def add(template: str, **atoms: Int[np.ndarray, "n"]) -> None:
        for word in template.split():
            slots.append(word)
            if word in atoms:
                columns.append(atoms[word])
            else:
                columns.append(np.full(len(chain), FUNCTION_WORDS.index(word)))

    add(SPECIAL_TOKENS[BOS])
    add(form.problem, START=chain[:, 0], MODIFIER=modifier, HINT1=hints[:, 0], HINT2=hints[:, 1])
    for step in range(STEPS):
        stated = np.where(derivations.modified[:, step], modifier, no_modifier)
        add(form.step, PREMISE=chain[:, step], MODIFIER=stated, CONCLUSION=chain[:, step + 1])
    for hint in range(HINTS_PER_PROBLEM):
        add(form.remark, HINT=hints[:, hint], REMARK=remarks[:, hint])
    add(form.ending, ANSWER=chain[:, -1])
    add(SPECIAL_TOKENS[EOS])

    spread = np.stack(columns, axis=1)
    kept = spread != _OMITTED
    places = kept.cumsum(axis=1) - 1
    tokens = np.full(spread.shape, EOS, np.int32)
    tokens[kept.nonzero()[0], places[kept]] = spread[kept]
    return Documents(tokens, places[:, np.array(slots) == "CONCLUSION"])


def spell(tokens: Int[np.ndarray, "t"], vocabulary: Sequence[str]) -> str:
    """The text of some tokens, without the special ones."""
    return " ".join(vocabulary[token] for token in tokens.tolist() if token >= len(SPECIAL_TOKENS))
