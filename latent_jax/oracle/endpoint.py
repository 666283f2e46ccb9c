"""A model behind an OpenAI-compatible endpoint, such as DeepSeek, vLLM or llama.cpp."""

import itertools
import json
import random
import sys
import threading
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from latent_jax.errors import InputError
from latent_jax.oracle.address import check_endpoint_url, server_of, without_secrets
from latent_jax.oracle.completions import check_model_name
from latent_jax.oracle.ledger import Ledger, Reply
from latent_jax.oracle.tasks import Question, Task
from latent_jax.progress import progress_bar

FIRST_RETRIES = 2  # A server that has not yet answered is more likely absent than busy.
FIRST_WAIT_SECONDS = 1.0  # It doubles with each retry.
MAX_WAIT_SECONDS = 120.0
_PROBE = Task("probes", "Check the connection.", "Answer")


def endpoint_identities(url: str, model: str) -> tuple[str, tuple[str, ...]]:
    """What a judge's answers are stored under, and what the first release stored them under."""
    identity = json.dumps(["server", server_of(without_secrets(url)), model])
    return identity, (json.dumps(["endpoint", url.rstrip("/"), model]),)


class EndpointBackend:
    """Sends each question as a chat completion.

    Args:
        base_url: The server's address, up to `/chat/completions`. There is no default.
        model: The model's name on that server.
        api_key_env: The environment variable that holds the key, if the server needs one.
        concurrency: The most requests in flight at once.
        timeout: Seconds to wait for one reply.
        retries: Further tries after a rate limit, server error or lost connection. When they
            run out, `ask` raises, and the answers so far are kept.
        role: What messages call the model: `judge` or `explainer`.
    """

    def __init__(
        self,
        base_url: str,
        model: str,
        *,
        api_key_env: str = "LATENT_JAX_API_KEY",
        concurrency: int = 8,
        timeout: float = 300.0,
        retries: int = 6,
        role: str = "judge",
    ) -> None:
        from latent_jax.oracle.chat import ChatClient  # The openai package is slow to import.

        check_endpoint_url(base_url, role)
        check_model_name(model, role)
        if concurrency < 1 or timeout <= 0 or retries < 0:
            raise InputError(f"the {role} needs concurrency ≥ 1, timeout > 0 and retries ≥ 0")
        self.name = model
        self.identity, self.former_identities = endpoint_identities(base_url, model)
        self._concurrency = concurrency
        self._retries = retries
        self._has_answered = False
        self._chat = ChatClient(base_url, model, api_key_env, timeout, role)

    def ask(self, questions: Sequence[Question], ledger: Ledger) -> None:
        stop = threading.Event()
        pool = ThreadPoolExecutor(self._concurrency)
        with progress_bar(questions[0].task.name.title(), len(questions), "request") as bar:
            if not self._has_answered:  # Alone, so that a wrong key or address costs one request
                self._ask(questions[0], ledger, min(self._retries, FIRST_RETRIES), stop)
                questions = questions[1:]
                bar.update()
            try:
                asked = [pool.submit(self._ask, q, ledger, self._retries, stop) for q in questions]
                for request in as_completed(asked):
                    request.result()
                    bar.update()
            finally:
                stop.set()
                # Requests in flight still store their answers. Only Ctrl-C does not wait for them.
                pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt))

    def _ask(self, question: Question, ledger: Ledger, retries: int, stop: threading.Event) -> None:
        from latent_jax.oracle.chat import Rejection, ServiceError

        for retry in itertools.count():
            if stop.is_set() or not ledger.charge(question):
                stop.set()
                return
            try:
                ledger.settle(question, self._chat.complete(question, ledger.max_tokens))
            except ServiceError as error:
                if isinstance(error, Rejection) and self._takes_others(question, ledger, stop):
                    ledger.settle(question, Reply("", 0))
                    return
                ledger.settle(question, Reply(None, error.tokens))
                if error.wait is None or retry == retries:
                    stop.set()
                    raise
                backoff = FIRST_WAIT_SECONDS * 2**retry * random.uniform(0.75, 1)
                stop.wait(min(max(backoff, error.wait), MAX_WAIT_SECONDS))
            else:
                self._has_answered = True
                return

    def _takes_others(self, rejected: Question, ledger: Ledger, stop: threading.Event) -> bool:
        """Whether the server answers a harmless question. If so, it refused the other's text."""
        from latent_jax.oracle.chat import ServiceError

        probe = Question(_PROBE, uuid.uuid4().hex)
        if rejected.task == _PROBE or not ledger.has_answers:
            return False
        try:
            self._ask(probe, ledger, self._retries, stop)
        except ServiceError:
            return False
        return ledger.key(probe) in ledger.latest and not stop.is_set()
