"""`atlas.html`: every explained feature with its spans, layers and rules, searchable offline."""

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources
from typing import Any

from latent_jax.report import rendering
from latent_jax.report.results import Results, without_folders

SPANS_SHOWN = 10
_RULE_FIELDS = ("premises", "conclusion", "confidence", "joint", "support", "label", "rationale")


def render_atlas(results: Results, features: Sequence[dict[str, Any]]) -> bytes:
    """The page's policy lets only our own script run, and that writes text, never markup."""
    summaries = without_folders(results.summaries)
    tables = results.tables
    rules = {
        (*rule["premises"], rule["conclusion"]): {key: rule.get(key) for key in _RULE_FIELDS}
        for rule in [*tables.get("rules", []), *tables.get("judge", [])]
    }
    script = (resources.files("latent_jax.report") / "templates" / "atlas.js").read_text("utf-8")
    return rendering.html(
        "atlas.html",
        run=summaries["config"],
        explainer=summaries["features"]["explainer"],
        judge=summaries.get("judge"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data={
            "layers": summaries["features"]["layers"],
            "features": list(map(_feature, features)),
            "rules": list(rules.values()),
        },
    )


def _feature(row: dict[str, Any]) -> dict[str, Any]:
    spans = zip(row["spans"][:SPANS_SHOWN], row["strengths"], strict=False)
    return {
        "id": row["feature"],
        "description": row["description"],
        "grade": row["grade"],
        **{key: row.get(key) for key in ("threshold", "precision", "recall", "counted_as")},
        "layers": [round(share, 3) for share in row["layers"]],
        "spans": [["".join(span[:-1]), span[-1], round(strength, 3)] for span, strength in spans],
    }
