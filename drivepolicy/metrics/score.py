"""nuPlan's closed-loop score of one episode, term by term."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from scipy.signal import savgol_filter

from drivepolicy.geometry.poses import direction
from drivepolicy.metrics.contacts import Collision, about_to_collide
from drivepolicy.world.boxes import Kind
from drivepolicy.world.roadmap import RoadMap
from drivepolicy.world.scene import Moment

_MIN_DISTANCE = 2.0  # m
_MIN_PROGRESS = 0.2
_SPEEDING_SCALE = 2.23  # m/s


@dataclass(frozen=True)
class Terms:
    """Each lies in 0..1. The first four multiply the weighted mean of the others."""

    collisions: float
    drivable_area: float
    direction: float
    making_progress: float
    progress: float
    time_to_collision: float
    speed: float
    comfort: float

    @property
    def score(self) -> float:
        gate = self.collisions * self.drivable_area * self.direction * self.making_progress
        mean = 5 * self.progress + 5 * self.time_to_collision + 4 * self.speed + 2 * self.comfort
        return gate * mean / 16


def progress_towards(goal: float, start: float, station: float) -> float:
    return min(max(station - start, _MIN_DISTANCE) / max(goal - start, _MIN_DISTANCE), 1.0)


def score_terms(moments: Sequence[Moment], collisions: Sequence[Collision], goal: float) -> Terms:
    """`moments` are evenly spaced in time. `goal` is the station that the expert or log reaches."""
    road_map, poses = moments[0].road_map, np.array([moment.pose for moment in moments])
    speeds, vehicle = np.array([moment.speed for moment in moments]), moments[0].vehicle
    centres = vehicle.footprint(poses)[:, :2]
    step = moments[1].time - moments[0].time if len(moments) > 1 else 1.0
    progress = progress_towards(goal, moments[0].station, moments[-1].station)
    excess = np.nan_to_num(speeds - [moment.speed_limit for moment in moments]).clip(min=0.0)
    near_miss = any(
        about_to_collide(moment, [hit.track for hit in collisions if hit.time <= moment.time])
        for moment in moments
    )
    return Terms(
        collisions=_collision_term(collisions),
        drivable_area=float(road_map is None or road_map.holds_car(poses, vehicle).all()),
        direction=1.0 if road_map is None else _direction_term(road_map, centres, step),
        making_progress=float(progress >= _MIN_PROGRESS),
        progress=progress,
        time_to_collision=float(not near_miss),
        speed=max(1.0 - float(excess.mean()) / _SPEEDING_SCALE, 0.0),
        comfort=float(comfortable(speeds, poses[:, 2], step)),
    )


def comfortable(speeds: np.ndarray, yaws: np.ndarray, step: float) -> bool:
    if len(speeds) < 3:
        return True

    def smooth(signal: np.ndarray, window: int, derivative: int = 0) -> np.ndarray:
        return np.asarray(savgol_filter(signal, min(window, len(signal)), 2, derivative, step))

    turning = np.gradient(np.unwrap(yaws), step)
    lengthwise, sideways = smooth(np.gradient(speeds, step), 8), smooth(speeds * turning, 8)
    jerk, sideways_jerk = smooth(lengthwise, 15, 1), smooth(sideways, 15, 1)
    bounds = (
        (lengthwise, 2.40),
        (-lengthwise, 4.05),
        (np.abs(sideways), 4.89),
        (np.hypot(jerk, sideways_jerk), 8.37),
        (np.abs(jerk), 4.13),
        (np.abs(smooth(turning, 8)), 0.95),
        (np.abs(smooth(turning, 8, 1)), 1.93),
    )
    return all(signal.max() <= bound for signal, bound in bounds)


def _collision_term(collisions: Sequence[Collision]) -> float:
    kinds = [collision.kind for collision in collisions if collision.at_fault]
    if any(kind != Kind.OBJECT for kind in kinds):
        return 0.0
    return max(1.0 - 0.5 * len(kinds), 0.0)


def _direction_term(road_map: RoadMap, centres: np.ndarray, step: float) -> float:
    """Where lanes overlap, as in junctions, the one that suits the motion best counts."""
    moves = np.diff(centres, axis=0, prepend=centres[:1])
    along = np.full(len(centres), np.nan)
    frames, lanes = road_map.lane_areas.query(shapely.points(centres), "within")
    for lane in np.unique(lanes):
        centre, inside = road_map.lanes[lane].centre, frames[lanes == lane]
        headings = centre.heading_at(centre.project_all(centres[inside])[0])
        along[inside] = np.fmax(along[inside], (moves[inside] * direction(headings)).sum(axis=1))
    against = np.convolve(-np.nan_to_num(along).clip(max=0.0), np.ones(round(1 / step))).max()
    return 1.0 if against <= 2 else 0.5 if against <= 6 else 0.0
