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
from drivepolicy.metrics.verdicts import overall, verdicts
from drivepolicy.render.sources import RENDERED
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.sim.loop import Simulation
from drivepolicy.sim.suite import mixture
from drivepolicy.viz.tables import Table, print_table
from drivepolicy.world.scene import WorldState
from drivepolicy.world.trajectory import Trajectory
from tools.ablate import TESTS

_TIMES = 0.5 * np.arange(7)
_SUITES = "basic", "hard", "towns"

Chooser = Callable[[WorldState, Sequence[Trajectory]], np.ndarray]  # a score for each plan


def by_verdict(state: WorldState, plans: Sequence[Trajectory]) -> np.ndarray:
    reference = Expert().plan_from_state(state).poses
    return overall(verdicts(state, np.array([plan.poses for plan in plans]), reference))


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
