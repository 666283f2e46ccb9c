"""Figures that others have published. None of them was measured by this project."""

from typing import NamedTuple


def _numbers(text: str) -> list[float]:
    return [float(word) for word in text.split()]


OMEGA = {
    "Qwen-1.5B": _numbers("""
        0.31 0.36 0.39 0.39 0.37 0.43 0.41 0.45 0.41 0.41 0.45 0.48 0.52 0.48 0.54 0.46
        0.50 0.51 0.53 0.52 0.52 0.59 0.54 0.60 0.62 0.60 0.68 0.67
    """),
    "MiroThinker-30B": _numbers("""
        0.42 0.45 0.52 0.46 0.45 0.52 0.47 0.51 0.56 0.54 0.58 0.54 0.59 0.61 0.64 0.59
        0.65 0.62 0.62 0.69 0.90 0.86 0.80 0.85 0.81 0.85 0.88 0.91 0.85 0.93 0.88 0.86
        0.89 0.94 0.93 0.92 0.90 0.95 0.98 0.91 0.92 0.92 0.98 0.95 0.90 0.87 0.91 0.85
    """),
    "Fimbulvetr-11B": _numbers("""
        0.49 0.41 0.43 0.46 0.49 0.53 0.50 0.57 0.53 0.59 0.57 0.53 0.58 0.59 0.64 0.56
        0.66 0.65 0.60 0.63 0.81 0.86 0.84 0.87 0.88 0.86 0.88 0.84 0.92 0.85 0.92 0.86
        0.96 0.91 0.92 0.95 0.91 0.99 0.94 0.98 0.93 0.89 0.95 0.97 0.96 0.87 0.90 0.86
    """),
    "Llama-3-8B": _numbers("""
        0.46 0.45 0.45 0.51 0.47 0.56 0.50 0.49 0.52 0.61 0.53 0.54 0.60 0.66 0.66 0.61
        0.60 0.69 0.68 0.70 0.67 0.70 0.71 0.73 0.70 0.81 0.80 0.77 0.79 0.82 0.85 0.88
    """),
    "Gemma-2-2B": _numbers("""
        0.39 0.37 0.33 0.36 0.37 0.36 0.38 0.45 0.43 0.50 0.44 0.47 0.50 0.48 0.49 0.57
        0.55 0.53 0.55 0.61 0.58 0.60 0.58 0.61 0.66 0.61
    """),
}
"""Mean Ω of each block: Table 1 of the geometry paper (Alpay and Kilictas, 2026).

Fimbulvetr-11B's 0.99 is above 1 − 1/√4096 = 0.984, the most that Ω can be at its width.
"""


class Soundness(NamedTuple):
    """The soundness paper (Singh) gives four SAL values in its text, and the rates in Table 2.

    `accuracy` is the mean over six benchmarks after reinforcement learning, and `before` the same
    before it, from SimpleRL-Zoo (Zeng et al., 2025).
    """

    billions: float
    sal: float | None
    dead_rate: float
    explainable_rate: float
    accuracy: float
    before: float


SOUNDNESS = {
    "Qwen/Qwen2.5-0.5B": Soundness(0.5, 0.06, 0.0, 0.8259, 0.209, 0.121),
    "Qwen/Qwen2.5-1.5B": Soundness(1.5, None, 0.0317, 0.9261, 0.361, 0.185),
    "Qwen/Qwen2.5-7B": Soundness(7, 0.201, 0.1798, 0.9627, 0.552, 0.403),
    "Qwen/Qwen2.5-14B": Soundness(14, 0.22, 0.0034, 0.8648, 0.568, 0.432),
    "mistralai/Mistral-7B-v0.1": Soundness(7, None, 0.0009, 0.7602, 0.186, 0.053),
    "meta-llama/Llama-3.1-8B": Soundness(8, 0.058, 0.022, 0.9545, 0.22, 0.106),
    "deepseek-ai/deepseek-math-7b-base": Soundness(7, None, 0.0021, 0.8914, 0.292, 0.113),
}

RULE_CONFIDENCES = {"strict": 0.977, "plausible": 0.896, "noise": 0.285}
"""Of the three rules of Qwen2.5-7B that the soundness paper chose for its Table 1."""
