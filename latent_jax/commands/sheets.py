"""A person's audit of the judge: a blind sheet of rules goes out, and comes back with labels."""

import csv
import dataclasses
import hashlib
import io
import itertools
import json
import logging
import os
from pathlib import Path
from typing import Any

from latent_jax import files, report, soundness
from latent_jax.errors import InputError
from latent_jax.pipeline import opening, publishing
from latent_jax.pipeline.store import history
from latent_jax.pipeline.store.folder import RunFolder
from latent_jax.report import soundness_findings
from latent_jax.text.fields import Fields
from latent_jax.text.readers import read_rows

_log = logging.getLogger(__name__)
_HEADER = ("id", "if", "and", "then", "label")


def export_sheet(
    workdir: str | os.PathLike[str], sheet: str | os.PathLike[str], rules: int = 100
) -> Path:
    """Writes a sample of the judged rules, without their labels and confidences.

    Strict rules are rare and matter most, so the judge's three labels get equal shares.
    """
    path = Path(sheet).expanduser()
    judged = _judged(RunFolder(workdir))
    if rules < 1:
        raise InputError(f"a sheet needs 1 rule or more, not {rules}")
    if path.suffix.lower() != ".csv":
        raise InputError(f"a sheet's name must end in .csv, unlike {path.name}")
    if path.exists():
        raise InputError(f"{path} exists, and may hold labels: choose another name")
    with io.StringIO() as text:
        writer = csv.writer(text, quoting=csv.QUOTE_ALL)
        writer.writerow(_HEADER)
        for id_ in _equal_shares(judged, rules):
            first, second = [*judged[id_]["premise_texts"], ""][:2]
            cells = first, second, judged[id_]["conclusion_text"]
            writer.writerow([id_, *map(report.spreadsheet_text, cells), ""])
        files.write_bytes(path, text.getvalue().encode("utf-8-sig"))
    _log.info(f"Give each rule in {path} a label: {', '.join(soundness.LABELS)}.")
    return path


def score_sheet(
    workdir: str | os.PathLike[str], sheet: str | os.PathLike[str]
) -> soundness.Agreement:
    """Compares a filled sheet with the judge, and adds the result to the run's report."""
    folder = RunFolder(workdir)
    path = Path(sheet).expanduser()
    judged = _judged(folder)
    labels = dict[str, str]()
    blank = set()
    for row in read_rows(path, Fields((("id", "label"),))):
        if not any(row.cells):
            continue
        id_, label = (cell.strip().casefold() for cell in row.cells)
        place = f"{path}: line {row.number}"
        if id_ not in judged:
            raise InputError(f"{place}: this run judged no rule with the id {id_!r}")
        if not label:
            blank.add(id_)
        elif label not in soundness.LABELS:
            raise InputError(f"{place}: {label!r} is none of {', '.join(soundness.LABELS)}")
        elif labels.setdefault(id_, label) != label:
            raise InputError(f"{place}: {id_} already has the label {labels[id_]}")
    if not labels:
        raise InputError(f"{path} has no labels yet")
    result = soundness.agreement(list(labels.values()), [judged[id_]["label"] for id_ in labels])
    summary = {"sheet": path.name, "blank": len(blank - set(labels)), "labels": labels}
    summary |= dataclasses.asdict(result)
    with opening.held(folder), history.recording(folder, "agreement"):
        labelled = folder.result(folder.read_config()["stages"]["judge"])
        files.write_json(labelled.folder / "agreement.json", summary)
        publishing.publish(opening.as_remembered(folder))
        publishing.write_report(folder)
    for finding in soundness_findings.agreement(summary):
        _log.info(finding.as_text())
    return result


def _equal_shares(judged: dict[str, dict[str, Any]], size: int) -> list[str]:
    """The labels take turns, as far as they last. The order of the result gives none away."""
    ids = sorted(judged)
    by_label = [[id_ for id_ in ids if judged[id_]["label"] == own] for own in soundness.LABELS]
    in_turns = itertools.chain.from_iterable(itertools.zip_longest(*by_label))
    return sorted(itertools.islice(filter(None, in_turns), size))


def _judged(folder: RunFolder) -> dict[str, dict[str, Any]]:
    """By a hash of their text, which starts with a letter so that no spreadsheet reads a number."""
    file = folder.path / "judge.parquet"
    rows = [row for row in files.read_table(file) if row["label"]] if file.exists() else []
    if not rows:
        raise InputError(f"{folder.path} has no judged rules: run latent-jax sal there first")
    texts = (json.dumps([sorted(row["premise_texts"]), row["conclusion_text"]]) for row in rows)
    ids = ("r" + hashlib.sha256(text.encode()).hexdigest()[:12] for text in texts)
    return dict(zip(ids, rows, strict=True))
