"""Traffic as the flat records that the compiled loops work on."""

from collections.abc import Sequence

import numpy as np

from drivepolicy.geometry.polyline import Polyline
from drivepolicy.sim.speeds import curve_speeds
from drivepolicy.sim.traffic.actors import Actor
from drivepolicy.world.boxes import Kind
from drivepolicy.world.roadmap import RoadMap, Sign

_ROOM_TO_WAIT = 15.0  # m


def _record(reals: str, wholes: str = "", flags: str = "") -> np.dtype:
    groups = ((reals, "f8"), (wholes, "i8"), (flags, "?"))
    return np.dtype([(name, kind) for names, kind in groups for name in names.split()], align=True)


# Whatever can be in the way: the actors first, then the props, then the ego.
BODY = _record("x y yaw length width vx vy height", "kind track", "present braking")
# `path` is the first of a driver's rows of path, which lie one metre apart. Its gates are the rows
# up to `last_gate`: it has left those before `released` and may enter those before `claimed`.
DRIVER = _record(
    "station end speed desired braking headway offset_from offset_to shift_start shift_length "
    "gap leader_speed waiting_since",
    "path released claimed last_gate leader stopped_at",
    "unlit",
)
# A gate is `joined` to the one before if there is no room to wait between: they are claimed as one.
GATE = _record("start end", "lane light sign", "joined")
# How many drivers may use a junction lane, and since when, as of when, one has been waiting to.
# It is `neared_at` the latest time at which a driver was about to enter it.
LANE = _record("waiting_since asked_at neared_at", "claims")


def pack(
    actors: Sequence[Actor], road_map: RoadMap | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Drivers, their paths [row, 4] of x, y, heading and highest speed, and their gates."""
    drivers, paths, rows = np.zeros(len(actors), DRIVER), [np.empty((0, 4))], 0
    gates: list[tuple] = []
    for driver, actor in zip(drivers, actors, strict=True):
        paths.append(_path_rows(actor.route.path, actor.body.kind))
        driver["path"], driver["end"] = rows, actor.route.path.length
        driver["station"], driver["desired"] = actor.station, actor.desired_speed
        driver["speed"] = min(actor.speed, paths[-1][int(actor.station), 3])
        driver["braking"], driver["headway"], driver["shift_length"] = 2.0, actor.headway, 1.0
        driver["offset_from"] = driver["offset_to"] = actor.offset
        driver["released"] = driver["claimed"] = len(gates)
        end = -np.inf
        for passage in actor.route.junctions(road_map) if road_map and actor.yields else []:
            sign = road_map.lanes[passage.lane].sign if road_map else Sign.NONE
            gates.append((*passage, sign, passage.start - end < _ROOM_TO_WAIT))
            end = passage.end
        driver["last_gate"], driver["waiting_since"] = len(gates), np.inf
        driver["stopped_at"], driver["unlit"] = -1, not actor.has_brake_lights
        rows += len(paths[-1])
    return drivers, np.vstack(paths), np.array(gates, GATE)


def _path_rows(path: Polyline, kind: Kind) -> np.ndarray:
    poses = path.pose_at(np.arange(int(path.length) + 4.0))
    on_foot = kind == Kind.PEDESTRIAN
    return np.column_stack(
        [poses, np.full(len(poses), 9.0) if on_foot else curve_speeds(poses[:, 2], 50.0)]
    )
