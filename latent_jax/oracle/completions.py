"""Chat completions in OpenAI's format, which endpoints and batch files share."""

import json
from typing import Any

from latent_jax.errors import InputError
from latent_jax.oracle.ledger import BYTES_PER_TOKEN, Reply, prompt_bytes
from latent_jax.oracle.tasks import Question

TEMPERATURE = 0.1
TOP_P = 0.9
_CUT_OFF = ("length", "content_filter")


def check_model_name(model: str, role: str) -> None:
    if not model.strip():
        raise InputError(f"the {role} needs the name of a model on its server")


def request_body(question: Question, model: str, max_tokens: int) -> dict[str, Any]:
    return {
        "model": model,
        "temperature": TEMPERATURE,
        "top_p": TOP_P,
        "max_tokens": max_tokens,
        "messages": question.messages(),
    }


def read_completion(question: Question, body: Any) -> Reply | None:
    """The reply in a response's body, or None if that is not a chat completion at all."""
    if not isinstance(body, dict) or "choices" not in body:
        return None
    usage = body.get("usage")
    tokens = usage.get("total_tokens") if isinstance(usage, dict) else None
    if not isinstance(tokens, int) or tokens <= 0:
        tokens = (prompt_bytes(question) + len(json.dumps(body["choices"]))) // BYTES_PER_TOKEN
    return Reply(_content(body["choices"]), tokens)


def without_thinking(text: str) -> str:
    """What follows the thinking; "" if that never ends.

    Some templates open `<think>` in the prompt, so the closing tag alone marks the end.
    """
    answer = text.rpartition("</think>")[2]
    return "" if "<think>" in answer else answer.strip()


def _content(choices: Any) -> str:
    """Separate reasoning fields are never read."""
    try:
        choice = choices[0]
        if choice.get("finish_reason") in _CUT_OFF or choice["message"].get("refusal"):
            return ""
        content = choice["message"]["content"]
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        # JSON can spell half of a surrogate pair, which no table can store.
        return without_thinking(content.encode(errors="replace").decode())
    except (LookupError, TypeError, AttributeError):
        return ""
