"""Seeded towns: one winding road, or a warped grid of junctions."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from drivepolicy.geometry.poses import rotate
from drivepolicy.sim.town.builder import Town, TownBuilder, Way
from drivepolicy.sim.town.junctions import Arm, Junction
from drivepolicy.sim.town.streets import (
    LEFT,
    RIGHT,
    Section,
    Street,
    joining_curve,
    random_section,
    winding_axis,
)

Node = tuple[int, int]

_BLOCK = 130.0  # m between junctions
_OUTSKIRTS = 150.0  # m of street beyond the outer junctions
_SKEW, _KINK = np.radians([30.0, 7.0])  # of one street against the other, and of each arm
_COMPASS = ((1, 0), (0, 1), (-1, 0), (0, -1))


def random_kerb_side(rng: np.random.Generator) -> int:
    return LEFT if rng.random() < 0.5 else RIGHT


def open_road(
    rng: np.random.Generator,
    section: Section,
    length: float,
    min_radius: float,
    crossings: Sequence[float] = (),
) -> Town:
    """`min_radius` is that of the inner kerb. The first way starts at the origin."""
    start = np.array([0.0, 0.0, rng.uniform(-np.pi, np.pi)])
    street = Street(winding_axis(rng, start, length, min_radius + section.half_width), section)
    builder = TownBuilder(crossings=[street.crossing(station) for station in crossings])
    builder.add_street(street)
    return builder.build()


def grid_town(rng: np.random.Generator, columns: int, rows: int, signalled: float) -> Town:
    """T and four-way junctions, of which the share `signalled` has lights."""
    junctions, exits = _lay_out(rng, columns, rows)
    builder, green_time = TownBuilder(), rng.uniform(8.0, 12.0)
    ways: dict[tuple[Node, int], tuple[Way, Way]] = {}
    for node, junction in junctions.items():
        for bearing, arm in zip(exits[node], junction.arms, strict=True):
            if (node, bearing) in ways:
                continue
            mouth, (other, back) = junction.mouth(arm), _across(node, bearing)
            if other in junctions:
                far = junctions[other].mouth(junctions[other].arms[exits[other].index(back)])
                axis = joining_curve(mouth, far + np.array([0.0, 0.0, np.pi]))
            else:
                axis = winding_axis(rng, mouth, _OUTSKIRTS, min_radius=200.0)
            ways[node, bearing] = builder.add_street(Street(axis, arm.section))
            ways[other, back] = ways[node, bearing][::-1]

        builder.add_junction(junction, [ways[node, bearing] for bearing in exits[node]])
        has_lights, has_crossings = rng.random(2) < (signalled, 0.6)
        phase = rng.random()
        for bearing in exits[node]:
            way_out, way_in = ways[node, bearing]
            if has_crossings and rng.random() < 0.8:
                builder.crossings.append(way_out.street.crossing(-2.5))
            if has_lights or rng.random() < 0.4:
                builder.add_stop_line(way_in)
            if has_lights:
                builder.add_light(way_in, phase + bearing % 2 / 2)
    return builder.build(green_time)


def _across(node: Node, bearing: int) -> tuple[Node, int]:
    """The next node that way, and the bearing back from it."""
    return (node[0] + _COMPASS[bearing][0], node[1] + _COMPASS[bearing][1]), (bearing + 2) % 4


def _lay_out(
    rng: np.random.Generator, columns: int, rows: int
) -> tuple[dict[Node, Junction], dict[Node, list[int]]]:
    """Each node's junction, and the bearings of its arms."""
    kerb_side, turn = random_kerb_side(rng), rng.uniform(-np.pi, np.pi)
    sections = [[random_section(rng, kerb_side) for _ in range(n)] for n in (rows, columns)]
    exits = {node: [0, 1, 2, 3] for node in product(range(columns), range(rows))}
    for node, bearings in exits.items():
        other, back = _across(node, closed := int(rng.integers(4)))
        beyond = exits.get(other, [0, 1, 2, 3])
        if len(bearings) == len(beyond) == 4 and rng.random() < 0.4:
            bearings.remove(closed)
            beyond.remove(back)
    junctions = {}
    for node, bearings in exits.items():
        skew = rng.uniform(-_SKEW, _SKEW) * np.array([0.5, -0.5, 0.5, -0.5])
        arms = [
            Arm(
                turn + bearing * np.pi / 2 + skew[bearing] + rng.uniform(-_KINK, _KINK),
                sections[bearing % 2][node[1 - bearing % 2]],
            )
            for bearing in bearings
        ]
        centre = rotate(_BLOCK * (np.array(node) + rng.uniform(-0.08, 0.08, 2)), turn)
        junctions[node] = Junction(centre, arms, corner_radius=rng.uniform(2.0, 10.0))
    return junctions, exits
