"""Opens a run folder for a command: its own settings, changed only where the command says."""

import contextlib
import copy
import logging
from collections.abc import Iterator, Mapping
from typing import Any

from latent_jax import config as configs
from latent_jax import migrations
from latent_jax.errors import InputError
from latent_jax.pipeline import publishing
from latent_jax.pipeline.inputs.context import Context
from latent_jax.pipeline.inputs.corpora import DATA, PROBLEMS, SPAN_CORPUS
from latent_jax.pipeline.inputs.model import MODEL
from latent_jax.pipeline.plan import Plan
from latent_jax.pipeline.store.folder import RunFolder
from latent_jax.pipeline.store.result import Summary

_log = logging.getLogger(__name__)
_NAMING_A_JUDGE = {"judge.model", "judge.url", "judge.batch"}


def plan_for(saved: Summary, named: configs.Values, context: Context) -> Plan:
    """A plan under the settings that a folder has `saved`, and those that a command has `named`."""
    remembered = configs.flatten(saved.get("config", {}))
    forgotten = ["hosts."]
    for section in configs.replaced_corpora(named):
        forgotten += [f"{section}.path", f"{section}.mix"]
    if named.get("model.name") not in (None, remembered.get("model.name")):
        forgotten.append("model.revision")
    lasting = {key: own for key, own in remembered.items() if not key.startswith(tuple(forgotten))}
    context.memory = copy.deepcopy(saved.get("memory", {}))
    if _NAMING_A_JUDGE & named.keys():
        context.memory.get("functions", {}).pop("judge", None)
    return Plan(configs.with_whole_paths(configs.complete(named, lasting)), context)


def as_remembered(folder: RunFolder) -> Plan:
    """A plan that takes the folder's word for its inputs."""
    return plan_for(folder.read_config(), {}, Context(folder, trusting=True))


@contextlib.contextmanager
def held(folder: RunFolder) -> Iterator[None]:
    """Keeps other runs out of a folder, which is first upgraded and mended."""
    if not folder.exists:  # Publishing would take the results on top for leftovers.
        raise InputError(f"{folder.path} has lost its stages/, so it can only be read")
    with folder.claim():
        migrations.upgrade(folder)
        publishing.mend(folder)
        yield


@contextlib.contextmanager
def opened(
    folder: RunFolder, named: configs.Values, functions: Mapping[str, Any], switch_inputs: bool
) -> Iterator[tuple[Plan, Summary]]:
    """Holds the folder, and yields a plan and the settings that it changes.

    A command that is refused leaves a new folder unmade, and an old one's settings as they were.
    """
    with contextlib.ExitStack() as stack:
        is_new = not folder.exists
        if not is_new:
            stack.enter_context(held(folder))
        saved = {} if is_new else folder.read_config()
        plan = plan_for(saved, named, Context(folder, functions=functions))
        if switch_inputs:
            plan.context.memory.pop("inputs", None)
        elif saved and folder.stored():
            plan = migrations.recognise_model(plan)
            require_same_inputs(saved, plan)
        plan.jobs()
        if is_new:
            folder.create(publishing.own_names())
            stack.enter_context(folder.claim())
        migrations.adopt_leftovers(plan)
        changed = configs.changes(saved["config"], plan.config) if saved else {}
        if changed:
            listed = ", ".join(f"{key}={value}" for key, value in changed.items())
            _log.info(f"Changed from the folder's settings: {listed}.")
        yield plan, changed


def require_same_inputs(saved: Summary, plan: Plan) -> None:
    """Another size or draw of the same source is a setting like any other."""
    advice = "use another --workdir, or add --switch-inputs (no result is deleted)"
    then = saved["model"]
    now = plan.value(MODEL).about
    same_weights = then["revision"].partition("+")[0] == plan.value(MODEL).revision
    if not same_weights or then["random_weights"] != now["random_weights"]:
        raise InputError(
            f"{now['name']} is another model than this folder's, or has changed: {advice}"
        )
    earlier = saved["memory"]
    memory = plan.context.memory
    for corpus in map(plan.value, (DATA, PROBLEMS, SPAN_CORPUS)):
        before = earlier["inputs"].get(corpus.role)
        if before is None or before["found"]["digest"] == corpus.about["digest"]:
            continue
        same_sources = earlier["sources"].get(corpus.role) == memory["sources"].get(corpus.role)
        if not same_sources or before["asked"] == memory["inputs"][corpus.role]["asked"]:
            name = corpus.about["name"]
            raise InputError(
                f"{name} is another corpus than this folder's, or has changed: {advice}"
            )
