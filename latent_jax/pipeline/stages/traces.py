"""The traces stage: the model solves each problem, a part at a time."""

import collections
import dataclasses
import json
from collections.abc import Iterator

import latent_jax as lj
from latent_jax import files, models
from latent_jax.errors import InputError
from latent_jax.models.settings import Generation, TraceSettings
from latent_jax.pipeline.inputs import corpora
from latent_jax.pipeline.inputs.context import CONTEXT, Context
from latent_jax.pipeline.inputs.corpora import Documents, Text, Tokenized
from latent_jax.pipeline.inputs.model import MODEL, Model
from latent_jax.pipeline.parts import in_parts
from latent_jax.pipeline.stage import Input, Need, Place, choice, source, stage
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.report import soundness_findings
from latent_jax.report.results import Part
from latent_jax.settings import Seed
from latent_jax.text.corpus import Corpus, read_corpus
from latent_jax.text.settings import Length

_USUAL_PROBLEM_TOKENS = 128


def _needs(model: Model, settings: TraceSettings, length: Length) -> Iterator[Need]:
    longest = length.max_length + settings.max_new_tokens
    cache = models.cache_bytes(
        model.preview.architecture, settings.batch_size, longest, model.dtype
    )
    yield model.weights_need()
    yield Need(Place.DEVICE, "keys and values of traces, at most", cache)


@stage(
    "traces",
    version=1,
    inputs={
        "generation": Generation,
        "model": MODEL,
        "problems": corpora.PROBLEMS,
        "settings": TraceSettings,
        "length": Length,
        "seed": Seed,
    },
    part=Part.SOUNDNESS,
    findings=soundness_findings.traces,
    on_every_host=True,
    enabled=lambda generation: generation.generate,
    needs=_needs,
)
def traces(
    output: Result,
    model: Model,
    problems: Documents,
    settings: TraceSettings,
    length: Length,
    seed: Seed,
) -> Summary:
    """Have the model solve the problems itself, if traces.generate is true.

    Each finished part is kept. `traces.jsonl` is a corpus that any run can read.
    """
    texts = problems.corpus.problems

    def write(part: slice) -> list[dict[str, str]]:
        found = models.write_traces(
            model.loaded, texts[part], settings, seed.seed, length.max_length
        )
        return [trace._asdict() for trace in found]

    rows = in_parts(output.scratch, "traces", len(texts), settings.batch_size, write, "Traces")
    if not lj.hosts.leads():
        return {}
    lines = [json.dumps(row, ensure_ascii=False) + "\n" for row in rows if row["solution"]]
    if len(lines) < 2:
        raise InputError(
            "the model wrote fewer than two solutions: try another config.traces.prompt"
        )
    files.write_bytes(output.file(".jsonl"), "".join(lines).encode())
    ended = collections.Counter(row["ended"] if row["solution"] else "empty" for row in rows)
    return {"written": len(lines), "ended": ended}


@source(
    written=traces,
    problems=corpora.PROBLEMS,
    settings=TraceSettings,
    model=MODEL,
    length=Length,
    context=CONTEXT,
)
def _own_traces(
    written: Result,
    problems: Documents,
    settings: TraceSettings,
    model: Model,
    length: Length,
    context: Context,
) -> Text:
    """Keys know them by how they are written, which is known before they are."""
    if not written.record():
        each = min(length.max_length, _USUAL_PROBLEM_TOKENS + settings.max_new_tokens)
        return Text({"digest": None, "tokens": problems.about["documents"] * each})

    def read() -> Corpus:
        corpus = read_corpus(written.file(".jsonl"))
        return dataclasses.replace(corpus, name="the model's own traces")

    corpus = corpora.recalled("own traces", written.content(), read, context)
    text = Tokenized(corpus, model, length, context)
    text.identity = None
    return text


@choice(generation=Generation)
def training_text(generation: Generation) -> Input:
    """What the crosscoder learns from."""
    return _own_traces if generation.generate else corpora.GIVEN_TRACES
