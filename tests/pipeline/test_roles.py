"""The explainer and the judge: who is asked, with which key, and on whose budget."""

import logging

import pytest

import latent_jax as lj
from latent_jax.config import load_config, shareable
from latent_jax.oracle import NOT_ASKED, AwaitingAnswers
from latent_jax.pipeline import opening, runner
from latent_jax.pipeline.inputs.context import Context
from latent_jax.pipeline.inputs.judge import ROLES
from latent_jax.pipeline.store.folder import RunFolder
from tests import tiny
from tests.oracle.answers import RULES, answer_line, read_requests, spans
from tests.oracle.mock_server import serve
from tests.pipeline.helpers import competent, computed, read

FEATURES = [spans("a", 30)]
BATCH = {"judge.batch": True, "judge.model": "m"}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("LATENT_JAX_API_KEY", "judge's")
    monkeypatch.delenv("LATENT_JAX_EXPLAINER_API_KEY", raising=False)
    with serve(competent) as own:
        yield own


@pytest.fixture
def command(tmp_path):
    """Gives the roles of one command after another on a folder."""
    saved = {"config": {"features": {"explainer": "oracle"}}}

    def roles(named):
        plan = opening.plan_for(saved, named, Context(RunFolder(tmp_path)))
        saved.update(config=plan.config.to_dict(), memory=plan.context.memory)
        return plan.value(ROLES)

    return roles


def served(server, model="m", role="judge", path=""):
    return {f"{role}.url": server.url + path, f"{role}.model": model}


def last_key(server):
    return server.requests[-1][0]["Authorization"].removeprefix("Bearer ")


def test_another_judge_leaves_features_and_rules_alone(rerun, server):
    settings = {"features.explainer": "oracle", "features.max_explained": 12, "judge.max_rules": 20}
    first = lj.audit(settings | served(server), rerun, "sal")
    assert first.history[-1]["judge"]["requests"] == len(server.requests)
    keys = read(rerun, "config")["stages"]
    server.requests.clear()
    # A config file names every setting, the unset explainer among them.
    lj.audit(served(server, "other") | {"explainer.model": None}, rerun, "sal")
    assert computed(rerun) == ["judge", "measures", "sal"]
    assert all(read(rerun, "config")["stages"][own] == keys[own] for own in ("features", "rules"))
    assert {body["model"] for _, body in server.requests} == {"other"}
    assert read(rerun, "features")["explainer"] == "m"
    assert not any("127.0.0.1" in page.read_text() for page in rerun.glob("*.html"))

    lj.audit(served(server, "other", "explainer"), rerun, "features")
    assert read(rerun, "features")["explainer"] == "other"


def test_a_local_explainer_stays_once_its_features_are_finished(rerun, server):
    settings = {"features.explainer": "oracle", "features.max_explained": 1, "judge.max_tokens": 1}
    lj.audit(settings, rerun, "features")
    lj.audit(served(server) | {"judge.max_tokens": 99}, rerun, "features")
    assert not computed(rerun) and not server.requests


def test_a_judge_that_has_only_labelled_is_replaced_in_both_roles(command, server):
    command(served(server, "weak")).judge.connect()
    roles = command(served(server, path="/right"))
    assert roles.explainer.which == roles.judge.which


def test_batch_files_bind_the_explainer_with_their_first_description(command, tmp_path):
    for name in "mistyped", "m":
        explainer = command(BATCH | {"judge.model": name}).explainer
        with pytest.raises(AwaitingAnswers, match=f"from {name}") as pause:
            explainer.asker.explain(FEATURES)
    (tmp_path / "batch/out.jsonl").write_text(answer_line(*read_requests(pause.value.files)))
    with pytest.raises(AwaitingAnswers, match="verifications"):
        explainer.asker.explain(FEATURES)
    assert command({"judge.model": "other"}).explainer.identity == explainer.identity


def test_the_explainer_follows_a_new_port_and_key_variable(command, server, monkeypatch):
    before = command(served(server)).explainer
    before.asker.explain(FEATURES)
    monkeypatch.setenv("NEW_KEY", "new")
    with serve(competent) as moved:
        named = served(moved) | {"judge.api_key_env": "NEW_KEY", "judge.max_tokens": 9}
        after = command(named).explainer
        after.asker.explain([*FEATURES, spans("b", 30)])
    assert after.identity == before.identity
    assert (len(moved.requests), last_key(moved)) == (2, "new")
    assert command({"explainer.max_tokens": 7}).explainer.settings.max_tokens == 7


@pytest.mark.parametrize("how", ["named", "left behind", "moved"])
def test_the_judges_key_reaches_no_other_server(how, command, server, monkeypatch):
    command(served(server)).explainer.asker.explain(FEATURES)
    named = {
        "named": served(server, "e", "explainer", "/other"),
        "left behind": served(server, path="/other"),
        "moved": {"explainer.url": f"{server.url}/other"},
    }[how]
    command(named).explainer.asker.label(RULES[:1])
    assert last_key(server) == "none"
    monkeypatch.setenv("LATENT_JAX_EXPLAINER_API_KEY", "explainer's")
    command({}).explainer.asker.label(RULES[1:2])
    assert last_key(server) == "explainer's"
    with pytest.raises(lj.InputError, match="cannot share a key"):
        command({"explainer.api_key_env": "LATENT_JAX_API_KEY"}).explainer.connect()


def test_the_secret_in_the_judges_address_reaches_no_other_server(command, server):
    named = served(server, path="/a/${LATENT_JAX_X}")
    named |= served(server, "m", "explainer", "/b/${LATENT_JAX_X}")
    with pytest.raises(lj.InputError, match="cannot share a secret"):
        command(named).explainer.connect()


@pytest.mark.parametrize("explainer", ["taken", "named"])
def test_one_model_in_both_roles_has_one_account(explainer, command, server):
    named = served(server) | {"judge.budget_requests": 5, "explainer.max_tokens": 99}
    if explainer == "named":
        named |= served(server, role="explainer")
    roles = command(named)
    roles.explainer.connect()
    roles.judge.connect()
    roles.explainer.asker.explain(FEATURES)
    assert roles.judge.asker.label(RULES).count(NOT_ASKED) == len(RULES) - 2
    roles.explainer.asker.explain([spans("b", 30)])
    assert roles.spent() == roles.judge.asker.spent == {"requests": 5, "tokens": 500}
    assert len(server.requests) == 5


OTHER = {"explainer.model": "e", "explainer.batch": True}


@pytest.mark.parametrize(
    ("named", "judge", "explainer", "set_by"),
    [
        ({}, None, None, ""),
        (BATCH, 6000, 6000, "judge.budget_requests"),
        (OTHER, None, 6000, "explainer.budget_requests"),
        (BATCH | {"judge.budget_requests": 9000}, 9000, 9000, "judge.budget_requests"),
        (BATCH | {"explainer.budget_requests": 9000}, 9000, 9000, "explainer.budget_requests"),
        (BATCH | OTHER | {"judge.budget_requests": 0}, 0, 6000, "explainer.budget_requests"),
        ({"judge.budget_tokens": 9}, None, None, "judge.budget_tokens"),
    ],
)
def test_what_may_be_paid_for_has_a_budget(named, judge, explainer, set_by, command):
    roles = command(named)
    budget = roles.explainer.budget
    assert (roles.judge.budget.requests, budget.requests) == (judge, explainer)
    assert budget.set_by == set_by


@pytest.mark.parametrize("role", ["judge", "explainer"])
def test_explanations_that_pass_the_budget_are_refused_before_any_work(
    role, tiny_model, server, tmp_path, caplog
):
    named = {"features.explainer": "oracle", "crosscoder.features": 2048}
    settings = tiny.overrides(tiny_model) | named | served(server, role=role)
    message = f"2,192 requests more than the budget of 6,000: raise {role}.budget_requests"
    with pytest.raises(lj.InputError, match=message):
        lj.audit(settings, tmp_path, "sal")
    assert not server.requests and not RunFolder(tmp_path).stored()
    caplog.clear()
    with caplog.at_level(logging.INFO, "latent_jax"):
        runner.dry_run("sal", load_config(None, settings))
    assert message in caplog.text


@pytest.mark.parametrize(
    "named",
    [
        {"explainer.api_key_env": "sk-live0123"},
        {"explainer.url": "http://127.0.0.1:9/sk-live0123/v1"},
        {"explainer.url": "http://me:sk-live0123@127.0.0.1:9/v1"},
        {"explainer.url": "http://127.0.0.1:9/v1", "explainer.batch": True},
    ],
)
def test_the_explainers_settings_are_checked_under_their_own_name(named):
    with pytest.raises(lj.InputError, match="explainer") as refusal:
        load_config(None, named)
    assert "sk-live" not in str(refusal.value) and "judge" not in str(refusal.value)


def test_the_explainers_address_and_key_variable_are_private():
    assert not {"explainer.url", "explainer.api_key_env"} & shareable(load_config()).keys()
