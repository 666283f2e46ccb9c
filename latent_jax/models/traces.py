"""A model's own worked solutions, with a prompt that a base model can continue."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latent_jax.models.model import LanguageModel
from latent_jax.models.settings import PROBLEM_SLOT, TraceSettings

# A loop is a stretch of this many tokens or more that holds three or more copies of one piece.
_LOOP_TOKENS = 48
_LOOP_COPIES = 3
_LONGEST_PIECE = 128
# A growing trace is checked for its end every few tokens, and only its tail is decoded.
_CHECK_EVERY = 8
_TAIL_TOKENS = 64


class Trace(NamedTuple):
    """`ended` is `finished`, `loop`, `length`, or `unasked` if the prompt is too long."""

    problem: str
    solution: str
    ended: str


def write_traces(
    model: LanguageModel,
    problems: Sequence[str],
    settings: TraceSettings,
    seed: int = 0,
    max_prompt_tokens: int = 1024,
) -> list[Trace]:
    """A trace for each problem. Its randomness depends on the seed and on that problem alone."""
    tokenizer = model.tokenizer
    context = model.architecture.context
    restart = _restart_text(settings.prompt)
    start = tokenizer.encode("")  # The BOS token, if the tokenizer adds one.

    def over(ids: list[int]) -> bool:
        if len(ids) % _CHECK_EVERY:
            return False
        if restart in tokenizer.decode(ids[-_TAIL_TOKENS:]):
            return True
        return _may_have_looped(ids) and before_loop(ids) < len(ids)

    prompts = {
        problem: start + tokenizer.encode_plain(settings.prompt.replace(PROBLEM_SLOT, problem))
        for problem in problems
    }
    longest = min(context, max_prompt_tokens)  # A batch's cache fits its longest row.
    asked = {problem: ids for problem, ids in prompts.items() if len(ids) < longest}
    written = model.generate(
        list(asked.values()),
        settings.max_new_tokens,
        temperature=settings.temperature,
        top_p=settings.top_p,
        seed=[zlib.crc32(problem.encode(), seed) for problem in asked],
        batch_size=settings.batch_size,
        until=over,
    )
    traces = {}
    for (problem, prompt), ids in zip(asked.items(), written, strict=True):
        kept = before_loop(ids)
        text, restarted, _ = tokenizer.decode(ids[:kept]).partition(restart)
        if restarted:
            ended = "finished"
        elif kept < len(ids):
            ended = "loop"
        elif len(ids) >= min(settings.max_new_tokens, context - len(prompt)):
            ended = "length"
        else:
            ended = "finished"
        traces[problem] = Trace(problem, text.strip(), ended)
    return [traces.get(problem, Trace(problem, "", "unasked")) for problem in problems]


def _restart_text(prompt: str) -> str:
    """What the model writes when it starts another problem: the prompt's line before the slot."""
    before_problem = prompt.partition(PROBLEM_SLOT)[0].strip()
    opening = before_problem.rpartition("\n")[2]
    return f"\n{opening}" if opening else "\0"


def _may_have_looped(ids: Sequence[int]) -> bool:
    """A quick test, which every loop passes that has come about since the last check.

    Such a loop ends in the newest tokens, so a stretch just before them is also a piece earlier.
    """
    repeated = _LOOP_TOKENS - _LOOP_TOKENS // _LOOP_COPIES
    tail = np.array(ids[-(repeated + _LONGEST_PIECE) : -_CHECK_EVERY], np.int32)
    return tail[_CHECK_EVERY - repeated :].tobytes() in tail[:-1].tobytes()


def before_loop(ids: Sequence[int]) -> int:
    """How many tokens to keep: all, or those up to the end of the first copy in the first loop.

    >>> before_loop([7, 8, 9] + [1, 2] * 30), before_loop([7, 8, 9] + [1, 2] * 3)
    (5, 9)
    """
    tokens = np.asarray(ids)
    keep = len(ids)
    for piece in range(1, min(_LONGEST_PIECE, len(ids) // _LOOP_COPIES) + 1):
        # In a loop, each token equals the one a piece later. As bytes, that is a run of ones.
        repeats = (tokens[piece:] == tokens[:-piece]).tobytes()
        run_length = max(_LOOP_TOKENS, _LOOP_COPIES * piece) - piece
        first = repeats.find(b"\1" * run_length)
        if first >= 0:
            keep = min(keep, first + piece)
    return keep
