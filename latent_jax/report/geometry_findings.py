"""`geometry.json` in plain words. Conclusions rest on ordinary tokens."""

from collections.abc import Iterator

from latent_jax import geometry
from latent_jax.report.results import Finding, Summary


def profiles(summary: Summary) -> Iterator[Finding]:
    ordinary = summary["ordinary"]
    if ordinary["critical_depth"] is None or None in ordinary["effective_rank"]:
        yield Finding(
            "The depth profile is undefined.",
            "It needs two blocks or more, and at least two different ordinary tokens at every "
            f"layer. The fewest here is {min(ordinary['tokens'])}.",
        )
        return
    yield _transition(ordinary)
    yield _rank(summary)


def _transition(profile: Summary) -> Finding:
    depth = profile["critical_depth"]
    mean = profile["omega_mean"]
    detail = (
        f"Mean Ω of ordinary tokens stays between {min(mean[1:]):.3f} and {max(mean[1:]):.3f} "
        f"over the blocks. Its largest step is {_step(depth)}"
    )
    if depth["edge"]:
        detail += ", which is too close to an end of the model to be a transition."
        if depth["interior"]:
            detail += f" Away from the ends, the largest is {_step(depth['interior'])}."
    else:
        detail += "."
    detail += (
        f" The variance of Ω peaks at γ = {profile['susceptibility_peak']:.2f}. The geometry "
        "paper reports a rise of about 0.2 at γ = 0.42, in models of 11B parameters and more."
    )
    tested = depth["interior"] or depth
    if not tested["significant"]:
        return Finding("Ω shows no transition with depth.", detail)
    direction = "up" if tested["step"] > 0 else "down"
    lesser = ", but by less than at an end of the model" if depth["edge"] else ""
    return Finding(f"Ω steps {direction} at depth γ = {tested['gamma']:.2f}{lesser}.", detail)


def _step(depth: Summary) -> str:
    test = "" if depth["edge"] else f", p = {depth['p_value']:.2g} against a smooth trend"
    return f"{depth['step']:+.3f}, into layer {depth['block'] + 1} (γ = {depth['gamma']:.2f}{test})"


def _rank(summary: Summary) -> Finding:
    everything = summary["all"]
    ordinary = summary["ordinary"]
    ranks = ordinary["effective_rank"]
    with_sinks = everything["effective_rank"]
    spread = (
        f"Over ordinary tokens it lies between {min(ranks):.1f} and {max(ranks):.1f}, "
        f"of {summary['model']['width']:,} dimensions."
    )
    claim = geometry.claims.rank_collapse(ranks, with_sinks)
    if claim.verdict == "supported":
        return Finding(
            "Effective rank collapses, also without sinks.", f"{claim.sentence} {spread}"
        )
    layer = geometry.claims.sink_collapse(ranks, with_sinks)
    if layer is not None:
        sinks = everything["tokens"][layer] - ordinary["tokens"][layer]
        return Finding(
            "Effective rank seems to collapse, but sink tokens cause it.",
            f"Over all tokens it is {with_sinks[layer]:.1f} at layer {layer}. Without that layer's "
            f"{sinks:,} sinks, of {everything['tokens'][layer]:,} tokens, it is "
            f"{ranks[layer]:.1f}. " + spread,
        )
    return Finding("Effective rank shows no clear collapse.", spread)
