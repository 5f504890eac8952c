"""What each paper means by L2 and collision rate. docs/protocols.md sets them side by side."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from drivepolicy.metrics import protocol_collisions
from drivepolicy.metrics.lidar_frame import LidarFrame
from drivepolicy.metrics.obstacles import Obstacles
from drivepolicy.metrics.paths import AXLE_TO_LIDAR, STEPS, forwards, lengths
from drivepolicy.metrics.protocol_collisions import Polygons, Raster
from drivepolicy.world.boxes import Kind

HORIZONS = [1, 3, 5]  # the steps at 1, 2 and 3 s
_VEHICLES = (Kind.CAR, Kind.LORRY, Kind.CYCLIST)

OverTime = Literal["at the step", "mean so far", "worst so far"]


@dataclass(frozen=True)
class OpenLoopProtocol:
    name: str
    obstacles: Obstacles
    collides: Raster | Polygons
    turns: Callable[[np.ndarray], np.ndarray] = protocol_collisions.never_turned
    l2: OverTime = "mean so far"
    collisions: OverTime = "mean so far"
    whole_futures_only: bool = True  # else every sample counts, with zero for steps past the end
    lowered: float = 0.0  # m below the lidar's origin: the point whose path is the truth
    in_ego_axes: bool = False  # obstacles then lie around the rear axle, though paths do not

    def covers(self, keyframes_left: int) -> bool:
        return keyframes_left >= STEPS or not self.whole_futures_only

    def measure(self, frame: LidarFrame, paths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Metres of error, and percent of collision, [path, 6] for paths [path, 6, 2].

        A step collides where the path touches an obstacle and the log does not. Without boxes that
        is unknown, and NaN.
        """
        logged = frame.logged_path(self.lowered)
        steps, view_from_world = len(logged), frame.lidar_from_world
        points = np.concatenate([paths[:, :steps], logged[None, :, :2]])
        if self.in_ego_axes:
            rotation = frame.ego_from_lidar[:2, :3]
            points = points @ rotation[:, :2].T + logged[:, 2:] * rotation[:, 2]
            view_from_world = frame.ego_from_lidar @ view_from_world
        errors, hits = np.zeros((2, len(paths), STEPS))
        errors[:, :steps] = lengths(points[:-1] - points[-1])
        if (log := frame.scene.boxes) is None:
            return errors, hits + np.nan
        turns = self.turns(points)
        if frame.scene.ego_from_lidar is None and not self.in_ego_axes:
            points = points + AXLE_TO_LIDAR * forwards(turns)  # the box is placed from a lidar
        obstacles = self.obstacles.rectangles(frame, log, view_from_world)
        touched = self.collides(points, turns, *obstacles)
        hits[:, :steps] = 100.0 * (touched[:-1] & ~touched[-1])
        return errors, hits


def over_time(values: np.ndarray, rule: OverTime) -> np.ndarray:
    """The figure for each horizon [..., 6], from each step's own value."""
    if rule == "mean so far":
        return np.cumsum(values, axis=-1) / np.arange(1, STEPS + 1)
    return np.maximum.accumulate(values, axis=-1) if rule == "worst so far" else values


_COARSE = 0.5, 200, 100.0, np.rint, range(98, 102), range(97, 105)

PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        OpenLoopProtocol(
            "vad",
            Obstacles((*_VEHICLES, Kind.PEDESTRIAN), "lidar", window=(15.0, 30.0)),
            Raster(*_COARSE, rows_run_backwards=True),
        ),
        OpenLoopProtocol(
            "uniad",
            Obstacles(_VEHICLES, None, at_their_base=True),
            Raster(*_COARSE),
            l2="at the step",
            collisions="at the step",
            whole_futures_only=False,
            lowered=0.78,
        ),
        OpenLoopProtocol(
            "sparsedrive",
            Obstacles(None, "lidar"),
            Polygons(ahead=0.5),
            turns=protocol_collisions.between_neighbours,
        ),
        OpenLoopProtocol(
            "bevplanner",
            Obstacles(_VEHICLES, "lidar or radar"),
            Raster(0.1, 1000, 499.5, np.trunc, range(494, 535), range(491, 509)),
            turns=protocol_collisions.along_the_last_step,
            collisions="worst so far",
            in_ego_axes=True,
        ),
    )
}


def protocols_named(name: str | None) -> list[OpenLoopProtocol]:
    """That one, or all of them."""
    return list(PROTOCOLS.values()) if name is None else [PROTOCOLS[name]]
