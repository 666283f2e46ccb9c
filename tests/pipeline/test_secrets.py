"""Keys reach no file and no message, and a report can be shared."""

import pytest

import latent_jax as lj
from latent_jax.cli import main
from tests import tiny
from tests.oracle import mock_server
from tests.pipeline.helpers import competent

KEYS = ["sk-live0123", "hf_abcdefgh", "AIzaSyBxqTvmKweHj", "d41d8cd98f00b204e9800998ecf8427e"]
FLAGS = [
    "--config.judge.api_key_env={}",
    "--config.judge.api_key={}",
    "--api-key={}",
    "--api-key {}",
    "--config.judge.url=http://127.0.0.1:9/{}/v1",
    "--config.judge.url=http://127.0.0.1:9/v1?key={}",
    "--config.judge.url=http://me:{}@127.0.0.1:9/v1",
]


def everything_in(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("flag", FLAGS)
def test_a_key_is_refused_before_anything_is_stored(flag, key, tiny_model, tmp_path, capsys):
    flags = [*tiny.flags(tiny_model), *flag.format(key).split()]
    assert main(["geometry", *flags, f"--workdir={tmp_path / 'run'}"]) == 2
    printed = "".join(capsys.readouterr())
    assert key not in printed and "did you mean" not in printed
    assert not (tmp_path / "run").exists()


def test_the_value_of_a_variable_is_not_taken_for_a_name(rerun, monkeypatch):
    monkeypatch.setenv("MY_KEY", "hunter2")
    with pytest.raises(lj.InputError, match="not a key"):
        lj.audit({"judge.api_key_env": "hunter2"}, rerun)
    assert b"hunter2" not in everything_in(rerun)


def test_a_secret_in_an_address_comes_from_the_environment(rerun, monkeypatch):
    monkeypatch.setenv("LATENT_JAX_URL_SECRET", KEYS[3])
    with mock_server.serve(competent) as server:
        url = server.url.replace("/v1", "/${LATENT_JAX_URL_SECRET}/v1")
        lj.audit({"judge.url": url, "judge.model": "m"}, rerun)
    assert set(server.paths) == {f"/{KEYS[3]}/v1/chat/completions"}
    assert KEYS[3].encode() not in everything_in(rerun)


def test_what_is_shared_names_no_address_and_no_folder(rerun, tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private").mkdir()
    (tmp_path / "private/t.csv").write_text("model,sal,accuracy\na,0.1,0.3\nb,0.2,0.5\n")
    with mock_server.serve(competent) as server:
        settings = {
            "judge.url": server.url,
            "judge.model": "/private/weights",
            "judge.api_key_env": "PRIVATE_KEY",
            "sal.table": "private/t.csv",
        }
        lj.audit(settings, rerun)
    assert main(["compare", str(rerun), "--workdir=both"]) == 0
    shared = [*rerun.glob("*.html"), *rerun.glob("*.json"), *tmp_path.glob("both/*.*")]
    shared.remove(rerun / "config.json")
    assert len(shared) > 10
    for file in shared:
        text = file.read_text().lower()
        leaks = ["127.0.0.1", "private/", "private_key", "coordinator", str(tiny_model.parent)]
        assert not [leak for leak in leaks if leak in text], file
