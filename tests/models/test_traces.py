import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import latent_jax as lj
from latent_jax.models.settings import TraceSettings
from latent_jax.models.traces import Trace, _may_have_looped, before_loop, write_traces

SETTINGS = TraceSettings(prompt="Q: {problem}\nA:", max_new_tokens=120, temperature=1.0, top_p=1.0)


def changed(**values):
    return SETTINGS.model_copy(update=values)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(0, 50), st.integers(1, 100))
def test_a_planted_loop_is_cut_after_its_first_copy(lead, piece):
    start = list(range(1000, 1000 + lead))
    copy = list(range(piece))
    assert before_loop(start + copy * (3 + 48 // piece) + [7777]) == lead + piece
    assert before_loop(start + copy * 2) == lead + 2 * piece


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(0, 50), st.integers(1, 128))
@example(1, 16)
@example(1, 128)
def test_the_quick_test_misses_no_loop_at_the_next_check(lead, piece):
    length = max(48, 3 * piece)
    looped = list(range(1000, 1000 + lead)) + (list(range(piece)) * 48)[:length]
    assert before_loop(looped) < len(looped) and before_loop(looped[:-1]) == len(looped) - 1
    assert _may_have_looped(looped + list(range(2000, 2000 + -len(looped) % 8)))
    assert not _may_have_looped(range(lead + length))


def test_a_trace_is_the_models_own_text_whatever_its_batch(tiny_model):
    model = lj.load_model(tiny_model)
    problems = ["1 + 1", "a {brace}", "x" * 5000]
    traces = write_traces(model, problems, changed(batch_size=2))
    assert traces[0].solution != traces[1].solution and traces[2].ended == "unasked"
    assert write_traces(model, problems[::-1], changed(batch_size=1)) == traces[::-1]
    (greedy,) = write_traces(model, problems[:1], changed(temperature=0))
    (ids,) = model.generate([model.tokenizer.encode("Q: 1 + 1\nA:")], 120)
    assert greedy.solution == model.tokenizer.decode(ids[: before_loop(ids)]).strip()


@pytest.mark.parametrize(
    ("script", "solution", "ended", "most"),
    [
        (" 2.\nQ: 2 + 2\nA: 4 and so on, for ever", "2.", "finished", 8),
        (" It is" + " no" * 38, "It is no", "loop", 56),
        (" ".join(map(str, range(99))), " ".join(map(str, range(44)))[:120], "length", 120),
    ],
)
def test_writing_stops_at_a_new_problem_a_loop_or_the_cap(
    tiny_model, script, solution, ended, most
):
    model = lj.load_model(tiny_model)

    def generate(prompts, limit, until, **_):
        ids = model.tokenizer.encode(script)[:limit]
        length = next((n for n in range(1, len(ids)) if until(ids[:n])), len(ids))
        assert length == most
        return [ids[:length]]

    model.generate = generate
    assert write_traces(model, ["1 + 1"], SETTINGS) == [Trace("1 + 1", solution, ended)]
