"""Each setting changes the keys of exactly the stages whose results it can change."""

import json
import shutil

import pytest

from latent_jax.config import flatten, load_config
from latent_jax.pipeline.catalogue import STAGES
from latent_jax.text.corpus import builtin_corpus
from tests import tiny
from tests.pipeline.helpers import plan_of


def onward(name):
    chain = ["crosscoder", "spans", "features", "levels", "rules", "judge", "measures", "sal"]
    return set(chain[chain.index(name) :])


CONTROLS = {"objects", "quantisation", "reasoning", "random_weights"}
OF_THE_SAMPLE = {"phases", "bulk", "dimension", "contraction", "curvature", "prototypes", "fisher"}
SAMPLED = {"sample", "analyses"} | OF_THE_SAMPLE | CONTROLS
DRAWN = SAMPLED | {"continuations", "baselines"}
OF_THE_TEXT = DRAWN | {"geometry", "attention", "activations"} | onward("crosscoder")
BASELINES = {"baselines", "sal"}
NONE = set()

OWN_TRACES = {"traces.generate": True}
WRITTEN = {"traces"} | onward("crosscoder")
FROM_MODEL = {"crosscoder.source": "model"}
SERVED = {"judge.url": "http://localhost:8000/v1"}
EXPLAINED = {"features.explainer": "oracle"}


def corpus_rows(section, affected):
    own = {f"{section}.path": "{a}", f"{section}.max_documents": 20}
    return [
        (f"{section}.path", "{b}", own, affected),
        (f"{section}.path", "{copy}", own, NONE),
        (f"{section}.mix", "{b}", own, affected),
        (f"{section}.text_fields", "question", own, affected),
        (f"{section}.max_documents", 10, own, affected),
        (f"{section}.stratify", "kind", own, affected),
        (f"{section}.deduplicate", True, own, affected),
    ]


# A setting, its new value, the other settings that it is tried under, and the stages affected.
CHANGES = [
    ("seed", 1, {"data.path": "{a}"}, DRAWN | onward("crosscoder")),
    ("seed", 1, {"data.path": "{a}", "crosscoder.seed": 5}, DRAWN | onward("features")),
    ("seed", 1, {}, OF_THE_TEXT),
    ("save_every_seconds", 1, {}, NONE),
    ("hosts.coordinator", "127.0.0.1:1", {}, NONE),
    ("hosts.count", 2, {"hosts.coordinator": "127.0.0.1:1"}, NONE),
    ("hosts.index", 1, {"hosts.coordinator": "127.0.0.1:1", "hosts.count": 2}, NONE),
    ("model.name", "{other}", OWN_TRACES, OF_THE_TEXT | {"traces"}),
    ("model.revision", "v2", {"model.name": "lab/tiny"}, OF_THE_TEXT),
    ("model.dtype", "bfloat16", {}, OF_THE_TEXT),
    ("model.dtype", "float32", {}, NONE),
    ("model.stream_layers", True, {}, NONE),
    ("model.shards", 1, {}, NONE),
    ("model.random_weights", True, {}, OF_THE_TEXT),
    *corpus_rows("data", OF_THE_TEXT),
    *corpus_rows("traces", onward("crosscoder")),
    *corpus_rows("spans", onward("spans")),
    ("data.max_length", 20, {}, OF_THE_TEXT),
    ("data.max_length", 4000, {}, NONE),
    ("traces.generate", True, {}, WRITTEN),
    ("traces.prompt", "{{problem}}?", OWN_TRACES, WRITTEN),
    ("traces.prompt", "{{problem}}?", {}, NONE),
    ("traces.max_new_tokens", 9, OWN_TRACES, WRITTEN),
    ("traces.temperature", 0.1, OWN_TRACES, WRITTEN),
    ("traces.top_p", 0.5, OWN_TRACES, WRITTEN),
    ("traces.batch_size", 2, OWN_TRACES, NONE),
    ("geometry.analyses", "bulk", {}, {"analyses"}),
    ("geometry.sample_tokens", 100, {}, SAMPLED),
    ("geometry.control_documents", 5, {}, CONTROLS | {"analyses"}),
    ("geometry.reasoning_prompt", "Think.", {}, {"reasoning", "analyses"}),
    ("geometry.other_runs", "{run}", {}, {"scaling", "analyses"}),
    ("crosscoder.layers", 2, {}, {"activations"} | onward("crosscoder")),
    ("crosscoder.layers", 20, {}, NONE),
    ("crosscoder.features", 32, {}, onward("crosscoder")),
    ("crosscoder.steps", 9, {}, onward("crosscoder")),
    ("crosscoder.batch_tokens", 9, {}, onward("crosscoder")),
    ("crosscoder.learning_rate", 0.5, {}, onward("crosscoder")),
    ("crosscoder.sparsity", 0.5, {}, onward("crosscoder")),
    ("crosscoder.target_active", 3, {}, onward("crosscoder")),
    ("crosscoder.decoder", "source", {}, onward("crosscoder")),
    ("crosscoder.bias", False, {}, onward("crosscoder")),
    ("crosscoder.weight_decay", 0.1, {}, onward("crosscoder")),
    ("crosscoder.held_out_fraction", 0.2, {}, onward("crosscoder")),
    ("crosscoder.dtype", "bfloat16", {}, onward("crosscoder")),
    ("crosscoder.seed", 1, {}, onward("crosscoder")),
    ("crosscoder.seed", 0, {}, NONE),
    ("crosscoder.checkpoint_every", 3, {}, NONE),
    ("crosscoder.source", "model", {}, onward("crosscoder")),
    ("crosscoder.source", "disk", {}, NONE),
    ("crosscoder.buffer_tokens", 999, FROM_MODEL, onward("crosscoder")),
    ("crosscoder.buffer_tokens", 999, {}, NONE),
    ("crosscoder.cache_gigabytes", 0, {"traces.max_documents": 9}, onward("crosscoder")),
    ("crosscoder.cache_gigabytes", 0, {}, NONE),
    ("features.span_tokens", 4, {}, onward("spans")),
    ("features.explainer", "oracle", {}, onward("features")),
    ("features.max_explained", 5, {}, onward("features")),
    ("features.precision", 0.5, {}, onward("features")),
    ("explainer.model", "{other}", EXPLAINED, onward("features")),
    ("explainer.model", "{other}", {}, NONE),
    ("explainer.dtype", "bfloat16", EXPLAINED, onward("features")),
    ("explainer.url", "http://localhost:8000/v1", EXPLAINED, onward("features")),
    ("explainer.batch", True, EXPLAINED, onward("features")),
    ("explainer.max_tokens", 99, EXPLAINED, onward("features")),
    ("explainer.api_key_env", "MY_KEY", SERVED | EXPLAINED, NONE),
    ("explainer.concurrency", 1, SERVED | EXPLAINED, NONE),
    ("explainer.timeout", 1, SERVED | EXPLAINED, NONE),
    ("explainer.budget_requests", 9, EXPLAINED, NONE),
    ("explainer.budget_tokens", 9, EXPLAINED, NONE),
    ("judge.model", "{other}", EXPLAINED | {"explainer.model": "{other}"}, onward("judge")),
    ("rules.level", "tokens", {}, onward("levels")),
    ("rules.threshold", 0.5, {}, onward("levels")),
    ("rules.min_support", 9, {}, onward("rules")),
    ("rules.smoothing", 2, {}, onward("rules")),
    ("judge.model", "{other}", {}, onward("judge")),
    ("judge.model", "{other}", EXPLAINED, onward("features")),
    ("judge.dtype", "bfloat16", {}, onward("judge")),
    ("judge.dtype", "bfloat16", SERVED, NONE),
    ("judge.url", "http://localhost:8000/v1", {}, onward("judge")),
    ("judge.url", "http://judge.example:8000/v1", SERVED, onward("judge")),
    ("judge.url", "http://127.0.0.1:8001/v1/", SERVED | EXPLAINED, NONE),
    ("judge.api_key_env", "MY_KEY", SERVED, NONE),
    ("judge.concurrency", 1, SERVED, NONE),
    ("judge.timeout", 1, SERVED, NONE),
    ("judge.batch", True, {}, onward("judge")),
    ("judge.max_tokens", 99, {}, onward("judge")),
    ("judge.max_tokens", 99, EXPLAINED, onward("features")),
    ("judge.budget_requests", 9, {}, NONE),
    ("judge.budget_tokens", 9, {}, NONE),
    ("judge.rules", 10, {}, onward("judge")),
    ("judge.max_rules", 99, {}, onward("judge")),
    ("judge.min_class", 5, {}, onward("judge")),
    ("judge.max_width", 0.5, {}, onward("judge")),
    ("baselines.documents", 3, {}, BASELINES),
    ("baselines.problems", 1, {}, BASELINES),
    ("baselines.samples", 3, {}, BASELINES),
    ("baselines.temperature", 0.1, {}, BASELINES),
    ("baselines.top_p", 0.5, {}, BASELINES),
    ("baselines.max_new_tokens", 3, {}, BASELINES),
    ("baselines.batch_size", 2, {}, NONE),
    ("score.max_new_tokens", 3, {}, {"continuations"} | onward("features")),
    ("score.length_factor", 2, {}, {"continuations"} | onward("features")),
    ("score.temperature", 0.5, {}, {"continuations"} | onward("features")),
    ("score.batch_size", 2, {}, NONE),
    ("score.controls", True, {}, {"sal"}),
    ("score.threshold", 0.7, {}, {"sal"}),
    ("sal.before", "{table}", {}, NONE),
    ("sal.bins", 5, {}, onward("measures")),
    ("sal.threshold", 0.2, {}, {"sal"}),
    ("sal.table", "{table}", {}, {"sal"}),
    ("sal.column", "other", {"sal.table": "{table}"}, {"sal"}),
    ("sal.target_accuracy", 0.5, {}, {"sal"}),
]


@pytest.fixture(scope="module")
def inputs(tiny_model, audit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for name, seed in {"a": 1, "copy": 1, "b": 2}.items():
        texts = builtin_corpus(40, seed).documents
        rows = [
            {"question": t[:30], "answer": t[30:], "kind": len(t) % 2} for t in [texts[0], *texts]
        ]
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (folder / "t.csv").write_text("model,sal,accuracy,other\na,0.1,0.3,0.2\nb,0.2,0.5,0.6\n")
    other = shutil.copytree(tiny_model, folder / "other")
    weights = other / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    paths = {name: folder / f"{name}.jsonl" for name in ("a", "b", "copy")}
    return paths | {"table": folder / "t.csv", "other": other, "run": audit[0]}


def test_every_setting_is_tried():
    assert {key for key, *_ in CHANGES} == set(flatten(load_config()))


@pytest.mark.parametrize(
    ("key", "value", "others", "affected"), CHANGES, ids=[f"{c[0]}={c[1]}" for c in CHANGES]
)
def test_a_setting_changes_the_keys_of_the_stages_that_it_affects(
    key, value, others, affected, tiny_model, inputs, tmp_path, request
):
    if key == "model.revision":
        hub = request.getfixturevalue("empty_hub")
        hub.publish(tiny_model)
        hub.publish(inputs["other"], "v2")

    def keys(changes):
        given = {name: str(own).format(**inputs) for name, own in changes.items()}
        settings = tiny.overrides(tiny_model, geometry__analyses="all") | given
        plan = plan_of(load_config(None, settings), tmp_path)
        jobs = {name: plan.job(stage) for name, stage in STAGES.items()}
        return {name: job and job.result.key for name, job in jobs.items()}

    before = keys(others)
    after = keys(others | {key: value})
    assert {name for name in STAGES if before[name] != after[name]} == affected
