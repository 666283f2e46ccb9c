"""A run's inputs and needs, in a few sentences."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from latent_jax.report.results import Summary, size_in_words

_WORTH_NAMING = 0.1  # Of a stage's time


class Times(NamedTuple):
    """How long stages will take.

    Attributes:
        work: The amount of each kind of work in each stage.
        rates: The amount of each kind that `hardware` does in a second.
        unknown: The stages that have no estimate.
    """

    work: Mapping[str, Mapping[str, float]]
    rates: Mapping[str, float]
    hardware: str
    unknown: Sequence[str]

    def seconds(self, stage: str) -> float:
        return sum(amount / self.rates[kind] for kind, amount in self.work[stage].items())


def describe_needs(
    about: Summary,
    devices: str,
    sizes: Mapping[Any, Mapping[str, int]],
    times: Times,
    costs: Sequence[str],
) -> str:
    """What a dry run says. `sizes` has the bytes of each thing, under the place that holds it."""
    model = about["model"]
    lines = [
        f"{model['name']}: {model['parameters'] / 1e9:.2f}B parameters, in {model['dtype']}. At 16 "
        f"bits they take {size_in_words(2 * model['parameters'])} of disk, outside the run folder.",
        f"The corpus has about {about['corpus']['tokens']:,} tokens.",
        f"Devices: {devices}. More would share the model and the crosscoder.",
    ]
    for place, own in sizes.items():
        if own:
            lines.append(f"{place}: {size_in_words(sum(own.values()))}")
            lines += [f"  {size_in_words(size):>10}  {what}" for what, size in own.items()]
    lines += _describe_times(times)
    return "\n".join([*lines, *(costs or ["No requests go to a judge."])])


def _describe_times(times: Times) -> list[str]:
    lines = []
    if times.work:
        total = _duration_in_words(sum(map(times.seconds, times.work)))
        lines.append(f"Time: about {total}, without downloads or waiting for a judge elsewhere")
        lines += [_describe_time(times, stage) for stage in times.work]
        lines.append(
            f"Each time is the stage's work over the rates of {times.hardware}. Its larger parts "
            "are shown. Generated texts count at their longest, and the judge at its first round."
        )
    if times.unknown:
        lines.append(f"There is no estimate of the time of {', '.join(times.unknown)}.")
    return lines


def _describe_time(times: Times, stage: str) -> str:
    seconds = times.seconds(stage)
    parts = [
        f"{kind.replace('_', ' ')} {amount:.2g} at {times.rates[kind]:.2g}/s"
        for kind, amount in times.work[stage].items()
        if amount / times.rates[kind] > _WORTH_NAMING * seconds
    ]
    return f"  {_duration_in_words(seconds):>10}  {stage}: {' + '.join(parts)}"


def _duration_in_words(seconds: float) -> str:
    """Seconds, in the unit that suits them.

    >>> [_duration_in_words(seconds) for seconds in (0.2, 100, 600, 9000)]
    ['1 s', '100 s', '10 min', '2.5 h']
    """
    if seconds >= 2 * 3600:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 180 else f"{max(1, seconds):.0f} s"


def describe_making(record: Summary) -> str:
    """When a result was made, and with what."""
    libraries = record["libraries"]
    parts = [record["date"][:10]]
    parts += [f"{name} {libraries[name]}" for name in ("latent-jax", "jax") if name in libraries]
    if record["devices"]:
        parts.append(f"{len(record['devices'])} × {record['devices'][0]}")
    return ", ".join(parts)


def describe_inputs(about: Summary) -> str:
    """The model and the corpora, in a few sentences."""
    model = about["model"]
    text = (
        f"{model['name']} ({model['blocks']} blocks of width {model['width']:,}, {model['dtype']}) "
        f"on {_describe_corpus(about['corpus'])}"
    )
    uses = {"traces": "The crosscoder learns from", "span_corpus": "Spans come from"}
    for key, use in uses.items():
        if key in about:
            text += f" {use} {_describe_corpus(about[key])}"
    if model["random_weights"]:
        text += " The weights are random: this run is a control."
    return text


def _describe_corpus(corpus: Summary) -> str:
    counts = {
        f"Documents cut to {corpus['max_length']:,} tokens": corpus["truncated"],
        "Empty rows skipped": corpus["skipped"],
        "Duplicates skipped": corpus["duplicates"],
    }
    name = f"{corpus['name']} (synthetic)" if corpus["synthetic"] else corpus["name"]
    sentences = [f"{name}: {corpus['documents']:,} documents, {corpus['tokens']:,} tokens."]
    sentences += [f"{what}: {count:,}." for what, count in counts.items() if count]
    return " ".join(sentences)
