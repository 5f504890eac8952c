"""The expert as a planner: a path, then a speed along it."""

from dataclasses import replace

import numpy as np

from drivepolicy.base.seeds import derive_rng
from drivepolicy.control.bicycle import STEP
from drivepolicy.geometry.poses import interpolate_poses, to_local, wrap_angle
from drivepolicy.sim.expert.caution import cautious_limits
from drivepolicy.sim.expert.pacing import pace
from drivepolicy.sim.expert.sight import look
from drivepolicy.sim.expert.steering import choose_line, settling_length, trace
from drivepolicy.sim.expert.yielding import stop_station
from drivepolicy.sim.speeds import curve_speeds
from drivepolicy.world.observation import limit_or_default
from drivepolicy.world.planner import PrivilegedPlanner
from drivepolicy.world.route import route_through
from drivepolicy.world.scene import WorldState
from drivepolicy.world.trajectory import WAYPOINT_TIMES, Trajectory

_SHORTEST_PATH, _PATH_TIME = 100.0, 6.0  # m; s
_WAYPOINT_STEPS = np.rint(WAYPOINT_TIMES / STEP).astype(int)
_MAX_ANGLE = 1.2  # rad from the route: beyond it, offsets along the route stop making sense


class Expert(PrivilegedPlanner):
    """Knows the map and the route, but of the traffic only what is in sight, and never its plans.

    Its one memory is the side on which it passes an obstacle that leaves a choice.
    """

    def __init__(self, favourite_side: int = 1) -> None:
        self._favourite_side = favourite_side

    def reset(self, seed: int) -> None:
        self._favourite_side = int(derive_rng("side", seed).choice([-1, 1]))

    def plan_from_state(self, state: WorldState) -> Trajectory:
        if state.scale == 1:
            return self._plan(state)
        plan = self._plan(_at_full_size(state))
        return Trajectory(plan.times, plan.poses * (state.scale, state.scale, 1.0))

    def _plan(self, state: WorldState) -> Trajectory:
        path, seen = state.route.path, look(state)
        station, offset = path.project(state.pose, state.station, reach=5.0)
        angle = float(
            np.clip(wrap_angle(state.pose[2] - path.heading_at(station)), -_MAX_ANGLE, _MAX_ANGLE)
        )
        limit = limit_or_default(state.speed_limit)

        line = choose_line(state, seen, offset, angle, limit, self._favourite_side)
        stations = station + np.arange(max(_SHORTEST_PATH, _PATH_TIME * state.speed))
        targets = np.where((stations >= line.start) & (stations < line.end), line.detour, line.base)
        length = settling_length(state.speed)
        offsets, angles = trace(stations, targets, offset, angle, state.speed, length)
        poses = path.pose_at(stations, offsets)
        limits = np.minimum(cautious_limits(state, seen, station, poses, offsets), limit)
        highest = curve_speeds(poses[:, 2] + angles / 2, limits)
        poses[:, 2] += angles

        stop = min(line.wait_at, stop_station(state, seen, highest))
        others = np.column_stack([seen.along, seen.across, seen.rates, seen.on_foot, seen.braking])
        steps = _WAYPOINT_STEPS[-1]
        size = state.vehicle.axle_to_front, state.vehicle.width
        covered = pace(station, offsets, angles, highest, state.speed, stop, others, steps, size)
        # Beside the route, a metre of station is not a metre of driving.
        lengths = np.append(0.0, np.cumsum(np.hypot(*np.diff(poses[:, :2], axis=0).T)))
        waypoints = interpolate_poses(lengths, poses, covered[_WAYPOINT_STEPS - 1])
        return Trajectory(WAYPOINT_TIMES, to_local(waypoints, state.pose))


def _at_full_size(state: WorldState) -> WorldState:
    """A model car's world, which has no map, enlarged to the size that the expert is made for."""
    factor, boxes = 1 / state.scale, state.boxes
    return replace(
        state,
        pose=state.pose * (factor, factor, 1.0),
        speed=state.speed * factor,
        station=state.station * factor,
        route=route_through(state.route.path.points * factor),
        vehicle=state.vehicle.scaled(factor),
        boxes=replace(
            boxes,
            rectangles=boxes.rectangles * (factor, factor, 1.0, factor, factor),
            heights=boxes.heights * factor,
            velocities=boxes.velocities * factor,
        ),
    )
