"""Scores many plans for one sample, each as if it were the only one."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from drivepolicy.metrics.pdm import comfort, contacts, road
from drivepolicy.metrics.pdm.rollout import STEPS, Motion, roll_out
from drivepolicy.metrics.pdm.surroundings import LOOKAHEADS, Others, Surroundings

Terms = dict[str, np.ndarray]  # each [plan], from 0 to 1, or NaN where the log cannot tell

_MULTIPLIERS = (
    "no_at_fault_collisions",
    "drivable_area_compliance",
    "driving_direction_compliance",
    "traffic_light_compliance",
)
_WEIGHTS = {
    "ego_progress": 5.0,
    "time_to_collision_within_bound": 5.0,
    "comfort": 2.0,
    "lane_keeping": 2.0,
    "history_comfort": 2.0,
    "two_frame_extended_comfort": 2.0,
}
_LEAST_PROGRESS = 5.0  # m: where no plan makes more, each has made enough


class Earlier(NamedTuple):
    """The same planners' plans at the sample before."""

    motion: Motion
    elapsed: float  # s


def pdms_terms(plans: np.ndarray, reference: np.ndarray, around: Surroundings) -> Terms:
    """NAVSIM v1.1, for plans [plan, 8, 3]. Progress is a share of that of `reference` [8, 3]."""
    motion = roll_out(np.concatenate([plans, reference[None]]), around.state)
    footprints = around.state.vehicle.footprint(motion.poses)
    places = road.places_of(motion, footprints, around)
    terms = _safety(motion, footprints, places, around.others, STEPS + 1)
    allowed = _multiplier(terms)
    metres = road.progress(footprints, around) * allowed
    most = np.maximum(metres, metres[-1])
    shares = metres / np.maximum(most, _LEAST_PROGRESS)
    terms["ego_progress"] = np.where(most > _LEAST_PROGRESS, shares, allowed > 0)
    terms["comfort"] = comfort.comfort(motion)
    return {name: values[:-1].astype(float) for name, values in terms.items()}


def epdms_terms(
    plans: np.ndarray, reference: np.ndarray, around: Surroundings, earlier: Earlier | None = None
) -> Terms:
    """The first stage of NAVSIM v2.2. What the logged driver fails too is forgiven."""
    state = around.state
    motion = roll_out(np.concatenate([plans, [reference, around.logged]]), state)
    footprints = state.vehicle.footprint(motion.poses)
    places = road.places_of(motion, footprints, around)
    others = contacts.without_those_touching(around.others, state.footprint)
    terms = _safety(motion, footprints, places, others, STEPS + 1 - LOOKAHEADS[-1])
    terms["driving_direction_compliance"] = road.driving_direction(footprints, places)
    terms["traffic_light_compliance"] = road.traffic_lights(footprints, around)
    terms["lane_keeping"] = road.lane_keeping(footprints, places, around)
    metres = road.progress(footprints, around)
    counted = metres * _multiplier(terms)
    most = np.maximum(counted, counted[-2])
    shares = np.minimum(metres / np.maximum(most, _LEAST_PROGRESS), 1.0)

    terms = {name: np.where(values[-1] == 0, 1.0, values) for name, values in terms.items()}
    terms["ego_progress"] = np.where(most > _LEAST_PROGRESS, shares, 1.0)
    axle_to_centre = state.vehicle.axle_to_centre
    terms["history_comfort"] = comfort.history_comfort(motion, around.past, axle_to_centre)
    terms = {name: values[:-2].astype(float) for name, values in terms.items()}
    terms["two_frame_extended_comfort"] = np.full(len(plans), np.nan)
    if earlier is not None:
        own = Motion(*(column[:-2] for column in motion))
        terms["two_frame_extended_comfort"][:] = comfort.extended_comfort(own, *earlier)
    return terms


def score_of(terms: Mapping[str, np.ndarray]) -> np.ndarray:
    """The product of the multipliers, times the weighted mean of the rest, without unknown ones."""
    weighted = [(terms[name], weight) for name, weight in _WEIGHTS.items() if name in terms]
    total = sum(weight * np.nan_to_num(values) for values, weight in weighted)
    weights = sum(weight * ~np.isnan(values) for values, weight in weighted)
    return np.asarray(_multiplier(terms) * total / weights)


def _multiplier(terms: Mapping[str, np.ndarray]) -> np.ndarray:
    return np.asarray(np.nanprod([terms[name] for name in _MULTIPLIERS if name in terms], axis=0))


def _safety(
    motion: Motion, footprints: np.ndarray, places: road.Places, others: Others, moments: int
) -> Terms:
    """The time to collision is that of the first `moments`."""
    astray = places.off_road | places.between_lanes
    return {
        "no_at_fault_collisions": contacts.no_collision(motion, footprints, others, astray),
        "drivable_area_compliance": 1.0 - places.off_road.any(axis=1),
        "time_to_collision_within_bound": contacts.time_to_collision(
            motion, footprints[:, :moments], others, astray | places.axle_in_junction
        ),
    }
