"""Takes a premise out of the given text's stream, and reads how much less a conclusion is written.

Premises and conclusions are single atoms here. A premise's features are those whose descriptions
name it. They rebuild only about half of its embedding, so they are also taken out several times.
"""

import dataclasses
import re
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from latent_jax.crosscoder import Crosscoder
from latent_jax.models.packed_model import Edit
from latent_jax.oracle import RuleText, lexical
from latent_jax.proving.formats import FIRST_ATOM
from latent_jax.text.packing import Tokens
from leads.population import MIN_SUPPORT, Population
from leads.subject import Subject
from leads.words import first_mentions

_DOCUMENTS_PER_PREMISE = 8
_OVERSHOOT = 4.0


def intervention_gaps(subject: Subject) -> dict[str, float]:
    """The gap of that fall, when the premise's features go, and when its word is swapped."""
    rng = np.random.default_rng(0)
    vocabulary = subject.world.vocabulary
    corpus = subject.given_documents
    first = first_mentions(corpus, len(vocabulary))
    mentions = first < subject.model.architecture.context
    features = _features_by_word(subject)
    usable = (mentions.sum(axis=0) >= MIN_SUPPORT) & features.any(axis=1)
    premises = FIRST_ATOM + np.flatnonzero(usable[FIRST_ATOM:])
    chosen = np.concatenate(
        [rng.permutation(np.flatnonzero(mentions[:, p]))[:_DOCUMENTS_PER_PREMISE] for p in premises]
    )
    removed = np.repeat(premises, _DOCUMENTS_PER_PREMISE)
    documents = [corpus[index] for index in chosen]
    swapped = [
        _swap(tokens, word, corpus, rng) for tokens, word in zip(documents, removed, strict=True)
    ]
    clean = _written(subject, documents, first[chosen])
    changed = {
        "ablation": _written(subject, documents, first[chosen], 1.0 * features[removed]),
        "overshoot": _written(subject, documents, first[chosen], _OVERSHOOT * features[removed]),
        "swap": _written(subject, swapped, first[chosen]),
    }
    labelled = _atom_rules(subject, premises)
    rows = np.searchsorted(premises, labelled.premises[:, 0])
    figures = {}
    for name, written in changed.items():
        falls = (clean - written).reshape(len(premises), _DOCUMENTS_PER_PREMISE, -1).mean(axis=1)
        figures[name] = labelled.gap(falls[rows, labelled.conclusions])
    return figures


def _features_by_word(subject: Subject) -> Bool[np.ndarray, "v C"]:
    vocabulary = subject.world.vocabulary
    features = np.zeros((len(vocabulary), subject.crosscoder.num_features), bool)
    for row in subject.stage("features").table("feature", "description", "passed"):
        if row["passed"]:
            words = re.findall(r"\w+", lexical.plain_text(row["description"]))
            features[:, row["feature"]] = np.isin(vocabulary, words)
    return features


def _swap(tokens: Tokens, word: int, corpus: Sequence[Tokens], rng: np.random.Generator) -> Tokens:
    """With an atom that some other document has in the same place."""
    place = np.argmax(tokens == word)
    while True:
        other = corpus[rng.integers(len(corpus))]
        if place < len(other) and FIRST_ATOM <= other[place] != word:
            return np.where(tokens == word, other[place], tokens)


def _atom_rules(subject: Subject, premises: Int[np.ndarray, " p"]) -> Population:
    quoted = [f"'{word}'" for word in subject.world.vocabulary]
    rows = [
        ((p, p), q, subject.world.judge(RuleText((quoted[p],), quoted[q])), False, 1.0)
        for p in premises.tolist()
        for q in range(FIRST_ATOM, len(quoted))
        if p != q
    ]
    return Population(*map(np.array, zip(*rows, strict=True)))


def _written(
    subject: Subject,
    documents: Sequence[Tokens],
    first: Int[np.ndarray, "n v"],
    removed: Float[np.ndarray, "n C"] | None = None,
) -> Float[np.ndarray, "n v"]:
    """Each word's highest probability in a continuation, until the text has it to be copied.

    Args:
        removed: How many times each feature is taken out of each document.
    """
    model = subject.model
    written = np.zeros(first.shape)
    for chunk in model.pack(documents):
        edit = None if removed is None else _removing(subject.crosscoder, removed[chunk.documents])
        *_, (_, last) = model.stream(chunk, edit=edit)
        probabilities = np.asarray(jax.nn.softmax(model.head(last)))
        for index, slots in enumerate(chunk.slots, chunk.first):
            places = 1 + np.arange(len(slots))[:, None]
            counts = (places >= subject.world.prompt_length) & (places <= first[index])
            written[index] = (probabilities[slots] * counts).max(axis=0)
    return written


def _removing(crosscoder: Crosscoder, times: Float[np.ndarray, "s C"]) -> Edit:
    layers = crosscoder.tap.layers
    untapped = dataclasses.replace(crosscoder, tap=None)  # So that models share a compilation

    def edit(layer: int, h: Float[Array, "s d"]) -> Float[Array, "s d"]:
        return _remove(untapped, layers.index(layer), h, times) if layer in layers else h

    return edit


@jax.jit
def _remove(
    crosscoder: Crosscoder, index: int, h: Float[Array, "s d"], times: Float[Array, "s C"]
) -> Float[Array, "s d"]:
    """Earlier layers' code is gone from the stream already, so only this layer's counts."""
    weights = jax.tree.map(lambda array: array[index], crosscoder.weights)
    scale = crosscoder.normalisation.scale[index]
    code = crosscoder.dictionary.encode(weights, (h - crosscoder.normalisation.mean[index]) / scale)
    return h - scale * (code * times) @ weights.decoder
