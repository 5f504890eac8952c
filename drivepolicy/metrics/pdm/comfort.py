"""The three comfort terms, which all take nuPlan's signals."""

from functools import lru_cache

import numpy as np

from drivepolicy.metrics.comfort import savitzky_golay, smoothed_signals, within_bounds
from drivepolicy.metrics.pdm.rollout import STEP, Motion

# The most by which two successive plans may differ, as a root mean square.
_AGREEMENT = {"acceleration": 0.7, "jerk": 0.5, "yaw_rate": 0.1, "yaw_acceleration": 0.1}


def comfort(motion: Motion) -> np.ndarray:
    """[plan], for PDMS. Its filters span the whole plan, so that little is uncomfortable."""
    whole = motion.speeds.shape[1]
    yaws = np.unwrap(motion.poses[..., 2])
    accelerations = motion.forward, motion.sideways, motion.forward
    return within_bounds(smoothed_signals(*accelerations, yaws, _smooth, whole, whole))


def history_comfort(motion: Motion, past: Motion, axle_to_centre: float) -> np.ndarray:
    """[plan], for EPDMS: whether it is comfortable together with what went before."""
    joined = Motion(
        *(
            np.concatenate([before.repeat(len(after), axis=0), after], axis=1)
            for before, after in zip(past, motion, strict=True)
        )
    )
    yaw_accelerations = np.diff(joined.yaw_rates, prepend=0.0) / STEP
    at_centre = joined.forward + axle_to_centre * (joined.yaw_rates**2 + yaw_accelerations)
    yaws = np.unwrap(joined.poses[..., 2])
    return within_bounds(
        smoothed_signals(joined.forward, joined.sideways, at_centre, yaws, _smooth)
    )


def extended_comfort(motion: Motion, before: Motion, elapsed: float) -> np.ndarray:
    """[plan]: whether it agrees with the plan of `elapsed` seconds before, where they overlap."""
    shift = max(round(elapsed / STEP), 1)
    now, then = _feel(motion, slice(-shift)), _feel(before, slice(shift, None))
    gaps = (np.sqrt(np.mean((now[name] - then[name]) ** 2, axis=1)) for name in _AGREEMENT)
    return np.all([gap <= most for gap, most in zip(gaps, _AGREEMENT.values(), strict=True)], 0)


def _feel(motion: Motion, moments: slice) -> dict[str, np.ndarray]:
    acceleration = _smooth(np.hypot(motion.forward, motion.sideways)[:, moments], 8)
    yaws = np.unwrap(motion.poses[:, moments, 2])
    return {
        "acceleration": acceleration,
        "jerk": _smooth(acceleration, 15, 1),
        "yaw_rate": _smooth(yaws, 5, 1),
        "yaw_acceleration": _smooth(yaws, 5, 2),
    }


def _smooth(signals: np.ndarray, window: int, derivative: int = 0, order: int = 2) -> np.ndarray:
    """The filter is linear, and as a matrix it is far faster on signals this short."""
    return np.asarray(signals @ _filter(signals.shape[-1], window, derivative, order))


@lru_cache(maxsize=256)
def _filter(length: int, window: int, derivative: int, order: int) -> np.ndarray:
    return savitzky_golay(np.eye(length), window, derivative, order, step=STEP)
