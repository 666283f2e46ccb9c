"""The endpoint back end against llama.cpp's server, which must be on PATH."""

import json
import shutil
import socket
import subprocess
import time
from pathlib import Path

import gguf
import pytest

from latent_jax.errors import InputError
from latent_jax.hub_client import hub_client
from latent_jax.oracle import EndpointBackend, Oracle, known_rules
from latent_jax.oracle.chat import ChatClient, ServiceError
from latent_jax.oracle.records import NO_REPLY
from latent_jax.oracle.tasks import Question, Task
from latent_jax.soundness import LABELS
from tests.models.write_gguf import byte_level_keys, convert, write
from tests.oracle.answers import spans

pytestmark = [
    pytest.mark.live,
    pytest.mark.skipif(not shutil.which("llama-server"), reason="llama.cpp is not on PATH"),
]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY = "test-key-0123456789"
RULES = list(known_rules())[:3]
CAPITAL = Question(Task("test", "Be brief.", "Answer"), "What is the capital of France?")
# The model is too small to keep to a form of reply, so the server holds it to ours.
GRAMMAR = (
    'root ::= "Description: " [a-z ]{3,12} "\\nGrade: " ("yes" | "no") '
    '"\\nLabel: " ("strict" | "plausible" | "noise")'
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    files = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
    (folder,) = {Path(hub_client().hf_hub_download(MODEL, file)).parent for file in files}
    keys, tensors = convert(folder)
    source = (folder / "tokenizer.json").read_text()
    keys |= byte_level_keys(source, "smollm", bos_token_id=1, eos_token_id=2)
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    keys["tokenizer.chat_template"] = settings["chat_template"]
    scratch = tmp_path_factory.mktemp("instruct")
    yield write(scratch / "F16.gguf", keys, tensors, gguf.GGMLQuantizationType.F16)
    shutil.rmtree(scratch)


@pytest.fixture
def url(model, monkeypatch, request):
    monkeypatch.setenv("LATENT_JAX_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    flags = ["-m", model, "--host", "127.0.0.1", "--port", port, "--api-key", KEY, "-t", 2]
    flags += ["-c", 2048, "-np", 1, *getattr(request, "param", [])]
    url = f"http://127.0.0.1:{port}/v1"
    log = model.with_name("server.log")
    with log.open("w") as file:
        server = subprocess.Popen(["llama-server", *map(str, flags)], stdout=file, stderr=file)
    try:
        client = ChatClient(url, "m", "LATENT_JAX_API_KEY", 60, "judge")
        deadline = time.monotonic() + 60
        while True:
            try:
                client.complete(CAPITAL, 1)
                break
            except ServiceError:
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
        yield url
    finally:
        server.terminate()
        server.wait()


def test_replies_cut_offs_and_a_wrong_key(url, monkeypatch):
    reply = ChatClient(url, "m", "LATENT_JAX_API_KEY", 60, "judge").complete(CAPITAL, 64)
    assert "Paris" in reply.text and 20 < reply.tokens < 100

    oracle = Oracle(EndpointBackend(url, "m"), max_tokens=1)
    assert oracle.label(RULES[:1]) == [NO_REPLY]
    assert oracle.ledger.requests == 3

    monkeypatch.setenv("LATENT_JAX_API_KEY", "wrong-key-0123456789")
    oracle = Oracle(EndpointBackend(url, "m"))
    with pytest.raises(InputError, match="refused the key"):
        oracle.label(RULES)
    assert oracle.ledger.requests == 1


@pytest.mark.parametrize("url", [["--grammar", GRAMMAR]], indirect=True, ids=["grammar"])
def test_every_task_is_answered_and_stored(url, tmp_path):
    results = []
    for _ in range(2):
        oracle = Oracle(EndpointBackend(url, "m", concurrency=2), tmp_path / "a", max_tokens=64)
        results.append((oracle.explain([spans("sum", 30)]), oracle.label(RULES)))
        assert oracle.ledger.requests == 5
    (explanation,), judgements = results[0]
    assert explanation.description and explanation.grade in ("yes", "no")
    assert all(judgement.label in LABELS for judgement in judgements)
    assert results[0] == results[1]
    print(results[0], oracle.ledger.tokens)
