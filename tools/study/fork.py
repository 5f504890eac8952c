"""Which way plans go, at the moment to choose a way round an obstacle."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
import shapely

from drivepolicy.control.bicycle import STEP
from drivepolicy.control.execution import Execution
from drivepolicy.geometry.boxes import corners
from drivepolicy.geometry.poses import to_world
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.sim.loop import Simulation
from drivepolicy.sim.suite import Generated, Pool
from drivepolicy.world.scene import WorldState
from drivepolicy.world.trajectory import Trajectory
from drivepolicy.world.vehicle import DEFAULT_VEHICLE
from tools.lane_follower import LaneFollower

WAYS = ("left", "right", "obstacle", "off-road")

_STEERING = 0.75  # m aside within a second


@dataclass(frozen=True)
class Fork:
    simulation: Simulation  # stopped at that moment
    obstacle: np.ndarray  # its rectangle

    def way(self, plan: Trajectory) -> str:
        """A plan that ends short of the obstacle, but in line with it, counts as hitting it."""
        state, path = self.simulation.state, self.simulation.scenario.route.path
        cars = state.vehicle.footprint(
            to_world(plan.at(np.arange(0, plan.times[-1], 0.05)), state.pose)
        )
        outline = shapely.Polygon(corners(self.obstacle))
        if shapely.intersects(shapely.polygons(corners(cars)), outline).any():
            return "obstacle"
        nearest = cars[np.linalg.norm(cars[:, :2] - self.obstacle[:2], axis=1).argmin()]
        beside = path.project(nearest)[1] - path.project(self.obstacle)[1]
        if abs(beside) < (DEFAULT_VEHICLE.width + self.obstacle[4]) / 2:
            return "obstacle"
        if not state.road_map.on_road(nearest[None, :2], margin=0.0).all():
            return "off-road"
        return "left" if beside > 0 else "right"


def forks(pool: Pool) -> Iterator[Fork]:
    """The car keeps to the middle of its lane until the expert would begin to steer.

    So nothing about it tells of a side, and the expert's own plans reach past the obstacle.
    """
    expert, blind = Expert(), LaneFollower()
    for seed in count():
        simulation = Simulation(Generated("fork", seed, pool).scenario(), Execution(period=STEP))
        while simulation.outcome is None:
            state = simulation.state
            wanted, straight_on = expert.plan_from_state(state), blind.plan_from_state(state)
            if abs(wanted.at(1.0)[1] - straight_on.at(1.0)[1]) > _STEERING:
                yield Fork(simulation, _in_the_lane(state))
                break
            simulation.follow(straight_on)


def _in_the_lane(state: WorldState) -> np.ndarray:
    stations, offsets = state.route.path.project_all(state.boxes.rectangles)
    [index] = np.flatnonzero((stations > state.station) & (np.abs(offsets) < 0.5))
    return state.boxes.rectangles[index]
