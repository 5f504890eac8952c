"""Measurements of one policy. None uses the `test` pool, since defaults are chosen by them."""

import time
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
from scipy.signal import savgol_filter

from drivepolicy.base.seeds import derive_rng, derive_seed
from drivepolicy.control.bicycle import STEP
from drivepolicy.control.execution import Execution
from drivepolicy.data.dataset import Sample, open_dataset
from drivepolicy.data.targets import is_logged, logged_future
from drivepolicy.planners.learned import LearnedPlanner
from drivepolicy.sim.loop import Simulation, run_episode
from drivepolicy.sim.suite import Generated
from drivepolicy.world.observation import Observation
from drivepolicy.world.trajectory import WAYPOINT_TIMES, Trajectory
from tools.study.fork import WAYS, Fork, forks


class Forgetful(LearnedPlanner):
    """Draws new noise for every plan and commits to nothing, as a robot's policy does."""

    def reset(self, seed: int) -> None:
        self._seeds = derive_rng("fresh", seed)

    def plan(self, observation: Observation) -> Trajectory:
        super().reset(int(self._seeds.integers(2**32)))
        return super().plan(observation)


class Uncommitted(LearnedPlanner):
    """Holds its noise, but pays no heed to its last plan."""

    def _committed(self, now: float) -> None:
        return None


def open_loop(planner: Any, data: Path, samples: int) -> dict[str, float]:
    """Metres, as means over the waypoints, of all the plans that the planner proposes."""
    errors, spreads = [], []
    for sample in _held_out(data, samples):
        planner.reset(derive_seed(sample.token))
        seen = sample.observe(planner.needs, "rendered")
        proposed = (
            planner.propose(seen) if isinstance(planner, LearnedPlanner) else [planner.plan(seen)]
        )
        plans = np.array([plan.poses[:, :2] for plan in proposed])
        now = sample.scene.keyframe_times[sample.keyframe]
        truth = logged_future(sample.scene.ego, now, WAYPOINT_TIMES)[0][:, :2]
        errors.append(np.linalg.norm(plans - truth, axis=-1).mean(-1))
        apart = np.linalg.norm(plans[:, None] - plans, axis=-1).mean(-1)
        spreads.append(apart.sum() / max(len(plans) * (len(plans) - 1), 1))
    return {
        "error": float(np.mean(errors)),
        "best_error": float(np.min(errors, axis=1).mean()),
        "diversity": fmean(spreads),
    }


def at_forks(planner: LearnedPlanner, scenes: int) -> dict[str, float]:
    ways: Counter[str] = Counter()
    both = 0
    for seed, fork in enumerate(first_forks(scenes)):
        here = Counter(map(fork.way, plans_at(fork, planner, seed)))
        both += min(here["left"], here["right"]) > 0
        ways += here
    return {**{way: ways[way] / ways.total() for way in WAYS}, "both": both / scenes}


def plans_at(fork: Fork, planner: LearnedPlanner, seed: int) -> list[Trajectory]:
    planner.reset(seed)
    return planner.propose(fork.simulation.observe(planner.needs, "rendered"))


def closed_loop(planner: Any, cases: Sequence[Generated], execution: Execution) -> dict[str, float]:
    episodes = [run_episode(c.scenario(), planner, c.seed, "rendered", execution) for c in cases]
    if errors := [episode.error for episode in episodes if episode.error]:
        raise RuntimeError(errors[0])
    passed: dict[str, list[bool]] = {"success": []}
    for case, episode in zip(cases, episodes, strict=True):
        for key in ("success", case.name):
            passed.setdefault(key, []).append(episode.simulation.outcome == "completed")
    seconds = sum(episode.simulation.moment.time for episode in episodes)
    return {
        **{key: fmean(values) for key, values in passed.items()},
        "jerk": fmean(jerk(episode.simulation) for episode in episodes),
        "calls": sum(len(episode.plans) for episode in episodes) / seconds,
    }


def jerk(simulation: Simulation) -> float:
    """The root mean square of the third derivative of position, over windows of 0.7 s."""
    positions = np.array([moment.pose[:2] for moment in simulation.moments])
    jerks = savgol_filter(positions, 7, 3, deriv=3, delta=STEP, axis=0)
    return float(np.sqrt((jerks**2).sum(axis=1).mean()))


def plan_times(planners: Sequence[Any], rounds: int) -> list[float]:
    """Median milliseconds of one plan. The planners take turns, so that drift hits all alike."""
    simulation, seconds = first_forks(1)[0].simulation, [[] for _ in planners]
    for _ in range(rounds):
        for planner, taken in zip(planners, seconds, strict=True):
            observation = simulation.observe(planner.needs, "rendered")
            started = time.perf_counter()
            planner.plan(observation)
            taken.append(time.perf_counter() - started)
    return [1000 * median(taken) for taken in seconds]


@cache
def first_forks(count: int) -> list[Fork]:
    return list(islice(forks("dev"), count))


@cache
def _held_out(data: Path, count: int) -> list[Sample]:
    samples = open_dataset(data).samples("val")
    whole = [s for s in samples if is_logged(WAYPOINT_TIMES[-1], s.header.time_left[s.keyframe])]
    return [whole[i] for i in np.linspace(0, len(whole) - 1, count).astype(int)]
