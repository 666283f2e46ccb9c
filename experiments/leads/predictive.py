"""Rules from "the token is P" to "the model's next token is Q", on the given text.

A feature predicts the word that the model most often ranks first where the feature is strong. Its
threshold is where that stops holding, as for any other description.
"""

import numpy as np
from jaxtyping import Float, Int

from latent_jax import presence, rules
from latent_jax.crosscoder.firings import Firings, firings
from latent_jax.presence.thresholds import Evidence, fit_threshold
from leads.population import MIN_SUPPORT, label
from leads.subject import Subject
from leads.words import first_mentions, word_row


def predictive_gaps(subject: Subject) -> dict[str, float]:
    """The gap of excess, on all predictions and on those of words that the text has not yet had.

    A model that copies a word from correct text predicts the truth without knowing any rule.
    """
    vocabulary = subject.world.vocabulary
    concepts = presence.Concepts(
        [
            *subject.stage("features").table(),
            *(word_row(subject.crosscoder.num_features + i, w) for i, w in enumerate(vocabulary)),
        ]
    )
    premises = subject.levels["corpus"]
    columns = range(premises.shape[1], len(concepts.numbers))
    labelled = label(subject.world, concepts, premises, columns).without_restatements()

    rows, words = _predictions(subject)
    documents = subject.given.documents[rows]
    places = subject.given.positions[rows] + 1
    new = first_mentions(subject.given_documents, len(vocabulary))[documents, words] >= places
    figures = {}
    for name, kept in {"predictive": slice(None), "predictive_new": new}.items():
        first = np.full((len(premises), len(vocabulary)), presence.ABSENT)
        np.minimum.at(first, (documents[kept], words[kept]), places[kept])
        predicted = rules.position_levels(first, subject.prompts, subject.window)
        figures[name] = labelled.gap(labelled.count(np.hstack([premises, predicted])).excess)
    return figures


def _predictions(subject: Subject) -> tuple[Int[np.ndarray, " n"], Int[np.ndarray, " n"]]:
    """Each token at which a predictive feature is present, and the word that it predicts."""
    reading = subject.given
    # The crosscoder's last layer is the model's.
    favourites = np.asarray(subject.model.head(reading.activations[:, -1])).argmax(axis=1)
    floors = np.zeros(subject.crosscoder.num_features, np.float32)
    parts = firings(subject.crosscoder, reading.activations, reading.documents, floors)
    fired = Firings(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.argsort(fired.features, kind="stable")
    rows = [np.zeros(0, int)]
    words = [np.zeros(0, int)]
    for own in np.split(order, np.flatnonzero(np.diff(fired.features[order])) + 1):
        strengths = fired.strengths[own]
        word, threshold = _describe(
            strengths, favourites[fired.rows[own]], subject.config.features.precision
        )
        if threshold is not None:
            rows.append(fired.rows[own][strengths > threshold])
            words.append(np.full(len(rows[-1]), word))
    return np.concatenate(rows), np.concatenate(words)


def _describe(
    strengths: Float[np.ndarray, " n"], favourites: Int[np.ndarray, " n"], precision: float
) -> tuple[int, float | None]:
    word = int(np.bincount(favourites[np.argsort(-strengths)[:MIN_SUPPORT]]).argmax())
    evidence = Evidence(strengths, np.ones(len(strengths)), favourites == word)
    return word, fit_threshold(evidence, precision)
