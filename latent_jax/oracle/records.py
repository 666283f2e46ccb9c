"""What the oracle is shown, and what it concludes."""

import dataclasses
from collections.abc import Sequence

Span = Sequence[str]
"""The text of each token up to and including the one that activates a feature."""

PROPOSAL_SPANS = 15
VERIFICATION_SPANS = 30
MATCH_SPANS = 32
MIN_SPANS = 10
PASSING_GRADES = {"yes": 0.85, "probably": 0.65, "maybe": 0.40}
"""Each grade that keeps a feature, and the share of matching spans that it must exceed."""
GRADES = (*PASSING_GRADES, "no")


@dataclasses.dataclass(frozen=True)
class Explanation:
    """A feature's description, and how well it fits the feature's top spans.

    Attributes:
        description: Empty if no usable one came.
        grade: One of `GRADES`, or None if no usable answer came.
        match: The share of spans that match, where they were counted and not judged.
    """

    description: str
    grade: str | None
    match: float | None = None

    @property
    def passed(self) -> bool:
        """Whether the feature may take part in rules: a grade of "maybe" or better."""
        return self.grade in PASSING_GRADES


NO_PATTERN = Explanation("No pattern", "no")


@dataclasses.dataclass(frozen=True)
class RuleText:
    """A rule as a judge sees it: the descriptions of its features."""

    premises: tuple[str, ...]
    conclusion: str


@dataclasses.dataclass(frozen=True)
class Judgement:
    """One of `soundness.LABELS` with the judge's reason, or None if no usable answer came."""

    label: str | None
    rationale: str = ""


NO_REPLY = Judgement(None, "No usable reply.")
NOT_ASKED = Judgement(None, "Not asked: the budget was spent.")
