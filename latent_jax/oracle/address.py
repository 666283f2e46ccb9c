"""A server's address, and keeping keys out of it. No message here repeats what it refuses."""

import os
import re
import string
from urllib.parse import urlsplit

from latent_jax.errors import InputError

KEY_VARIABLES = {"judge": "LATENT_JAX_API_KEY", "explainer": "LATENT_JAX_EXPLAINER_API_KEY"}
_THIS_MACHINE = re.compile(r"localhost|127(\.\d+){3}|0\.0\.0\.0|::1")
_VARIABLE = re.compile(r"\$\{LATENT_JAX_\w+\}")
_KEY_PREFIX = re.compile(r"(sk|pk|hf|gsk|xai)[-_]")
_SECRET_WORD = re.compile(r"secret|token|password|(?<![a-z])(api)?key", re.IGNORECASE)
_STAND_IN = "${LATENT_JAX_URL_SECRET}"


def looks_like_key(text: str) -> bool:
    """Whether text starts as providers' keys do, or has a long stretch that is not a word.

    >>> [looks_like_key(text) for text in ("gpt-4o-mini-2024-07-18", "hf_abc", "AIzaSyBxqTvmKwe")]
    [False, True, True]
    """
    stretches = re.findall(r"[A-Za-z0-9]{12,}", text)
    words = [
        run.isalpha() and (run.islower() or run.isupper()) and len(run) < 24 for run in stretches
    ]
    return bool(_KEY_PREFIX.match(text)) or not all(words)


def check_key_variable(name: str, role: str = "judge") -> None:
    is_a_value = name in os.environ.values() and name not in os.environ
    if not name.isidentifier() or looks_like_key(name) or is_a_value:
        raise InputError(
            f"{role}.api_key_env takes the name of an environment variable, not a key: "
            f"put the key in {KEY_VARIABLES[role]}"
        )


def check_endpoint_url(url: str, role: str = "judge") -> None:
    """Refuses anything but a plain http(s) address."""
    if "@" in url or "?" in url or "#" in url:
        raise InputError(
            f"the {role}'s URL must hold no credentials, query or fragment; "
            "put the key in an environment variable"
        )
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or " " in url or not url.isprintable():
        raise InputError(f"the {role}'s URL must look like http://localhost:8000/v1")
    if without_secrets(url) != url:
        raise InputError(
            f"a part of the {role}'s URL looks like a secret, and would be stored: write "
            f"'{_STAND_IN}' in its place, and set that variable"
        )


def without_secrets(url: str) -> str:
    """The address with a variable in place of each part of its path that may be a secret.

    >>> without_secrets("https://proxy.example/3f9a1c77e2b04d58/v1")
    'https://proxy.example/${LATENT_JAX_URL_SECRET}/v1'
    """
    parts = url.split("/")
    for index, part in enumerate(parts[3:], 3):
        literal = _VARIABLE.sub("", part)
        if looks_like_key(literal) or _SECRET_WORD.search(literal):
            parts[index] = _STAND_IN
    return "/".join(parts)


def variables_in(url: str) -> list[str]:
    """The names of the `${LATENT_JAX_…}` variables in an address."""
    return [variable[2:-1] for variable in _VARIABLE.findall(url)]


def filled_in(url: str, role: str) -> tuple[str, list[str]]:
    """The address that requests go to, and the values of the `${LATENT_JAX_…}` variables in it."""
    values = {}
    for name in variables_in(url):
        if not os.environ.get(name):
            raise InputError(f"the {role}'s URL needs the environment variable {name}")
        values[name] = os.environ[name]
    return string.Template(url).safe_substitute(values), list(values.values())


def is_local(url: str) -> bool:
    return bool(_THIS_MACHINE.fullmatch(urlsplit(url).hostname or ""))


def server_of(url: str) -> str:
    """What tells one server from another: not its port, which changes from launch to launch.

    >>> server_of("http://127.0.0.1:8000/v1/") == server_of("http://localhost:8001/v1")
    True
    """
    parts = urlsplit(url)
    host = "localhost" if is_local(url) else parts.hostname
    return f"{host}{parts.path.rstrip('/')}"
