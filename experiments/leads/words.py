"""The score with words in place of features. It reads no activations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from latent_jax import presence, rules
from latent_jax.text.packing import Tokens
from leads.population import label
from leads.subject import Subject


def word_row(feature: int, word: str, threshold: float = 0.0) -> dict[str, Any]:
    """A row of the table of features, for one that stands for a word."""
    return {
        "feature": feature,
        "description": f"Exact pattern: '{word}'",
        "passed": True,
        "threshold": threshold,
        "counted_as": feature,
    }


def first_mentions(documents: Sequence[Tokens], vocabulary: int) -> Int[np.ndarray, "documents v"]:
    first = np.full((len(documents), vocabulary), presence.ABSENT)
    for row, tokens in zip(first, documents, strict=True):
        np.minimum.at(row, tokens, np.arange(len(tokens)))
    return first


def word_score(subject: Subject) -> dict[str, float]:
    vocabulary = subject.world.vocabulary
    concepts = presence.Concepts([word_row(*item) for item in enumerate(vocabulary)])
    given, own = (
        rules.position_levels(
            first_mentions(text, len(vocabulary)), subject.prompts, subject.window
        )
        for text in (subject.given_documents, subject.own_documents)
    )
    labelled = label(subject.world, concepts, given).without_restatements()
    return {"words": labelled.ratio(labelled.count(own), labelled.count(given))}
