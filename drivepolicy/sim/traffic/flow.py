"""Steps all traffic around the ego."""

import math
from collections.abc import Sequence

import numpy as np
from numba import njit

from drivepolicy.control.bicycle import STEP
from drivepolicy.sim.town.lights import LightPlan
from drivepolicy.sim.traffic.actors import Actor, Cue, Prop
from drivepolicy.sim.traffic.following import find_leaders, move, offset_at
from drivepolicy.sim.traffic.gates import give_way
from drivepolicy.sim.traffic.priority import conflicts_of
from drivepolicy.sim.traffic.state import BODY, LANE, pack
from drivepolicy.world.boxes import Boxes, Kind
from drivepolicy.world.roadmap import RoadMap, Signal
from drivepolicy.world.route import Route
from drivepolicy.world.scene import WorldState

_NEARING = (15.0, 5.0)  # m, plus s at its speed: from here on, those who give way wait for the ego
_ROOM_TO_ENTER, _OUT_OF_SIGHT = 15.0, 100.0  # m


class Traffic:
    def __init__(
        self,
        road_map: RoadMap | None,
        ego_route: Route,
        actors: Sequence[Actor],
        props: Sequence[Prop] = (),
        lights: LightPlan | None = None,
    ) -> None:
        self.drivers, self._paths, self._gates = pack(actors, road_map)
        self._lanes = np.zeros(0 if road_map is None else len(road_map.lanes), LANE)
        self._lanes["asked_at"] = self._lanes["neared_at"] = -math.inf
        conflicts = conflicts_of(road_map)
        self._conflicts = (conflicts.starts, conflicts.other, conflicts.gives_way)
        self._ego_gates = [] if road_map is None else ego_route.junctions(road_map)
        self._lights = lights or LightPlan()
        self.signals = self._lights.at(0.0)
        # Actor -> the time of its last cue, and the cues still to come.
        self._cues = {i: (0.0, actor.cues) for i, actor in enumerate(actors) if actor.cues}

        self.bodies = np.zeros(len(actors) + len(props) + 1, BODY)
        shapes = [actor.body for actor in actors] + [prop.body for prop in props]
        self.bodies[["kind", "length", "width", "height"]] = [
            *((body.kind, body.length, body.width, body.height) for body in shapes),
            (Kind.CAR, 0.0, 0.0, 0.0),  # the ego, which `step` puts in place
        ]
        self.bodies["track"], self.bodies["present"] = np.arange(len(self.bodies)), True
        for body, prop in zip(self.bodies[len(actors) : -1], props, strict=True):
            body["x"], body["y"], body["yaw"] = prop.pose
        self.drivers["gap"] = math.inf
        move(self.drivers, self.bodies, self._paths, 0.0)
        # Those who are yet to enter, with the ego's station at which they do. The next is last.
        later = [(x.enters_at, i) for i, x in enumerate(actors) if x.enters_at > -math.inf]
        self._to_enter = sorted(later, reverse=True)
        self.bodies["present"][[i for _, i in later]] = False
        # The first eight fields of a body, as plain rows.
        self.rows: np.ndarray = np.ndarray(
            (len(self.bodies), 8), float, self.bodies, 0, (BODY.itemsize, 8)
        )

    @property
    def boxes(self) -> Boxes:
        return Boxes(*_present(self.bodies))

    def step(self, state: WorldState) -> None:
        """Advance by one step, reacting to the ego as it is in `state`."""
        (x, y, yaw), vehicle = state.pose.tolist(), state.vehicle
        cos, sin, ahead = math.cos(yaw), math.sin(yaw), vehicle.axle_to_centre
        self.rows[-1, :5] = x + ahead * cos, y + ahead * sin, yaw, vehicle.length, vehicle.width
        self.rows[-1, 5:7] = state.speed * cos, state.speed * sin
        while self._to_enter and self._to_enter[-1][0] <= state.station:
            self._enter(self._to_enter.pop()[1])
        self._follow_cues(state, (x + vehicle.axle_to_front * cos, y + vehicle.axle_to_front * sin))

        find_leaders(self.drivers, self.bodies, self._paths)
        held, nearing = self._ego_lanes(state)
        for lane in held:
            self._lanes["claims"][lane] += 1
        give_way(
            self.drivers,
            self.bodies,
            self._gates,
            self._lanes,
            self._conflicts,
            self.signals,
            nearing,
            state.time,
        )
        for lane in held:
            self._lanes["claims"][lane] -= 1
        move(self.drivers, self.bodies, self._paths, STEP)
        self.signals = self._lights.at(state.time + STEP)

    def _enter(self, actor: int) -> None:
        """Unless the ego would see it appear, or it would be too close to another that moves."""
        distances = np.hypot(*(self.rows[:, :2] - self.rows[actor, :2]).T)
        drivers = self.bodies[: len(self.drivers)]
        traffic = drivers["present"] & (drivers["kind"] != Kind.PEDESTRIAN)
        crowded = (distances[: len(drivers)][traffic] < _ROOM_TO_ENTER).any()
        self.bodies["present"][actor] = distances[-1] > _OUT_OF_SIGHT and not crowded

    def _ego_lanes(self, state: WorldState) -> tuple[list[int], int]:
        """The junction lanes that the ego is in, and the one that it is nearing, or -1."""
        held: list[int] = []
        front = state.station + state.vehicle.axle_to_front
        for start, end, lane, light in self._ego_gates:
            if front < start:
                near = start - front < _NEARING[0] + _NEARING[1] * state.speed
                may_go = light < 0 or self.signals[light] != Signal.RED
                return held, lane if near and may_go else -1
            if state.station < end:
                held.append(lane)
        return held, -1

    def _follow_cues(self, state: WorldState, ego_front: tuple[float, float]) -> None:
        for i, (since, (cue, *later)) in list(self._cues.items()):
            reach = cue.ego_within[0] + cue.ego_within[1] * state.speed
            if (
                state.time - since >= cue.after
                and self.drivers["station"][i] >= cue.past
                and math.dist(ego_front, self.rows[i, :2]) <= reach
            ):
                _apply(cue, self.drivers[i])
                if later:
                    self._cues[i] = (state.time, tuple(later))
                else:
                    del self._cues[i]


@njit(cache=True)
def _present(bodies: np.ndarray) -> tuple[np.ndarray, ...]:
    """The fields of `Boxes`, without the ego."""
    rows = [i for i in range(len(bodies) - 1) if bodies[i].present]
    count = len(rows)
    tracks, kinds, braking = (
        np.empty(count, np.int64),
        np.empty(count, np.int64),
        np.empty(count, np.bool_),
    )
    rectangles, heights, velocities = np.empty((count, 5)), np.empty(count), np.empty((count, 2))
    for i, row in enumerate(rows):
        body = bodies[row]
        tracks[i], kinds[i], braking[i], heights[i] = (
            body.track,
            body.kind,
            body.braking,
            body.height,
        )
        for column, value in enumerate((body.x, body.y, body.yaw, body.length, body.width)):
            rectangles[i, column] = value
        velocities[i, 0], velocities[i, 1] = body.vx, body.vy
    return tracks, kinds, rectangles, heights, velocities, braking


def _apply(cue: Cue, driver: np.void) -> None:
    if cue.speed is not None:
        driver["desired"], driver["braking"] = cue.speed, cue.braking
    if cue.offset is not None:
        driver["offset_from"] = offset_at(driver, driver["station"])
        driver["offset_to"] = cue.offset
        driver["shift_start"], driver["shift_length"] = driver["station"], cue.shift_length
