"""The judge of a run. Nothing is loaded or asked until a stage has a question."""

from __future__ import annotations

import contextlib
import functools
import logging
from pathlib import Path

import numpy as np

import latent_jax as lj
from latent_jax import files, models, oracle
from latent_jax.errors import InputError
from latent_jax.oracle.address import server_of
from latent_jax.oracle.settings import JudgeSettings
from latent_jax.pipeline.inputs.context import CONTEXT, Context, exist
from latent_jax.pipeline.stage import Identified, Need, Place, Source, source

_log = logging.getLogger(__name__)


class Judge(Identified):
    """The language model that the config names."""

    def __init__(self, settings: JudgeSettings, context: Context) -> None:
        self.settings = settings
        self._context = context
        self._spent_before = {"requests": 0, "tokens": 0}
        if settings.url:
            which = [server_of(settings.url), settings.model]
        elif settings.batch:
            which = ["batch", settings.model]
        else:
            content = context.recall("judge", settings.model, self._look, exist([settings.model]))
            which = ["local", content, settings.dtype]
        self.identity = {"judge": files.digest(which), "judge.max_tokens": settings.max_tokens}

    @functools.cached_property
    def asker(self) -> oracle.Oracle:
        settings = self.settings
        if settings.url:
            _log.info(f"The judge is {settings.model}, at {server_of(settings.url)}.")
        found = oracle.Oracle(
            self._backend(),
            self._context.folder.answers,
            budget=oracle.Budget(settings.budget_requests, settings.budget_tokens),
            max_tokens=settings.max_tokens,
            announce=_log.info,
        )
        self._spent_before = found.spent
        _log.info(found.spending())
        return found

    def connect(self) -> None:
        """Makes a wrong name, address or key show at once."""
        questions = list(oracle.known_rules())[:1] if self.settings.url else []
        self.asker.label(questions)  # The judge's check needs this answer anyway.

    def spent(self) -> dict[str, int]:
        """The requests and tokens of this command alone."""
        total = self.asker.spent if "asker" in vars(self) else self._spent_before
        return {unit: total[unit] - before for unit, before in self._spent_before.items()}

    def forecast(self, features: int = 0, span_tokens: int = 0, rules: int = 0) -> str:
        requests, tokens = oracle.forecast(features, span_tokens, rules)
        return f"{requests:,} requests and {tokens:,} tokens"

    @functools.cached_property
    def needs(self) -> list[Need]:
        """Nothing for a judge that is elsewhere, or that cannot be found yet."""
        if not (self.settings.url or self.settings.batch):
            with contextlib.suppress(InputError):
                architecture = models.preview_checkpoint(self.settings.model).architecture
                dtype = np.dtype(lj.devices.resolve_dtype(self.settings.dtype))
                size = models.place(architecture, dtype, None, None).device_bytes
                return [Need(Place.DEVICE, "local judge", size)]
        return []

    def _look(self) -> str:
        path = Path(self.settings.model).expanduser()
        if not path.exists():
            return self.settings.model
        inside = sorted(path.glob("*.*")) if path.is_dir() else [path]
        return self._context.identify(models.files_digest(path), inside)

    def _backend(self) -> oracle.Backend:
        settings = self.settings
        if settings.batch:
            return oracle.BatchBackend(self._context.folder.path / "batch", settings.model)
        if settings.url:
            options = settings.model_dump(include={"api_key_env", "concurrency", "timeout"})
            return oracle.EndpointBackend(settings.url, settings.model, **options)
        model = models.load_model(settings.model, settings.dtype)
        revision = model.checkpoint.revision
        if model.checkpoint.local_files:
            revision = self._context.identify(revision, model.checkpoint.local_files)
        return oracle.LocalBackend(model, revision)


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


JUDGE = Source(Judge, {"settings": JudgeSettings, "context": CONTEXT})


@source(judge=JUDGE, context=CONTEXT)
def labeller(judge: Judge, context: Context) -> Judge | FunctionJudge:
    mark = context.function_mark("judge")
    return FunctionJudge(mark, context) if mark else judge
