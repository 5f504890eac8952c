"""nuPlan's closed-loop score of one episode, term by term, as its code computes them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from drivepolicy.metrics.collisions import Collision, nearly_collides
from drivepolicy.metrics.comfort import comfortable
from drivepolicy.metrics.lanes import are_junction_lanes, driven_lanes, lanes_before
from drivepolicy.metrics.progress import progress_term
from drivepolicy.world.boxes import Kind
from drivepolicy.world.roadmap import RoadMap
from drivepolicy.world.scene import WorldState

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


def score_terms(
    states: Sequence[WorldState], collisions: Sequence[Collision], goal: float
) -> Terms:
    """`states` are evenly spaced in time. `goal` is the station that the expert or log reaches."""
    road_map, poses = states[0].road_map, np.array([state.pose for state in states])
    speeds, vehicle = np.array([state.speed for state in states]), states[0].vehicle
    step = states[1].time - states[0].time if len(states) > 1 else 1.0
    drivable_area = direction = speed = 1.0
    if road_map is not None:
        footprints = vehicle.footprint(poses)
        driven = driven_lanes(road_map, footprints)
        # nuPlan also accepts a corner in a lane. Our outlines, of one width, may overhang the kerb.
        drivable_area = float(road_map.contains_vehicle(poses, vehicle).all())
        direction = _direction_term(road_map, driven, footprints[:, :2], step)
        speed = _speed_term(road_map, driven, speeds)
    progress = progress_term(states, goal)
    return Terms(
        collisions=_collision_term(collisions),
        drivable_area=drivable_area,
        direction=direction,
        making_progress=float(progress >= _MIN_PROGRESS),
        progress=progress,
        time_to_collision=float(not nearly_collides(states, collisions)),
        speed=speed,
        comfort=float(comfortable(speeds, poses[:, 2], step, vehicle.axle_to_centre)),
    )


def _collision_term(collisions: Sequence[Collision]) -> float:
    kinds = [collision.kind for collision in collisions if collision.at_fault]
    if any(kind != Kind.OBJECT for kind in kinds):
        return 0.0
    return max(1.0 - 0.5 * len(kinds), 0.0)


def _direction_term(
    road_map: RoadMap, driven: Sequence[Sequence[int]], centres: np.ndarray, step: float
) -> float:
    """By the net advance along the driven lanes, without the first two moments in each."""
    advances = np.zeros(len(centres))
    lane, before = next(iter(driven[0]), None), None
    for i, lanes in enumerate(driven):
        if not lanes:
            continue
        if lanes[0] != lane:
            lane, before = lanes[0], None
            continue
        line = road_map.lanes[lanes[0]].centre
        station = min(max(line.project(centres[i])[0], 0.0), line.length)
        if before is not None and station > 0:
            advances[i] = station - before
        before = station
    # nuPlan's second includes both its ends, and so one step more.
    against = -np.convolve(advances, np.ones(round(1 / step) + 1))[: len(advances)].min()
    return 1.0 if against < 2 else 0.5 if against < 6 else 0.0


def _speed_term(road_map: RoadMap, driven: Sequence[Sequence[int]], speeds: np.ndarray) -> float:
    limits = {lanes: _speed_limit(road_map, lanes) for lanes in set(map(tuple, driven))}
    excess = np.nan_to_num(speeds - [limits[tuple(lanes)] for lanes in driven]).clip(min=0.0)
    steps = len(speeds) - 1  # nuPlan sums over moments but divides by steps
    return max(1.0 - float(excess.sum()) / steps / _SPEEDING_SCALE, 0.0) if steps else 1.0


def _speed_limit(road_map: RoadMap, lanes: Sequence[int]) -> float:
    """In a junction, the highest of the lanes into and out of it. NaN if any is unknown."""
    if are_junction_lanes(road_map, lanes):
        lanes = [
            k for i in lanes for k in (*lanes_before(road_map, i), *road_map.lanes[i].successors)
        ]
    return float(np.max([road_map.lanes[lane].speed_limit for lane in lanes] or [np.nan]))
