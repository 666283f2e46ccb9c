import csv
import json

import pytest

import latent_jax as lj
from latent_jax import commands, files, pipeline
from latent_jax.cli import main
from tests import tiny

HOSTILE = ["=HYPERLINK(1)", " +1", "@x", '-2, "a"\nLabel: strict', "<script>1</script>"]


@pytest.fixture
def sheet(rerun):
    """Its rows, and the judge's label of each."""
    judged = files.read_table(rerun / "judge.parquet")
    for index, rule in enumerate(judged):
        rule |= {"conclusion_text": f"c{index}", "label": ("strict", "noise")[index % 2]}
        rule["premise_texts"][0] = HOSTILE[index % 5]
    files.write_table(rerun / "judge.parquet", judged)
    assert main(["sheet", str(rerun / "s.csv"), "--rules=30", f"--workdir={rerun}"]) == 0
    with (rerun / "s.csv").open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    return rows, [judged[int(row["then"][1:])]["label"] for row in rows]


def fill(path, rows, labels):
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        lines = [
            [label, row["if"], row["id"].upper()] for row, label in zip(rows, labels, strict=True)
        ]
        csv.writer(file, delimiter=";").writerows(
            [["Audit"], ["Label", "If", "ID"], *lines[::-1], [""] * 3]
        )
    return path


def test_a_sheet_is_blind_inert_and_never_overwritten(rerun, sheet):
    rows, _ = sheet
    assert len(rows) == 30 and list(rows[0]) == ["id", "if", "and", "then", "label"]
    assert {row["if"] for row in rows} == {*(f"'{text}" for text in HOSTILE[:4]), HOSTILE[4]}
    assert not any(row["label"] for row in rows)
    with pytest.raises(lj.InputError, match="may hold labels"):
        commands.export_sheet(rerun, rerun / "s.csv")


def test_a_sheet_comes_back_as_a_spreadsheet_saves_it(rerun, sheet, tiny_model):
    rows, labels = sheet
    given = ["", "", *["plausible"] * 7, *(f"{label.title()} " for label in labels[9:])]
    assert main(["agreement", str(fill(rerun / "s.csv", rows, given)), f"--workdir={rerun}"]) == 0
    result = json.loads((rerun / "agreement.json").read_text())
    assert (result["rules"], result["blank"], result["agreement"]) == (28, 2, 0.75)
    pipeline.run("sal", tiny.config(tiny_model), rerun)
    assert "agrees with the judge on 75% of 28" in (rerun / "report.html").read_text()


def test_a_label_or_id_that_cannot_be_right_is_named(rerun, sheet):
    first = sheet[0][0]
    for rows, labels, cause in [
        ([first], ["strcit"], "line 3: 'strcit' is none of"),
        ([first | {"id": "r1"}], ["noise"], "no rule with the id"),
        ([first, first], ["noise", "strict"], "already has the label"),
        ([first], [""], "no labels yet"),
    ]:
        with pytest.raises(lj.InputError, match=cause):
            commands.score_sheet(rerun, fill(rerun / "s.csv", rows, labels))
