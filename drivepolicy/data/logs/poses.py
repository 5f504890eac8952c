"""The ego's poses over time, sound enough to be read at any moment between them."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from drivepolicy.geometry.poses import matrix_from_parts
from drivepolicy.world.scene import EgoLog

ROUNDING = 1e-6  # s
_SPEED_SPAN = 0.2  # s: over a shorter one, noise in the poses would swamp the speed
_ROLLING_BACK = 0.3  # m/s: less than this is the noise of a vehicle at rest


@dataclass(frozen=True)
class Poses:
    times: np.ndarray  # [pose]: rising
    world_from_ego: np.ndarray  # [pose, 4, 4]
    # [pose, 3]: speed, acceleration and yaw rate as known at each time, if the poses are smoothed.
    filtered: np.ndarray | None = None

    def at(self, times: np.ndarray) -> np.ndarray:
        times = times.clip(self.times[0], self.times[-1])
        turns = Slerp(self.times, Rotation.from_matrix(self.world_from_ego[:, :3, :3]))
        places = [np.interp(times, self.times, axis) for axis in self.world_from_ego[:, :3, 3].T]
        return matrix_from_parts(turns(times).as_matrix(), np.transpose(places))

    def between(self, start: float, end: float) -> "Poses":
        """All that a scene from `start` to `end` needs."""
        first, last = np.searchsorted(self.times, [start - 1.0, end])
        rows = slice(max(first - 1, 0), last + 1)
        filtered = None if self.filtered is None else self.filtered[rows]
        return Poses(self.times[rows], self.world_from_ego[rows], filtered)

    def ego_log(self, times: np.ndarray) -> EgoLog:
        """With a frame at each of `times`."""
        if self.filtered is None:
            late = bool(times[0] < self.times[0] + _SPEED_SPAN / 4)
            return EgoLog(times - times[0], self.at(times), self.speeds_at(times), late)
        known = self.filtered[self._latest(times)]
        return EgoLog(times - times[0], self.at(times), known[:, 0], False, known[:, 1:])

    def speeds_at(self, times: np.ndarray) -> np.ndarray:
        """From poses at or before each time. The first pose has none before it, and looks ahead."""
        earliest = np.searchsorted(self.times, self.times[0] + _SPEED_SPAN / 4).clip(1)
        now = self._latest(times).clip(min=earliest).clip(max=len(self.times) - 1)
        before = self._latest(self.times[now] - _SPEED_SPAN)
        return speeds_between(
            self.world_from_ego[before],
            self.world_from_ego[now],
            self.times[now] - self.times[before],
        )

    def _latest(self, times: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.times[1:], times + ROUNDING)


def speeds_between(before: np.ndarray, after: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """From pairs of poses [pair, 4, 4] that are `spans` seconds apart. Negative in reverse."""
    steps = after[:, :2, 3] - before[:, :2, 3]
    backwards = (steps * after[:, :2, 0]).sum(axis=1) < 0
    return without_creep(np.where(backwards, -1.0, 1.0) * np.hypot(*steps.T) / spans)


def without_creep(speeds: np.ndarray) -> np.ndarray:
    return np.where((speeds > -_ROLLING_BACK) & (speeds <= 0), 0.0, speeds)
