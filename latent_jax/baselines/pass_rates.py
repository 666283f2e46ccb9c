"""pass@k: the chance that one of k attempts at a problem is right."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy
from jaxtyping import Float


def pass_at_k(correct: int, samples: int, k: int) -> float:
    """1 − C(samples − correct, k) / C(samples, k), which is unbiased for any k up to `samples`.

    >>> pass_at_k(1, 4, 1), pass_at_k(1, 4, 2), pass_at_k(1, 4, 4)
    (0.25, 0.5, 1.0)
    """
    return 1 - math.comb(samples - correct, k) / math.comb(samples, k)


def pass_rates(correct: Sequence[int], samples: int) -> dict[str, Any]:
    """pass@1 and pass@`samples`, with 95% intervals, from each problem's right attempts."""
    rates: dict[str, Any] = {"k": samples, "problems": len(correct)}
    for name, k in {"pass_at_1": 1, "pass_at_k": samples}.items():
        each = np.array([pass_at_k(count, samples, k) for count in correct])
        rates[name] = float(each.mean()) if len(each) else None
        rates[f"{name}_interval"] = _interval(each, samples // k) if len(each) else None
    return rates


def _interval(each: Float[np.ndarray, " problems"], trials_each: int) -> list[float]:
    """Clopper and Pearson's, for as many independent trials as would vary this much.

    Attempts at one problem succeed or fail together, so they are worth between one trial and all.
    """
    problems = len(each)
    rate = each.mean()
    worth = 1.0
    if problems > 1 and 0 < rate < 1:
        variance = max(each.var(ddof=1), rate * (1 - rate) / trials_each)
        few = (scipy.special.ndtri(0.975) / scipy.special.stdtrit(problems - 1, 0.975)) ** 2
        worth = max(1.0, few * rate * (1 - rate) / variance)
    right = rate * problems * worth
    wrong = (1 - rate) * problems * worth
    low = scipy.special.betaincinv(right, wrong + 1, 0.025) if right else 0
    high = scipy.special.betaincinv(right + 1, wrong, 0.975) if wrong else 1
    return [float(low), float(high)]
