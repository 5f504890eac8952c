"""Which labelled boxes a protocol counts as obstacles, and whether a path touches them."""

from dataclasses import dataclass

import cv2
import numpy as np

from drivepolicy.geometry.boxes import corners
from drivepolicy.geometry.poses import pose_from_matrix
from drivepolicy.metrics.lidar_frame import LidarFrame
from drivepolicy.world.boxes import BoxLog, Kind

_CELL, _CELLS = 0.5, 200  # m, and cells each way
_EGO_ROWS, _EGO_COLUMNS = np.arange(97, 105), np.arange(98, 102)  # with the car at the origin
_NEVER_COUNTED = (
    "vehicle.emergency",
    "animal",
    "human.pedestrian.personal_mobility",
    "human.pedestrian.stroller",
    "human.pedestrian.wheelchair",
)


@dataclass(frozen=True)
class Obstacles:
    kinds: tuple[Kind, ...]
    # With a window (half its width and length), boxes are chosen in it now, if they hold a lidar
    # point, and then followed. Without one, each step has the boxes of its own keyframe.
    window: tuple[float, float] | None
    at_their_base: bool  # else at their centre; it matters only as the car's tilt changes
    rows_run_backwards: bool

    def rectangles(self, frame: LidarFrame, log: BoxLog) -> list[np.ndarray]:
        """[box, 5] in the lidar frame, for each step that exists."""
        counted = np.isin(log.track_kinds, self.kinds)
        counted &= np.array([not c.startswith(_NEVER_COUNTED) for c in log.track_categories], bool)
        now, *later = map(log.step_at, frame.scene.keyframe_times[frame.keyframe :])
        lidar_from_world, ups = frame.lidar_from_world, frame.world_from_lidar[1:, :3, 2]
        if self.window is None:
            by_step = [rows[counted[log.track[rows]]] for rows in map(log.rows, later[: len(ups)])]
            sized = by_step
        else:
            rows = log.rows(now)
            near = np.abs((lidar_from_world @ log.world_from_box[rows])[:, :2, 3]) < self.window
            rows = rows[near.all(axis=1) & counted[log.track[rows]] & (log.lidar_points[rows] != 0)]
            future = np.flatnonzero(np.isin(log.step, later))
            labels = [future[log.track[future] == track] for track in log.track[rows]]
            by_step = [np.array([x[k] for x in labels if k < len(x)], int) for k in range(len(ups))]
            sized = [rows[np.array([k < len(x) for x in labels], bool)] for k in range(len(ups))]
        found = []
        for rows, size_rows, up in zip(by_step, sized, ups, strict=True):
            world_from_box, sizes = log.world_from_box[rows], log.sizes[size_rows]
            world_from_box[:, :3, 3] -= self.at_their_base * sizes[:, 2:] / 2 * up
            poses = pose_from_matrix(lidar_from_world @ world_from_box)
            found.append(np.hstack([poses, sizes[:, :2]]))
        return found

    def touched(self, rectangles: np.ndarray, points: np.ndarray) -> np.ndarray:
        """For each of `points` [point, 2]: on the papers' grid, with a car that never turns."""
        sign = np.array([1, -1 if self.rows_run_backwards else 1])
        grid = np.zeros((_CELLS, _CELLS), np.uint8)
        for outline in np.rint(corners(rectangles) * sign / _CELL + _CELLS / 2).astype(np.int32):
            cv2.fillPoly(grid, [outline], [1])
        columns, rows = points[:, :1] / _CELL + _EGO_COLUMNS, points[:, 1:2] / _CELL + _EGO_ROWS
        if self.rows_run_backwards:
            rows = _CELLS - rows
        rows, columns = (x.clip(0, _CELLS - 1).astype(int) for x in (rows, columns))
        return np.asarray(grid[rows[:, :, None], columns[:, None]].any(axis=(1, 2)))
