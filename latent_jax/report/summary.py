"""A run's inputs and needs, in a few sentences."""

from collections.abc import Mapping, Sequence
from typing import Any

from latent_jax.report.results import Summary, size_in_words


def describe_needs(
    about: Summary, devices: str, sizes: Mapping[Any, Mapping[str, int]], costs: Sequence[str]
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
    return "\n".join([*lines, *(costs or ["No requests go to a judge."])])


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
