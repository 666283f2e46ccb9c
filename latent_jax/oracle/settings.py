"""The settings that name a judge, and limit what it is asked."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from latent_jax.models.settings import Dtype
from latent_jax.oracle import address
from latent_jax.settings import Settings, Trait


class JudgeSettings(Settings):
    section = "judge"

    model: Annotated[str, Trait.PATH] = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """The judge: a model that runs here, or its name on the server."""
    dtype: Dtype = "auto"
    """Of the weights of a judge that runs here."""
    url: Annotated[str | None, Trait.PRIVATE] = None
    """The address of an OpenAI-compatible server that has the judge."""
    api_key_env: Annotated[str, Trait.PRIVATE, Trait.OPERATIONAL] = "LATENT_JAX_API_KEY"
    """The name of the environment variable that holds the server's key. Never the key itself."""
    concurrency: Annotated[int, Trait.OPERATIONAL] = Field(8, ge=1, le=1024)
    """How many requests are in flight at once."""
    timeout: Annotated[float, Trait.OPERATIONAL] = Field(600.0, ge=0.001, le=1e6)
    """Seconds to wait for one reply."""
    batch: bool = False
    """Writes the requests to batch files, for you to submit, in place of asking a server."""
    max_tokens: int = Field(4096, ge=1, le=2**20)
    """The longest reply, thinking included."""
    budget_requests: Annotated[int | None, Trait.OPERATIONAL] = Field(None, ge=0)
    """The most requests to this judge, over all the commands in a folder."""
    budget_tokens: Annotated[int | None, Trait.OPERATIONAL] = Field(None, ge=0)
    """The most tokens to spend on this judge, over all the commands in a folder."""

    def whole_paths(self) -> dict[str, Any]:
        """A name on a server is no file here, even if there is one of that name."""
        return {} if self.url or self.batch else super().whole_paths()

    @model_validator(mode="after")
    def _check_server(self) -> Self:
        address.check_key_variable(self.api_key_env)
        if self.url:
            address.check_endpoint_url(self.url)
        if self.url and self.batch:
            raise ValueError("set judge.url or judge.batch, not both (None unsets judge.url)")
        return self
