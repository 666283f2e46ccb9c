"""Ctrl-C on the command line: the process ends at once, with one line.

A `KeyboardInterrupt` cannot promise that. It waits for XLA's compiler and for threads, and
callbacks swallow it. Every file of a run is safe against a kill, so none needs closing.
"""

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator

import tqdm

MESSAGE = "latent-jax: interrupted; the same command resumes the run"
EXIT_CODE = 130
_LAST_WORDS_SECONDS = 0.5

_callbacks: list[Callable[[], None]] = []


def exit_on_ctrl_c() -> None:
    """A thread hears the signal, whatever the main one is doing."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:  # As for a job in the background
        return
    # Its own lock is a named semaphore, which Python would report as leaked.
    tqdm.tqdm.set_lock(threading.RLock())
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())
    signal.signal(signal.SIGINT, lambda *_: threading.Event().wait())
    threading.Thread(target=_watch, args=(reader,), daemon=True).start()


@contextlib.contextmanager
def before_exit(callback: Callable[[], None]) -> Iterator[None]:
    """Within this block, Ctrl-C gives `callback` half a second before the process ends."""
    _callbacks.append(callback)
    try:
        yield
    finally:
        _callbacks.remove(callback)


def _watch(reader: socket.socket) -> None:
    while signal.SIGINT not in reader.recv(16):
        pass
    threading.Timer(_LAST_WORDS_SECONDS, os._exit, (EXIT_CODE,)).start()
    try:
        os.write(2, f"\n{MESSAGE}\n".encode())
        for callback in list(_callbacks):
            callback()
    finally:
        os._exit(EXIT_CODE)
