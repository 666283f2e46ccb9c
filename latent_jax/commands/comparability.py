"""What runs must share before their results can be set against each other."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from latent_jax import files
from latent_jax.oracle.address import server_of
from latent_jax.report.results import Summary, without_folders
from latent_jax.settings import Trait, declared

_TRAINING = "features decoder bias steps batch_tokens learning_rate weight_decay target_active"


class _Corpus(NamedTuple):
    digest: str
    documents: int

    def __str__(self) -> str:
        return f"{self.documents:,} documents with digest {self.digest[:8]}"


def corpus_terms(run: Summary) -> dict[str, Any]:
    """By content. Models cut a text at different places, but at least to the same length."""
    corpus = run["corpus"]
    length = run["config"]["data"]["max_length"]
    return {
        "corpus": _Corpus(corpus["digest"], corpus["documents"]),
        "data.max_length": corpus["max_length"] if corpus["truncated"] else length,
    }


def geometry_terms(run: Summary) -> dict[str, Any]:
    return corpus_terms(run) | _method_terms(run["methods"]["geometry"])


def _method_terms(versions: dict[str, int]) -> dict[str, str]:
    return {f"the method of {name}": f"version {own}" for name, own in versions.items()}


def ranking_terms(run: Summary) -> dict[str, Any]:
    """All that moves the score but the model itself, the seeds and the text that training read."""
    config = run["config"]
    terms = corpus_terms(run)
    terms["counting corpus"] = terms.pop("corpus")
    terms["span corpus"] = _Corpus(run["span_corpus"]["digest"], run["span_corpus"]["documents"])
    keys = {
        "features": ["explainer", "max_explained", "span_tokens", "precision"],
        "crosscoder": _TRAINING.split(),
        "rules": list(config["rules"]),
        "sal": ["bins"],
        "score": _deciding(config, "score", but=("threshold", "controls")),
    }
    if config["crosscoder"]["target_active"] is None:  # Otherwise it is only where α starts.
        keys["crosscoder"].append("sparsity")
    exact = run["sal"]["judge_check"].get("exact", False)
    terms["whether a function judged"] = exact
    asked = [] if exact else ["judge"]
    if config["features"]["explainer"] == "oracle":
        own = config.get("explainer", {})
        if own:
            asked.append("explainer")
        if not own.get("model"):
            asked.append("judge")
    for section in asked:
        keys[section] = ["model", "batch"]
        url = config[section]["url"]
        terms[f"the {section}'s server"] = url and f"server {files.digest(server_of(url))[:4]}"
    for section, names in keys.items():
        terms |= {f"{section}.{name}": config[section][name] for name in names}
    terms["crosscoder.layers"] = len(run["features"]["layers"])
    return terms | _method_terms(run["methods"]["sal"])


def baseline_terms(run: Summary) -> dict[str, Any]:
    config = run["config"]
    names = _deciding(config, "baselines")
    terms = corpus_terms(run) | {f"baselines.{name}": config["baselines"][name] for name in names}
    return terms | _method_terms(run["methods"].get("baselines", {}))


def _deciding(config: Summary, section: str, but: Sequence[str] = ()) -> list[str]:
    """The settings of a section, without those that only change how the work is done."""
    operational = {key for key, field in declared() if Trait.OPERATIONAL in field.metadata}
    names = [name for name in config.get(section, ()) if name not in but]
    return [name for name in names if f"{section}.{name}" not in operational]


def differences(names: Sequence[str], terms: Sequence[dict[str, Any]]) -> list[str]:
    """A phrase for each term that two runs both have, and do not share."""
    found = []
    for key in dict.fromkeys(key for own in terms for key in own):
        values = [(name, own[key]) for name, own in zip(names, terms, strict=True) if key in own]
        first_name, first = values[0]
        for name, value in values:
            if value != first:
                shown = [without_folders(str(own)) for own in (first, value)]
                found.append(f"{key} ({shown[0]} in {first_name}, {shown[1]} in {name})")
                break
    return found
