"""Collects streets and junctions into one map."""

from dataclasses import dataclass, field, replace

import numpy as np
import shapely

from drivepolicy.geometry.polyline import Polyline
from drivepolicy.geometry.poses import to_local, to_world
from drivepolicy.sim.town.junctions import Junction
from drivepolicy.sim.town.lights import LightPlan
from drivepolicy.sim.town.streets import Street, joining_curve
from drivepolicy.world.roadmap import Lane, Marking, Paint, RoadMap

_POLE_AHEAD, _POLE_ASIDE = 4.0, 1.3  # m past the stop line, where a waiting car still sees it
_TIGHTEST = 6.0  # m of radius


@dataclass(frozen=True, eq=False)
class Way:
    """One direction of a street."""

    street: Street  # its axis runs with the traffic
    lanes: range  # indices into the map's lanes, from the kerb inwards


@dataclass(frozen=True, eq=False)
class Town:
    road_map: RoadMap
    ways: tuple[Way, ...]
    lights: LightPlan


@dataclass
class TownBuilder:
    lanes: list[Lane] = field(default_factory=list)
    ways: list[Way] = field(default_factory=list)
    markings: list[Marking] = field(default_factory=list)
    road: list[shapely.Geometry] = field(default_factory=list)
    walkways: list[shapely.Geometry] = field(default_factory=list)
    crossings: list[shapely.Polygon] = field(default_factory=list)
    poles: list[np.ndarray] = field(default_factory=list)
    phases: list[float] = field(default_factory=list)

    def add_street(self, street: Street) -> tuple[Way, Way]:
        """Returns the way with the axis, and the way against it."""
        section = street.section
        for directed in (street, street.reversed()):
            first = len(self.lanes)
            self.lanes += [
                Lane(directed.lane_line(lane), section.lane_width, (), section.speed_limit, False)
                for lane in range(section.lanes)
            ]
            self.ways.append(Way(directed, range(first, len(self.lanes))))
        self.markings += street.markings()
        self.road += street.carriageways()
        if section.pavement:
            outer = section.half_width + section.pavement
            self.walkways.append(street.strip(outer, -outer))
        return self.ways[-2], self.ways[-1]

    def add_junction(
        self, junction: Junction, ways: list[tuple[Way, Way]], lateness: float = 0.0
    ) -> None:
        """`ways` holds, for each arm, the way out of the junction and the way in.

        With a `lateness` of one, lanes go straight on for as long as a car could still turn.
        """
        area = [junction.area()]
        for source, lane, target, target_lane in junction.movements():
            before, after = ways[source][1].lanes[lane], ways[target][0].lanes[target_lane]
            entry, exit_ = self.lanes[before], self.lanes[after]
            ends = entry.centre.pose_at(entry.centre.length), exit_.centre.pose_at(0.0)
            centre, limit = _turn(*ends, lateness), min(entry.speed_limit, exit_.speed_limit)
            self.lanes[before] = replace(entry, successors=(*entry.successors, len(self.lanes)))
            self.lanes.append(Lane(centre, entry.width, (after,), limit, True))
            # On the outside of a skewed T, the lanes swing wider than the kerbs would.
            area.append(shapely.LineString(centre.points).buffer(entry.width / 2, cap_style="flat"))
        # The outline alone, or slivers of grass would stay between a lane and the kerb.
        self.road.append(shapely.Polygon(shapely.union_all(area).exterior))
        if pavement := min(arm.section.pavement for arm in junction.arms):
            self.walkways.append(self.road[-1].buffer(pavement, 3))

    def add_stop_line(self, way: Way) -> None:
        axis, section = way.street.axis, way.street.section
        across = [section.offset(-0.5), section.offset(section.lanes - 0.5)]
        line = Polyline(axis.point_at([axis.length] * 2, across))
        self.markings.append(Marking(line, Paint.STOP_LINE))

    def add_light(self, way: Way, phase: float) -> None:
        axis, section = way.street.axis, way.street.section
        for lane in way.lanes:
            self.lanes[lane] = replace(self.lanes[lane], light=len(self.poles))
        aside = section.kerb_side * (section.half_width + _POLE_ASIDE)
        self.poles.append(to_world(np.array([_POLE_AHEAD, aside, 0.0]), axis.pose_at(axis.length)))
        self.phases.append(phase)

    def build(self, green_time: float = 8.0) -> Town:
        drivable = shapely.union_all(self.road)
        road_map = RoadMap(
            tuple(self.lanes),
            tuple(self.markings),
            drivable,
            shapely.union_all(self.walkways).difference(drivable),
            shapely.GeometryCollection(self.crossings),
            np.reshape(self.poles, (-1, 3)),
        )
        return Town(road_map, tuple(self.ways), LightPlan(np.array(self.phases), green_time))


def _turn(start: np.ndarray, end: np.ndarray, lateness: float) -> Polyline:
    x, y, angle = to_local(end, start)
    if not lateness or not 0.8 < abs(angle) < 2.4:
        return joining_curve(start, end, 1.0)
    legs = np.array([x - y / np.tan(angle), y / np.sin(angle)])  # to where the two lanes would meet
    spare = lateness * (legs - _TIGHTEST * np.tan(abs(angle) / 2)).clip(min=0.0)
    lead, trail = (np.array([metres, 0.0, 0.0]) for metres in spare * (legs.min() > 0))
    curve = joining_curve(to_world(lead, start), to_world(-trail, end), 1.0)
    whole = Polyline(np.vstack([start[:2], curve.points, end[:2]]))
    return Polyline(whole.point_at(whole.sample(0.0, whole.length)))
