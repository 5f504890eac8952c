"""A Kalman filter and a Rauch-Tung-Striebel smoother, for slow or noisy position fixes."""

from typing import NamedTuple

import numpy as np
from numba import njit

_STEP = 0.1  # s between estimates, however slow the fixes are
_JERK = 0.5  # m²/s⁵: a car's acceleration wanders by about 0.7 m/s² in a second
_CAR = 4.0  # m/s: a slower vehicle changes its speed less, in proportion
_PRIOR = np.array([100.0, 30.0, 1.0]) ** 2  # of position, velocity and acceleration
_LEAST_NOISE = 0.005  # m
_SURE, _LONGEST_START = 1.0, 3.0  # m/s of doubt at which estimates begin, and s to wait for that


class Estimates(NamedTuple):
    """States are [time, 3, axis]: position, velocity and acceleration."""

    times: np.ndarray
    smoothed: np.ndarray  # from all fixes
    filtered: np.ndarray  # at the latest fix, from none after it
    ages: np.ndarray  # s since that fix


def estimate(times: np.ndarray, positions: np.ndarray, noise: float, briskness: float) -> Estimates:
    """From the moment that the filter knows the speed, which takes two fixes or more."""
    grid = np.union1d(times, np.arange(times[0], times[-1], _STEP).round(6))
    fixes = np.full((len(grid), positions.shape[1]), np.nan)
    fixes[np.searchsorted(grid, times)] = positions - positions[0]
    jerk = _JERK * min(briskness / _CAR, 1.0) ** 2
    filtered, covariances = _filter(grid, fixes, max(noise, _LEAST_NOISE) ** 2, jerk)
    smoothed = _smooth(grid, filtered, covariances, jerk)
    for states in (filtered, smoothed):
        states[:, 0] += positions[0]
    sure = (covariances[:, 1, 1] < _SURE**2) | (grid >= grid[0] + _LONGEST_START)
    begun = np.logical_or.accumulate(sure & ~np.isnan(fixes[:, 0]))
    latest = np.searchsorted(grid, times)[np.searchsorted(times[1:], grid[begun], "right")]
    return Estimates(grid[begun], smoothed[begun], filtered[latest], grid[begun] - grid[latest])


@njit(cache=True)
def _model(dt: float, jerk: float) -> tuple[np.ndarray, np.ndarray]:
    """The transition over `dt`, and the covariance that white jerk adds meanwhile."""
    transition = np.array([[1.0, dt, dt**2 / 2], [0.0, 1.0, dt], [0.0, 0.0, 1.0]])
    added = np.array(
        [
            [dt**5 / 20, dt**4 / 8, dt**3 / 6],
            [dt**4 / 8, dt**3 / 3, dt**2 / 2],
            [dt**3 / 6, dt**2 / 2, dt],
        ]
    )
    return transition, jerk * added


@njit(cache=True)
def _filter(
    times: np.ndarray, fixes: np.ndarray, variance: float, jerk: float
) -> tuple[np.ndarray, np.ndarray]:
    """`fixes` are NaN at times without one. All axes share one covariance."""
    states, covariances = np.empty((len(times), 3, fixes.shape[1])), np.empty((len(times), 3, 3))
    state, covariance = np.zeros((3, fixes.shape[1])), np.diag(_PRIOR)
    for i in range(len(times)):
        transition, added = _model(times[i] - times[max(i - 1, 0)], jerk)
        state, covariance = transition @ state, transition @ covariance @ transition.T + added
        if not np.isnan(fixes[i, 0]):
            gain = covariance[0] / (covariance[0, 0] + variance)
            state = state + np.outer(gain, fixes[i] - state[0])
            covariance = covariance - np.outer(gain, covariance[0])
        states[i], covariances[i] = state, covariance
    return states, covariances


@njit(cache=True)
def _smooth(
    times: np.ndarray, filtered: np.ndarray, covariances: np.ndarray, jerk: float
) -> np.ndarray:
    states = filtered.copy()
    for i in range(len(times) - 2, -1, -1):
        transition, added = _model(times[i + 1] - times[i], jerk)
        predicted = transition @ covariances[i] @ transition.T + added
        gain = covariances[i] @ transition.T @ np.linalg.inv(predicted)
        states[i] += gain @ (states[i + 1] - transition @ filtered[i])
    return states
