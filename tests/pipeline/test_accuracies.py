import json

import pytest

from latent_jax.cli import main
from latent_jax.errors import InputError
from latent_jax.soundness.accuracies import Outcome, read_outcomes, with_measured

CLEAN = [Outcome("Qwen-a", "Qwen", 0.06, 0.25), Outcome("Llamé-茶", "Llamé", 0.2, 0.555)]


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
        ("b,0.1,120%", "under 100%"),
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


def filled(rows, measured):
    return [row.sal for row in with_measured([Outcome(r, "", None, 0.5) for r in rows], measured)]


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
