"""Good and bad plans for one sample, each with its verdict, to train a scorer on."""

import numpy as np

from drivepolicy.geometry.poses import interpolate_poses, to_world
from drivepolicy.metrics.verdicts import SPACING, TERMS, WAYPOINTS, verdicts
from drivepolicy.world.scene import WorldState

_OWN, _VARIED = 4, 8  # plans as they were made, and plans changed at random
_TIMES = SPACING * np.arange(1, WAYPOINTS + 1)
_ACCELERATION, _SHIFT = 0.9, 2.0  # standard deviations, in m/s² and m
_CHANGED = 0.7  # share of the varied plans that get another speed, and that get another line
_SHIFT_LENGTH, _SHIFT_TIME = (8.0, 20.0), 2.0  # m, plus up to so many seconds of driving
_ONWARDS = np.array([40.0, 0.0, 0.0])  # m past a plan's end, for one that is made faster

UNJUDGED = np.zeros((_OWN + _VARIED, WAYPOINTS, 3)), np.full((_OWN + _VARIED, len(TERMS)), np.nan)


def judged_candidates(
    state: WorldState, target: np.ndarray, own: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Plans [plan, waypoint, 3] and their verdicts [plan, term].

    `own` are those that the policy sampled here, if it drove. They hold its real mistakes, but
    most of them are sound, and a scorer learns where the limits lie from the varied ones.
    """
    plans = target[None, :WAYPOINTS]
    plans = plans if own is None else np.concatenate([own[:, :WAYPOINTS], plans])
    varied = [_varied(plan, rng) for plan in rng.choice(plans, _VARIED)]
    plans = np.concatenate([np.resize(rng.permutation(plans), (_OWN, WAYPOINTS, 3)), varied])
    return plans, verdicts(state, plans, target)


def _varied(plan: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Along the same path at another speed, while it shifts smoothly to one side."""
    path = np.vstack([np.zeros(3), plan, to_world(_ONWARDS, plan[-1])])
    steps = np.linalg.norm(np.diff(path[:, :2], axis=0), axis=1)
    lengths = np.append(0.0, np.cumsum(steps + 1e-3))  # they must rise, also where it stands
    acceleration, shift = rng.normal(0, (_ACCELERATION, _SHIFT)) * (rng.random(2) < _CHANGED)
    driven = np.maximum.accumulate((lengths[1:-1] + acceleration * _TIMES**2 / 2).clip(min=0))
    length = rng.uniform(*_SHIFT_LENGTH) + rng.uniform(0, _SHIFT_TIME) * steps[0] / SPACING
    share = np.minimum(driven / length, 1.0)
    offsets, slopes = shift * share**2 * (3 - 2 * share), 6 * shift * share * (1 - share) / length
    aside = np.column_stack([np.zeros(WAYPOINTS), offsets, np.arctan(slopes)])
    return to_world(aside, interpolate_poses(lengths, path, driven))
