"""A run on several hosts, which share the run folder.

Host 0 runs every stage, and calls the others in for those that all take part in. They wait on
`jax.distributed`'s store of keys and values, because a collective operation would time out.
"""

import contextlib
import itertools
import json
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

import latent_jax as lj
from latent_jax.settings import Settings, Trait

_numbers = itertools.count()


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
    while message := json.loads(lj.hosts.wait_for(f"latent-jax/call/{next(_numbers)}")):
        yield message
