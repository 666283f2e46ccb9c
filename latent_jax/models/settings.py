"""The settings that name a model, and those by which it writes traces."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from latent_jax.settings import Settings, Trait

Dtype = Literal["auto", "float32", "bfloat16", "float16"]
PROBLEM_SLOT = "{problem}"


class ModelSettings(Settings):
    section = "model"

    name: Annotated[str, Trait.PATH] = "HuggingFaceTB/SmolLM2-135M"
    """The model to audit: a Hub id, a folder or a GGUF file."""
    revision: str | None = None
    """A branch, tag or commit on the Hub."""
    dtype: Dtype = "auto"
    """Of the weights and their products. `auto` is bfloat16 where the device has it."""
    stream_layers: Annotated[bool | None, Trait.OPERATIONAL] = None
    """Whether to hold one block at a time. Unset, only if the weights do not fit."""
    shards: Annotated[int | None, Trait.OPERATIONAL] = Field(None, ge=1)
    """How many devices share each weight matrix. Unset, as few as hold the model."""
    random_weights: bool = False
    """Replaces the weights by random ones, for a control."""


class TraceSettings(Settings):
    section = "traces"

    prompt: str = "Problem: {problem}\nSolution, one step at a time:\n"
    """What the model continues. It holds `{problem}` once, and a trace ends where the model
    starts the text before that again."""
    max_new_tokens: int = Field(512, ge=1, le=2**20)
    """The most tokens in a trace."""
    temperature: float = Field(0.7, ge=0)
    """How freely tokens are sampled. 0 always takes the likeliest."""
    top_p: float = Field(0.95, gt=0, le=1)
    """Sampling keeps to the fewest top tokens that have this much probability."""
    batch_size: Annotated[int, Trait.OPERATIONAL] = Field(32, ge=1, le=2**16)
    """How many problems are solved at once."""

    @field_validator("prompt")
    @classmethod
    def _check_prompt(cls, prompt: str) -> str:
        if prompt.count(PROBLEM_SLOT) != 1:
            raise ValueError(f"the prompt for traces must hold {PROBLEM_SLOT} once")
        return prompt


class OwnTextSettings(Settings):
    section = "score"

    max_new_tokens: int | None = Field(None, ge=1, le=2**15)
    """The most tokens that the model adds to a problem. The score reads no more of the corpus's own
    solution either. Unset, as many as the longest text may have, but at most 48."""
    length_factor: float = Field(1.0, ge=1, le=1000)
    """A text that the model does not end by itself is cut to this many times the length of the
    corpus's solution. In a longer text, more conclusions turn up by chance."""
    temperature: float = Field(1.0, ge=0)
    """How freely those tokens are sampled. At 1, the text has the model's own probabilities."""
    batch_size: Annotated[int, Trait.OPERATIONAL] = Field(128, ge=1, le=2**16)
    """How many problems are continued at once."""


class Generation(Settings):
    section = "traces"

    generate: bool = False
    """Has the model solve the problems itself, so that the crosscoder learns from its own text."""
