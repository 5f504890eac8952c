"""One drive, from any source, and the whole truth about one moment of it."""

import math
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from drivepolicy.geometry.cameras import Rig
from drivepolicy.geometry.poses import interpolate_poses, pose_from_matrix, to_local
from drivepolicy.world.boxes import Boxes, BoxLog
from drivepolicy.world.roadmap import RoadMap
from drivepolicy.world.route import Command, Route
from drivepolicy.world.vehicle import DEFAULT_VEHICLE, Vehicle

KEYFRAME_SPACING = 0.5  # s, nominally
MOTION_SPAN = 0.3  # s: long enough to calm noisy speeds, short enough to be news


def motion_between(before: tuple[float, ...], now: tuple[float, ...]) -> tuple[float, float]:
    """Acceleration and yaw rate between two of (time, speed, yaw). Zero as a drive begins."""
    span, gain, turn = (new - old for old, new in zip(before, now, strict=True))
    return (gain / span, math.remainder(turn, math.tau) / span) if span > 0 else (0.0, 0.0)


def _scale_of(vehicle: Vehicle, road_map: RoadMap | None) -> float:
    """The size of a world beside real roads. A model car's own log is as small as the car."""
    return vehicle.scale if road_map is None else 1.0


@dataclass(frozen=True, eq=False)
class EgoLog:
    times: np.ndarray  # [frame]: seconds from the start of the drive
    world_from_ego: np.ndarray  # [frame, 4, 4]
    speeds: np.ndarray  # [frame]: as measured at or before each frame; negative in reverse
    first_speed_is_late: bool  # the one exception: nothing was measured before the first frame
    # [frame, 2]: acceleration and yaw rate, as known at each frame. A log has these if its poses
    # were smoothed, since differences of such poses would give the future away.
    filtered_motion: np.ndarray | None = None

    @property
    def smoothed(self) -> bool:
        return self.filtered_motion is not None

    @cached_property
    def poses(self) -> np.ndarray:
        return pose_from_matrix(self.world_from_ego)

    def poses_at(self, times: ArrayLike) -> np.ndarray:
        return interpolate_poses(self.times, self.poses, times)

    def motion(self, frame: int) -> tuple[float, float]:
        """Acceleration and yaw rate."""
        if self.filtered_motion is not None:
            acceleration, yaw_rate = self.filtered_motion[frame].tolist()
            return acceleration, yaw_rate
        before = np.searchsorted(self.times[1:], self.times[frame] - MOTION_SPAN + 1e-6)
        ends = ((self.times[i], self.speeds[i], self.poses[i, 2]) for i in (before, frame))
        return motion_between(*(tuple(map(float, end)) for end in ends))


@dataclass(frozen=True, eq=False)
class Keyframes:
    """The frames that are samples."""

    sample_ids: tuple[str, ...]
    frames: np.ndarray  # [keyframe]: indices into the ego log
    has_photo: np.ndarray  # [keyframe, camera]
    # [keyframe, camera, 4, 4]. Cameras fire at their own times; this holds the car's motion since.
    ego_from_photo: np.ndarray
    signals: np.ndarray  # [keyframe, light]


@dataclass(frozen=True, eq=False)
class WorldState:
    """The world as it is now. This is privileged: a learned planner gets an `Observation`.

    Attributes:
        time: Seconds since the drive began.
        pose: [3]: x, y and yaw of the ego's rear axle, in the world.
        speed: The ego's, in m/s.
        station: How far the ego is along its route, in metres.
        boxes: Everyone and everything else on the road.
        signals: [light]: the `Signal` of each of the map's traffic lights.
        road_map: None for a log without a map.
        route: The ego's. Its `path` is a polyline in the world.
        log: The whole recorded drive, future included, where there is one.
        acceleration: The ego's, in m/s², over the last 0.3 s.
        yaw_rate: The ego's, in rad/s, over the last 0.3 s.
        vehicle: The ego's size.
    """

    time: float
    pose: np.ndarray
    speed: float
    station: float
    boxes: Boxes
    signals: np.ndarray
    road_map: RoadMap | None
    route: Route
    log: EgoLog | None
    acceleration: float = 0.0
    yaw_rate: float = 0.0
    vehicle: Vehicle = DEFAULT_VEHICLE

    @property
    def footprint(self) -> np.ndarray:
        return self.vehicle.footprint(self.pose)

    @property
    def scale(self) -> float:
        return _scale_of(self.vehicle, self.road_map)

    def to_ego(self, points: np.ndarray) -> np.ndarray:
        """Takes points [..., 2] or poses [..., 3] from the world to the ego frame."""
        return to_local(points, self.pose)

    def copy(self) -> "WorldState":
        """With its own arrays for all that moves, so that a planner may change them."""
        boxes = Boxes(*(array.copy() for array in vars(self.boxes).values()))
        own = replace(self, pose=self.pose.copy(), boxes=boxes, signals=self.signals.copy())
        return replace(own, log=deepcopy(self.log)) if self.log else own

    @property
    def command(self) -> Command:
        return self.route.command_at(self.station, self.road_map, self.scale)

    @property
    def speed_limit(self) -> float:
        """NaN where none is known."""
        if self.road_map is None or self.route.is_logged:
            return float("nan")
        return self.road_map.lanes[self.route.lane_at(self.station)].speed_limit


@dataclass(frozen=True, eq=False)
class Scene:
    name: str
    split: str
    ego: EgoLog
    keyframes: Keyframes
    rig: Rig
    route: Route
    road_map: RoadMap | None
    boxes: BoxLog | None
    ego_from_lidar: np.ndarray | None  # [4, 4]
    # [keyframe, waypoint, 3]: the expert's plans, where the drive itself is no example to follow.
    dagger_labels: np.ndarray | None = None
    vehicle: Vehicle = DEFAULT_VEHICLE
    # [keyframe, plan, waypoint, 3]: all that the driver chose from, in a drive with those labels.
    dagger_candidates: np.ndarray | None = None
    start_time: float | None = None  # s: of the first frame, on the clock of the source
    drive_id: str | None = None  # the same for all scenes that are cut from one log

    @property
    def scale(self) -> float:
        return _scale_of(self.vehicle, self.road_map)

    @cached_property
    def stations(self) -> np.ndarray:
        """Progress along the route at each frame."""
        path, poses = self.route.path, self.ego.poses
        # A drive may begin well along its route, and a route may come by the same place again.
        along = path.sample(0.0, path.length, self.scale)
        distances = np.hypot(*(path.point_at(along) - poses[0, :2]).T)
        start = along[np.argmax(distances < distances.min() + self.scale)]
        return path.follow(poses, start, self.scale)

    @cached_property
    def keyframe_times(self) -> np.ndarray:
        return self.ego.times[self.keyframes.frames]

    def photo_rig(self, keyframe: int) -> Rig:
        """The cameras where they were when they fired."""
        return replace(self.rig, ego_from_camera=self.keyframes.ego_from_photo[keyframe])

    def boxes_at(self, time: float) -> Boxes:
        return Boxes.none() if self.boxes is None else self.boxes.at(time)

    def signals_at(self, time: float) -> np.ndarray:
        return self.keyframes.signals[np.searchsorted(self.keyframe_times[1:], time + 1e-6)]

    def state(self, keyframe: int) -> WorldState:
        return self._states[keyframe]

    @cached_property
    def _states(self) -> list[WorldState]:
        return [self._state(keyframe) for keyframe in range(len(self.keyframes.frames))]

    def _state(self, keyframe: int) -> WorldState:
        frame = self.keyframes.frames[keyframe]
        time = float(self.ego.times[frame])
        return WorldState(
            time,
            self.ego.poses[frame],
            float(self.ego.speeds[frame]),
            float(self.stations[frame]),
            self.boxes_at(time),
            self.keyframes.signals[keyframe],
            self.road_map,
            self.route,
            self.ego,
            *self.ego.motion(frame),
            self.vehicle,
        )
