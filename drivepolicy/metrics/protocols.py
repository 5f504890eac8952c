"""What each paper means by L2 and collision rate. docs/open-loop.md sets them side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from drivepolicy.metrics.lidar_frame import STEPS, LidarFrame
from drivepolicy.metrics.obstacles import Obstacles
from drivepolicy.world.boxes import Kind

HORIZONS = [1, 3, 5]  # the steps at 1, 2 and 3 s
_VEHICLES = (Kind.CAR, Kind.LORRY, Kind.CYCLIST)
_AXLE_TO_LIDAR = 0.985793  # m: the papers place the car's box from its lidar


@dataclass(frozen=True)
class Protocol:
    name: str
    whole_futures_only: bool  # else every sample counts, with zero for steps past the scene's end
    running_mean: bool  # of the steps up to a horizon, else the value at it
    lowered: float  # m below the lidar's origin: the point whose path is the truth
    obstacles: Obstacles

    def covers(self, keyframes_left: int) -> bool:
        return keyframes_left >= STEPS or not self.whole_futures_only

    def errors(self, frame: LidarFrame, path: np.ndarray) -> np.ndarray:
        """[6] metres, for a planned path [6, 2] in the lidar frame."""
        logged = frame.logged_path(self.lowered)[:, :2]
        errors = np.zeros(STEPS)
        errors[: len(logged)] = np.linalg.norm(path[: len(logged)] - logged, axis=1)
        return errors

    def hits(self, frame: LidarFrame, path: np.ndarray) -> np.ndarray | None:
        """[6] flags, set where the plan touches an obstacle and the log does not."""
        if frame.scene.boxes is None:
            return None
        ahead = np.array([0.0, _AXLE_TO_LIDAR if frame.scene.ego_from_lidar is None else 0.0])
        logged, hits = frame.logged_path(self.lowered)[:, :2], np.zeros(STEPS, bool)
        for step, rectangles in enumerate(self.obstacles.rectangles(frame, frame.scene.boxes)):
            points = np.array([path[step], logged[step]]) + ahead
            planned, driven = self.obstacles.touched(rectangles, points)
            hits[step] = planned and not driven
        return hits

    def at_horizons(self, values: Sequence[np.ndarray]) -> list[float]:
        """The three published figures, from each sample's `errors` or `hits`."""
        by_step = np.mean(values, axis=0)
        if self.running_mean:
            by_step = np.cumsum(by_step) / np.arange(1, STEPS + 1)
        return list(by_step[HORIZONS].tolist())


PROTOCOLS = {
    "vad": Protocol(
        "vad",
        whole_futures_only=True,
        running_mean=True,
        lowered=0.0,
        obstacles=Obstacles(
            (*_VEHICLES, Kind.PEDESTRIAN),
            (15.0, 30.0),
            at_their_base=False,
            rows_run_backwards=True,
        ),
    ),
    "uniad": Protocol(
        "uniad",
        whole_futures_only=False,
        running_mean=False,
        lowered=0.78,
        obstacles=Obstacles(_VEHICLES, None, at_their_base=True, rows_run_backwards=False),
    ),
}
