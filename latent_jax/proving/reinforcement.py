"""A short run of GRPO, with a verifier that checks only the final answer.

Each batch of solutions is used for one step, so GRPO's ratio is 1 and needs no clipping. There is
no KL penalty.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from latent_jax.proving.formats import FIRST_ATOM, FUNCTION_WORDS
from latent_jax.proving.network import Network, before_end
from latent_jax.proving.teaching import ascend, start_adam
from latent_jax.proving.world import World

_STEPS = 80
_PROBLEMS = 8
_GROUP = 8
_BATCH = _PROBLEMS * _GROUP
_LEARNING_RATE = 1e-3
_TEST_BATCHES = 16
_ANSWER = FUNCTION_WORDS.index("answer")
_IS = FUNCTION_WORDS.index("is")


@dataclasses.dataclass(frozen=True)
class Reinforced:
    """The accuracy of sampled solutions before and after RL, each on 1,024 fresh problems."""

    before: float
    after: float


def reinforce(world: World, network: Network, seed: int = 0) -> Reinforced:
    """Trains a copy of the network on its own solutions. Every network gets the same budget."""
    rng = np.random.default_rng([world.seed, seed])
    before = _accuracy(world, network, rng)
    state = start_adam(network)
    for rate in np.linspace(_LEARNING_RATE, 0, _STEPS, endpoint=False):
        tokens, right = _attempt(world, network, _GROUP, rng)
        weights = _token_advantages(right, tokens, world.prompt_length)
        network, state = ascend(network, state, tokens, weights, rate)
    return Reinforced(before, _accuracy(world, network, rng))


def verify(tokens: Int[Array, "b t"], answers: Int[Array, "b"]) -> Bool[Array, "b"]:
    """Whether the right token follows the last "answer is" before EOS."""
    stated = (tokens[:, :-2] == _ANSWER) & (tokens[:, 1:-1] == _IS) & before_end(tokens)[:, 1:]
    last = stated & (stated.cumsum(axis=1) == stated.sum(axis=1, keepdims=True))
    return jnp.any(last & (tokens[:, 2:] == answers[:, None]), axis=1)


def _accuracy(world: World, network: Network, rng: np.random.Generator) -> float:
    return float(np.mean([_attempt(world, network, 1, rng)[1] for _ in range(_TEST_BATCHES)]))


def _attempt(
    world: World, network: Network, group: int, rng: np.random.Generator
) -> tuple[Int[Array, "b t"], Bool[Array, "b"]]:
    """A batch of solutions, `group` to each problem, and which of them are right."""
    problems = world.logic.draw(_BATCH // group, rng)
    correct = world.documents(problems).tokens.repeat(group, axis=0)
    answers = FIRST_ATOM + problems.chain[:, -1].repeat(group)
    uniform = rng.random(correct.shape, np.float32)
    return _sample_and_verify(network, correct[:, : world.prompt_length], answers, uniform)


@jax.jit
def _sample_and_verify(
    network: Network,
    prompts: Int[Array, "b p"],
    answers: Int[Array, "b"],
    uniform: Float[Array, "b t"],
) -> tuple[Int[Array, "b t"], Bool[Array, "b"]]:
    tokens = network.sample(prompts, uniform)
    return tokens, verify(tokens, answers)


@jax.jit
def _token_advantages(
    right: Bool[Array, "b"], tokens: Int[Array, "b t"], prompt_length: int
) -> Float[Array, "b t-1"]:
    """Each solution's reward, standardised within its group, at the tokens that were sampled."""
    rewards = right.reshape(_PROBLEMS, _GROUP).astype(jnp.float32)
    advantages = jax.nn.standardize(rewards).reshape(-1, 1)
    return advantages * (jnp.arange(1, tokens.shape[1]) >= prompt_length)
