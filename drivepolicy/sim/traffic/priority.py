"""Which junction lanes cannot be used together, and which of two gives way."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import shapely

from drivepolicy.geometry.poses import wrap_angle
from drivepolicy.world.roadmap import TURN, Lane, RoadMap

CLEARANCE = 2.7  # m between centre lines
_TURNING_CLEARANCE = 3.6  # m: a turning vehicle's nose swings wide


@dataclass(frozen=True, eq=False)
class Conflicts:
    """The rows from `starts[lane]` up to `starts[lane + 1]` belong to `lane`."""

    starts: np.ndarray
    other: np.ndarray  # [row]: a lane that crosses or joins it
    gives_way: np.ndarray  # [row]: whether it must let traffic that is nearing `other` go first

    def of(self, lane: int) -> list[int]:
        return list(self.other[self.starts[lane] : self.starts[lane + 1]].tolist())


_conflicts: WeakKeyDictionary[RoadMap, Conflicts] = WeakKeyDictionary()


def conflicts_of(road_map: RoadMap | None) -> Conflicts:
    if road_map is None:
        return _find(())
    if road_map not in _conflicts:
        _conflicts[road_map] = _find(road_map.lanes)
    return _conflicts[road_map]


def gives_way(lane: Lane, other: Lane) -> bool:
    """A sign decides. Then turning gives way to going straight, and a wide turn to a tight one.

    Else first come goes.
    """
    if bool(lane.sign) != bool(other.sign):
        return bool(lane.sign)
    return lane.turns and (not other.turns or other.centre.length < lane.centre.length)


def _find(lanes: tuple[Lane, ...]) -> Conflicts:
    inside = [i for i, lane in enumerate(lanes) if lane.in_junction]
    lines = np.array([shapely.LineString(lanes[i].centre.points) for i in inside], object)
    near = shapely.STRtree(lines).query(lines, "dwithin", _TURNING_CLEARANCE)
    pairs = sorted(
        (inside[a], inside[b])
        for a, b, distance in zip(*near, shapely.distance(*lines[near]), strict=True)
        if inside[b] not in lanes[inside[a]].successors
        and inside[a] not in lanes[inside[b]].successors
        and _in_conflict(lanes[inside[a]], lanes[inside[b]], distance)
    )
    first, other = np.array(pairs, int).reshape(-1, 2).T
    yielding = np.array([gives_way(lanes[a], lanes[b]) for a, b in pairs], bool)
    return Conflicts(np.searchsorted(first, np.arange(len(lanes) + 1)), other.copy(), yielding)


def _in_conflict(a: Lane, b: Lane, distance: float) -> bool:
    if np.linalg.norm(a.centre.points[0] - b.centre.points[0]) < 1.0:
        return False  # out of one lane: they simply follow each other
    abreast = abs(wrap_angle(a.centre.heading_at(0.0) - b.centre.heading_at(0.0))) < TURN
    return distance < CLEARANCE or (not abreast and (a.turns or b.turns))
