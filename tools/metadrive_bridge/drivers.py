"""Who is at the wheel: a planner through `Pilot`, or one of the baselines."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

import drivepolicy as dp
from drivepolicy.geometry.poses import to_local
from drivepolicy.sim.speeds import curve_speeds
from drivepolicy.world.camera_choice import training_rig
from drivepolicy.world.navigation import route_ahead
from drivepolicy.world.planner import needs_of
from drivepolicy.world.trajectory import WAYPOINT_TIMES
from tools.metadrive_bridge.conversions import VEHICLE
from tools.metadrive_bridge.world import SPEED_LIMIT, STEP, World

_REPLAN = 0.5  # s
_OVERSAMPLING = 2  # `Pilot` scales the images down again, which smooths their edges
_PULL_AWAY = 2.0  # m/s²


class Driver(Protocol):
    def reset(self, seed: int) -> None:
        """Comes after the world's own reset."""

    def act(self) -> ArrayLike:
        """Returns MetaDrive's action for this step."""


class PilotDriver:
    """It mounts the cameras that the planner was trained with, or those of them that are named."""

    def __init__(self, world: World, planner: dp.Planner, cameras: Sequence[str] = ()) -> None:
        needs = needs_of(planner)
        rig = training_rig(needs).fitted(_OVERSAMPLING * np.array(needs.image_size))
        rig = rig.select(cameras) if cameras and rig.names else rig
        self.pilot = dp.Pilot(planner, rig, VEHICLE, replan=_REPLAN, cameras=cameras)
        self._world, self._wants_route = world, "route" in needs.extras
        self._cameras = world.mount(rig) if rig.names else None
        self.images: dict[str, np.ndarray] = {}

    def reset(self, seed: int) -> None:
        self.pilot.reset(seed)

    def act(self) -> ArrayLike:
        world, images, extras = self._world, None, {}
        if self._cameras and world.time % _REPLAN == 0:  # no other image would be looked at
            images = self.images = self._cameras.capture(world.car)
        if self._wants_route:
            extras["route"] = route_ahead(world.route.path, world.station, world.pose[2], scale=1.0)
        control = self.pilot.step(
            world.time, images, world.pose, world.speed, world.command, SPEED_LIMIT, extras
        )
        return world.action_for(control)


class OwnDriver:
    """MetaDrive's IDM policy. It knows the lanes and the traffic, and uses none of the bridge."""

    def __init__(self, world: World) -> None:
        self._world = world

    def reset(self, seed: int) -> None:
        self._policy = self._world.own_driver(seed)

    def act(self) -> ArrayLike:
        return self._policy.act()


class LaneFollower:
    """A planner that is told the middle of the true lane, and sees no traffic."""

    needs = dp.Needs(cameras=())

    def __init__(self, world: World) -> None:
        self._world = world

    def reset(self, seed: int) -> None: ...

    def plan(self, observation: dp.Observation) -> dp.Trajectory:
        path, station = self._world.route.path, self._world.station
        metres = np.arange(60.0)  # further than a plan reaches
        limits = curve_speeds(path.heading_at(station + metres), observation.speed_limit)
        poses = path.pose_at(station + _distances(observation.speed, limits))
        return dp.Trajectory(WAYPOINT_TIMES, to_local(poses, self._world.pose))


class DriveStraight:
    """A planner that goes straight ahead at the speed limit."""

    needs = dp.Needs(cameras=())

    def reset(self, seed: int) -> None: ...

    def plan(self, observation: dp.Observation) -> dp.Trajectory:
        distances = _distances(observation.speed, np.array([observation.speed_limit]))
        return dp.Trajectory(WAYPOINT_TIMES, np.outer(distances, [1.0, 0.0, 0.0]))


def _distances(speed: float, limits: np.ndarray) -> np.ndarray:
    """Metres at each waypoint's time, under limits that are one metre apart."""
    times, distances = np.arange(0.0, WAYPOINT_TIMES[-1] + STEP / 2, STEP), [0.0]
    for _ in times[1:]:
        speed = min(speed + _PULL_AWAY * STEP, limits[min(int(distances[-1]), len(limits) - 1)])
        distances.append(distances[-1] + speed * STEP)
    return np.interp(WAYPOINT_TIMES, times, distances)


BASELINES: dict[str, Callable[[World], Driver]] = {
    "metadrive-idm": OwnDriver,
    "lane-follower": lambda world: PilotDriver(world, LaneFollower(world)),
    "straight": lambda world: PilotDriver(world, DriveStraight()),
}
