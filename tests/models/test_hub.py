"""Revisions, refusals and the cache, against a mock of the Hub."""

import shutil

import huggingface_hub
import numpy as np
import pytest
import transformers
from huggingface_hub import constants

from latent_jax.errors import InputError
from latent_jax.models.checkpoint import open_checkpoint
from latent_jax.models.weights import hub as hub_module
from tests.models.folders import edit_json, save_model, tiny_tensors, weights
from tests.models.make_references import REFERENCES
from tests.text.small_tokenizers import byte_level

NAME = "lab/tiny"


@pytest.fixture
def folder(tmp_path):
    """A sharded model, with files that nobody needs."""
    folder = tmp_path / "published"
    save_model(folder, tiny_tensors("mistral"), "mistral", shards=2)
    byte_level().save(str(folder / "tokenizer.json"))
    for file in ("consolidated.safetensors", "pytorch_model.bin", "modeling.py"):
        (folder / file).write_text(file)
    return folder


@pytest.fixture
def hub(folder, empty_hub):
    empty_hub.publish(folder)
    return empty_hub


def test_only_the_needed_files_download_and_only_once(hub, folder):
    np.testing.assert_array_equal(weights(NAME), weights(folder))
    shards = {"model-1-of-2.safetensors", "model-2-of-2.safetensors"}
    small = {"config.json", "tokenizer.json", "model.safetensors.index.json"}
    assert hub.downloads() == shards | small
    hub.requests.clear()
    checkpoint = open_checkpoint(NAME)
    assert not hub.downloads()
    hub.requests.clear()
    assert checkpoint.load_tokenizer().encode("a tank") == byte_level().encode("a tank").ids
    assert not hub.requests


def test_a_revision_picks_its_commit_and_main_follows_the_hub(hub, folder):
    first = open_checkpoint(NAME).revision
    assert first == hub.commits["main"]
    second = hub.publish(REFERENCES / "llama", "v2")
    assert open_checkpoint(NAME, "v2").revision == second
    np.testing.assert_array_equal(weights(NAME, "v2"), weights(REFERENCES / "llama"))
    hub.publish(REFERENCES / "llama")
    assert open_checkpoint(NAME).revision == second
    np.testing.assert_array_equal(weights(NAME, first), weights(folder))


@pytest.mark.parametrize(
    ("state", "name", "revision", "message"),
    [
        ("gated", NAME, None, "lab/tiny is gated: accept its terms .* HF_TOKEN"),
        ("up", "lab/absent", None, "lab/absent is not a folder, and not on the Hub"),
        ("up", "not a name", None, "not a name is not a folder, and not on the Hub"),
        ("up", NAME, "v9", "lab/tiny has no revision v9"),
        ("failing", NAME, None, "lab/tiny is not a folder or wholly in the cache.*503"),
    ],
)
def test_a_model_that_the_hub_does_not_give_is_explained(hub, state, name, revision, message):
    hub.state = state
    with pytest.raises(InputError, match=message):
        open_checkpoint(name, revision)


@pytest.mark.parametrize("change", [{"model_type": "mamba"}, {"hidden_act": "mamba"}])
def test_an_unsupported_model_is_refused_before_its_weights_download(hub, folder, change):
    edit_json(folder / "config.json", **change)
    hub.publish(folder)
    with pytest.raises(InputError, match="mamba"):
        open_checkpoint(NAME)
    assert hub.downloads() == {"config.json", "tokenizer.json"}


@pytest.mark.parametrize("listed", [True, False], ids=["our cache", "cache of transformers"])
@pytest.mark.parametrize("outage", ["silent", "failing", "stopped", "offline"])
def test_a_cached_model_opens_after_one_try_at_most(hub, outage, listed, tmp_path, monkeypatch):
    monkeypatch.setattr(hub_module, "_PATIENCE_IF_CACHED", 0.3)
    commit = open_checkpoint(NAME).revision
    if not listed:
        shutil.rmtree(tmp_path / "cache" / "models--lab--tiny" / "trees", ignore_errors=True)
    hub.state = outage
    if outage == "stopped":
        hub.stop()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", outage == "offline")
    for revision in (None, commit):
        hub.requests.clear()
        assert open_checkpoint(NAME, revision).revision == commit
        assert len(hub.requests) <= (outage in ("silent", "failing"))


def test_a_slow_hub_is_waited_for_when_the_cache_cannot_stand_in(hub, monkeypatch):
    monkeypatch.setattr(hub_module, "_PATIENCE_IF_CACHED", 0.3)
    hub.state = "waking"
    assert open_checkpoint(NAME).revision == hub.commits["main"]


def test_an_interrupted_download_is_reported_offline_and_finished_online(hub, folder, tmp_path):
    open_checkpoint(NAME)
    next(tmp_path.glob("cache/*/snapshots/*/model-2-of-2.safetensors")).unlink()
    hub.state = "failing"
    with pytest.raises(InputError, match="wholly in the cache"):
        open_checkpoint(NAME)
    hub.state = "up"
    np.testing.assert_array_equal(weights(NAME), weights(folder))


@pytest.mark.parametrize(
    "name", ["./my-model", "../my-model", "/absent/model", "~/absent-model", "a/b/c", "lab/x.gguf"]
)
def test_a_path_that_does_not_exist_is_not_looked_for_on_the_hub(hub, name):
    with pytest.raises(InputError, match=f"(folder|file) {name} is missing"):
        open_checkpoint(name)
    assert not hub.requests


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_model_and_its_tokenizer_open_without_warnings(hub, folder, caplog, monkeypatch):
    """transformers has a warning, and a request, for Mistral's large vocabularies."""
    tokenizer = byte_level()
    vocabulary = {f"word{id_}": id_ for id_ in range(100_001)}
    tokenizer.model = type(tokenizer.model)(vocabulary, [])
    tokenizer.save(str(folder / "tokenizer.json"))
    edit_json(folder / "config.json", transformers_version="4.40.0")
    edit_json(
        folder / "tokenizer_config.json", tokenizer_class="LlamaTokenizer", model_max_length=1
    )
    hub.publish(folder)
    for library in (transformers, huggingface_hub):
        monkeypatch.setattr(library.logging.get_logger(), "handlers", [caplog.handler])
    open_checkpoint(NAME).load_tokenizer().encode("<think>" * 9)
    assert not caplog.messages


def test_a_timeout_of_years_still_connects(hub, folder, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    np.testing.assert_array_equal(weights(NAME), weights(folder))
