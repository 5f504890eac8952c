"""95% intervals."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

import numpy as np
from scipy.special import gammaincinv, stdtrit

_Z = 1.959964
_RESAMPLINGS = 2000
FEWEST = 5  # scenes or episodes: the spread of fewer says nothing of the next one

Interval = tuple[float, float] | None  # None from fewer than that


def wilson_interval(successes: int, count: int) -> Interval:
    """The interval of a rate. It stays sensible at 0% and 100%."""
    if count < FEWEST:
        return None
    middle = (successes + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(successes * (count - successes) / count + _Z**2 / 4) / (count + _Z**2)
    return max(middle - half, 0.0), min(middle + half, 1.0)


def paired_rate_interval(wins: int, losses: int, count: int) -> Interval:
    """Bonett and Price's adjusted interval for a difference of two rates on the same episodes."""
    if count < FEWEST:
        return None
    win, loss = (wins + 1) / (count + 2), (losses + 1) / (count + 2)
    return _around(win - loss, _Z * math.sqrt((win + loss - (win - loss) ** 2) / (count + 2)))


def poisson_interval(distance: float, failures: int) -> tuple[float, float | None]:
    """Garwood's exact interval for the distance between failures. With none it has no upper end."""
    lowest = distance / float(gammaincinv(failures + 1, 0.975))
    return lowest, distance / float(gammaincinv(failures, 0.025)) if failures else None


def mean_interval(differences: Sequence[float]) -> Interval:
    """Student's interval for a mean difference of scores."""
    if (count := len(differences)) < FEWEST:
        return None
    half = float(stdtrit(count - 1, 0.975)) * stdev(differences) / math.sqrt(count)
    return _around(fmean(differences), half)


def scene_interval(values: np.ndarray, scenes: np.ndarray) -> Interval:
    """The interval of a mean over samples. It resamples whole scenes, whose samples are alike.

    The resampled means give the standard error, and Student's t the width. Their own percentiles
    would be far too narrow with few scenes.
    """
    _, scene_of, sizes = np.unique(scenes, return_inverse=True, return_counts=True)
    if (count := len(sizes)) < FEWEST or not np.ptp(values):  # no collision is no proof of none
        return None
    drawn = np.random.default_rng(0).integers(count, size=(_RESAMPLINGS, count))
    means = np.bincount(scene_of, values)[drawn].sum(axis=1) / sizes[drawn].sum(axis=1)
    half = stdtrit(count - 1, 0.975) * means.std() * math.sqrt(count / (count - 1))
    low, high = (values.mean() + np.array([-half, half])).clip(values.min(), values.max()).tolist()
    return low, high


def _around(middle: float, half: float) -> tuple[float, float]:
    return max(middle - half, -1.0), min(middle + half, 1.0)
