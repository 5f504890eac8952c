"""An untidy district, as real maps have them: short blocks, odd angles, one-way streets, yards."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from drivepolicy.geometry.boxes import corners
from drivepolicy.geometry.poses import wrap_angle
from drivepolicy.sim.town.builder import Town, TownBuilder, Way
from drivepolicy.sim.town.junctions import Arm, Junction
from drivepolicy.sim.town.layouts import random_kerb_side
from drivepolicy.sim.town.streets import Section, Street, random_section, winding_axis
from drivepolicy.world.observation import DEFAULT_SPEED_LIMIT
from drivepolicy.world.roadmap import Paint, RoadMap

_LAST_STREET, _THROUGH_JUNCTION = 40.0, 10.0  # m at the least
_ATTEMPTS = 6  # to add a junction, before the one before it is taken back
_WIDEST_BEARING = 1.9  # rad from the first street, so that a long chain does not coil up
_YARD_SPACING = 60.0  # m of kerb for each yard or bay, on average


def district(rng: np.random.Generator, tight: bool = False, length: float = 120.0) -> Town:
    """A chain of junctions with side streets, for a route of `length` from the first way on.

    In a `tight` one, turns begin late, round kerbs and medians that reach into the junction.
    """
    first, *links = _chain(rng, length)
    builder = TownBuilder()
    entry = builder.add_street(first.onward)
    for link in links:
        assert link.junction is not None
        exits = [builder.add_street(street) for street in link.streets]
        arms, entry = [entry[::-1], *exits], exits[link.streets.index(link.onward)]
        builder.add_junction(link.junction, arms, rng.uniform(0.2, 1.0) if tight else 0.0)
        _furnish(rng, builder, link.junction, arms)
    for street in (street for link in (first, *links) for street in link.streets):
        builder.road += _yards(rng, street)
        if street.axis.length > 30.0 and rng.random() < 0.15:
            builder.crossings.append(street.crossing(rng.uniform(0.3, 0.7) * street.axis.length))
    town = builder.build(rng.uniform(8.0, 12.0))
    return replace(town, road_map=_narrowed(rng, town.road_map)) if tight else town


def _narrowed(rng: np.random.Generator, road_map: RoadMap) -> RoadMap:
    """The road's edge moves into each junction, as far as its lanes leave room."""
    centres = np.array([shapely.LineString(lane.centre.points) for lane in road_map.lanes])
    inner = centres[[lane.in_junction for lane in road_map.lanes]]
    junctions = shapely.get_parts(shapely.union_all(shapely.buffer(inner, 6.0, quad_segs=2)))
    taken = []
    for junction in junctions:
        edge = road_map.drivable.boundary.intersection(junction.buffer(2.0))
        reach = edge.buffer(rng.uniform(2.0, 9.0), quad_segs=3).intersection(junction)
        lanes = centres[shapely.dwithin(centres, junction, 3.0)]
        room = shapely.union_all(shapely.buffer(lanes, rng.uniform(1.6, 2.4), quad_segs=3))
        taken.append(reach.difference(room).buffer(-0.25).buffer(0.25, quad_segs=2))
    return replace(road_map, drivable=road_map.drivable.difference(shapely.union_all(taken)))


class _Link(NamedTuple):
    junction: Junction | None  # the chain begins with a street alone
    streets: list[Street]  # that lead out of it
    onward: Street  # the one of them that leads to the next link
    lanes: set[int]  # those of that street which a car can get to, since it never changes lanes
    areas: list[shapely.Polygon]


def _chain(rng: np.random.Generator, length: float) -> list[_Link]:
    """No two of its streets cross."""
    kerb_side, start = random_kerb_side(rng), np.array([0.0, 0.0, rng.uniform(-np.pi, np.pi)])
    street = _street(rng, start, _section(rng, kerb_side), rng.uniform(60.0, 90.0))
    links = [_Link(None, [street], street, set(range(street.section.lanes)), [_area(street)])]
    while (to_go := length - sum(x.onward.axis.length + _THROUGH_JUNCTION for x in links[1:])) > 0:
        taken = shapely.STRtree([area for link in links for area in link.areas])
        for _ in range(_ATTEMPTS):
            link = _link_after(rng, links[-1], to_go)
            bearing = wrap_angle(link.onward.axis.heading_at(link.onward.axis.length) - start[2])
            own = shapely.STRtree(link.areas).query(link.areas, "intersects")
            crosses = own.shape[1] > len(link.areas) or taken.query(link.areas, "intersects").size
            if link.lanes and not crosses and abs(bearing) < _WIDEST_BEARING:
                links.append(link)
                break
        else:
            links = links[: max(len(links) - 1, 1)]
    return links


def _link_after(rng: np.random.Generator, before: _Link, to_go: float) -> _Link:
    junction = _junction_after(rng, before.onward)
    onward, streets = int(rng.integers(1, len(junction.arms))), []
    for i, arm in enumerate(junction.arms[1:], 1):
        lengths = (8.0, 60.0) if i == onward and to_go > _LAST_STREET else (40.0, 110.0)
        streets.append(_street(rng, junction.mouth(arm), arm.section, rng.uniform(*lengths)))
    lanes = {
        lane_out
        for arm_in, lane_in, arm_out, lane_out in junction.movements()
        if arm_in == 0 and lane_in in before.lanes and arm_out == onward
    }
    return _Link(junction, streets, streets[onward - 1], lanes, list(map(_area, streets)))


def _area(street: Street) -> shapely.Polygon:
    return street.strip(street.section.half_width, -street.section.half_width)


def _section(rng: np.random.Generator, kerb_side: int) -> Section:
    section = random_section(rng, kerb_side)
    if rng.random() < 0.7:  # real maps give no limit, and then 50 km/h holds on any street
        section = replace(section, speed_limit=DEFAULT_SPEED_LIMIT, edge_paint=None)
    if section.lanes == 1 and rng.random() < 0.25:
        section = replace(section, centre_paint=None, median=0.0, shoulder=rng.uniform(0.1, 0.6))
    elif rng.random() < 0.1:
        section = replace(section, centre_paint=Paint.WHITE_SOLID, lanes=section.lanes + 1)
    return section.one_way() if rng.random() < 0.2 else section


def _street(rng: np.random.Generator, start: np.ndarray, section: Section, length: float) -> Street:
    radius = rng.choice([12.0, 40.0, 300.0], p=[0.15, 0.25, 0.6]) + section.half_width
    return Street(winding_axis(rng, start, length, radius), section)


def _junction_after(rng: np.random.Generator, street: Street) -> Junction:
    """Its first arm is the end of `street`. With two arms in all, it is a kink or a corner."""
    end, section = street.axis.pose_at(street.axis.length), street.section
    exits = ([0], [1], [-1], [0, 1], [0, -1], [1, -1], [0, 1, -1])[
        rng.choice(7, p=[0.1, 0.03, 0.03, 0.2, 0.2, 0.17, 0.27])
    ]
    arms = [Arm(end[2] + np.pi, section, open_out=not section.is_one_way)]
    for quarter in exits:
        own = section if quarter == 0 and rng.random() < 0.6 else _section(rng, section.kerb_side)
        heading = end[2] + quarter * np.pi / 2 + rng.triangular(-0.6, 0.0, 0.6)
        arms.append(Arm(heading, own, open_in=not own.is_one_way))
    junction = Junction(np.zeros(2), arms, corner_radius=rng.uniform(2.0, 10.0))
    return replace(junction, centre=end[:2] - junction.mouth(arms[0])[:2])


def _furnish(
    rng: np.random.Generator, builder: TownBuilder, junction: Junction, ways: list[tuple[Way, Way]]
) -> None:
    has_lights, has_crossings = rng.random(2) < (0.15 * (len(ways) > 2), 0.5)
    phase = rng.random()
    for arm, (way_out, way_in) in zip(junction.arms, ways, strict=True):
        if has_crossings and rng.random() < 0.7:
            builder.crossings.append(way_out.street.crossing(-2.5))
        if has_lights and arm.open_in:
            across = abs(np.sin(arm.heading - junction.arms[0].heading)) > 0.7
            builder.add_stop_line(way_in)
            builder.add_light(way_in, phase + across / 2)


def _yards(rng: np.random.Generator, street: Street) -> list[shapely.Polygon]:
    """Asphalt that leads nowhere: bays in the kerb, drives, and car parks at the end of drives."""
    rectangles, kerb = [], street.section.half_width - 0.5
    for _ in range(rng.poisson(2 * street.axis.length / _YARD_SPACING)):
        station, side = rng.uniform(0.0, street.axis.length), rng.choice([-1, 1])
        is_bay = rng.random() < 0.4
        least, most = np.array([[8, 1.5], [30, 4]] if is_bay else [[4, 4], [10, 15]])
        length, depth = rng.uniform(least, most, 2)
        parts = [(kerb, length, depth)]
        if not is_bay and rng.random() < 0.5:
            parts.append((kerb + depth - 0.1, *rng.uniform(12.0, 40.0, 2)))
        rectangles += [
            [*street.axis.pose_at(station, side * (near + depth / 2)), length, depth]
            for near, length, depth in parts
        ]
    return list(shapely.polygons(corners(np.reshape(rectangles, (-1, 5)))))
