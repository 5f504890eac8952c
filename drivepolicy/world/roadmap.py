"""The static world: lanes, surfaces, paint and traffic lights, in world coordinates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np
import shapely

from drivepolicy.geometry.boxes import corners
from drivepolicy.geometry.polyline import Polyline
from drivepolicy.world.vehicle import Vehicle

TURN = float(np.radians(35.0))  # less than this counts as going straight
_ROAD_MARGIN = 0.3  # m that a corner of the car may stand off the road


class Paint(IntEnum):
    WHITE_DASHED = 0
    WHITE_SOLID = 1
    YELLOW_DASHED = 2
    YELLOW_SOLID = 3
    STOP_LINE = 4


class Signal(IntEnum):
    """What a traffic light shows."""

    UNKNOWN = 0
    GREEN = 1
    AMBER = 2
    RED = 3


class Sign(IntEnum):
    NONE = 0
    GIVE_WAY = 1
    STOP = 2


@dataclass(frozen=True, eq=False)
class Lane:
    centre: Polyline
    width: float
    successors: tuple[int, ...]  # indices into `RoadMap.lanes`
    speed_limit: float  # m/s; NaN where the map has none
    in_junction: bool
    light: int = -1  # index of the light whose stop line is this lane's end, if there is one
    sign: Sign = Sign.NONE  # that stands where this junction lane begins

    @cached_property
    def turn(self) -> float:
        """Radians to the left, from start to end."""
        return float(self.centre.heading_at(self.centre.length) - self.centre.heading_at(0.0))

    @property
    def turns(self) -> bool:
        return abs(self.turn) >= TURN


def predecessors_of(lanes: Sequence[Lane]) -> list[list[int]]:
    """For each lane, those that lead into it."""
    before: list[list[int]] = [[] for _ in lanes]
    for i, lane in enumerate(lanes):
        for successor in lane.successors:
            before[successor].append(i)
    return before


@dataclass(frozen=True, eq=False)
class Marking:
    line: Polyline
    paint: Paint


@dataclass(frozen=True, eq=False)
class RoadMap:
    """Lanes and surfaces, in the world. The surfaces are Shapely geometries.

    Attributes:
        lanes: Each has a `centre` polyline, a `width`, `successors` and a `speed_limit`.
        markings: The painted lines.
        drivable: Where a vehicle may be.
        walkways: The pavements.
        crossings: One polygon for each pedestrian crossing.
        lights: [light, 3]: the pose of each pole. Its yaw is that of the traffic that it governs.
        overpasses: Points at which one road passes over another. The world is flat, so generated
            routes keep away from them.
        signs: [sign, 4]: the pose of each pole, as for lights, and its `Sign`.
        scenery: What stands beside the roads. With None, it follows from them.
        clearings: [clearing, 3]: x, y and radius of circles that such scenery keeps out of.
    """

    lanes: tuple[Lane, ...]
    markings: tuple[Marking, ...]
    drivable: shapely.Geometry
    walkways: shapely.Geometry
    crossings: shapely.Geometry
    lights: np.ndarray
    overpasses: shapely.Geometry = field(default_factory=shapely.MultiPoint)
    signs: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    scenery: np.ndarray | None = None
    clearings: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))

    @cached_property
    def predecessors(self) -> list[list[int]]:
        return predecessors_of(self.lanes)

    @cached_property
    def lane_areas(self) -> shapely.STRtree:
        """The lanes' outlines, indexed like `lanes`."""
        centres = [shapely.LineString(lane.centre.points) for lane in self.lanes]
        widths = np.array([lane.width for lane in self.lanes])
        return shapely.STRtree(shapely.buffer(centres, widths / 2, cap_style="flat"))

    @cached_property
    def _prepared(self) -> shapely.Geometry:
        shapely.prepare(self.drivable)
        return self.drivable

    def straightest(self, lanes: Sequence[int]) -> int:
        return min(lanes, key=lambda lane: abs(self.lanes[lane].turn))

    def extend(
        self,
        lanes: Sequence[int],
        length: float,
        choose: Callable[[Sequence[int]], int] | None = None,
    ) -> list[int]:
        """Add successors, by default the straightest, up to `length` in all or to a dead end."""
        chain = list(lanes)
        covered = sum(self.lanes[lane].centre.length for lane in chain)
        while covered < length and (successors := self.lanes[chain[-1]].successors):
            chain.append((choose or self.straightest)(successors))
            covered += self.lanes[chain[-1]].centre.length
        return chain

    def contains_vehicle(self, poses: np.ndarray, vehicle: Vehicle) -> np.ndarray:
        """For each of poses [..., 3], whether no corner of the car is over 0.3 m off the road."""
        points = corners(vehicle.footprint(poses))
        return np.asarray(self.on_road(points, _ROAD_MARGIN).all(axis=-1))

    def on_road(self, points: np.ndarray, margin: float) -> np.ndarray:
        """Whether points [..., 2] lie within `margin` of the drivable area."""
        inside = shapely.contains_xy(self._prepared, points[..., 0], points[..., 1])
        if not inside.all():
            outside = shapely.points(points[~inside])
            inside[~inside] = shapely.dwithin(self.drivable, outside, margin)
        return np.asarray(inside)
