"""Steps per CPU second of the simulator beside highway-env, and how the cost scales.

    python tools/benchmark_simulator.py

Everything runs at 10 Hz on one core, in alternating rounds; each figure is a median. Our step
includes the tracker, collision and road checks, and the expert's planning at 2 Hz. highway-env's
ego holds its lane and speed, and plans nothing. Neither side's resets are timed.
"""

import argparse
import time
from collections.abc import Callable
from statistics import median

import gymnasium
import highway_env  # noqa: F401  (registers its environments)
import numpy as np
from threadpoolctl import threadpool_limits

from drivepolicy.base.seeds import derive_rng
from drivepolicy.control.execution import Execution
from drivepolicy.render.observe import observe
from drivepolicy.render.sources import RENDERED, CameraFrame
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.sim.loop import Simulation
from drivepolicy.sim.scenario import Scenario
from drivepolicy.sim.stage import Stage
from drivepolicy.sim.town.layouts import grid_town
from drivepolicy.sim.traffic.population import drivers_on
from drivepolicy.world.route import route_along


def busy_town(size: int, vehicles: int, seed: int) -> Scenario:
    """The ego in the middle of a size x size grid, among the `vehicles` that start nearest."""
    rng = derive_rng("benchmark", seed)
    town = grid_town(rng, size, size, signalled=0.5)
    road_map = town.road_map
    streets = [
        i for i, lane in enumerate(road_map.lanes) if not lane.in_junction and lane.successors
    ]
    middle = np.array(road_map.drivable.centroid.coords[0])
    first = min(streets, key=lambda i: np.linalg.norm(road_map.lanes[i].centre.points[0] - middle))
    route = route_along(road_map, road_map.extend([first], 500.0))
    stage = Stage(
        rng, road_map, route, 5.0, route.path.length - 5.0, lights=town.lights, delay=60.0
    )

    def distance(actor) -> float:
        return np.linalg.norm(actor.route.path.point_at(actor.station) - route.path.point_at(5.0))

    actors = [a for a in drivers_on(rng, road_map, streets, spacing=45.0) if distance(a) > 15.0]
    stage.actors = sorted(actors, key=distance)[:vehicles]
    assert len(stage.actors) == vehicles, "the town is too small for that many vehicles"
    return stage.scenario()


def ours(size: int, vehicles: int, steps: int, cameras: bool = False) -> Callable[[], float]:
    scenarios = [busy_town(size, vehicles, seed) for seed in range(3)]
    rig = scenarios[0].rig.fitted((48, 96))

    def rate() -> float:
        seconds, done = 0.0, 0
        for scenario in scenarios:
            simulation, expert = Simulation(scenario, Execution()), Expert()
            started = time.process_time()
            while simulation.outcome is None and len(simulation.states) <= steps:
                simulation.follow(expert.plan_from_state(simulation.state))
            for state in simulation.states[1:] if cameras else []:
                observe([CameraFrame(state, rig)], RENDERED)
            seconds += time.process_time() - started
            done += len(simulation.references)
        return done / seconds

    return rate


def highway(vehicles: int, steps: int) -> Callable[[], float]:
    config = {"vehicles_count": vehicles, "simulation_frequency": 10, "policy_frequency": 10}
    env = gymnasium.make("highway-v0", config=config)
    idle = env.unwrapped.action_type.actions_indexes["IDLE"]

    def rate() -> float:
        seconds, over = 0.0, True
        for step in range(steps):
            if over:
                env.reset(seed=step)
            started = time.process_time()
            over = any(env.step(idle)[2:4])
            seconds += time.process_time() - started
        return steps / seconds

    return rate


def measure(runs: dict[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    rates = [{name: run() for name, run in runs.items()} for _ in range(1 + rounds)]
    return {name: median(row[name] for row in rates[1:]) for name in runs}  # the first warms up


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=150, help="of each run")
    options = parser.parse_args()
    rounds, steps = options.rounds, options.steps

    rates = measure(
        {
            "highway-env": highway(30, steps),
            "drivepolicy": ours(3, 30, steps),
            "drivepolicy, six 48x96 cameras": ours(3, 30, steps, cameras=True),
        },
        rounds,
    )
    print("30 vehicles")
    for name, rate in rates.items():
        print(f"  {name:32}{rate:7.0f} steps/s {rate / rates['highway-env']:6.1f}x")

    by_traffic = {f"{count} vehicles": ours(6, count, steps) for count in (30, 100, 300)}
    by_map = {f"{n}x{n} junctions": ours(n, 30, steps, cameras=True) for n in (3, 6, 12)}
    for title, runs in (
        ("6x6 junctions, no cameras", by_traffic),
        ("30 vehicles, cameras", by_map),
    ):
        rates = measure(runs, rounds)
        print(title)
        for name, rate in rates.items():
            print(f"  {name:32}{1e6 / rate:7.0f} us/step {next(iter(rates.values())) / rate:6.2f}x")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
