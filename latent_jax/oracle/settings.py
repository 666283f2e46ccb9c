"""The settings that name a judge and an explainer, and say what they are asked."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from latent_jax.models.settings import Dtype
from latent_jax.oracle import address
from latent_jax.settings import Settings, Trait

DEFAULT_REQUESTS = 6000
"""The budget of a model that may be paid for, until the user sets one."""


class BackendSettings(Settings):
    """How a language model is reached, and what it may cost. Each role has a section of these."""

    model: Annotated[str | None, Trait.PATH] = None
    """A model that runs here, or its name on the server. Unset, the judge that first explained."""
    dtype: Dtype = "auto"
    """Of the weights of a model that runs here."""
    url: Annotated[str | None, Trait.PRIVATE] = None
    """The address of an OpenAI-compatible server that has the model."""
    api_key_env: Annotated[str | None, Trait.PRIVATE, Trait.OPERATIONAL] = None
    """The name of the environment variable that holds the server's key. Unset, the judge's on the
    judge's server, and LATENT_JAX_EXPLAINER_API_KEY on any other."""
    concurrency: Annotated[int, Trait.OPERATIONAL] = Field(8, ge=1, le=1024)
    """How many requests are in flight at once."""
    timeout: Annotated[float, Trait.OPERATIONAL] = Field(600.0, ge=0.001, le=1e6)
    """Seconds to wait for one reply."""
    batch: bool = False
    """Writes the requests to batch files, for you to submit, in place of asking a server."""
    max_tokens: int = Field(4096, ge=1, le=2**20)
    """The longest reply, thinking included."""
    budget_requests: Annotated[int | None, Trait.OPERATIONAL] = Field(None, ge=0)
    """The most requests to this model, over all the commands in a folder. Unset, 6,000 for a
    server or batch files, and no limit for a model that runs here."""
    budget_tokens: Annotated[int | None, Trait.OPERATIONAL] = Field(None, ge=0)
    """The most tokens to spend on this model, over all the commands in a folder."""

    @property
    def runs_here(self) -> bool:
        return not (self.url or self.batch)

    def whole_paths(self) -> dict[str, Any]:
        """A name on a server is no file here, even if there is one of that name."""
        return super().whole_paths() if self.runs_here else {}

    @model_validator(mode="after")
    def _check_server(self) -> Self:
        role = self.section
        if self.api_key_env:
            address.check_key_variable(self.api_key_env, role)
        if self.url:
            address.check_endpoint_url(self.url, role)
        if self.url and self.batch:
            raise ValueError(f"set {role}.url or {role}.batch, not both (None unsets {role}.url)")
        return self


class JudgeSettings(BackendSettings):
    section = "judge"

    model: Annotated[str, Trait.PATH] = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """The judge: a model that runs here, or its name on the server."""
    api_key_env: Annotated[str, Trait.PRIVATE, Trait.OPERATIONAL] = address.KEY_VARIABLES["judge"]
    """The name of the environment variable that holds the server's key. Never the key itself."""


class ExplainerSettings(BackendSettings):
    section = "explainer"


class FeatureSettings(Settings):
    section = "features"

    explainer: Literal["lexical", "oracle"] = "lexical"
    """Who describes features: a search for exact patterns, or a language model (`explainer`)."""
    max_explained: int | None = Field(None, ge=1)
    """Explains only a seeded subset of the live features, of this size. Unset, all of them."""

    def explained(self, features: int) -> int:
        return min(self.max_explained or features, features)


class Sampling(Settings):
    section = "judge"

    rules: int = Field(300, ge=2, le=10**7)
    """How many rules are labelled in the first round. Each later round doubles the sample."""
    max_rules: int = Field(3500, ge=2, le=10**7)
    """The largest sample."""
    min_class: int = Field(30, ge=0, le=10**7)
    """Sampling goes on until this many rules have been labelled strict, and as many noise."""
    max_width: float = Field(0.05, ge=0)
    """Sampling also goes on until the sample of rules adds less than this to the width of the
    score's interval."""
