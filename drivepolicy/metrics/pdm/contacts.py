"""Collisions and near ones. Each road user is judged once, when the car first touches it."""

import numpy as np
from numba import njit

from drivepolicy.geometry.boxes import overlap
from drivepolicy.geometry.poses import direction
from drivepolicy.metrics.collisions import AHEAD, BEHIND, CREEPING, STOPPED, bearing_of
from drivepolicy.metrics.pdm.rollout import STEP, Motion
from drivepolicy.metrics.pdm.surroundings import LOOKAHEADS, Others


def no_collision(
    motion: Motion, footprints: np.ndarray, others: Others, astray: np.ndarray
) -> np.ndarray:
    """[plan]: 0 for a collision at fault with a road user, 0.5 with an object, and otherwise 1.

    A blow to the side is the car's fault where it is `astray` [plan, moment] from its lane.
    """
    moments = np.arange(footprints.shape[1])
    plan, track, moment = _first_contacts(footprints, others.rectangles, moments)
    other, bumper = others.rectangles[track, moment], footprints[plan, moment]
    bumper[:, :2] += direction(bumper[:, 2]) * bumper[:, 3:4] / 2
    bumper[:, 3] = 0.0
    head_on = np.array([overlap(*pair) for pair in zip(bumper, other, strict=True)], bool)
    is_behind = bearing_of(other, motion.poses[plan, moment]) > BEHIND
    at_fault = others.is_stopped[track] | (~is_behind & (head_on | astray[plan, moment]))
    at_fault &= np.abs(motion.speeds[plan, moment]) > STOPPED
    terms = np.ones(len(footprints))
    np.minimum.at(terms, plan[at_fault], 0.5 * others.is_object[track[at_fault]])
    return terms


def time_to_collision(
    motion: Motion, footprints: np.ndarray, others: Others, exposed: np.ndarray
) -> np.ndarray:
    """[plan]: 0 if, going straight on from any of these moments, it hits someone within 0.9 s.

    Those beside the car count only where it is `exposed` [plan, moment].
    """
    moments, leads = np.divmod(np.arange(footprints.shape[1] * len(LOOKAHEADS)), len(LOOKAHEADS))
    then, speeds = moments + LOOKAHEADS[leads], np.abs(motion.speeds[:, moments])
    pushed = np.ascontiguousarray(footprints[:, moments])
    velocities = (direction(footprints[..., 2])[:, moments]) * speeds[..., None]
    pushed[..., :2] += velocities * STEP * LOOKAHEADS[leads, None]
    pushed[speeds < CREEPING] = np.nan
    plan, track, found = _first_contacts(pushed, others.rectangles, then)
    moment = moments[found]
    bearings = bearing_of(others.rectangles[track, then[found]], motion.poses[plan, moment])
    terms = np.ones(len(footprints))
    terms[plan[(bearings < AHEAD) | (exposed[plan, moment] & (bearings <= BEHIND))]] = 0.0
    return terms


def without_those_touching(others: Others, footprint: np.ndarray) -> Others:
    _, touching, _ = _first_contacts(footprint[None, None], others.rectangles, np.zeros(1, int))
    return Others(*(np.delete(column, touching, axis=0) for column in vars(others).values()))


def _first_contacts(
    footprints: np.ndarray, others: np.ndarray, moments: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The plan, the track and the footprint of each. Footprint i meets others at `moments[i]`."""
    first = _find_contacts(footprints, others, moments)
    plan, track = np.nonzero(first >= 0)
    return plan, track, first[plan, track]


@njit(cache=True)
def _find_contacts(footprints: np.ndarray, others: np.ndarray, moments: np.ndarray) -> np.ndarray:
    first = np.full((len(footprints), len(others)), -1)
    for i, moment in enumerate(moments):
        cars = footprints[:, i]
        left, right = np.nanmin(cars[:, 0]), np.nanmax(cars[:, 0])
        low, high = np.nanmin(cars[:, 1]), np.nanmax(cars[:, 1])
        size = np.nanmax(cars[:, 3] + cars[:, 4])
        for track in range(len(others)):
            x, y = others[track, moment, 0], others[track, moment, 1]
            margin = (size + others[track, moment, 3] + others[track, moment, 4]) / 2
            # This rules out most for all plans at once, and NaN with them.
            if left - margin < x < right + margin and low - margin < y < high + margin:
                for plan in range(len(cars)):
                    is_near = abs(cars[plan, 0] - x) < margin and abs(cars[plan, 1] - y) < margin
                    is_open = is_near and first[plan, track] < 0
                    if is_open and overlap(cars[plan], others[track, moment]):
                        first[plan, track] = i
    return first
