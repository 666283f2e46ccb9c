"""The analyses stage, against the functions that it calls and on inputs that define nothing."""

import json
import shutil

import numpy as np
import pytest

import latent_jax as lj
from latent_jax import files, geometry, pipeline
from latent_jax.analyses import STUDY
from latent_jax.analyses.declaration import ANALYSES
from latent_jax.pipeline.inputs.corpora import TEXT
from latent_jax.pipeline.residuals import Activations
from tests import tiny
from tests.pipeline.helpers import plan_of
from tests.pipeline.test_geometry_stage import reference

ALL = set(ANALYSES) - {"scaling"}


def results(folder):
    return files.read_json(folder / "analyses.json")["results"]


def test_all_analyses_extend_a_run_and_each_gets_a_figure(rerun, tiny_model, caplog):
    caplog.set_level("INFO", "latent_jax")
    stamps = {file: file.stat().st_mtime_ns for file in rerun.glob("stages/*/*.json")}
    config = tiny.config(tiny_model, geometry__analyses="all", geometry__control_documents=12)
    pipeline.run("geometry", config, rerun)
    found = results(rerun)
    assert len(ALL) == 12
    assert set(found) == ALL and not [name for name in ALL if "undefined" in found[name]]
    assert {file.stem for file in rerun.glob("figures/*.png")} > ALL
    assert all(file.stat().st_mtime_ns == stamp for file, stamp in stamps.items())
    assert caplog.text.count("The paper's claim of") == 7

    plan = plan_of(config, rerun)
    study = plan.value(STUDY)
    (h, ordinary) = reference(plan, 1024)
    starts = np.cumsum([0, *map(len, plan.value(TEXT).documents)])
    rows = starts[study.sample.documents] + study.sample.positions
    assert ordinary[:, rows].all() and len(set(study.sample.documents)) > 50
    np.testing.assert_allclose(study.h, h[:, rows], atol=1e-3)
    assert found["dimension"]["two_nn"][2]["dimension"] == pytest.approx(
        geometry.two_nn(h[2, rows]).dimension, rel=1e-2
    )
    # Neither a prompt nor rounded blocks can change layer 0 of a model with rotary positions.
    assert (
        found["reasoning"]["shift"][0]
        == pytest.approx(0, abs=1e-6)
        != found["reasoning"]["shift"][1]
    )
    plain, rounded = (found["quantisation"][side]["omega_mean"] for side in ("plain", "changed"))
    assert plain[0] == rounded[0] and plain[1:] != rounded[1:]
    assert found["random_weights"]["changed"]["omega_mean"][0] == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize("text", ["ab\n", "aaaaaaaa\n" * 40], ids=["two tokens", "one token"])
def test_a_corpus_that_defines_nothing_supports_no_claim(text, tiny_model, tmp_path):
    (tmp_path / "c.txt").write_text(text)
    config = tiny.config(tiny_model, data__path=tmp_path / "c.txt", geometry__analyses="all")
    pipeline.run("geometry", config, tmp_path / "run")
    summary = files.read_json(tmp_path / "run" / "analyses.json")
    assert {claim["verdict"] for claim in summary["claims"]} <= {"inconclusive", "not supported"}
    assert "undefined" in summary["results"]["contraction"]
    assert all("undefined" in layer for layer in summary["results"]["dimension"]["two_nn"])


def test_a_full_disk_is_not_stored_as_a_result(rerun, tiny_model, monkeypatch):
    usage = shutil.disk_usage(rerun)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    config = tiny.config(tiny_model, geometry__analyses="random_weights")
    with pytest.raises(OSError, match="GB of disk"):
        pipeline.run("geometry", config, rerun)
    assert not list(rerun.glob("stages/random_weights-*"))


def test_an_overflow_is_a_fault_and_is_not_stored_as_undefined(rerun, tiny_model, monkeypatch):
    config = tiny.config(tiny_model, geometry__analyses="prototypes")
    read = Activations.__getitem__
    with monkeypatch.context() as patch:
        patch.setattr(Activations, "__getitem__", lambda *given: read(*given) + np.inf)
        with pytest.raises(lj.InputError, match="finite"):
            pipeline.run("geometry", config, rerun)
    pipeline.run("geometry", config, rerun)
    assert all("k" in layer for layer in results(rerun)["prototypes"]["layers"])


def test_scaling_refuses_the_run_of_another_corpus(rerun, tiny_model, tmp_path):
    other = files.read_json(rerun / "geometry.json")
    other["corpus"]["digest"] = "another"
    (tmp_path / "geometry.json").write_text(json.dumps(other))
    pipeline.run("geometry", tiny.config(tiny_model, geometry__other_runs=tmp_path), rerun)
    assert "another corpus" in results(rerun)["scaling"]["undefined"]
