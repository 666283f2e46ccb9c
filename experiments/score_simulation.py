"""How well the score, SAL and their intervals do on planted rules, whose truth a census gives.

python experiments/score_simulation.py [--runs=160] [--seed=20]

It prints Markdown tables in about eight minutes on one core. Each ± is one standard error. The
method was chosen on the worlds of seeds 0 to 11 and 100 to 107.
"""

import argparse
import collections
import itertools
from collections.abc import Sequence
from typing import get_args

import numpy as np
from planted import classes
from planted.audit import MODELS, Audit, Outcome, weighted_sal
from planted.census import Census
from planted.efficiency import Estimator, redrawn
from planted.judge import Errors, PlantedJudge
from planted.world import STRICT, World

from latent_jax import rules, soundness

KINDS = {"clear": {}, "faint": {"strength": (0.03, 0.3)}, "unspoken": {"unspoken": 0.25}}
WORLDS_OF_A_KIND = 4
# For each kind of world and number of explained features, the share of --runs that it gets
DESIGNS = {
    ("clear", 480): 1 / 4,
    ("clear", 200): 1,
    ("clear", 120): 1,
    ("faint", 480): 1 / 4,
    ("faint", 200): 1 / 2,
    ("unspoken", 480): 1 / 8,
    ("unspoken", 200): 1 / 4,
}
ERRING_DESIGN = "clear", 200
FALSE_STRICT = {0.001: 1 / 4, 0.003: 1 / 2, 0.01: 1 / 4}
LABEL_COUNTS = (500, 1000, 2000, 3500)
UNIFORM_LABELS = 20_000
DRAWS_FROM_A_RESERVOIR = 20
HEADINGS = {
    "Worlds": "Kind|Strict|Plausible|Screen's AUC|Unsound|Half|Sound|SAL",
    "The score's interval, with a judge that makes no error": (
        "Kind|Features|Model|Runs|Defined|Covers|Mean width|Median width|Labels|Pass|Fail"
    ),
    "A judge that calls other rules strict": (
        "Rate|Errors|Model|Runs|True rate|Measured|Upper end covers|Score covers|Mean width|"
        "Bias|Pass|Fail"
    ),
    "Root mean squared error from exact labels": (
        "Kind|Labels|Tokens|Defined|Unsound|Half|Sound|SAL"
    ),
    "SAL's interval, weighted": "Kind|Features|Runs|Covers|Mean width|Bias",
    "SAL's interval, with classes of 30, 150 and 420": "True SAL|Runs|Covers|Mean width|Pass",
}
WORLDS, COVERAGE, ERRING, EFFICIENCY, WEIGHTED, UNWEIGHTED = HEADINGS

# By table and by the row's first cells, what each run gave
Records = collections.defaultdict[tuple, list[dict[str, float]]]


def judged(value: float | None, interval: Sequence[float] | None, truth: float) -> dict[str, float]:
    if value is None or interval is None:
        return {"Defined": False}
    low, high = interval
    width = {"Mean width": high - low, "Median width": high - low}
    return {"Defined": True, "Covers": low <= truth <= high, "Bias": value - truth, **width}


def scored(outcome: Outcome, truth: float) -> dict[str, float]:
    verdicts = {"Pass": outcome.verdict == "pass", "Fail": outcome.verdict == "fail"}
    labels = {"Labels": len(outcome.table)}
    return judged(outcome.score.value, outcome.score.interval, truth) | verdicts | labels


def audit_world(census: Census, kind: str, runs: float, seed: int, records: Records) -> None:
    """Through the rounds and the stopping rule, at default settings."""
    world = census.world
    for design, share in DESIGNS.items():
        for run in range(round(share * runs) if design[0] == kind else 0):
            audit = Audit(world, design[1], seed + run)
            judge = PlantedJudge(world)
            for model in MODELS:
                outcome = audit.run(model, judge)
                records[COVERAGE, *design, model].append(scored(outcome, census.score(model)))
            sal = weighted_sal(outcome.labelled)
            records[WEIGHTED, *design].append(judged(sal.value, sal.interval, census.sal))
            rates = [rate for rate, part in FALSE_STRICT.items() if run < part * runs]
            if design == ERRING_DESIGN:
                audit_with_errors(census, audit, rates, seed + run, records)


def audit_with_errors(
    census: Census, audit: Audit, rates: Sequence[float], seed: int, records: Records
) -> None:
    for rate, errors in itertools.product(rates, get_args(Errors)):
        judge = PlantedJudge(census.world, rate, errors, seed)
        confirmed = rate**2 if errors == "independent" else rate
        for model in "unsound", "sound":
            outcome = audit.run(model, judge)
            measured = outcome.account["false_strict"]
            record = scored(outcome, census.score(model))
            record["Score covers"] = record.get("Covers", np.nan)
            record["True rate"] = confirmed
            record["Measured"] = measured["value"]
            record["Upper end covers"] = measured["most"] >= confirmed
            records[ERRING, f"{rate:.1%}", errors, model].append(record)


def compare_samples(census: Census, kind: str, runs: int, seed: int, records: Records) -> None:
    estimator = Estimator(census)
    rng = np.random.default_rng(seed)
    for run in range(runs):
        if run % DRAWS_FROM_A_RESERVOIR == 0:
            reservoir = estimator.reservoir(seed + run)
        longest = redrawn(reservoir, rng)
        samples = {}
        for count in LABEL_COUNTS:
            sample = longest.first(count)
            weights = sample.weights(np.ones(count, bool))
            samples[f"{count:,}"] = sample.premises, sample.conclusions, weights, sample
        uniform = f"{UNIFORM_LABELS:,} uniform"
        samples[uniform] = *census.uniform(UNIFORM_LABELS, rng), np.ones(UNIFORM_LABELS)
        for name, sample in samples.items():
            errors = estimator.errors(*sample)
            record = dict(zip(("Unsound", "Half", "Sound", "SAL"), errors, strict=True))
            record["Defined"] = not np.isnan(errors).any()
            if run == 0:
                record["Tokens"] = estimator.tokens(*sample[:2], confirm=name != uniform)
            records[EFFICIENCY, kind, name].append(record)
    records[WORLDS, kind].append(facts(census, reservoir))


def facts(census: Census, reservoir: rules.Sample) -> dict[str, float]:
    """The screen's AUC is for strict rules against all others of the same kind."""
    premises = reservoir.premises
    strict = census.world.classes[premises, reservoir.conclusions[:, None]].min(axis=1) == STRICT
    weights = reservoir.weights(np.ones(len(reservoir), bool))
    single = premises[:, 0] == premises[:, 1]
    areas = []
    for kind in map(np.flatnonzero, (single, ~single)):
        ranked = kind[np.argsort(reservoir.screen[kind])]
        below = np.cumsum((weights * ~strict)[ranked])
        areas.append(np.average(below / below[-1], weights=(weights * strict)[ranked]))
    shares = dict(zip(("Strict", "Plausible"), census.shares(), strict=False))
    truths = {model.title(): census.score(model) for model in MODELS}
    return shares | truths | {"Screen's AUC": np.mean(areas), "SAL": census.sal}


def cell(title: str, column: str, runs: Sequence[dict[str, float]]) -> str:
    if column == "Runs":
        return f"{len(runs):,}"
    values = np.array([run.get(column, np.nan) for run in runs], float)
    values = values[~np.isnan(values)]
    if not len(values):
        return "none"
    mean = values.mean()
    root = np.sqrt(len(values))
    if column in ("Labels", "Tokens"):
        return f"{mean:,.0f}"
    if column in ("Strict", "Plausible", "True rate"):
        return f"{mean:.2%}"
    if column == "Measured":
        return f"{mean:.2%} ± {100 * values.std() / root:.2f}"
    if column in ("Pass", "Fail", "Defined") or column.lower().endswith("covers"):
        error = f" ± {100 * values.std() / root:.1f}" if values.std() else ""
        return f"{mean:.1%}{error}"
    if column == "Median width":
        return f"{np.median(values):.3f}"
    if title == EFFICIENCY:
        rmse = np.sqrt(np.mean(values**2))
        return f"{rmse:.3f} ± {np.std(values**2) / root / (2 * rmse):.3f}"
    return f"{mean:.3f}" if title == WORLDS else f"{mean:.3f} ± {values.std() / root:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=160, help="the most that one row rests on")
    parser.add_argument("--seed", type=int, default=20, help="that of the first world")
    arguments = parser.parse_args()
    runs = -(-arguments.runs // WORLDS_OF_A_KIND)
    records: Records = collections.defaultdict(list)
    for number, (kind, _) in enumerate(itertools.product(KINDS, range(WORLDS_OF_A_KIND))):
        seed = arguments.seed + number
        census = Census(World(seed, **KINDS[kind]))
        audit_world(census, kind, runs, 1000 * seed, records)
        compare_samples(census, kind, runs, 1000 * seed, records)
    for truth in classes.TRUTHS:
        for result in classes.sal_results(truth, 10 * arguments.runs, arguments.seed):
            passes = {"Pass": soundness.gate(result, judge_competent=True).verdict == "pass"}
            records[UNWEIGHTED, truth].append(judged(result.value, result.interval, truth) | passes)

    for title, heading in HEADINGS.items():
        columns = heading.split("|")
        print(f"\n## {title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
        for (table, *names), own in records.items():
            if table == title:
                cells = [cell(title, column, own) for column in columns[len(names) :]]
                print(f"| {' | '.join([*map(str, names), *cells])} |")


if __name__ == "__main__":
    main()
