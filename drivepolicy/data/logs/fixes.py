"""The faults of a position sensor: fixes that are held, noisy, stray or missing."""

import numpy as np
from scipy import ndimage

from drivepolicy.data.logs.track import Track

_GAP = 0.75  # s without a fix, or two and a half periods: nobody knows where the vehicle was
_JUMP = 1.0  # m from where a fix was due, beyond what noise and the hardest braking explain
_HARDEST_BRAKING = 12.0  # m/s²
_HELD = 1.5  # s at most that a logger repeats one fix
_LEAP = 2.0  # m/s, which no standing vehicle reaches in one step
_MEDIAN_RADIUS = 1.177  # of a round Gaussian in the plane, in standard deviations


def without_held_fixes(track: Track) -> Track:
    """A logger that is faster than its GPS repeats each position until the next one comes.

    Unlike a short stop, such a repeat ends in a leap, or is one of several in a row.
    """
    times, steps = track.times, np.hypot(*np.diff(track.positions[:, :2], axis=0).T)
    is_new = np.append(True, steps > 0)
    firsts = np.flatnonzero(is_new)
    brief = np.append((np.diff(firsts) > 1) & (np.diff(times[firsts]) <= _HELD), False)
    leaps = np.append((steps / np.diff(times))[firsts[1:] - 1] >= _LEAP, False)
    held = brief & (leaps | np.roll(brief, 1) | np.roll(brief, -1))
    held[-1] = held[-2:][0]
    return track[is_new | ~held[np.cumsum(is_new) - 1]]


def position_noise(track: Track) -> float:
    """The standard deviation on each axis.

    Noise that drifts is larger from one second to the next than between fast fixes. So is real
    motion, so that counts only as far as a random walk would grow.
    """
    if (every := max(round(1 / track.period), 1)) == 1:
        return _white_noise(track)
    fine = _white_noise(track)
    return max(fine, min(_white_noise(track[::every]), fine * every**0.5))


def _white_noise(track: Track) -> float:
    """From how far four fixes in a row miss a parabola."""
    rows, weights, misses = _divided_differences(track, 4)
    moved = np.ptp(track.positions[rows, :2], axis=1).any(axis=1)  # at rest, receivers may repeat
    scaled = (misses / np.linalg.norm(weights, axis=1))[moved]
    return float(np.median(scaled)) / _MEDIAN_RADIUS if len(scaled) else 0.0


def without_strays(track: Track, noise: float) -> Track:
    """Without single fixes that lie far off the curve through their four neighbours."""
    rows, weights, misses = _divided_differences(track, 5)
    if not len(rows):
        return track
    misses, spans = misses / np.abs(weights[:, 2]), np.ptp(track.times[rows], axis=1) / 4
    # A stray fix makes its neighbours seem off too, but by two thirds as much.
    worst = misses > 0.8 * ndimage.maximum_filter1d(misses, 5)
    return track[~np.pad(worst & (misses > 8 * noise + _JUMP * np.maximum(spans**2, 0.5)), 2)]


def _divided_differences(track: Track, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each `count` fixes in a row: their rows, their weights, and the length of the sum."""
    rows = np.arange(max(len(track.times) - count + 1, 0))[:, None] + np.arange(count)
    times, points = track.times[rows], track.positions[rows, :2]
    weights = 1 / (times[:, :, None] - times[:, None] + np.eye(count)).prod(axis=2)
    return rows, weights, np.hypot(*np.einsum("nk,nkd->dn", weights, points - points[:, :1]))


def breaks_in(track: Track, noise: float) -> np.ndarray:
    """The rows that come after a gap or a jump."""
    spans = np.diff(track.times)
    velocities = np.diff(track.positions[:, :2], axis=0) / spans[:, None]
    misses = np.hypot(*np.diff(velocities, axis=0).T) * spans[1:]
    by_braking = _HARDEST_BRAKING / 2 * spans[1:] * (spans[1:] + spans[:-1])
    by_noise = 8 * noise * (1 + spans[1:] / spans[:-1])
    gaps = spans > max(_GAP, 2.5 * track.period)
    jumps = np.append(False, (misses > _JUMP + by_braking + by_noise) & ~gaps[:-1])
    return np.flatnonzero(gaps | jumps) + 1
