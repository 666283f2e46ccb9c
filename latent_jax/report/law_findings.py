"""The scaling law, its predictions and its rivals, in plain words."""

from latent_jax.report.results import Finding, Summary
from latent_jax.soundness.predictor_names import PREDICTORS

_FEW_MODELS = 10
_FITS = {
    "law": "Each R² is of the scaling law on that predictor, on held-out models or families.",
    "line": "Each R² is of a straight line, on held-out models or families, because the scaling "
    "law can take no value of 0 or less, and no accuracy of 0 or 100%.",
}


def describe_law(law: Summary) -> Finding:
    formula = f"ε = exp(−{law['alpha']:.3g} s^{law['beta']:.3g})"
    if not law["points"]:
        return Finding(
            f"The paper's law for the error rate is {formula}.",
            "It was fitted under settings that the paper does not give, and may not suit this SAL.",
        )
    name = PREDICTORS[law.get("predictor", "sal")]
    fitted = _figure(law["r_squared"])
    by_model = _figure(law["held_out_r_squared"])
    by_family = _figure(law["family_r_squared"])
    return Finding(
        f"Refitted on {len(law['points'])} models, the law for the error rate is {formula}, where "
        f"s is {name}.",
        f"R² is {fitted} on those, {by_model} on held-out models and {by_family} on held-out "
        "families. A held-out R² needs three models left in every fit.",
    )


def describe_prediction(prediction: Summary) -> str:
    interval = prediction["interval"]
    spread = f" (95% interval: {interval[0]:.1%} to {interval[1]:.1%})" if interval else ""
    return f"{prediction['accuracy']:.1%}{spread}"


def describe_predictors(predictors: Summary) -> Finding:
    """Says which wins, above a table of them all. Takes what `compare_predictors` returns."""
    each = predictors["each"]
    shared = predictors["shared"]
    sentences = [_FITS[predictors["fit"]]]
    lines = _table(each) if each else []
    if any(skill != each[key] for key, skill in shared.items()):
        lines += ["", "On the models that they share:", *_table(shared)]
    if not shared:
        detail = "That needs four models, of unequal accuracy, for which one predictor is known."
        return Finding("No predictor can be tested on held-out models.", detail, tuple(lines))
    if left_out := [key for key in each if key not in shared]:
        sentences.append(f"Left out, for too few shared models: {_names(left_out)}.")
    strength = {key: abs(skill["spearman"] or 0) for key, skill in shared.items()}
    by_rank = [key for key, own in strength.items() if own == max(strength.values())]
    if predictors["best"] and set(by_rank).isdisjoint(predictors["best"]):
        sentences.append(f"By Spearman's ρ, the lead goes to {_names(by_rank)}.")
    models = next(iter(shared.values()))["models"]
    if len(shared) > 1 and models < _FEW_MODELS:
        sentences.append("With so few models, a small lead may be chance.")
    return Finding(_winner(predictors, models), " ".join(sentences), tuple(lines))


def _winner(predictors: Summary, models: int) -> str:
    best = predictors["best"]
    if not best:
        return f"On {models} models, nothing predicts accuracy after RL better than their mean."
    figure = f"a held-out R² of {predictors['shared'][best[0]]['held_out_r_squared']:.2f}"
    if len(predictors["shared"]) == 1:
        return f"On {models} models, {_names(best)} has {figure}, and no rival to be set against."
    verb = "predicts" if len(best) == 1 else "predict"
    return f"On {models} models, {_names(best)} {verb} accuracy after RL best, with {figure}."


def _names(keys: list[str]) -> str:
    return " and ".join(PREDICTORS[key] for key in keys)


def _table(skills: Summary) -> list[str]:
    row = "{:<20}{:>7}{:>12}{:>14}{:>14}".format
    lines = [row("Predictor", "Models", "ρ", "R² by model", "R² by family")]
    for key, skill in skills.items():
        figures = (skill[name] for name in ("spearman", "held_out_r_squared", "family_r_squared"))
        lines.append(row(PREDICTORS[key], skill["models"], *map(_figure, figures)))
    return lines


def _figure(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"
