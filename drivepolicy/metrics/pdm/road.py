"""The terms that ask where on the map the car is."""

from typing import NamedTuple

import numpy as np
import shapely

from drivepolicy.geometry.areas import held_by
from drivepolicy.geometry.boxes import corners
from drivepolicy.metrics.pdm.rollout import Motion
from drivepolicy.metrics.pdm.surroundings import Surroundings

_CORNERS, _CENTRE, _AXLE = 0b1111, 1 << 4, 1 << 5  # the bits of `held_by`
_BEHIND = 20.0  # m of the route
_WRONG_WAY_STEPS, _SLIGHTLY_WRONG, _WRONG = 11, 2.0, 6.0  # and metres within those steps
_OFF_CENTRE, _OFF_CENTRE_STEPS = 0.5, 20  # m, and for how long


class Places(NamedTuple):
    """Each is bool [plan, moment]."""

    off_road: np.ndarray  # any corner
    between_lanes: np.ndarray  # corners are in several lanes, and none holds all four
    off_route: np.ndarray  # the centre is in no lane that runs along the route
    centre_in_junction: np.ndarray
    axle_in_junction: np.ndarray


def places_of(motion: Motion, footprints: np.ndarray, around: Surroundings) -> Places:
    middles = footprints[..., None, :2], motion.poses[..., None, :2]
    points = np.concatenate([corners(footprints), *middles], axis=-2)
    held = held_by(around.areas, points.reshape(-1, 6, 2))
    road, lanes = held[:, 0], held[:, 1:]
    reached = lanes.any(axis=0)  # few are
    lanes, on_route, in_junction = (
        each[..., reached] for each in (lanes, around.on_route, around.in_junction)
    )
    cornered, junction = lanes & _CORNERS, np.bitwise_or.reduce(lanes[:, in_junction], axis=1)
    flags = (
        road & _CORNERS != _CORNERS,
        (np.count_nonzero(cornered, axis=1) > 1) & (cornered != _CORNERS).all(axis=1),
        ~(lanes[:, on_route] & _CENTRE).any(axis=1),
        junction & _CENTRE > 0,
        junction & _AXLE > 0,
    )
    return Places(*(flag.reshape(motion.speeds.shape) for flag in flags))


def progress(footprints: np.ndarray, around: Surroundings) -> np.ndarray:
    """[plan]: the metres that the car's centre gains along the route."""
    start, end = _project(footprints[:, [0, -1]], around)[0].T
    return np.asarray(np.maximum(end - start, 0.0))


def driving_direction(footprints: np.ndarray, places: Places) -> np.ndarray:
    """[plan]: 1, 0.5 or 0, by the most metres off the route's lanes in any one second."""
    steps = np.linalg.norm(np.diff(footprints[..., :2], axis=1), axis=-1)
    steps *= (places.off_route & ~places.centre_in_junction)[:, 1:]
    worst = np.lib.stride_tricks.sliding_window_view(steps, _WRONG_WAY_STEPS, 1).sum(-1).max(1)
    return np.select([worst < _SLIGHTLY_WRONG, worst < _WRONG], [1.0, 0.5], 0.0)


def lane_keeping(footprints: np.ndarray, places: Places, around: Surroundings) -> np.ndarray:
    """[plan]: 0 if the car is off the route's centre for 2 s on end. A junction stops the clock."""
    is_off = np.abs(_project(footprints, around)[1]) > _OFF_CENTRE
    counts = ~places.centre_in_junction
    total = np.cumsum(is_off & counts, axis=1)
    at_last_return = np.maximum.accumulate(total * (~is_off & counts), axis=1)
    return np.asarray((total - at_last_return).max(axis=1) < _OFF_CENTRE_STEPS, float)


def traffic_lights(footprints: np.ndarray, around: Surroundings) -> np.ndarray:
    """[plan]: 0 if the car touches a way through a junction while that is red. NaN if unknown."""
    if around.red_lights is None:
        return np.full(len(footprints), np.nan)
    runs_red = np.zeros(len(footprints), bool)
    for way, is_red in around.red_lights:
        shapely.prepare(way)
        outlines = corners(footprints[:, is_red])
        low, high = np.reshape(way.bounds, (2, 2))
        is_near = ((outlines.max(axis=2) >= low) & (outlines.min(axis=2) <= high)).all(axis=-1)
        touches = shapely.intersects(way, shapely.polygons(outlines[is_near]))
        runs_red[np.nonzero(is_near)[0][touches]] = True
    return np.asarray(~runs_red, float)


def _project(footprints: np.ndarray, around: Surroundings) -> np.ndarray:
    """Stations and offsets [2, plan, moment] on the route."""
    station, centres = around.state.station, footprints.reshape(-1, 5)
    found = around.state.route.path.project_all(centres, station - _BEHIND, station + around.reach)
    return np.reshape(found, (2, *footprints.shape[:2]))
