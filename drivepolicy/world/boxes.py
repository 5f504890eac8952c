"""Everything on the road but the ego car: at one moment, and over a whole drive."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from drivepolicy.geometry.poses import blend_poses, pose_from_matrix


class Kind(IntEnum):
    """The class of a box. An object is a barrier, a cone or the like."""

    CAR = 0
    LORRY = 1
    CYCLIST = 2
    PEDESTRIAN = 3
    OBJECT = 4


@dataclass(frozen=True, eq=False)
class Boxes:
    """Boxes that stand on the ground, in world coordinates.

    Attributes:
        tracks: [box]: the same number for the same thing throughout a drive.
        kinds: [box]: each one's `Kind`.
        rectangles: [box, 5]: x and y of the centre, yaw, length and width.
        heights: [box], in metres.
        velocities: [box, 2], in m/s.
        braking: [box]: whether the brake lights are on.
    """

    tracks: np.ndarray
    kinds: np.ndarray
    rectangles: np.ndarray
    heights: np.ndarray
    velocities: np.ndarray
    braking: np.ndarray

    @staticmethod
    def none() -> "Boxes":
        whole, real = np.empty(0, int), np.empty(0)
        return Boxes(whole, whole, np.empty((0, 5)), real, np.empty((0, 2)), np.empty(0, bool))


@dataclass(frozen=True, eq=False)
class BoxLog:
    """Labelled boxes as their source gives them: one row each, in order of `step`."""

    times: np.ndarray  # [step]: every time that was labelled, also those with nothing in sight
    track_ids: tuple[str, ...]  # [track]
    track_categories: tuple[str, ...]  # [track]: the source's own class names
    track_kinds: np.ndarray  # [track]
    step: np.ndarray  # [row]
    track: np.ndarray  # [row]
    world_from_box: np.ndarray  # [row, 4, 4]: origin at the centre, x along the length
    sizes: np.ndarray  # [row, 3]: length, width, height
    lidar_points: np.ndarray  # [row]; -1 where the source does not count them
    radar_points: np.ndarray  # [row]; likewise
    braking: np.ndarray  # [row]

    @cached_property
    def _poses(self) -> np.ndarray:
        return pose_from_matrix(self.world_from_box)

    def step_at(self, time: float) -> int:
        """The last step at or before `time`."""
        return int(np.searchsorted(self.times[1:], time + 1e-6))

    def rows(self, step: int) -> np.ndarray:
        return np.arange(*np.searchsorted(self.step, [step, step + 1]))

    def between(self, start: float, end: float) -> "BoxLog":
        """The steps that cover these times, on a clock that begins at `start`."""
        first, last = self.step_at(start), self.step_at(end) + 1
        rows = (first <= self.step) & (self.step <= last)
        columns = ("track", "world_from_box", "sizes", "lidar_points", "radar_points", "braking")
        return replace(
            self,
            times=self.times[first : last + 1] - start,
            step=self.step[rows] - first,
            **{name: getattr(self, name)[rows] for name in columns},
        )

    def at(self, time: float) -> Boxes:
        """Boxes move linearly between labels. For one step past its last, a track goes on."""
        step = self.step_at(time)
        rows = self.rows(step)
        poses, velocities = self._poses[rows], np.zeros((len(rows), 2))
        unmatched = np.arange(len(rows))
        for other in (step + 1, step - 1):
            if len(unmatched) and 0 <= other < len(self.times):
                others = self.rows(other)
                found, there = np.nonzero(self.track[rows[unmatched], None] == self.track[others])
                here, unmatched = unmatched[found], np.delete(unmatched, found)
                span, targets = self.times[other] - self.times[step], self._poses[others[there]]
                velocities[here] = (targets[:, :2] - poses[here, :2]) / span
                poses[here] = blend_poses(poses[here], targets, (time - self.times[step]) / span)
        tracks, sizes = self.track[rows], self.sizes[rows]
        rectangles = np.hstack([poses, sizes[:, :2]])
        kinds = self.track_kinds[tracks]
        return Boxes(tracks, kinds, rectangles, sizes[:, 2], velocities, self.braking[rows])
