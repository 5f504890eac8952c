"""How fast anyone takes a curve: traffic, the expert, and an episode's time limit."""

import numpy as np

_CURVE_ACCELERATION = 2.0  # m/s², sideways
_CURVE_BRAKING = 1.5  # m/s²


def curve_speeds(headings: np.ndarray, limits: np.ndarray | float) -> np.ndarray:
    """Highest comfortable speeds at headings one metre apart, with room to slow for what comes."""
    padded = np.concatenate([headings[[0, 0]], headings, headings[[-1, -1]]])
    curvature = np.abs(padded[4:] - padded[:-4]) / 4
    squared = np.minimum(np.square(limits), _CURVE_ACCELERATION / np.maximum(curvature, 1e-4))
    ramp = 2 * _CURVE_BRAKING * np.arange(len(headings))
    return np.sqrt(np.minimum.accumulate((squared + ramp)[::-1])[::-1] - ramp)
