"""A run on several hosts, which share the run folder.

Host 0 runs every stage, and calls the others in for those that all take part in. They wait on
`jax.distributed`'s store of keys and values, because a collective operation would time out.
"""

import contextlib
import itertools
import json
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

import latent_jax as lj
from latent_jax.errors import InputError, first_line
from latent_jax.settings import Settings, Trait

_numbers = itertools.count()
_meetings = itertools.count()


class HostSettings(Settings):
    """A folder does not remember these: they describe one launch."""

    section = "hosts"

    coordinator: Annotated[str | None, Trait.PRIVATE] = None
    """`HOST:PORT` of host 0, when several hosts run one command together."""
    count: Annotated[int, Trait.PRIVATE] = Field(1, ge=1, le=2**16)
    """How many hosts there are."""
    index: Annotated[int, Trait.PRIVATE] = Field(0, ge=0, le=2**16)
    """This host's number, from 0."""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.index >= self.count:
            raise ValueError(
                "config.hosts.index counts from 0, and must be under config.hosts.count"
            )
        if self.count > 1 and not self.coordinator:
            raise ValueError("several hosts need config.hosts.coordinator, the HOST:PORT of host 0")
        return self


def call_in(message: dict[str, Any] | None) -> None:
    """Host 0 tells the others what to do next. None dismisses them."""
    lj.hosts.post(f"latent-jax/call/{next(_numbers)}", json.dumps(message))


@contextlib.contextmanager
def leading() -> Iterator[None]:
    try:
        yield
    finally:
        call_in(None)


def calls() -> Iterator[dict[str, Any]]:
    """What host 0 tells this one, until it is dismissed."""
    while message := _next_call():
        yield message


class Dismissed(Exception):
    """Host 0 has left a stage, to pause or to fail, while this host waited to hear from it."""


def tell(value: Any) -> None:
    """Within a stage, host 0 sends the others something that JSON can hold."""
    call_in({"value": value})


def hear() -> Any:
    """What host 0 tells this one next, however long that takes."""
    message = _next_call()
    if message is None:
        raise Dismissed
    return message["value"]


def from_lead[Value](make: Callable[[], Value]) -> Value:
    """What `make` gives on host 0, so that all hosts go by one decision."""
    if not lj.hosts.leads():
        return hear()
    value = make()
    tell(value)
    return value


@contextlib.contextmanager
def together() -> Iterator[None]:
    """A block that each host does on its own. Host 0 leaves it last, and hears of any failure."""
    name = f"latent-jax/meeting/{next(_meetings)}"
    failure = None
    try:
        yield
    except Exception as error:
        if lj.hosts.leads():
            raise
        failure = first_line(error)
    if not lj.hosts.leads():
        lj.hosts.post(f"{name}/{lj.hosts.index()}", json.dumps(failure))
        return
    for index in range(1, lj.hosts.count()):
        if failure := json.loads(lj.hosts.wait_for(f"{name}/{index}")):
            raise InputError(f"host {index} failed: {failure}")


def _next_call() -> dict[str, Any] | None:
    return json.loads(lj.hosts.wait_for(f"latent-jax/call/{next(_numbers)}"))
