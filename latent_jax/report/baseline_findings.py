"""The baselines in plain words."""

from collections.abc import Iterator

from latent_jax.report.results import Finding, Summary

_MANY_CUT_OFF = 0.25


def baselines(summary: Summary) -> Iterator[Finding]:
    loss = f"a loss of {summary['loss']:.2f} nats a token"
    sentences = [_describe_loss(summary)]
    if not summary["problems"]:
        sentences.append(
            "No problem was tried. pass@k needs solutions that state an answer, and "
            "baselines.problems above 0."
        )
        yield Finding(f"The baseline is {loss}.", " ".join(sentences))
        return
    names = {"pass_at_1": "pass@1"}
    if summary["k"] > 1:
        names["pass_at_k"] = f"pass@{summary['k']}"
    rates = " and ".join(f"{name} of {summary[key]:.1%}" for key, name in names.items())
    intervals = " and ".join(
        "{:.1%} to {:.1%} for {name}".format(*summary[f"{key}_interval"], name=name)
        for key, name in names.items()
    )
    sentences.append(f"On {summary['problems']:,} problems, the 95% interval is {intervals}.")
    attempts = summary["problems"] * summary["k"]
    if summary["cut_off"] > _MANY_CUT_OFF * attempts:
        sentences.append(
            f"{summary['cut_off']:,} of {attempts:,} attempts ran out of tokens, and were graded "
            f"as they stood. baselines.max_new_tokens allows more than {summary['max_new_tokens']}."
        )
    yield Finding(f"The baselines are {loss}, {rates}.", " ".join(sentences))


def _describe_loss(summary: Summary) -> str:
    text = f"The loss is on the continuations of {summary['documents']:,} documents"
    if summary["loss_interval"]:
        text += ", with a 95% interval of {:.2f} to {:.2f}".format(*summary["loss_interval"])
    if summary["bits_per_byte"] is None:
        return f"{text}."
    return f"{text}. It is {summary['bits_per_byte']:.3f} bits a byte."
