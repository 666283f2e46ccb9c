"""What a folder of the first release knew of its settings and inputs, in today's form."""

import contextlib
import copy
import json
import logging
from typing import Any

import numpy as np
import safetensors

from latent_jax import config as configs
from latent_jax import crosscoder, oracle
from latent_jax.errors import DamagedFile, InputError
from latent_jax.oracle import address
from latent_jax.pipeline.inputs.context import Context, exist
from latent_jax.pipeline.inputs.corpora import TEXT
from latent_jax.pipeline.inputs.model import MODEL
from latent_jax.pipeline.plan import Plan
from latent_jax.pipeline.stages.traces import training_text
from latent_jax.pipeline.store.folder import RunFolder
from latent_jax.pipeline.store.result import Result, Summary
from latent_jax.text.sources import source_name

_log = logging.getLogger(__name__)
_SAME_NORMS = 1e-5


def remembered(folder: RunFolder) -> Summary:
    """A folder's `config.json`, without any key that the first release let into it."""
    saved = folder.read_config()
    if saved and "memory" not in saved:
        judge = saved["config"]["judge"]
        if judge["url"]:
            judge["url"] = address.without_secrets(judge["url"])
        try:
            address.check_key_variable(judge["api_key_env"])
        except InputError:
            del judge["api_key_env"]
    return saved


def summary_of(folder: RunFolder, key: str) -> Summary:
    """From `stages/`, or else from the top of the folder. Empty if neither is whole."""
    stored = folder.result(key)
    for result in stored, Result(stored.name, folder.path):
        with contextlib.suppress(OSError, DamagedFile):
            return result.summary()
    return {}


def memory_of(folder: RunFolder, saved: Summary, keys: dict[str, str]) -> dict[str, Any]:
    """`keys` are those of the results that the folder shows, by stage."""
    config = saved["config"]
    results = {name: summary_of(folder, key) for name, key in keys.items()}
    model = saved["model"]
    revision = model["revision"].partition("+")[0]
    shape = {key: model[key] for key in ("family", "parameters", "blocks", "width")}
    found: dict[str, Any] = {"model": {"revision": revision, **shape}}

    learnt_from = "own traces" if config["traces"]["generate"] else "traces"
    for role, name in {"data": "corpus", learnt_from: "traces", "spans": "span_corpus"}.items():
        if name in saved:
            corpus = dict(saved[name])
            counts = {key: corpus.pop(key) for key in ("tokens", "truncated", "max_length")}
            found[role] = corpus
            found[f"{role} tokens"] = {"documents": corpus["documents"], **counts}
    if traces := results.get("traces"):
        sources = filter(None, [config["traces"]["path"], *config["traces"]["mix"]])
        found["traces"] = found["data"] | {
            "name": " + ".join(map(source_name, sources)) or found["data"]["name"],
            "digest": traces["settings"]["problems"],
            "documents": sum(traces["ended"].values()),
        }
    if results.get("sal"):
        found["law"] = results["sal"]["law"]
    if results.get("scaling"):
        found["other runs"] = results["scaling"]["settings"]["runs"]

    memory: dict[str, Any] = {"inputs": {name: {"found": own} for name, own in found.items()}}
    if config["model"]["dtype"] == "auto":
        memory["auto_dtype"] = model["dtype"]
    elif config["crosscoder"]["dtype"] == "auto" and results.get("crosscoder"):
        memory["auto_dtype"] = results["crosscoder"]["settings"]["dtype"]
    return memory


def link_answers(folder: RunFolder) -> None:
    """The first release knew a server by its whole address. Its answers stand on any port."""
    judges = [folder.read_config()["config"]["judge"]]
    for result in *folder.stored("judge"), *folder.stored("features"):
        with contextlib.suppress(OSError, DamagedFile):
            settings = result.summary()["settings"]
            judges.append(settings.get("oracle") or settings)
    for judge in judges:
        if judge.get("url") and folder.answers.exists():
            identity, former = oracle.endpoint_identities(judge["url"], judge["model"])
            oracle.Ledger(identity, 1, oracle.Budget(), folder.answers, former)


def evidence_of_model(
    folder: RunFolder, saved: Summary, keys: dict[str, str], plan: Plan
) -> Summary | None:
    """The median norms that the folder measured, and all that it takes to measure them again."""
    known = {"config": plan.config.to_dict(), "memory": copy.deepcopy(plan.context.memory)}
    known["revision"] = saved["model"]["revision"].partition("+")[0]
    for name in {"geometry", "activations"} & keys.keys():
        medians = summary_of(folder, keys[name]).get("median_norm")
        if medians:
            return known | {
                "of_traces": False,
                "layers": [*range(len(medians))],
                "medians": medians,
            }
    with contextlib.suppress(OSError, KeyError, safetensors.SafetensorError):
        weights = safetensors.safe_open(
            folder.result(keys["crosscoder"]).file(".safetensors"), "np"
        )
        tap = json.loads(weights.metadata()["latent_jax"])["tap"]
        return known | {"of_traces": True, "layers": tap["layers"], "medians": tap["median_norms"]}
    return None


def recognise_model(plan: Plan) -> Plan:
    """The first release knew a model on disk by its files' times, which a copy changes.

    Files that the folder has not seen are that model if they give the norms that it measured.
    """
    memory = plan.context.memory
    evidence = memory.get("released_model")
    seen = set(memory.get("identities", {}).values())
    if not evidence or evidence["revision"] in seen or not exist([plan.config.model.name]):
        return plan
    model = plan.value(MODEL)
    if model.revision in {*seen, evidence["revision"]} or model.blocks != evidence["layers"][-1]:
        return plan
    if not np.allclose(_medians(plan, evidence), evidence["medians"], rtol=_SAME_NORMS, atol=0):
        return plan
    _log.info("The model's files give the norms that this folder measured, so they are its model.")
    for name, revision in memory["identities"].items():
        if revision == model.revision:
            memory["identities"][name] = evidence["revision"]
    return Plan(plan.config, plan.context)


def _medians(plan: Plan, evidence: Summary) -> tuple[float, ...]:
    """Under the folder's settings of then, with its model and corpora where they are now."""
    now = configs.flatten(plan.config)
    places = {key: now[key] for key in ("model.name", "model.revision")}
    then = configs.flatten(evidence["config"])
    for key in "data.path", "data.mix", "traces.path", "traces.mix":
        places[key] = now[key] if then[key] else then[key]
    context = Context(plan.context.folder, copy.deepcopy(evidence["memory"]), trusting=True)
    earlier = Plan(configs.complete(places, then), context)
    try:
        documents = earlier.value(training_text if evidence["of_traces"] else TEXT).documents
    except InputError as error:
        raise InputError(
            "the model's files have other times than they had, and only the folder's corpus can "
            f"show that it is the same model: {error}"
        ) from error
    model = earlier.value(MODEL).loaded
    return crosscoder.Tap.measure(model, evidence["layers"], documents).median_norms
