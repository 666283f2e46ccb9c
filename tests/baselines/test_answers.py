import concurrent.futures
import random
import time

import pytest

from latent_jax.baselines import are_equal, first_answer, reference_answer
from latent_jax.baselines.answers import has_answered
from latent_jax.text import synthetic


@pytest.mark.parametrize(
    ("solution", "answer"),
    [
        ("She has 9*2=<<9*2=18>>18, so the answer is 9 twice.\n#### 1,018", "1,018"),
        (r"First $\boxed{1}$, then $\boxed{\frac{\sqrt{2}}{\{3\}}}.$", r"\frac{\sqrt{2}}{\{3\}}"),
        (r"So $\boxed 9$ it is.", "9"),
        (r"It is $\boxed{\text{even}}$.", "even"),
        ("Our answer is therefore $-3/4$.", "-3/4"),
        ("rex is big . answer is wumpus", "wumpus"),
        ("rex is big . answer is tall .", "tall"),
        ("The answer is not obvious, and takes 3 steps.", None),
        ("Answer: We add 2 and 3.", None),
    ],
)
def test_a_solutions_answer_is_the_one_that_it_ends_in(solution, answer):
    assert reference_answer(solution) == answer


@pytest.mark.parametrize(
    ("text", "word", "answer"),
    [
        ("The answer is 3.5.\nWhat is 2 + 2? The answer is 4. \\boxed{4}", False, "3.5"),
        ("The answer is $18 and she keeps $2.", False, "18"),
        ("**Final Answer:** 12 a day", False, "12"),
        ("The answer is 2x + 3, as shown.", False, "2x + 3"),
        (r"The answer is the sum, $\boxed{7}$, not 8.", False, "7"),
        (r"The answer is $x = \boxed{7}$.", False, "7"),
        ("#### Solution\nIt is 5-2 in all.", False, "2"),
        ("He has 6 <<2*3=7>> eggs <<6+1=", False, "6"),
        ("It is 5.\n\nQuestion: What is 2 + 2? The answer is 4.", False, "5"),
        (r"So 2 sides give $\frac{1}{2}$ here", False, r"\frac{1}{2}"),
        ("Nobody knows.", False, None),
        ("answer is tall rex is big . answer is big .", True, "tall"),
        ("rex is big . rex is tall .", True, "tall"),
    ],
)
def test_a_models_answer_is_its_first_or_else_its_last_expression(text, word, answer):
    assert first_answer(text, word) == answer
    for end in range(len(text)):
        if has_answered(text[:end], word):
            assert first_answer(text[:end], word) == answer


def test_every_built_in_solution_gives_its_generators_answer_and_stops_after_it():
    dice = synthetic.Dice(0)
    for kind in synthetic.KINDS * 8:
        problem = kind(dice)
        solution = synthetic._write_up(problem, dice).partition("\n")[2]
        assert reference_answer(solution) == first_answer(solution) == str(problem.answer)
        assert has_answered(f"{solution}\nThe") and not has_answered(solution[:-4])


def test_odd_text_is_read_quickly():
    pieces = ["$", "\\(", "\\boxed{", "{", "<<", "answer is ", "#", "1", " ", "\n", "\\", "a", ","]
    rng = random.Random(0)
    texts = [piece * 3000 for piece in pieces]
    texts += ["".join(rng.choices(pieces, k=200)) for _ in range(200)]
    started = time.process_time()
    for text in texts:
        assert all(own != "" for own in (first_answer(text), reference_answer(text)))
    assert time.process_time() - started < 10


def test_words_and_numbers_need_no_parser(monkeypatch):
    monkeypatch.delattr("subprocess.run")
    equal = [("tall", "tall"), ("1,200", "1200.00"), ("2/6", "1/3"), ("1/3", "0.333333")]
    unequal = [("tall", "latl"), ("tall", "t a l l"), ("18", "18.1"), ("1/3", "0.33"), ("0", None)]
    assert are_equal(equal + unequal) == [True] * len(equal) + [False] * len(unequal)


def test_maths_is_compared_from_any_thread_and_can_neither_hang_nor_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "open(chr(120),chr(119))"
    pairs = {
        (r"\frac{\sqrt{2}}{2}", r"\frac{1}{\sqrt{2}}"): True,
        ("7", "3 + 4 = 7"): True,
        ("7", "9^{9^{9^{9^9}}}"): False,
        ("7", code): False,
        ("7", rf"\sum_{{n=0}}^{{\infty}} \frac{{\text{{{code}}}^n}}{{n!}}"): False,
        ("7", "1/0"): False,
        ("(1, 2]", "(1, 2)"): False,
        ("x^2 - 1", "(x - 1)(x + 1)"): True,
    }
    with concurrent.futures.ThreadPoolExecutor() as pool:
        assert pool.submit(are_equal, list(pairs), 5).result() == list(pairs.values())
    assert not list(tmp_path.iterdir())
