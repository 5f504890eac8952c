"""What a perfect choice among a policy's plans would gain: python -m tools.plan_ceiling POLICY

No learned scorer can do better than the verdicts that it would be trained on. These choosers read
the world state, so they are privileged, and are for this measurement alone.
"""

from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np

from drivepolicy import load_planner
from drivepolicy.base.parallel import Workers
from drivepolicy.base.threads import torch_threads
from drivepolicy.control.execution import Execution
from drivepolicy.geometry.boxes import contact_times
from drivepolicy.geometry.poses import to_world
from drivepolicy.render.sources import RENDERED
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.sim.loop import Simulation
from drivepolicy.sim.suite import mixture
from drivepolicy.viz.tables import Table, print_table
from drivepolicy.world.roadmap import Signal
from drivepolicy.world.scene import WorldState
from drivepolicy.world.trajectory import Trajectory
from tools.ablate import TESTS

_STEP = 0.5  # s
_TIMES = _STEP * np.arange(7)
_CORRIDOR = 4.0  # m from the route
_FIRM = 4.0  # m/s²
_SUITES = "basic", "hard", "towns"

Chooser = Callable[[WorldState, Sequence[Trajectory]], np.ndarray]  # a score for each plan


def verdict(state: WorldState, plan: Trajectory, wanted: float) -> float:
    """Collision, road and light multiply progress and comfort, as in NAVSIM's score.

    Each failure counts by how soon it comes. Full progress is `wanted` metres along the route.
    """
    poses = to_world(plan.at(_TIMES), state.pose)
    stations, offsets = np.array([state.route.path.project(x, state.station, 150) for x in poses]).T
    failed = _collides(state, poses) | _runs_a_light(state, stations) | (abs(offsets) > _CORRIDOR)
    failed |= ~state.road_map.contains_vehicle(poses, state.vehicle)
    safety = 0.3 * failed.argmax() / len(failed) if failed.any() else 1.0
    progress = min((stations[-1] - stations[0]) / wanted, 1.0) if wanted > 1.0 else 1.0
    is_comfortable = np.hypot(*np.diff(poses[:, :2], 2, axis=0).T).max() < _FIRM * _STEP**2
    return safety * (5 + 5 * progress + 2 * is_comfortable)


def _collides(state: WorldState, poses: np.ndarray) -> np.ndarray:
    """With others who keep their velocity. Those behind are left to look out for themselves."""
    ahead = state.to_ego(state.boxes.rectangles[:, :2])[:, 0] > 0
    others, velocities = state.boxes.rectangles[ahead], state.boxes.velocities[ahead]
    hits = [False]
    for footprint, move in zip(
        state.vehicle.footprint(poses[:-1]), np.diff(poses[:, :2], axis=0), strict=True
    ):
        times = contact_times(footprint, others, velocities - move / _STEP, _STEP)
        hits.append(np.isfinite(times).any())
        others[:, :2] += _STEP * velocities
    return np.array(hits)


def _runs_a_light(state: WorldState, stations: np.ndarray) -> np.ndarray:
    fronts, crossed = stations + state.vehicle.axle_to_front, np.zeros(len(stations), bool)
    for line, _, _, light in state.route.junctions(state.road_map):
        if light >= 0 and fronts[0] < line and state.signals[light] != Signal.GREEN:
            crossed |= (fronts >= line) & (state.signals[light] == Signal.RED or _TIMES > 2.0)
    return crossed


def by_verdict(state: WorldState, plans: Sequence[Trajectory]) -> np.ndarray:
    end = to_world(Expert().plan_from_state(state).at(_TIMES[-1]), state.pose)
    wanted = state.route.path.project(end, state.station, 150)[0] - state.station
    return np.array([verdict(state, plan, 0.8 * wanted) for plan in plans])


def by_expert(state: WorldState, plans: Sequence[Trajectory]) -> np.ndarray:
    """The ceiling of imitation: the nearest to the expert's plan, on whichever side it passes."""
    labels = np.array([Expert(side).plan_from_state(state).at(_TIMES) for side in (-1, 1)])
    errors = np.array([plan.at(_TIMES) for plan in plans])[:, None] - labels
    return -np.hypot(errors[..., 0], 3 * errors[..., 1]).mean(-1).min(-1)


CHOOSERS: dict[str, Chooser | None] = {
    "its own choice": None,
    "the best verdict": by_verdict,
    "the nearest to the expert's": by_expert,
}


def success(policy: str, plans: int, job: tuple[str, str]) -> tuple[tuple[str, str], float]:
    (families, episodes, *_), choose = TESTS[job[1]], CHOOSERS[job[0]]
    planner, outcomes = load_planner(policy, plans=plans), Counter()
    for case in mixture(families, range(episodes), "dev"):
        simulation = Simulation(case.scenario(), Execution())
        planner.reset(case.seed)
        while simulation.outcome is None:
            with torch_threads(1):
                options = [planner.plan(simulation.observe(planner.needs, RENDERED))]
            options += planner.candidates  # its own choice comes first, and so wins a tie
            simulation.follow(options[choose(simulation.state, options).argmax() if choose else 0])
        outcomes[simulation.outcome] += 1
    return job, outcomes["completed"] / episodes


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("policy")
    parser.add_argument("--plans", type=int, default=8)
    options = parser.parse_args()
    work = partial(success, options.policy, options.plans)
    shares = dict(Workers().run(work, list(product(CHOOSERS, _SUITES)), "driving"))
    rows = [[name, *(f"{shares[name, suite]:.0%}" for suite in _SUITES)] for name in CHOOSERS]
    print_table(Table(f"Success with {options.plans} plans", ["", *_SUITES], rows), "markdown")


if __name__ == "__main__":
    main()
