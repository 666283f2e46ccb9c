import json
import math

import pytest

from latent_jax.cli import main
from latent_jax.errors import InputError
from latent_jax.soundness.outcomes import Outcome, read_outcomes, with_measured

CLEAN = [
    Outcome("Qwen-a", "Qwen", 0.25, {"sal": 0.06}),
    Outcome("Llamé-茶", "Llamé", 0.555, {"sal": 0.2}),
]


@pytest.mark.parametrize(
    "text",
    [
        "model,sal,accuracy\nQwen-a,0.06,0.25\nLlamé-茶,0.2,0.555\n",
        "model,sal,accuracy\nQwen-a,0.06,0.25\nLlame\u0301-茶,0.2,0.555\nMean,0.13,0.4\n",
        "\ufeffModel;SAL;Accuracy\r\nQwen-a;0,06;25\r\n;;\r\nLlamé-茶;0,2;55,5\r\n",
        "Results\n\n average , model,sal,family\n25 %,Qwen-a,6e-2,\n55.5%, Llamé-茶 ,.2,\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert read_outcomes(tmp_path / "t.csv") == CLEAN


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("b,0.1,55", "different units"),
        ("b,0.1,high", "line 3: 'high' is not a number"),
        ("A,0.1,0.3", "listed twice"),
        ("b,20,0.3", "in nats"),
        ("b,0.1,120%", "from 0 to 100%"),
        ("b,-0.1,0.3", "in nats"),
        (",0.1,0.3", "no name"),
    ],
)
def test_an_ambiguous_row_is_named(tmp_path, row, cause):
    (tmp_path / "t.csv").write_text(f"model,sal,accuracy\na,0.06,0.25\n{row}\n")
    with pytest.raises(InputError, match=cause):
        read_outcomes(tmp_path / "t.csv")


def test_the_command_recovers_a_planted_law(tmp_path, capsys):
    rows = [
        f"{'abc'[i % 3]}{i},{i / 20},{1 - 2.718281828 ** (-3 * (i / 20) ** 0.8)}"
        for i in range(1, 7)
    ]
    (tmp_path / "t.csv").write_text("\n".join(["model,sal,score", *rows, "new,0.11,", "old,,0.4"]))
    flags = [
        "--config.sal.column=score",
        "--config.sal.target_accuracy=0.5",
        f"--workdir={tmp_path}",
    ]
    assert main(["law", str(tmp_path / "t.csv"), *flags]) == 0
    law = json.loads((tmp_path / "law.json").read_text())
    assert (law["alpha"], law["beta"], law["family_r_squared"]) == pytest.approx((3, 0.8, 1))
    assert law["threshold"] == pytest.approx((0.693147 / 3) ** 1.25, rel=1e-5)
    assert "new: a predicted accuracy of 40.1%" in capsys.readouterr().out


def law(folder, table, *flags):
    (folder / "t.csv").write_text(table)
    assert main(["law", str(folder / "t.csv"), f"--workdir={folder}", *flags]) == 0
    return json.loads((folder / "law.json").read_text())


def test_every_predictor_is_read_in_its_own_units(tmp_path):
    table = "model,accuracy,Score,loss,pass@1,pass@k,before\na,50,−0.2,2.5,5%,40,0.1\nb,100,1.2,,,,"
    (tmp_path / "t.csv").write_text(table)
    first, second = read_outcomes(tmp_path / "t.csv")
    expected = {"score": -0.2, "loss": 2.5, "pass_at_1": 0.05, "pass_at_k": 0.4, "before": 0.1}
    assert (first.measured, second.measured, second.accuracy) == (expected, {"score": 1.2}, 1)


def test_accuracy_before_rl_alone_rivals_the_published_law(tmp_path, capsys):
    """SimpleRL-Zoo's means. The law on them has a held-out R² of 0.92, and 0.76 by family."""
    names = ["Qwen-0.5", "Qwen-1.5", "Qwen-7", "Qwen-14", "Mistral", "Llama", "DeepSeek"]

    def table(values):
        return "\n".join(["model,average", *map("{},{}".format, names, values)])

    (tmp_path / "before.csv").write_text(table([12.1, 18.5, 40.3, 43.2, 5.3, 10.6, 11.3]))
    after = table([20.9, 36.1, 55.2, 56.8, 18.6, 22.0, 29.2])
    summary = law(tmp_path, after, f"--config.sal.before={tmp_path / 'before.csv'}")
    skill = summary["predictors"]["each"]["before"]
    assert list(skill.values()) == pytest.approx([7, 25 / 28, 0.92, 0.76], abs=0.005)
    assert "There is no scaling law" in capsys.readouterr().out


def test_the_law_is_on_the_score_where_there_is_one(tmp_path, capsys):
    rows = [f"m{i},{i / 5},{(i * 3 % 7) / 20},{1 - math.exp(-i / 5)}" for i in range(1, 7)]
    table = "\n".join(["model,score,sal,accuracy", *rows, "far,3,0.1,"])
    summary = law(tmp_path, table, "--config.sal.target_accuracy=0.5")
    assert (summary["predictor"], summary["threshold"]) == ("score", 0.1)
    assert summary["score_threshold"] == pytest.approx(math.log(2))
    printed = capsys.readouterr().out
    assert "the score predicts accuracy after RL best" in printed
    assert "far: No accuracy is predicted, because the score, 3, is outside" in printed


def test_a_perfect_model_rules_out_the_law_but_not_the_comparison(tmp_path):
    summary = law(tmp_path, "model,score,accuracy\na,0.2,0.2\nb,0.4,0.4\nc,0.7,0.7\nd,1,1")
    assert "d's accuracy of 100%" in summary["unfitted"]
    assert summary["predictors"]["each"]["score"]["held_out_r_squared"] == pytest.approx(1)


def test_a_table_with_nothing_to_fit_is_refused(tmp_path, capsys):
    (tmp_path / "t.csv").write_text("model,accuracy\na,0.2\nb,0.3")
    (tmp_path / "other.csv").write_text("model,accuracy\nc,0.2")
    command = ["law", str(tmp_path / "t.csv"), f"--workdir={tmp_path}"]
    assert main(command) == main([*command, f"--config.sal.before={tmp_path}/other.csv"]) == 2
    first, second = capsys.readouterr().err.splitlines()
    assert "two or more models" in first and "of no model" in second


def filled(rows, measured):
    outcomes = [Outcome(name, "", 0.5, {}) for name in rows]
    known = {model: {"sal": value} for model, value in measured.items()}
    return [row.measured.get("sal") for row in with_measured(outcomes, known)]


@pytest.mark.parametrize(
    ("rows", "measured", "expected"),
    [
        (["exp1/final", "exp2/final"], {"exp1/final": 0.1, "exp2/final": 0.2}, [0.1, 0.2]),
        (["exp1/final", "exp2/final"], {"/runs/exp2/final": 0.2}, [None, 0.2]),
        (["qwen-7b", "other"], {"Qwen/Qwen-7B": 0.2}, [0.2, None]),
        (["lab/m"], {"m.gguf": 0.2}, [0.2]),
        (["final", "exp2/final"], {"exp1/final": 0.1, "exp2/final": 0.2}, [0.1, 0.2]),
    ],
)
def test_each_row_gets_the_sal_of_its_own_model(rows, measured, expected):
    assert filled(rows, measured) == expected


@pytest.mark.parametrize(
    ("rows", "measured"),
    [
        (["final"], {"exp1/final": 0.1, "exp2/final": 0.2}),
        (["exp1/final"], {"exp2/final": 0.2}),
        (["exp1/final", "exp2/final"], {"final": 0.2}),
    ],
)
def test_a_row_that_could_be_another_models_is_refused(rows, measured):
    with pytest.raises(InputError, match="may or may not be"):
        filled(rows, measured)
