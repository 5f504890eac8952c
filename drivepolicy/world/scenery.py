"""What stands beside a map's roads. It hides things from the expert as from textured cameras.

Scenery is a table with a row for each piece: x and y of its centre, yaw, length, width, height,
its `Feature`, and a number from 0 to 1 that decides its looks. Its length runs along the road.
"""

from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import shapely

from drivepolicy.base.seeds import derive_rng
from drivepolicy.geometry.boxes import corners
from drivepolicy.geometry.polyline import Polyline
from drivepolicy.geometry.poses import direction
from drivepolicy.world.roadmap import RoadMap

HEIGHT, FEATURE, VARIANT = 5, 6, 7  # columns

_PLOT = 11.0  # m along the road
_PLOTS_ALIKE = 4  # neighbours that share a building line, and a wall or hedge
_PAVEMENT_STEPS = np.arange(0.25, 7.0, 0.5)  # m from the kerb, in search of the pavement's far side
_OPEN_CORNER = 20.0  # m around a junction, so that drivers see each other and the lights
_MOTORWAY, _MOTORWAY_VERGE = 20.0, 20.0  # m/s, and m that buildings keep back from such a road


class Feature(IntEnum):
    """One cannot see through the first three."""

    BUILDING = 0
    WALL = 1
    HEDGE = 2
    FENCE = 3
    TREE = 4
    POLE = 5


class _Neighbourhood(NamedTuple):
    buildings: float  # the share of plots that have one
    setback: float  # m behind the pavement, at most
    height: float  # m, at most
    boundaries: float  # the share of plots with a wall, hedge or fence
    trees: float
    poles: float


_NEIGHBOURHOODS = (
    _Neighbourhood(0.0, 0.0, 0.0, 0.0, 0.0, 0.0),  # as bare as many simulators are
    _Neighbourhood(0.04, 40.0, 7.0, 0.35, 0.3, 0.1),  # country
    _Neighbourhood(0.0, 0.0, 0.0, 0.3, 0.95, 0.05),  # woods
    _Neighbourhood(0.6, 12.0, 9.0, 0.7, 0.45, 0.35),  # suburb
    _Neighbourhood(0.85, 4.0, 13.0, 0.35, 0.25, 0.45),  # town
    _Neighbourhood(0.97, 0.8, 24.0, 0.0, 0.1, 0.5),  # city
)
_HOW_COMMON = (0.07, 0.15, 0.1, 0.25, 0.25, 0.18)
NO_SCENERY = np.empty((0, 8))
_sceneries: WeakKeyDictionary[RoadMap, np.ndarray] = WeakKeyDictionary()


def scenery_of(road_map: RoadMap | None) -> np.ndarray:
    """The map's own, or else one that follows from its roads and is the same every time."""
    if road_map is None or road_map.drivable.is_empty:
        return NO_SCENERY
    if road_map.scenery is not None:
        return road_map.scenery
    if road_map not in _sceneries:
        rng = derive_rng("scenery", *np.rint(road_map.drivable.bounds).astype(int).tolist())
        _sceneries[road_map] = _out_of_the_way(road_map, _along_the_roads(road_map, rng))
    return _sceneries[road_map]


def with_own_scenery(road_map: RoadMap) -> RoadMap:
    """For storing: its scenery then stays where it is, in any later release."""
    return replace(road_map, scenery=scenery_of(road_map), clearings=np.empty((0, 3)))


def _verge(road_map: RoadMap) -> float:
    """The metres that buildings keep back because most lanes are a motorway's."""
    fast = sum(lane.speed_limit > _MOTORWAY for lane in road_map.lanes)
    return _MOTORWAY_VERGE * (fast > len(road_map.lanes) / 2)


def _along_the_roads(road_map: RoadMap, rng: np.random.Generator) -> np.ndarray:
    kind = _NEIGHBOURHOODS[rng.choice(len(_HOW_COMMON), p=_HOW_COMMON)]
    kerbs = kerb_poses(road_map.drivable, _PLOT)
    outwards, count = direction(kerbs[:, 2] + np.pi / 2), len(kerbs)
    probes = kerbs[:, None, :2] + _PAVEMENT_STEPS[:, None] * outwards[:, None]
    shapely.prepare(road_map.walkways)
    paved = shapely.contains_xy(road_map.walkways, probes[..., 0], probes[..., 1])
    pavement = (paved * (_PAVEMENT_STEPS + 0.25)).max(axis=1, initial=0.6)

    def each(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, count)

    def alike(low: float, high: float) -> np.ndarray:
        return each(low, high)[np.arange(count) // _PLOTS_ALIKE]

    def pieces(chosen: np.ndarray, beyond: np.ndarray, *columns: np.ndarray | float) -> np.ndarray:
        """`beyond` is from the kerb to the centre, and `columns` are those from the length on."""
        rows = np.empty((count, 8))
        rows[:, :2], rows[:, 2] = kerbs[:, :2] + beyond[:, None] * outwards, kerbs[:, 2]
        for i, column in enumerate(columns):
            rows[:, 3 + i] = column
        return rows[chosen]

    def buildings() -> np.ndarray:
        depth, height = each(7.0, 13.0), 3.0 + (kind.height - 3.0) * alike(0.4, 1) * each(0.6, 1)
        line = pavement + 0.3 + kind.setback * alike(0.2, 1.0) + _verge(road_map)
        length = _PLOT * (each(0.65, 0.95) if kind.setback > 5 else 1.0)
        chosen, shape = each(0, 1) < kind.buildings, (length, depth, height, Feature.BUILDING)
        return pieces(chosen, line + depth / 2, *shape, each(0, 1))

    def boundaries() -> np.ndarray:
        feature = np.floor(alike(Feature.WALL, Feature.FENCE + 1))
        depth = np.where(feature == Feature.HEDGE, 1.1, 0.25)
        chosen = (alike(0, 1) < kind.boundaries) & (each(0, 1) < 0.9)
        shape = _PLOT, depth, alike(0.8, 2.2), feature
        return pieces(chosen, pavement + alike(0.3, 1.2) + depth / 2, *shape, alike(0, 1))

    def trees(nearest: float, furthest: float) -> np.ndarray:
        crown, chosen = each(3.0, 8.0), each(0, 1) < kind.trees * alike(0.4, 1.6)
        shape = crown, crown, 3.0 + crown * each(0.8, 1.4), Feature.TREE
        return pieces(chosen, pavement + each(nearest, furthest), *shape, alike(0, 1))

    def poles() -> np.ndarray:
        shape = 0.16, 0.16, each(2.6, 8.5), Feature.POLE
        return pieces(each(0, 1) < kind.poles, each(0.45, 0.6), *shape, each(0, 1))

    return np.vstack([buildings(), boundaries(), trees(0.5, 5.0), trees(6.0, 40.0), poles()])


def kerb_poses(drivable: shapely.Geometry, spacing: float) -> np.ndarray:
    """[piece, 3]: the middles of straight pieces of the road's edge, with the road on the right."""
    poses = [np.empty((0, 3))]
    for ring in shapely.get_rings(shapely.get_parts(shapely.normalize(drivable))):
        if ring.length > 2 * spacing:
            kerb = Polyline(shapely.get_coordinates(ring))
            ends = kerb.point_at(np.arange(0.0, kerb.length, spacing))
            chords, middles = np.diff(ends, axis=0), (ends[1:] + ends[:-1]) / 2
            poses.append(np.column_stack([middles, np.arctan2(chords[:, 1], chords[:, 0])]))
    return np.vstack(poses)


def _out_of_the_way(road_map: RoadMap, pieces: np.ndarray) -> np.ndarray:
    features, footprints = pieces[:, FEATURE], pieces[:, :5].copy()
    footprints[features == Feature.TREE, 3:] = 1.2  # the crown may hang over a road
    footprints[:, 3:] += 0.4
    footprints[features == Feature.BUILDING, 4] += 1.5 * _verge(road_map)  # from both carriageways
    outlines = shapely.polygons(corners(footprints))
    shapely.prepare(road_map.drivable)
    clashes = shapely.intersects(road_map.drivable, outlines)
    clashes |= (features != Feature.POLE) & shapely.intersects(road_map.walkways, outlines)
    # With a road behind it too, it would stand between two carriageways.
    behind = pieces[:, :2] + 5.0 * direction(pieces[:, 2] + np.pi / 2)
    clashes |= (features <= Feature.HEDGE) & shapely.contains_xy(road_map.drivable, *behind.T)

    junctions = [x.centre.points for x in road_map.lanes if x.in_junction]
    clearings = [(*points[len(points) // 2], _OPEN_CORNER) for points in junctions]
    x, y, radii = np.vstack([np.reshape(clearings, (-1, 3)), road_map.clearings]).T
    within = shapely.STRtree(outlines).query(shapely.points(x, y), "dwithin", radii)[1]
    clashes[within[features[within] != Feature.POLE]] = True
    return pieces[~clashes]
