"""nuPlan's comfort bounds, on the signals that its code derives from the car's state."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from scipy.signal import savgol_filter

# Exclusive, in metres, radians and seconds.
_BOUNDS = {
    "lengthwise_acceleration": (-4.05, 2.40),
    "sideways_acceleration": (-4.89, 4.89),
    "jerk": (-8.37, 8.37),
    "lengthwise_jerk": (-4.13, 4.13),
    "yaw_rate": (-0.95, 0.95),
    "yaw_acceleration": (-1.93, 1.93),
}
_MIN_SAMPLES = 4  # for the cubic of the yaw acceleration


def comfortable(speeds: np.ndarray, yaws: np.ndarray, step: float, axle_to_centre: float) -> bool:
    if len(speeds) < _MIN_SAMPLES:
        return True
    return bool(within_bounds(comfort_signals(speeds, yaws, step, axle_to_centre)))


def within_bounds(signals: Mapping[str, np.ndarray]) -> np.ndarray:
    """Whether all signals [..., moment] are, at every moment."""
    inside = [(low < signals[x]) & (signals[x] < high) for x, (low, high) in _BOUNDS.items()]
    return np.asarray(np.all(inside, axis=(0, -1)))


def comfort_signals(
    speeds: np.ndarray, yaws: np.ndarray, step: float, axle_to_centre: float
) -> dict[str, np.ndarray]:
    """Each is [moment]. The car starts with straight wheels and no acceleration."""

    def change(signal: np.ndarray) -> np.ndarray:
        return np.asarray(np.diff(signal, prepend=signal[0]) / step)

    # The bicycle's state at the end of each step, in which curvature and acceleration are constant.
    yaws = np.unwrap(yaws)
    mean_speeds = speeds - change(speeds) * step / 2
    turning = change(yaws) * speeds / np.maximum(mean_speeds, 1e-9)
    forward, sideways = np.where(speeds > 0, change(speeds), 0.0), speeds * turning
    # Not physics, but nuPlan's shift from the axle to the centre: both terms go lengthwise.
    at_centre = forward + axle_to_centre * (turning**2 + change(turning))
    return smoothed_signals(forward, sideways, at_centre, yaws, partial(savitzky_golay, step=step))


def smoothed_signals(
    forward: np.ndarray,
    sideways: np.ndarray,
    lengthwise: np.ndarray,
    yaws: np.ndarray,
    smooth: Callable[..., np.ndarray],
    acceleration_window: int = 8,
    jerk_window: int = 15,
) -> dict[str, np.ndarray]:
    """From the axle's two accelerations, and the `lengthwise` one that the bounds apply to."""
    signals = {
        "lengthwise_acceleration": smooth(lengthwise, acceleration_window),
        "sideways_acceleration": smooth(sideways, acceleration_window),
        "jerk": smooth(smooth(np.hypot(forward, sideways), 8), jerk_window, 1),
        "lengthwise_jerk": smooth(smooth(lengthwise, 8), jerk_window, 1),
        "yaw_rate": smooth(yaws, 5, 1),
        "yaw_acceleration": smooth(yaws, 5, 2, order=3),
    }
    return {name: signal.round(8) for name, signal in signals.items()}


def savitzky_golay(
    signals: np.ndarray, window: int, derivative: int = 0, order: int = 2, *, step: float
) -> np.ndarray:
    window = min(window, signals.shape[-1])
    return np.asarray(savgol_filter(signals, window, order, derivative, step))
