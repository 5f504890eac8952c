"""A roundabout, and a slip road that joins a main road."""

from dataclasses import replace

import numpy as np
import shapely

from drivepolicy.geometry.polyline import Polyline
from drivepolicy.geometry.poses import direction
from drivepolicy.sim.town.builder import Town, TownBuilder
from drivepolicy.sim.town.furniture import with_signs
from drivepolicy.sim.town.streets import Section, Street, joining_curve, winding_axis
from drivepolicy.world.roadmap import Lane, Marking, Paint, Sign

_ARM = 130.0  # m
_RING_WIDTH = 5.5  # m
_MOUTH = 11.0  # m from the ring's middle line to where an arm begins
_ENTRY_ARC = 10.5  # m along the ring from an arm's axis to where its lanes join and leave


def roundabout(rng: np.random.Generator, section: Section) -> Town:
    """Three or four arms of one lane each way. Its ways are those out and in, arm by arm."""
    count, radius, turning = int(rng.integers(3, 5)), rng.uniform(16.0, 24.0), -section.kerb_side
    shares = np.arange(count) / count + rng.uniform(-0.012, 0.012, count) + rng.random()
    bearings, spread = turning * 2 * np.pi * shares, turning * _ENTRY_ARC / radius
    builder = TownBuilder()
    for bearing in bearings:
        mouth = np.append((radius + _MOUTH) * direction(bearing), bearing)
        builder.add_street(Street(winding_axis(rng, mouth, _ARM, min_radius=300.0), section))

    def arc(start: float, end: float) -> Polyline:
        angles = start + turning * np.linspace(0.0, (turning * (end - start)) % (2 * np.pi), 24)
        return Polyline(radius * direction(angles))

    def on_ring(angle: float) -> np.ndarray:
        return np.append(radius * direction(angle), angle + turning * np.pi / 2)

    def add(centre: Polyline, *successors: int, in_junction: bool = True) -> None:
        lanes.append(Lane(centre, section.lane_width, successors, section.speed_limit, in_junction))

    lanes, first = builder.lanes, len(builder.lanes)
    for arm, bearing in enumerate(bearings):
        # Each arm adds four lanes: off the ring, past the arm, onto the ring, and on to the next.
        way_out, way_in = 2 * arm, 2 * arm + 1
        onto, onward, following = len(lanes) + 2, len(lanes) + 3, first + 4 * ((arm + 1) % count)
        leaves, joins = bearing - spread, bearing + spread
        entry, exit_ = lanes[way_in].centre, lanes[way_out].centre
        lanes[way_in] = replace(lanes[way_in], successors=(onto,))
        add(joining_curve(on_ring(leaves), exit_.pose_at(0.0), 1.0), way_out)
        add(arc(leaves, joins), onward)
        add(joining_curve(entry.pose_at(entry.length), on_ring(joins), 1.0), onward)
        between = arc(joins, bearings[(arm + 1) % count] - spread)
        add(between, following, following + 1, in_junction=False)
    paved = shapely.union_all([_surface(x.centre, _RING_WIDTH, "round") for x in lanes[first:]])
    builder.road.append(paved)
    if section.pavement:
        builder.walkways.append(shapely.Polygon(paved.exterior).boundary.buffer(section.pavement))
    town = builder.build()
    entries = range(first + 2, len(lanes), 4)
    return replace(town, road_map=with_signs(town.road_map, entries, Sign.GIVE_WAY))


def slip_road(rng: np.random.Generator, section: Section, before: float, after: float) -> Town:
    """It runs beside the first way's outer lane, and ends in it `before` metres along.

    The map's last two lanes are the slip road, and the outer lane from there on.
    """
    start = np.array([0.0, 0.0, rng.uniform(-np.pi, np.pi)])
    builder = TownBuilder()
    street = Street(winding_axis(rng, start, before + after, min_radius=700.0), section)
    outer = builder.add_street(street)[0].lanes[0]
    whole, beside, taper = builder.lanes[outer], rng.uniform(60.0, 110.0), rng.uniform(35.0, 50.0)
    to_go = np.arange(beside + taper + 90.0, -1.0, -2.0).clip(min=0.0)
    closing = np.sin(np.pi / 2 * np.minimum(to_go / taper, 1.0)) ** 2
    apart = whole.width * closing + 0.002 * np.maximum(to_go - beside - taper, 0.0) ** 2
    ramp = Polyline(whole.centre.point_at(before - to_go, section.kerb_side * apart))

    def part(start: float, end: float) -> Polyline:
        return Polyline(whole.centre.point_at(whole.centre.sample(start, end, 2.0)))

    onward = (len(builder.lanes) + 1,)
    builder.lanes[outer] = replace(whole, centre=part(0.0, before), successors=onward)
    builder.lanes.append(replace(whole, centre=ramp, successors=onward))
    builder.lanes.append(replace(whole, centre=part(before, whole.centre.length)))
    builder.road.append(_surface(ramp, whole.width + 1.0, "flat"))
    edge = ramp.shifted(section.kerb_side * whole.width / 2)
    builder.markings.append(Marking(edge, Paint.WHITE_SOLID))
    return builder.build()


def _surface(centre: Polyline, width: float, ends: str) -> shapely.Polygon:
    return shapely.LineString(centre.points).buffer(width / 2, quad_segs=4, cap_style=ends)
