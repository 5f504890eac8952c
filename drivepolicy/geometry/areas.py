"""Tells which of many polygons hold which of many points, in one compiled pass."""

from typing import NamedTuple

import numpy as np
import shapely
from numba import njit


class Areas(NamedTuple):
    """The polygons' edges, sorted into bands of y that are 1 m high, for casting rays along x."""

    polygons: int
    edges: np.ndarray  # [edge, 4]: x and y of both ends. An edge is listed in each of its bands
    owners: np.ndarray  # [edge]: its polygon
    bands: np.ndarray  # [edge]: rising


def areas_of(polygons: np.ndarray) -> Areas:
    """From an array of Shapely polygons, which may have holes and several parts."""
    parts, part_owners = shapely.get_parts(polygons, return_index=True)
    rings, ring_parts = shapely.get_rings(parts, return_index=True)
    points, point_rings = shapely.get_coordinates(rings, return_index=True)
    is_edge = point_rings[:-1] == point_rings[1:]
    edges = np.hstack([points[:-1], points[1:]])[is_edge]
    owners = part_owners[ring_parts[point_rings[:-1][is_edge]]]
    low, high = np.floor(np.sort(edges[:, 1::2])).astype(int).T
    counts = high - low + 1
    rows = np.repeat(np.arange(len(edges)), counts)
    bands = low[rows] + np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    order = np.argsort(bands, kind="stable")
    return Areas(len(polygons), edges[rows[order]], owners[rows[order]], bands[order])


def held_by(areas: Areas, points: np.ndarray) -> np.ndarray:
    """uint8 [group, polygon] for points [group, up to 8, 2]. Bit i tells if it holds point i."""
    bands = np.floor(points[..., 1])
    lowest, highest = areas.bands[[0, -1]] if len(areas.bands) else (0, 0)
    starts = np.searchsorted(areas.bands, np.arange(lowest - 1, highest + 3))
    rows = (bands.clip(lowest - 1, highest + 1) - (lowest - 1)).astype(int)
    return _cast_rays(points, rows, starts, areas.edges, areas.owners, areas.polygons)


@njit(cache=True)
def _cast_rays(
    points: np.ndarray,
    bands: np.ndarray,
    starts: np.ndarray,
    edges: np.ndarray,
    owners: np.ndarray,
    polygons: int,
) -> np.ndarray:
    held = np.zeros((len(points), polygons), np.uint8)
    for group in range(len(points)):
        for i in range(points.shape[1]):
            x, y, band = points[group, i, 0], points[group, i, 1], bands[group, i]
            for edge in range(starts[band], starts[band + 1]):
                x0, y0, x1, y1 = edges[edge, 0], edges[edge, 1], edges[edge, 2], edges[edge, 3]
                if (y0 > y) != (y1 > y) and x < x0 + (y - y0) * (x1 - x0) / (y1 - y0):
                    held[group, owners[edge]] ^= 1 << i  # an odd number of crossings is inside
    return held
