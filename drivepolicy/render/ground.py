"""A map's surfaces and paint as outlines, in tiles, so that only those in view cost time."""

from dataclasses import dataclass
from enum import IntEnum
from weakref import WeakKeyDictionary

import numpy as np
import shapely
from numba import njit

from drivepolicy.geometry.boxes import corners
from drivepolicy.world.roadmap import Marking, Paint, RoadMap

_TILE = 32.0  # m
_KERB_WIDTH = 0.25
_DASH, _DASH_PERIOD = 3.0, 7.0
_STRIPE, _STRIPE_PERIOD = 0.5, 1.0


class Layer(IntEnum):
    """In painting order."""

    WALKWAY = 0
    KERB = 1
    ROAD = 2
    WHITE = 3
    YELLOW = 4


@dataclass(frozen=True, eq=False)
class Ground:
    edges: np.ndarray  # [edge, 4]: x0, y0, x1, y1
    layers: np.ndarray  # [edge]
    tiles: np.ndarray  # [tile, 3]: x, y and radius of a circle around whole outlines
    spans: np.ndarray  # [tile, 2]: the tile's rows of `edges`
    columns: np.ndarray  # [tile]: x at which its column begins

    def near(self, point: np.ndarray, reach: float) -> tuple[np.ndarray, ...]:
        """The first four arguments of `fill.accumulate`."""
        close = _tiles_near(self.tiles, self.columns, point[0], point[1], reach)
        return self.edges, self.layers, self.tiles[close], self.spans[close]


@njit(cache=True)
def _tiles_near(
    tiles: np.ndarray, columns: np.ndarray, x: float, y: float, reach: float
) -> np.ndarray:
    # Tiles are in order of column, so the cost hardly grows with the map.
    first = np.searchsorted(columns, x - reach - 2 * _TILE)
    tiles = tiles[first : np.searchsorted(columns, x + reach + _TILE)]
    return first + np.flatnonzero(np.hypot(tiles[:, 0] - x, tiles[:, 1] - y) < reach + tiles[:, 2])


_BARE = Ground(
    np.empty((0, 4)), np.empty(0, np.uint8), np.empty((0, 3)), np.empty((0, 2), int), np.empty(0)
)
_grounds: WeakKeyDictionary[RoadMap, Ground] = WeakKeyDictionary()


def ground_of(road_map: RoadMap | None) -> Ground:
    """Built once, and kept for as long as the map lives."""
    if road_map is None:
        return _BARE
    if road_map not in _grounds:
        _grounds[road_map] = _BARE if road_map.drivable.is_empty else _build(road_map)
    return _grounds[road_map]


def _build(road_map: RoadMap) -> Ground:
    road = road_map.drivable.simplify(0.02)
    pieces = [
        (Layer.WALKWAY, _cut_into_tiles(road_map.walkways.simplify(0.02))),
        (Layer.KERB, _cut_into_tiles(road.buffer(_KERB_WIDTH, quad_segs=1))),
        (Layer.ROAD, _cut_into_tiles(road)),
        *((Layer.WHITE, _zebra(crossing)) for crossing in shapely.get_parts(road_map.crossings)),
        *(_strokes(marking) for marking in road_map.markings),
    ]
    layers = np.concatenate([np.full(len(shapes), layer, np.uint8) for layer, shapes in pieces])
    polygons, source = shapely.get_parts(
        np.concatenate([shapes for _, shapes in pieces]), return_index=True
    )
    # Normalising winds every outer ring one way and every hole the other.
    rings, polygon = shapely.get_rings(shapely.normalize(polygons), return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    joined = ring[1:] == ring[:-1]
    edges, owner = np.hstack([points[:-1], points[1:]])[joined], polygon[ring[1:][joined]]

    bounds = shapely.bounds(polygons)[owner]
    column, row = np.floor((bounds[:, :2] + bounds[:, 2:]) / (2 * _TILE)).T
    order = np.lexsort((row, column))
    edges, column, row = edges[order], column[order], row[order]
    starts = np.flatnonzero(np.r_[True, (np.diff(column) != 0) | (np.diff(row) != 0)])
    low, high = np.minimum.reduceat(edges[:, :2], starts), np.maximum.reduceat(edges[:, :2], starts)
    tiles = np.column_stack([(low + high) / 2, np.linalg.norm(high - low, axis=1) / 2])
    spans = np.column_stack([starts, np.r_[starts[1:], len(edges)]])
    return Ground(edges, layers[source[owner[order]]], tiles, spans, column[starts] * _TILE)


def _cut_into_tiles(area: shapely.Geometry) -> np.ndarray:
    if area.is_empty:
        return np.empty(0, object)
    left, bottom, right, top = area.bounds
    x, y = np.meshgrid(
        np.arange(left // _TILE * _TILE, right, _TILE),
        np.arange(bottom // _TILE * _TILE, top, _TILE),
    )
    squares = shapely.box(x, y, x + _TILE, y + _TILE).ravel()
    shapely.prepare(area)
    return np.asarray(shapely.intersection(area, squares[shapely.intersects(area, squares)]))


def _zebra(crossing: shapely.Polygon) -> np.ndarray:
    """Stripes that repeat along the crossing's long side."""
    a, b, c = np.array(shapely.oriented_envelope(crossing).exterior.coords[:3])
    short, long = sorted([b - a, c - b], key=lambda side: float(np.linalg.norm(side)))
    length, yaw = np.linalg.norm(long), np.arctan2(long[1], long[0])
    shares = np.arange(_STRIPE, length, _STRIPE_PERIOD) / length - 0.5
    shape = np.tile([yaw, _STRIPE, np.linalg.norm(short)], (len(shares), 1))
    stripes = corners(np.hstack([(a + c) / 2 + shares[:, None] * long, shape]))
    return np.asarray(shapely.intersection(shapely.polygons(stripes), crossing))


def _strokes(marking: Marking) -> tuple[Layer, np.ndarray]:
    line = marking.line
    if marking.paint in (Paint.WHITE_DASHED, Paint.YELLOW_DASHED):
        starts = np.arange(0.0, line.length, _DASH_PERIOD)
        ends = np.minimum(starts + _DASH, line.length)
    else:
        stations = line.sample(0.0, line.length, spacing=2.5)
        starts, ends = stations[:-1], stations[1:]
    half = 0.2 if marking.paint == Paint.STOP_LINE else 0.075
    quads = line.point_at(np.stack([starts, ends, ends, starts], 1), [half, half, -half, -half])
    yellow = marking.paint in (Paint.YELLOW_DASHED, Paint.YELLOW_SOLID)
    return Layer.YELLOW if yellow else Layer.WHITE, shapely.polygons(quads)
