"""A quick verdict on each of many plans: what a learned scorer is taught to predict."""

from typing import Any

import numpy as np
from numba import njit

from drivepolicy.geometry.boxes import contact_time
from drivepolicy.geometry.poses import to_world
from drivepolicy.world.roadmap import RoadMap, Signal
from drivepolicy.world.scene import WorldState

TERMS = ("no collision", "on the road", "no red light", "progress", "comfort")
SPACING, WAYPOINTS = 0.5, 6  # s, and how many of a plan are judged

_TIMES = SPACING * np.arange(WAYPOINTS + 1)
_LATE_FAILURE = 0.3  # what a term nears as its failure comes later, and leaves time to replan
_CORRIDOR, _REACH = 4.0, 150.0  # m beside the route, and along it
_AMBER = 2.0  # s within which a line may still be crossed
_ENOUGH, _STANDING = 0.8, 1.0  # share of the reference's progress; m of it that count as none
_FIRM = 4.0  # m/s²


def verdicts(state: WorldState, plans: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """[plan, term] from 0 to 1, for plans [plan, waypoint, 3] in the ego frame.

    Progress is a share of that of `reference` [waypoint, 3]. The state must have a map.
    """
    road_map, path = state.road_map, state.route.path
    assert road_map is not None
    local = np.concatenate([plans[:, :WAYPOINTS], reference[None, :WAYPOINTS]])
    poses = to_world(np.pad(local.astype(float), ((0, 0), (1, 0), (0, 0))), state.pose)
    projected = path.project_all(
        poses.reshape(-1, 3), state.station - _REACH, state.station + _REACH
    )
    stations, offsets = np.reshape(projected, (2, len(poses), -1))

    # Those behind are left to look out for themselves.
    boxes = state.boxes
    ahead = state.to_ego(boxes.rectangles[:, :2])[:, 0] > 0
    failures = (  # each [plan, moment]
        _collides(state.vehicle.footprint(poses), boxes.rectangles[ahead], boxes.velocities[ahead]),
        ~road_map.contains_vehicle(poses, state.vehicle) | (np.abs(offsets) > _CORRIDOR),
        _runs_a_light(state, road_map, stations + state.vehicle.axle_to_front),
    )
    safety = [np.where(x.any(1), _LATE_FAILURE * x.argmax(1) / len(_TIMES), 1.0) for x in failures]
    metres = stations[:, -1] - stations[:, 0]
    wanted = _ENOUGH * metres[-1]
    progress = np.clip(metres / wanted, 0, 1) if wanted > _STANDING else np.ones(len(poses))
    accelerations = np.linalg.norm(np.diff(poses[..., :2], 2, axis=1), axis=-1) / SPACING**2
    return np.column_stack([*safety, progress, accelerations.max(1) < _FIRM])[:-1]


def overall(terms: Any) -> Any:
    """Of an array or a tensor [..., term]. As in NAVSIM, safety multiplies a mean of the rest."""
    collision, road, light, progress, comfort = (terms[..., i] for i in range(len(TERMS)))
    return collision * road * light * (5 + 5 * progress + 2 * comfort) / 12


@njit(cache=True)
def _collides(footprints: np.ndarray, others: np.ndarray, velocities: np.ndarray) -> np.ndarray:
    """With others who keep their velocity, since cameras can tell no more of their future."""
    hits = np.zeros(footprints.shape[:2], np.bool_)
    for other in range(len(others)):
        box, (vx, vy) = others[other].copy(), velocities[other]
        for moment in range(1, footprints.shape[1]):
            for plan in range(len(footprints)):
                start, end = footprints[plan, moment - 1], footprints[plan, moment]
                own_x, own_y = (end[0] - start[0]) / SPACING, (end[1] - start[1]) / SPACING
                if contact_time(start, box, vx - own_x, vy - own_y, SPACING) <= SPACING:
                    hits[plan, moment] = True
            box[0], box[1] = box[0] + SPACING * vx, box[1] + SPACING * vy
    return hits


def _runs_a_light(state: WorldState, road_map: RoadMap, fronts: np.ndarray) -> np.ndarray:
    crossed = np.zeros(fronts.shape, bool)
    for line, _, _, light in state.route.junctions(road_map):
        if light >= 0 and fronts[0, 0] < line:
            signal = state.signals[light]
            is_red = (signal == Signal.RED) | ((signal == Signal.AMBER) & (_TIMES > _AMBER))
            crossed |= (fronts >= line) & is_red
    return crossed
