"""Measurements of one policy. Those that defaults are chosen by never use the `test` pool."""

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

from drivepolicy.base.seeds import derive_seed
from drivepolicy.control.bicycle import STEP
from drivepolicy.control.execution import Execution
from drivepolicy.data.dataset import Sample, open_dataset
from drivepolicy.data.targets import is_logged, logged_future
from drivepolicy.planners.learned import Outputs
from drivepolicy.planners.on_torch import TorchPlanner
from drivepolicy.render.sources import RENDERED
from drivepolicy.sim.loop import Simulation
from drivepolicy.sim.rollout import roll_out
from drivepolicy.sim.suite import Generated, Pool
from drivepolicy.world.observation import Observation
from drivepolicy.world.packing import Arrays
from drivepolicy.world.trajectory import WAYPOINT_TIMES, Trajectory
from tools.study.fork import WAYS, Fork, forks

_scenario = cache(Generated.scenario)


class Forgetful(TorchPlanner):
    """Draws new noise for every plan and commits to nothing, as a robot's policy does."""

    def reset(self, seed: int) -> None:
        super().reset(seed)
        self._seed = seed

    def commit_plan(self, observation: Observation, outputs: Outputs) -> None:
        super().commit_plan(observation, outputs)
        self.reset(derive_seed("fresh", self._seed))


class Uncommitted(TorchPlanner):
    """Holds its noise, but pays no heed to its last plan."""

    def pack_inputs(self, observation: Observation) -> Arrays:
        given = super().pack_inputs(observation)
        return {**given, "last_waypoints": 0 * given["last_waypoints"]}


def open_loop(planner: Any, data: Path, samples: int) -> dict[str, float]:
    """Metres, as means over the waypoints, of all the plans that the planner proposes."""
    errors, spreads = [], []
    for sample in _held_out(data, samples):
        planner.reset(derive_seed(sample.id))
        seen = sample.observe(planner.needs, "rendered")
        chosen = planner.plan(seen)
        proposed = getattr(planner, "candidates", [chosen])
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


def at_forks(planner: TorchPlanner, scenes: int, pool: Pool) -> dict[str, float]:
    ways: Counter[str] = Counter()
    both = 0
    for seed, fork in enumerate(first_forks(scenes, pool)):
        here = Counter(map(fork.way, plans_at(fork, planner, seed)))
        both += min(here["left"], here["right"]) > 0
        ways += here
    return {**{way: ways[way] / ways.total() for way in WAYS}, "both": both / scenes}


def plans_at(fork: Fork, planner: TorchPlanner, seed: int) -> list[Trajectory]:
    planner.reset(seed)
    planner.plan(fork.simulation.observe(planner.needs, "rendered"))
    return planner.candidates


def closed_loop(planner: Any, cases: Sequence[Generated], execution: Execution) -> dict[str, float]:
    episodes = roll_out(planner, [(_scenario(x), x.seed) for x in cases], RENDERED, execution)
    drives, calls = [each.simulation for each in episodes], sum(len(x.plans) for x in episodes)
    passed: dict[str, list[bool]] = {"success": []}
    for case, drive in zip(cases, drives, strict=True):
        for key in ("success", case.name):
            passed.setdefault(key, []).append(drive.outcome == "completed")
    return {
        **{key: fmean(values) for key, values in passed.items()},
        "jerk": fmean(map(jerk, drives)),
        "calls": calls / sum(drive.state.time for drive in drives),
    }


def jerk(simulation: Simulation) -> float:
    """The root mean square of the third derivative of position, over windows of 0.7 s."""
    positions = np.array([state.pose[:2] for state in simulation.states])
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
def first_forks(count: int, pool: Pool = "dev") -> list[Fork]:
    return list(islice(forks(pool), count))


@cache
def _held_out(data: Path, count: int) -> list[Sample]:
    samples = open_dataset(data).samples("val")
    whole = [s for s in samples if is_logged(WAYPOINT_TIMES[-1], s.header.time_left[s.keyframe])]
    return [whole[i] for i in np.linspace(0, len(whole) - 1, count).astype(int)]
