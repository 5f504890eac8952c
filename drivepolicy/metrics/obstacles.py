"""Which labelled boxes a protocol counts as obstacles."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from drivepolicy.geometry.poses import pose_from_matrix
from drivepolicy.metrics.lidar_frame import LidarFrame
from drivepolicy.world.boxes import BoxLog, Kind

# Whoever picks classes by kind leaves these out.
_ODD_ONES = (
    "vehicle.emergency",
    "animal",
    "human.pedestrian.personal_mobility",
    "human.pedestrian.stroller",
    "human.pedestrian.wheelchair",
    *("ANIMAL", "DOG", "STROLLER", "WHEELCHAIR"),  # the same in Argoverse 2
)


@dataclass(frozen=True)
class Obstacles:
    kinds: tuple[Kind, ...] | None  # None for every category
    seen_by: Literal["lidar", "lidar or radar"] | None  # the box must hold one of their points
    # With a window (half its width and length), boxes are chosen in it now, and then followed.
    # Without one, each step has the boxes of its own keyframe.
    window: tuple[float, float] | None = None
    at_their_base: bool = False  # else at their centre; it matters only as the car's tilt changes

    def rectangles(
        self, frame: LidarFrame, log: BoxLog, view_from_world: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """[box, 5] in the view, and the step [box] to which each belongs."""
        times = frame.scene.keyframe_times[frame.keyframe :][: len(frame.world_from_ego)]
        now, *later = (log.rows(log.step_at(time)) for time in times)
        rows = np.concatenate([now[:0], *later])
        if self.window is None:
            steps = np.repeat(np.arange(len(later)), [len(x) for x in later])
            counted = self._count(log, rows)
            rows, steps = rows[counted], steps[counted]
            sizes = log.sizes[rows]
        else:
            centres = (frame.lidar_from_world @ log.world_from_box[now])[:, :2, 3]
            now = now[(np.abs(centres) < self.window).all(axis=1) & self._count(log, now)]
            # At step k a box is its track's k-th next label, and keeps its present size.
            tracks, labels = np.nonzero(log.track[now, None] == log.track[rows])
            steps = np.arange(len(tracks)) - np.searchsorted(tracks, tracks)
            rows, sizes = rows[labels], log.sizes[now[tracks]]
        world_from_box = log.world_from_box[rows]
        if self.at_their_base:
            world_from_box[:, :3, 3] -= sizes[:, 2:] / 2 * frame.world_from_lidar[1 + steps, :3, 2]
        return np.hstack([pose_from_matrix(view_from_world @ world_from_box), sizes[:, :2]]), steps

    def _count(self, log: BoxLog, rows: np.ndarray) -> np.ndarray:
        counted = np.ones(len(rows), bool)
        if self.kinds is not None:
            tracks = zip(log.track_kinds.tolist(), log.track_categories, strict=True)
            wanted = [
                kind in self.kinds and not name.startswith(_ODD_ONES) for kind, name in tracks
            ]
            counted &= np.array(wanted, bool)[log.track[rows]]
        if self.seen_by is not None:
            radar = log.radar_points[rows] > 0 if self.seen_by == "lidar or radar" else False
            counted &= (log.lidar_points[rows] != 0) | radar  # -1 where they were not counted
        return counted
