"""Other ways to measure soundness, against the truth: why the score departs from the paper's SAL.

    latent-jax validate development --workdir=runs/development
    python experiments/score_leads.py runs/development [--figures=runs/leads.json]

It only reads that folder, and takes about 6 seconds of CPU for each model.
"""

import argparse
import math
from pathlib import Path

from leads import counted, interventions, predictive, table, words
from leads.subject import Subject

from latent_jax import files

MEASURES = (
    counted.steps,
    counted.from_prompts,
    counted.calibrated_on_corpus,
    words.word_score,
    predictive.predictive_gaps,
    interventions.intervention_gaps,
)


def measure(folder: Path) -> table.Row:
    subject = Subject(folder)
    audited = subject.run.results["sal"]
    row = {
        "pupil": subject.truth["pupil"],
        "truth": subject.truth["soundness"],
        "audit_sal": audited["sal"],
        "audit_score": audited["score"],
        "pass_at_1": audited["baselines"]["pass_at_1"],
    }
    for figures in MEASURES:
        row |= {
            key: None if math.isnan(value) else value for key, value in figures(subject).items()
        }
    return row


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("validation", type=Path, help="the workdir of latent-jax validate")
    parser.add_argument(
        "--figures", type=Path, help="keeps each model's figures, which are not measured again"
    )
    arguments = parser.parse_args()
    kept = arguments.figures
    # An audit writes its report last.
    reports = sorted(arguments.validation.glob("*/*/run/report.html"))
    if not reports:
        parser.error(f"{arguments.validation} holds no model that validate has finished")
    folders = {report.parents[1].relative_to(arguments.validation).as_posix() for report in reports}
    rows = files.read_json(kept)["models"] if kept and kept.exists() else {}
    for name in sorted(folders - set(rows)):
        rows[name] = measure(arguments.validation / name)
        if kept:
            files.write_json(kept, {"models": rows})
    print("\n".join(table.lines([rows[name] for name in sorted(folders)])))


if __name__ == "__main__":
    main()
