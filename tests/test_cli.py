import subprocess
import sys

import pytest

from latent_jax.cli import main
from latent_jax.config import load_config
from tests import tiny


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--config.data.path=absent.jsonl", "absent.jsonl"),
        ("--config.data.path=empty.jsonl", "empty"),
        ("--config.model.name=mamba", "unknown model family 'mamba'"),
        ("--config.judge.model=mamba", "unknown model family 'mamba'"),
        ("--config.model.nmae=x", "did you mean config.model.name?"),
        ("--config.model=x", "no setting config.model"),
        ("--config.seed=one", "config.seed must be a whole number"),
        ("--config.data.max_documents=0", "1 or more"),
        ("--config.data.path=", "config.data.path is empty"),
        ("--config.rules.threshold=1e999", "config.rules.threshold"),
        ("--config.rules.level=layer", "layers or tokens"),
        ("--config.crosscoder.decoder=both", "decoder"),
        ("--config.model.dtype=int4", "int4"),
        ("--config.judge.url=http://me:secret@127.0.0.1/v1", "judge"),
        ("--config=absent.py", "no config file absent.py"),
        ("--config=typo.py", "did you mean config.data.max_length?"),
        ("--config=broken.py", "ZeroDivisionError"),
        ("--config.judge.max_width=1e999", "finite"),
        ("--config.judge.batch=true --config.judge.url=http://127.0.0.1:9", "not both"),
        ("--model=x", "unrecognized arguments"),
    ],
)
def test_a_mistake_gets_one_line_before_any_work(
    flag, cause, tiny_model, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.jsonl").write_text("\n")
    (tmp_path / "mamba").mkdir()
    (tmp_path / "mamba" / "config.json").write_text('{"model_type": "mamba"}')
    (tmp_path / "typo.py").write_text("get_config = lambda: {'data': {'max_lenght': 9}}")
    (tmp_path / "broken.py").write_text("get_config = lambda: 1 / 0")
    assert main(["audit", *tiny.flags(tiny_model), *flag.split(), "--workdir=run"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and "secret" not in line
    assert not list(tmp_path.glob("run/stages/*-*"))


def test_overrides_win_over_a_file_that_takes_an_argument(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from latent_jax.configs import default\n"
        "def get_config(name):\n"
        "    config = default.get_config()\n"
        "    config.model.name, config.seed, config.data.max_documents = name, 5, 7\n"
        "    return config\n"
    )
    overrides = {"seed": "9", "data.max_documents": "None", "rules.threshold": "1"}
    config = load_config(f"{tmp_path}/mine.py:a/b:c", overrides)
    assert (config.model.name, config.seed, config.data.max_documents) == ("a/b:c", 9, None)


@pytest.mark.parametrize("text", ["a,b c", "('a', 'b c')", '["a","b c"]', " a , b c ,"])
def test_lists_may_be_spelled_either_way(text):
    assert load_config("default", {"data.text_fields": text}).data.text_fields == ("a", "b c")


def test_overrides_from_python_need_not_be_text():
    config = load_config(None, {"data.text_fields": ["a", "b"], "seed": 3, "rules.threshold": 1})
    assert (config.data.text_fields, config.seed, config.rules.threshold) == (("a", "b"), 3, 1.0)


def test_a_corpus_on_the_command_line_replaces_those_of_the_file():
    config = load_config("soundness_paper", {"traces.path": "mine.jsonl"})
    assert (config.traces.mix, config.traces.stratify) == ((), ()) and config.data.stratify


def test_help_does_not_wait_for_jax():
    command = [sys.executable, "-X", "importtime", "-m", "latent_jax", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--workdir" in result.stdout and " jax" not in result.stderr
