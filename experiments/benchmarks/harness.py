"""What the benchmarks share: separate processes, peak memory, the matmul peak and `--json`."""

import json
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from absl import app, flags, logging

_JSON = flags.DEFINE_bool("json", False, "Print one JSON object last.")


def run(benchmark: Callable[[], Mapping[str, Any]]) -> None:
    """Parses the flags and runs a benchmark, which returns its figures."""

    def main(argv: Sequence[str]) -> None:
        if len(argv) > 1:
            raise app.UsageError(f"give only flags, not {argv[1]}")
        logging.set_verbosity(logging.WARNING)
        result = benchmark()
        if _JSON.value:
            print(json.dumps(result))
        sys.exit(not result.get("ok", True))

    app.run(main)


def alone(
    contender: Callable[..., dict[str, Any]], *arguments: Any, limit: float | None = None
) -> dict[str, Any]:
    """Calls a contender in a fresh process, so that its memory and compilation are its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(_with_peak, contender, *arguments).result(limit)
        except TimeoutError:
            for process in multiprocessing.active_children():
                process.kill()
            raise


def _with_peak(contender: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    return contender(*arguments) | {"peak_host_gb": peak_host_gb()}


def peak_host_gb() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e9 * (1 if sys.platform == "darwin" else 1024)


def timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def fastest(call: Callable[[], object]) -> float:
    """The seconds of the best of several calls, which leaves compiling out."""
    return min(timed(call) for _ in range(8))


def matmul_peak(dtype: str) -> dict[str, float]:
    """The floating-point operations a second of one large product in JAX."""
    import jax
    import jax.numpy as jnp

    from latent_jax.models.layers import linear

    size = 2048 if jax.default_backend() == "cpu" else 8192
    x = jax.random.normal(jax.random.key(0), (size, size), jnp.dtype(dtype))
    product = jax.jit(linear)
    seconds = fastest(lambda: product(x, x).block_until_ready())
    return {"flops": 2 * size**3 / seconds}
