"""What stops a run until the user acts."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path


class InputError(ValueError):
    """Bad input or settings. The message is one line that names the cause.

    The command line prints it without a traceback.
    """


class UndefinedResult(InputError):
    """Sound input for which a quantity has no value, such as too few tokens or a constant layer.

    Trying again would change nothing, so a run stores it as a result.
    """


class DamagedFile(InputError):
    """A file or folder that latent-jax wrote, and that can no longer be read whole."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged, or was not written by latent-jax")
        self.path = path


class AwaitingAnswers(Exception):
    """Work pauses until the requests in `files` are answered. The message says what to do."""

    def __init__(self, message: str, files: Sequence[Path] = ()) -> None:
        super().__init__(message)
        self.files = list(files)


def first_line(error: BaseException) -> str:
    """The start of another library's message, for use inside one of ours."""
    return next((line for line in str(error).splitlines() if line.strip()), type(error).__name__)


@contextlib.contextmanager
def users_code(name: str) -> Iterator[None]:
    """Turns whatever a config file or a plug-in raises into one line."""
    try:
        yield
    except Exception as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise InputError(f"{name} failed with {cause}") from error
