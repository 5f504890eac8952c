"""The traffic of a recorded scene: replayed, or reacting along its own paths."""

import numpy as np

from drivepolicy.control.bicycle import STEP
from drivepolicy.geometry.poses import direction, pose_from_matrix
from drivepolicy.sim.traffic.actors import Actor, Body, Prop
from drivepolicy.sim.traffic.flow import Traffic
from drivepolicy.world.boxes import BoxLog, Kind
from drivepolicy.world.route import route_through
from drivepolicy.world.scene import Scene, WorldState

_MIN_TRAVEL = 5.0  # m: labels of parked vehicles wander by less
_POINT_SPACING = 1.0  # m
_CATCH_UP = 0.5  # m/s for each metre behind the log
_MAX_CATCH_UP = 2.0  # m/s
_HEADWAY = 0.6  # s: short, or IDM would open the gaps that the real drivers kept


class Replay:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self.boxes, self.signals = scene.boxes_at(0.0), scene.signals_at(0.0)

    def step(self, state: WorldState) -> None:
        time = state.time + STEP
        self.boxes, self.signals = self._scene.boxes_at(time), self._scene.signals_at(time)


class Reactive:
    """Moving vehicles keep to their logged path and timetable, but brake for what is in the way.

    All else is replayed.
    """

    def __init__(self, scene: Scene, log: BoxLog) -> None:
        self._scene = scene
        tracks = range(len(log.track_ids))
        moving = {track: found for track in tracks if (found := _as_actor(log, track))}
        self._timetables = [timetable for _, timetable in moving.values()]
        order = [*moving, *(track for track in tracks if track not in moving)]
        props = [Prop(_body(log, track), np.zeros(3)) for track in order[len(moving) :]]
        self._traffic = Traffic(None, scene.route, [actor for actor, _ in moving.values()], props)
        self._traffic.bodies["track"][:-1] = order
        self._row_of_track = np.argsort(order)
        self._follow_log(0.0)

    def step(self, state: WorldState) -> None:
        self._traffic.step(state)
        self._follow_log(state.time + STEP)

    def _follow_log(self, time: float) -> None:
        traffic, logged = self._traffic, self._scene.boxes_at(time)
        rows = self._row_of_track[logged.tracks]
        replayed = rows >= len(self._timetables)
        traffic.bodies["present"][:-1] = False
        traffic.bodies["present"][rows[replayed]] = True
        traffic.rows[rows[replayed], :7] = np.hstack([logged.rectangles, logged.velocities])[
            replayed
        ]
        for row in rows[~replayed]:
            (times, stations), driver = self._timetables[row], traffic.drivers[row]
            now, soon = np.interp([time, time + 0.5], times, stations)
            late = min(_CATCH_UP * (now - driver["station"]), _MAX_CATCH_UP)
            driver["desired"], driver["braking"] = max((soon - now) / 0.5 + late, 0.0), 4.0
            traffic.bodies["present"][row] = driver["station"] < driver["end"]
        self.boxes, self.signals = traffic.boxes, self._scene.signals_at(time)


def _body(log: BoxLog, track: int) -> Body:
    return Body(Kind(log.track_kinds[track]), *log.sizes[np.argmax(log.track == track)].tolist())


def _as_actor(log: BoxLog, track: int) -> tuple[Actor, tuple[np.ndarray, np.ndarray]] | None:
    """A vehicle that drives forwards, with its times and stations."""
    rows = np.flatnonzero(log.track == track)
    poses, times = pose_from_matrix(log.world_from_box[rows]), log.times[log.step[rows]]
    forwards = (np.diff(poses[:, :2], axis=0) * direction(poses[1:, 2])).sum(axis=1)
    if log.track_kinds[track] > Kind.CYCLIST or forwards.sum() < _MIN_TRAVEL:
        return None
    kept = [poses[0, :2]]
    for pose in poses:
        if (pose[:2] - kept[-1]) @ direction(pose[2]) > _POINT_SPACING:
            kept.append(pose[:2])
    route = route_through(np.array([*kept, poses[-1, :2] + 20.0 * direction(poses[-1, 2])]))
    stations = np.maximum.accumulate(route.path.follow(poses).clip(min=0.0))
    speeds = np.diff(stations) / np.diff(times)
    # One more second at the last speed, so that the end of the labels does not read as a stop.
    timetable = np.append(times, times[-1] + 1.0), np.append(stations, stations[-1] + speeds[-1])
    return Actor(_body(log, track), route, 0.0, speeds[0], speeds[0], headway=_HEADWAY), timetable
