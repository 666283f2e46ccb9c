import collections
import json
import random
import socket
import subprocess
import sys
import threading
import time

import pytest

from latent_jax.errors import InputError
from latent_jax.oracle import (
    NOT_ASKED,
    Budget,
    EndpointBackend,
    Judgement,
    Oracle,
    check_endpoint_url,
    endpoint,
)
from latent_jax.oracle.records import NO_REPLY
from tests.oracle.answers import EXPECTED, EXPLAINED, FEATURES, RULES, honest, rules
from tests.oracle.mock_server import completion, failure, serve

KEY = "test-key-0123456789"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("LATENT_JAX_API_KEY", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(endpoint, "FIRST_WAIT_SECONDS", 0.001)
    with serve(honest) as server:
        yield server


def judge(server, path=None, model="m", budget=None, max_tokens=4096, **settings):
    backend = EndpointBackend(server.url, model, **settings)
    return Oracle(backend, path, budget=budget, max_tokens=max_tokens)


def script(server, *replies):
    """The server gives these replies in turn, and honest ones after them."""
    left = list(replies)
    server.reply = lambda prompt: left.pop(0) if left else honest(prompt)


def prompts(server):
    return [body["messages"][-1]["content"] for _, body in server.requests]


def test_each_distinct_rule_is_asked_once_with_the_papers_settings(server, monkeypatch, tmp_path):
    monkeypatch.setenv("MY_KEY", KEY + "\n")
    path = tmp_path / "answers.jsonl"
    for model, total in [("m", 9), ("m", 9), ("other", 18)]:
        assert judge(server, path, model, api_key_env="MY_KEY").label(RULES * 2) == EXPECTED * 2
        assert len(server.requests) == total
    headers, body = server.requests[0]
    assert headers["Authorization"] == f"Bearer {KEY}"
    assert (body["model"], body["temperature"], body["top_p"]) == ("m", 0.1, 0.9)
    assert [message["role"] for message in body["messages"]] == ["system", "user"]
    assert KEY not in path.read_text()


def test_features_are_explained_from_15_spans_and_verified_on_30(server):
    assert judge(server).explain(FEATURES) == EXPLAINED
    assert [len(prompt.splitlines()) for prompt in prompts(server)] == [15] * 4 + [31] * 3


def test_the_cost_is_announced_before_it_is_spent(server):
    said = []
    backend = EndpointBackend(server.url, "m")
    oracle = Oracle(backend, announce=lambda text: said.append((text, len(server.requests))))
    oracle.label(RULES)
    oracle.label(RULES)
    ((text, sent),) = said
    assert "labels: 9, of about 2," in text and sent == 0


def test_nothing_meant_for_openai_is_used(server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: private\nAuthorization: Bearer private")
    with serve(honest) as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        assert judge(server).label(RULES[:1]) == EXPECTED[:1]
    assert not other.requests
    assert "private" not in str(server.requests[0][0])


def test_concurrency_is_used_and_bounded(server):
    oracle = judge(server, concurrency=2)
    pair = threading.Barrier(2)
    slots = []
    room = threading.Semaphore(2)

    def in_pairs(prompt):
        if len(server.requests) > 1:
            slots.append(room.acquire(blocking=False))
            pair.wait(timeout=20)
            room.release()
        return honest(prompt)

    server.reply = in_pairs
    assert oracle.label(RULES) == EXPECTED
    assert slots == [True] * 8


@pytest.mark.parametrize(
    "reply",
    [
        completion("<think>Maybe\nLabel: noise\n</think>Label: strict"),
        completion("Label: noise\n</think>\nLabel: strict"),
        completion("Label: strict", reasoning_content="Label: noise"),
        completion([{"type": "thinking"}, {"type": "text", "text": "Label: strict"}]),
    ],
)
def test_only_the_final_answer_is_read(server, reply):
    server.reply = lambda prompt: reply
    assert judge(server).label(RULES[:1]) == [Judgement("strict")]


@pytest.mark.parametrize(
    "reply",
    [
        completion("Lovely weather."),
        completion("Label: noise", finish_reason="length"),
        completion("<think>\nLabel: noise"),
        completion(None, refusal="No."),
        completion(None, reasoning="Label: noise"),
        failure(400, code="content_filter"),
        (200, {"choices": []}),
    ],
)
def test_an_unusable_reply_is_retried_then_missing_until_the_cap_changes(server, reply, tmp_path):
    script(server, *[reply] * 5)
    for _ in range(2):
        assert judge(server, tmp_path / "a").label(RULES[:1]) == [NO_REPLY]
        assert len(server.requests) == 3
    assert judge(server, tmp_path / "a", max_tokens=9000).label(RULES[:1]) == EXPECTED[:1]
    assert [body["max_tokens"] for _, body in server.requests] == [4096] * 3 + [9000] * 3


def test_half_a_character_in_a_reply_is_replaced(server):
    script(server, completion("Odd \ud83d.\nLabel: strict"))
    assert judge(server).label(RULES[:1]) == [Judgement("strict", "Odd ?.")]


def test_a_page_in_place_of_a_completion_stops_the_run_and_spoils_no_question(server, tmp_path):
    server.reply = lambda prompt: (200, b"<html>\xff")
    with pytest.raises(InputError, match="not a chat completion"):
        judge(server, tmp_path / "a").label(RULES)
    server.reply = honest
    assert judge(server, tmp_path / "a").label(RULES) == EXPECTED


@pytest.mark.parametrize(("header", "seconds"), [("0.3", 0.3), ("Fri, 01 Jan 2027 00:00 GMT", 0)])
def test_a_rate_limit_is_waited_out(server, header, seconds):
    oracle = judge(server)
    server.retry_after = header
    started = time.monotonic()
    script(server, failure(429))
    assert oracle.label(RULES[:1]) == EXPECTED[:1]
    assert time.monotonic() - started >= seconds


@pytest.mark.parametrize("seed", range(2))
def test_a_server_that_misbehaves_and_dies_midway_loses_no_answer(server, tmp_path, seed):
    many, expected = rules(60)
    rng = random.Random(seed)
    lock = threading.Lock()
    answered = collections.Counter()
    faults = [failure(429), failure(503), None, (200, b"{"), completion("Rubbish."), "slow"]
    troubles = collections.defaultdict(lambda: rng.sample(faults, rng.randrange(3)))

    def reply(prompt):
        with lock:
            if alive <= answered.total():
                return None
            if not troubles[prompt]:
                answered[prompt] += 1
                return honest(prompt)
            fault = troubles[prompt].pop()
        return time.sleep(1.2) if fault == "slow" else fault

    server.reply = reply
    alive = 25
    with pytest.raises(InputError, match=r"cannot be reached|in time"):
        judge(server, tmp_path / "a", timeout=1).label(many)
    before = len(server.requests)
    stored = set(answered)
    alive = 60
    oracle = judge(server, tmp_path / "a", timeout=1)
    assert oracle.label(many) == expected
    assert len(stored) == 25 and not stored & set(prompts(server)[before:])
    assert list(answered.values()) == [1] * 60
    assert oracle.ledger.requests == len(server.requests)


def test_a_killed_process_asks_again_only_for_what_was_in_flight(server, tmp_path):
    code = (
        "import sys; from latent_jax.oracle import *; from tests.oracle.answers import RULES; "
        "Oracle(EndpointBackend(sys.argv[1], 'm', concurrency=1), sys.argv[2]).label(RULES)"
    )
    server.reply = lambda prompt: child.kill() if len(server.requests) == 5 else honest(prompt)
    with subprocess.Popen([sys.executable, "-c", code, server.url, tmp_path / "a"]) as child:
        assert child.wait() < 0
    assert judge(server, tmp_path / "a").label(RULES) == EXPECTED
    assert len(server.requests) == 10


def test_a_budget_of_requests_counts_retries_and_earlier_runs(server, tmp_path):
    script(server, failure(429), completion("Rubbish."), None)
    for _ in range(2):
        oracle = judge(server, tmp_path / "a", budget=Budget(requests=6), concurrency=1)
        assert oracle.label(RULES) == [NO_REPLY, *EXPECTED[1:4], *[NOT_ASKED] * 5]
        assert oracle.budget_spent and len(server.requests) == 6
    oracle = judge(server, tmp_path / "a", budget=Budget(requests=12))
    assert oracle.label(RULES) == EXPECTED
    assert not oracle.budget_spent and len(server.requests) == 12


@pytest.mark.parametrize("seed", range(3))
def test_a_budget_of_tokens_holds_whatever_replies_cost(server, seed):
    rng = random.Random(seed)
    billed = []
    budget = 20_000

    def reply(prompt):
        status, body = rng.choice([honest(prompt), completion("Rubbish.")])
        size = len(json.dumps(server.requests[0][1]["messages"])) // 2
        billed.append(cost := rng.randrange(size, size + 1000))
        return status, body | {"usage": {"total_tokens": cost}}

    server.reply = reply
    oracle = judge(server, budget=Budget(tokens=budget), max_tokens=1000)
    oracle.label(rules(60)[0])
    assert oracle.budget_spent and oracle.ledger.tokens == sum(billed)
    assert budget - 2100 < sum(billed) <= budget


@pytest.mark.parametrize(
    ("status", "cause"),
    [(401, "refused the key in LATENT_JAX_API_KEY"), (404, "HTTP 404: no m for"), (307, "307")],
)
def test_a_refusal_costs_one_request_and_hides_the_key(server, monkeypatch, status, cause):
    monkeypatch.setenv("LATENT_JAX_API_KEY", KEY)
    server.reply = lambda prompt: failure(status, f"no m\nfor {KEY}")
    with pytest.raises(InputError, match=cause) as error:
        judge(server).label(RULES)
    assert KEY not in str(error.value)
    assert "\n" not in str(error.value)
    assert len(server.requests) == 1


@pytest.mark.usefixtures("server")
@pytest.mark.parametrize(("listen", "cause"), [(False, "cannot be reached"), (True, "in time")])
def test_an_absent_or_silent_server_is_named(listen, cause):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listen:
            port.listen()
        url = f"http://127.0.0.1:{port.getsockname()[1]}/v1"
        with pytest.raises(InputError, match=cause):
            Oracle(EndpointBackend(url, "m", timeout=0.1, retries=0)).label(RULES)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "localhost:8000/v1",
        "http:///v1",
        "http://localhost:secret/v1",
        "http://me:secret@localhost/v1",
        "http://localhost/v1?key=secret",
    ],
)
def test_a_bad_url_is_refused_without_being_repeated(url):
    for use in (check_endpoint_url, lambda url: EndpointBackend(url, "m")):
        with pytest.raises(InputError, match="URL") as error:
            use(url)
        assert "secret" not in str(error.value)


def test_a_key_given_in_place_of_its_variable_is_not_repeated(server):
    with pytest.raises(InputError, match="name of an environment variable") as error:
        EndpointBackend(server.url, "m", api_key_env=KEY)
    assert KEY not in str(error.value)


def test_importing_the_package_loads_nothing_heavy():
    code = (
        "import sys, latent_jax.oracle; sys.exit('openai' in sys.modules or 'jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
