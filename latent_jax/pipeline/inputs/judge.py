"""The judge and the explainer. Nothing is loaded or asked until a stage has a question."""

from __future__ import annotations

import contextlib
import functools
import logging
from pathlib import Path
from typing import Any

import numpy as np

import latent_jax as lj
from latent_jax import files, models, oracle
from latent_jax.errors import InputError
from latent_jax.oracle import address
from latent_jax.oracle.address import server_of
from latent_jax.oracle.settings import (
    DEFAULT_REQUESTS,
    ExplainerSettings,
    FeatureSettings,
    JudgeSettings,
)
from latent_jax.pipeline.inputs.context import CONTEXT, Context, exist
from latent_jax.pipeline.stage import Identified, Need, Place, Source, source

_log = logging.getLogger(__name__)
_NO_BUDGET = {"budget_requests": None, "budget_tokens": None}


class Judge(Identified):
    """A language model in one role.

    Attributes:
        role: `judge` or `explainer`, which is also the section of its settings.
        which: The same for the same model, in any role and on any port.
        partner: The model in the other role, if the run has both.
    """

    def __init__(self, settings: JudgeSettings, context: Context, role: str = "judge") -> None:
        self.settings = settings
        self.role = role
        self.partner: Judge | None = None
        self._context = context
        if settings.url:
            which = [server_of(settings.url), settings.model]
        elif settings.batch:
            which = ["batch", settings.model]
        else:
            content = context.recall(role, settings.model, self._look, exist([settings.model]))
            which = ["local", content, settings.dtype]
        self.which = files.digest(which)
        self.identity = {role: self.which, f"{role}.max_tokens": settings.max_tokens}

    @functools.cached_property
    def asker(self) -> oracle.Oracle:
        settings = self.settings
        if settings.url:
            _log.info(f"The {self.role} is {settings.model}, at {server_of(settings.url)}.")
        found = oracle.Oracle(
            self._backend,
            self._context.folder.answers,
            budget=self.budget,
            max_tokens=settings.max_tokens,
            announce=_log.info,
        )
        _log.info(found.spending())
        return found

    @property
    def budget(self) -> oracle.Budget:
        """A model in both roles has one budget: the lower of each limit that is set."""
        holders = [self, self._twin] if self._twin else [self]
        limits = {"requests": None if self.settings.runs_here else DEFAULT_REQUESTS, "tokens": None}
        keys = dict.fromkeys(limits, "")
        for unit in limits:
            name = f"budget_{unit}"
            values = {f"{own.role}.{name}": dict(own.settings)[name] for own in holders}
            given = {key: value for key, value in values.items() if value is not None}
            if given:
                limits[unit] = min(given.values())
                keys[unit] = " and ".join(key for key in given if given[key] == limits[unit])
            elif limits[unit]:
                keys[unit] = f"{'judge' if self._twin else self.role}.{name}"
        return oracle.Budget(**limits, set_by=" or ".join(filter(None, keys.values())))

    def connect(self) -> None:
        """Makes a wrong name, address or key show at once."""
        questions = list(oracle.known_rules())[:1] if self.settings.url else []
        self.asker.label(questions)  # The judge's check needs this answer anyway.

    def spent(self) -> dict[str, int]:
        """The requests and tokens of this command alone, in this role alone."""
        return self.asker.ledger.booked if "asker" in vars(self) else {"requests": 0, "tokens": 0}

    def forecast(self, features: int = 0, span_tokens: int = 0, rules: int = 0) -> str:
        requests, tokens = oracle.forecast(features, span_tokens, rules)
        return f"{requests:,} requests and {tokens:,} tokens"

    def has_explained(self) -> bool:
        """Whether the folder holds its features or, from elsewhere, any description by it."""
        folder = self._context.folder
        records = filter(None, (result.record() for result in folder.stored("features")))
        if any(record["depends"].get(self.role) == self.which for record in records):
            return True
        settings = self.settings
        if settings.runs_here or not folder.answers.exists():
            return False
        identity = oracle.batch_identity(settings.model)
        if settings.url:
            identity, _ = oracle.endpoint_identities(settings.url, settings.model)
        ledger = oracle.Ledger(identity, settings.max_tokens, oracle.Budget(), folder.answers)
        return oracle.EXPLAIN.name in ledger.answered_tasks

    @functools.cached_property
    def needs(self) -> list[Need]:
        """Nothing for a model that is elsewhere, or that cannot be found yet."""
        if self.settings.runs_here:
            with contextlib.suppress(InputError):
                architecture = models.preview_checkpoint(self.settings.model).architecture
                dtype = np.dtype(lj.devices.resolve_dtype(self.settings.dtype))
                size = models.place(architecture, dtype, None, None).device_bytes
                return [Need(Place.DEVICE, f"local {self.role}", size)]
        return []

    @property
    def _twin(self) -> Judge | None:
        """The other role, if the same model has it."""
        return self.partner if self.partner and self.partner.which == self.which else None

    def _look(self) -> str:
        path = Path(self.settings.model).expanduser()
        if not path.exists():
            return self.settings.model
        inside = sorted(path.glob("*.*")) if path.is_dir() else [path]
        return self._context.identify(models.files_digest(path), inside)

    @functools.cached_property
    def _backend(self) -> oracle.Backend:
        settings = self.settings
        role = self.role
        if settings.batch:
            return oracle.BatchBackend(
                self._context.folder.path / "batch", settings.model, role=role
            )
        if settings.url:
            if self.partner and role == "explainer":
                _require_own_secrets(settings, self.partner.settings)
            options = settings.model_dump(include={"api_key_env", "concurrency", "timeout"})
            return oracle.EndpointBackend(settings.url, settings.model, role=role, **options)
        if self._twin and role == "explainer":
            return self._twin._backend  # Loaded and compiled once
        model = models.load_model(settings.model, settings.dtype)
        revision = model.checkpoint.revision
        if model.checkpoint.local_files:
            revision = self._context.identify(revision, model.checkpoint.local_files)
        return oracle.LocalBackend(model, revision, role=role)


def _require_own_secrets(explainer: JudgeSettings, judge: JudgeSettings) -> None:
    if not (explainer.url and judge.url) or server_of(explainer.url) == server_of(judge.url):
        return
    if explainer.api_key_env == judge.api_key_env:
        raise InputError(
            "the explainer and the judge are on different servers, so they cannot share a key: "
            "name another variable in explainer.api_key_env"
        )
    if set(address.variables_in(explainer.url)) & set(address.variables_in(judge.url)):
        raise InputError(
            "the explainer and the judge are on different servers, so their URLs cannot share a "
            "secret: write another variable in judge.url or explainer.url"
        )


class Roles:
    """The judge, and the explainer if a language model explains."""

    def __init__(
        self,
        judging: JudgeSettings,
        explaining: ExplainerSettings,
        features: FeatureSettings,
        context: Context,
    ) -> None:
        self._explaining = explaining
        self._context = context
        self.judge = Judge(judging, context)
        self.explainer = None
        if features.explainer == "oracle":
            taken = {} if explaining.model else self._taken_from_judge()
            self.explainer = self._explainer(taken)
            if self.explainer.which == self.judge.which:  # The judge's budget holds for both.
                self.explainer = self._explainer(taken | _NO_BUDGET)
            self.explainer.partner = self.judge
            self.judge.partner = self.explainer

    def spent(self) -> dict[str, int]:
        """The requests and tokens of this command, in both roles."""
        each = [own.spent() for own in (self.judge, self.explainer) if own]
        return {unit: sum(spent[unit] for spent in each) for unit in each[0]}

    def _taken_from_judge(self) -> dict[str, Any]:
        """The judge's settings until it has explained something, and from then on that model's."""
        now = self.judge.settings.model_dump(exclude={"api_key_env"})
        then = self._context.memory.setdefault("explainer", now)
        if then == now or self._context.trusting:
            return then
        earlier = Judge(JudgeSettings(**then), self._context, "explainer")
        if not (earlier.has_explained() or self._explainer(then).has_explained()):
            then.update(now)
        elif earlier.which == self.judge.which:  # Its port, path or budget may have changed.
            then.update(now, max_tokens=then["max_tokens"])
        return then

    def _explainer(self, taken: dict[str, Any]) -> Judge:
        """Its own settings go before those that were `taken`, where they are not the defaults."""
        own = self._explaining
        values = taken | own.model_dump(exclude_defaults=True)
        if not own.runs_here:
            values |= {"url": own.url, "batch": own.batch}
        judge = self.judge.settings
        url = values.get("url")
        beside = url and judge.url and server_of(url) == server_of(judge.url)
        variable = judge.api_key_env if beside else address.KEY_VARIABLES["explainer"]
        values.setdefault("api_key_env", variable)
        return Judge(JudgeSettings(**values), self._context, "explainer")


class FunctionJudge(Identified):
    """A caller's function. Its labels stand after that call, but no more can be had."""

    def __init__(self, mark: str, context: Context) -> None:
        self.identity = {"judging function": mark}
        self._function = context.functions.get("judge")

    @property
    def asker(self) -> oracle.FunctionOracle:
        if self._function is None:
            raise InputError(
                "a Python function judged this run: pass it to lj.audit again, or name a judge "
                "with --config.judge.model"
            )
        return oracle.FunctionOracle(self._function)

    def connect(self) -> None:
        self.asker.label([])


ROLES = Source(
    Roles,
    {
        "judging": JudgeSettings,
        "explaining": ExplainerSettings,
        "features": FeatureSettings,
        "context": CONTEXT,
    },
)
JUDGE = Source(lambda roles: roles.judge, {"roles": ROLES})
EXPLAINER = Source(lambda roles: roles.explainer, {"roles": ROLES})


@source(judge=JUDGE, context=CONTEXT)
def labeller(judge: Judge, context: Context) -> Judge | FunctionJudge:
    mark = context.function_mark("judge")
    return FunctionJudge(mark, context) if mark else judge
