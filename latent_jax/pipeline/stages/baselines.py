"""The baselines stage: loss and pass@k, a part at a time."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from latent_jax import baselines as measures
from latent_jax import files, models
from latent_jax.baselines.settings import BaselineSettings
from latent_jax.pipeline.inputs.corpora import TEXT, Tokenized
from latent_jax.pipeline.inputs.model import MODEL, Model
from latent_jax.pipeline.stage import Need, Place, stage
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.progress import progress_bar
from latent_jax.report import baseline_findings
from latent_jax.report.results import Part
from latent_jax.settings import Seed

if TYPE_CHECKING:
    from latent_jax.text.prompts import Split

BATCHES_IN_A_PART = 4
DOCUMENTS_IN_A_PART = 512


def _needs(model: Model, text: Tokenized, settings: BaselineSettings) -> Iterator[Need]:
    yield model.weights_need()
    if rows := min(settings.batch_size, settings.problems * settings.samples):
        architecture = model.preview.architecture
        document = text.about["max_length"]
        longest = min(document + (settings.max_new_tokens or document), architecture.context)
        cache = models.cache_bytes(architecture, rows, longest, model.dtype)
        yield Need(Place.DEVICE, "keys and values of attempts, at most", cache)


@stage(
    "baselines",
    version=1,
    inputs={"model": MODEL, "text": TEXT, "settings": BaselineSettings, "seed": Seed},
    part=Part.SOUNDNESS,
    findings=baseline_findings.baselines,
    needs=_needs,
)
def baselines(
    output: Result, model: Model, text: Tokenized, settings: BaselineSettings, seed: Seed
) -> Summary:
    """Measure the model's loss on the corpus, and its pass@1 and pass@k."""
    order = np.random.default_rng(seed.seed).permutation(len(text.splits))
    splits = [text.splits[index] for index in order]
    loss = _loss(output.scratch / "loss", model, splits, settings)
    return loss | _pass_rates(output.scratch / "attempts", model, splits, settings, seed.seed)


def _loss(folder: Path, model: Model, splits: list[Split], settings: BaselineSettings) -> Summary:
    chosen = [split for split in splits if len(split.continuation)][: settings.documents]

    def score(part: slice) -> list[measures.Loss]:
        return measures.document_losses(model.loaded, chosen[part])

    rows = _in_parts(folder, "document", len(chosen), DOCUMENTS_IN_A_PART, score)
    return measures.mean_loss([measures.Loss(*row) for row in rows])


def _pass_rates(
    folder: Path, model: Model, splits: list[Split], settings: BaselineSettings, seed: int
) -> Summary:
    problems = list(itertools.islice(measures.problems_in(splits), settings.problems))
    room = settings.max_new_tokens or measures.room_for(problems)
    asked = [problem for problem in problems for _ in range(settings.samples)]
    seeds = np.random.SeedSequence(seed).generate_state(len(asked)).tolist()

    def grade(part: slice) -> list[tuple[bool, bool]]:
        attempts = measures.attempt(model.loaded, asked[part], seeds[part], room, settings)
        pairs = [(p.answer, own.answer) for p, own in zip(asked[part], attempts, strict=True)]
        return list(zip(measures.are_equal(pairs), (own.cut_off for own in attempts), strict=True))

    rows = _in_parts(folder, "attempt", len(asked), BATCHES_IN_A_PART * settings.batch_size, grade)
    right, cut_off = np.array(rows, bool).reshape(-1, 2).T
    correct = right.reshape(-1, settings.samples).sum(axis=1).tolist()
    return measures.pass_rates(correct, settings.samples) | {
        "max_new_tokens": room if problems else None,
        "cut_off": int(cut_off.sum()),
    }


def _in_parts(
    folder: Path, unit: str, total: int, size: int, work: Callable[[slice], Sequence[Any]]
) -> list[Any]:
    """A row for each item. Every finished part is kept, and serves a run with another `size`."""
    rows: list[Any] = []
    with progress_bar("Baselines", total, unit) as bar:
        while len(rows) < total:
            file = folder / f"{len(rows)}.json"
            if not files.is_json(file):
                files.write_json(file, {"rows": work(slice(len(rows), len(rows) + size))})
            rows += files.read_json(file)["rows"]
            bar.update(len(rows) - bar.n)
    return rows
