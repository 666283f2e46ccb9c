"""One HTTP request through the official client, which sends only what we give it."""

import json
import os
from collections.abc import Mapping

import openai

from latent_jax.errors import InputError
from latent_jax.oracle import address
from latent_jax.oracle.completions import read_completion, request_body
from latent_jax.oracle.ledger import Reply
from latent_jax.oracle.tasks import Question

CONNECT_SECONDS = 5.0
_PASSING_STATUSES = (408, 409, 429)  # With 500 and up
_REJECTING_STATUSES = (400, 413, 422)


class ServiceError(InputError):
    """A request that brought no completion.

    Attributes:
        tokens: 0 if the server turned it down, and None if it may have done the work.
        wait: The seconds that the server asks for before another try, or None if none can help.
    """

    def __init__(self, message: str, tokens: int | None = None, wait: float | None = 0) -> None:
        super().__init__(message)
        self.tokens = tokens
        self.wait = wait


class Rejection(ServiceError):
    """The server finds fault with a request: perhaps with its text, perhaps with every one."""


class _Client(openai.OpenAI):
    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        # The base class adds the organisation, project and headers of OPENAI_* variables. Those
        # are meant for OpenAI, and this may be any host.
        json_type = "application/json"
        return {"Accept": json_type, "Content-Type": json_type, "User-Agent": self.user_agent}


class ChatClient:
    """Sends questions to one model at one address."""

    def __init__(
        self, base_url: str, model: str, api_key_env: str, timeout: float, role: str
    ) -> None:
        address.check_key_variable(api_key_env, role)
        self._key = os.environ.get(api_key_env, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{api_key_env} holds characters that no key has")
        self._who = f"the {role} at {base_url}"
        self._model = model
        self._key_env = api_key_env
        base_url, self._secrets = address.filled_in(base_url, role)
        # A proxy that the environment names must not see what is meant for this machine.
        local = address.is_local(base_url)
        self._client = _Client(
            base_url=base_url,
            api_key=self._key or "none",  # Given no key, the client would take OPENAI_API_KEY.
            timeout=openai.Timeout(timeout, connect=CONNECT_SECONDS),
            max_retries=0,  # Its own retries would escape the budget.
            http_client=openai.DefaultHttpxClient(follow_redirects=False, trust_env=not local),
        )

    def complete(self, question: Question, max_tokens: int) -> Reply:
        """The model's reply. A failing server raises ServiceError."""
        body = request_body(question, self._model, max_tokens)
        try:
            response = self._client.chat.completions.with_raw_response.create(**body)
        except openai.APIStatusError as error:
            if error.code == "content_filter":
                return Reply("", 0)
            passing = error.status_code in _PASSING_STATUSES or error.status_code >= 500
            wait = _retry_after(error.response.headers) if passing else None
            kind = Rejection if error.status_code in _REJECTING_STATUSES else ServiceError
            raise kind(f"{self._who} {self._cause(error)}", 0, wait) from None
        except openai.APITimeoutError:
            raise ServiceError(f"{self._who} did not answer in time") from None
        except openai.APIError:
            raise ServiceError(f"{self._who} cannot be reached") from None
        try:
            reply = read_completion(question, json.loads(response.text))
        except ValueError:
            reply = None
        if reply is None:
            raise ServiceError(f"{self._who} sent something that is not a chat completion")
        return Reply(self._redact(reply.text or ""), reply.tokens)

    def _cause(self, error: openai.APIStatusError) -> str:
        status = f"HTTP {error.status_code}"
        if error.status_code in (401, 403):  # Its message may quote part of the key.
            if self._key:
                return f"refused the key in {self._key_env} ({status})"
            return f"needs a key ({status}); set {self._key_env}"
        detail = (
            error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        )
        return f"answered {status}: {' '.join(self._redact(str(detail)).split())[:200]}"

    def _redact(self, text: str) -> str:
        # A short key is a stand-in for a local server, and could be part of any word.
        for secret in self._key, *self._secrets:
            if len(secret) >= 8:
                text = text.replace(secret, "<key>")
        return text


def _retry_after(headers: Mapping[str, str]) -> float:
    try:
        return float(headers.get("retry-after", 0))
    except ValueError:  # A date
        return 0
