"""What the report needs of a scored episode beyond its figures. Only runs with a report keep it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from drivepolicy.metrics.collisions import Collision, times_to_collision
from drivepolicy.sim.loop import Simulation
from drivepolicy.sim.rollout import Episode
from drivepolicy.world.boxes import Kind
from drivepolicy.world.trajectory import Trajectory

POINT_SPACING = 0.5  # s between the points by which a plan is shown
TTC_HORIZON = 5.0  # s


@dataclass(frozen=True, eq=False)
class Trace:
    speed: np.ndarray  # [state], m/s
    steering_angle: np.ndarray  # [state], rad to the left
    time_to_collision: np.ndarray  # [state], s; infinite beyond `TTC_HORIZON`
    collisions: list[Collision]
    candidates: list[np.ndarray]  # for each plan, [candidate, point, 2] at its `point_times`
    checksum: float

    @staticmethod
    def from_json(entry: dict[str, Any]) -> "Trace":
        return Trace(
            np.array(entry["speed"]),
            np.array(entry["steering_angle"]),
            np.array(entry["time_to_collision"]),
            [Collision(**{**hit, "kind": Kind(hit["kind"])}) for hit in entry["collisions"]],
            [np.array(each) for each in entry["candidates"]],
            entry["checksum"],
        )

    def matches(self, replayed: Simulation) -> bool:
        """A scenario of the user's own may not repeat. Another machine may round differently."""
        return math.isclose(self.checksum, _checksum(replayed), rel_tol=1e-12, abs_tol=1e-3)


def trace_of(episode: Episode) -> Trace:
    simulation = episode.simulation
    return Trace(
        speed=np.array([state.speed for state in simulation.states]),
        steering_angle=np.array(simulation.steering_angles),
        time_to_collision=times_to_collision(simulation.states, simulation.collisions, TTC_HORIZON),
        collisions=simulation.collisions,
        candidates=[
            np.array([points_of(each, point_times(plan)) for each in candidates])
            for plan, candidates in zip(episode.plans, episode.candidates, strict=True)
        ],
        checksum=_checksum(simulation),
    )


def point_times(plan: Trajectory) -> np.ndarray:
    """From zero to the plan's end. At even times, the spacing of points shows the speed."""
    return np.append(np.arange(0.0, plan.times[-1] - 1e-6, POINT_SPACING), plan.times[-1])


def points_of(plan: Trajectory, times: np.ndarray) -> np.ndarray:
    """[point, 2] in the ego frame, to the millimetre, and never beyond the plan's end."""
    return plan.at(times.clip(max=plan.times[-1]))[:, :2].round(3)


def _checksum(simulation: Simulation) -> float:
    parts = ((x.pose, x.boxes.rectangles, x.signals) for x in simulation.states)
    return math.fsum(float(array.sum()) for arrays in parts for array in arrays)
