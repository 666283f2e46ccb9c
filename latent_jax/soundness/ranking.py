"""An order of models by score that claims no more than their intervals show."""

from collections.abc import Sequence


def rank(intervals: Sequence[tuple[float, float]]) -> list[int]:
    """Each one's rank, from 1. Intervals that overlap are tied, also through a third.

    >>> rank([(0.0, 0.1), (0.3, 0.4), (0.05, 0.2), (0.25, 0.3)])
    [3, 1, 3, 1]
    """
    ranks = [0] * len(intervals)
    current = 0
    floor = float("inf")
    by_upper_end = sorted(range(len(intervals)), key=lambda index: -intervals[index][1])
    for place, index in enumerate(by_upper_end, start=1):
        low, high = intervals[index]
        if high < floor:
            current = place
        ranks[index] = current
        floor = min(floor, low)
    return ranks
