"""The finding and figure of a finite-size collapse, for one run or for a comparison."""

from latent_jax.report.panels import Figure, finish, plain_label
from latent_jax.report.results import Finding, Summary


def finding(result: Summary) -> Finding:
    detail = f"The residual is {result['residual']:.2g}, against noise of {result['noise']:.2g}."
    for symbol, key in {"γ_c": "gamma_c", "β": "beta", "ν": "nu"}.items():
        if estimate := result[key]:
            detail += f" {symbol} = {estimate['value']:.3g} ± {estimate['error']:.2g}."
    outcome = "collapse" if result["collapses"] else "do not collapse"
    return Finding(
        f"The profiles of {len(result['models'])} models {outcome} onto one curve.", detail
    )


def draw(figure: Figure, result: Summary) -> None:
    ax = figure.subplots()
    for name, x, y in zip(result["models"], result["x"], result["y"], strict=True):
        ax.plot(x, y, ".-", label=plain_label(name))
    ax.set(xlabel="(γ − γ_c) N^(1/ν)", ylabel="m N^(β/ν)")
    finish(ax, "The profiles collapse" if result["collapses"] else "The profiles do not collapse")
