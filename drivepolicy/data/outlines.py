"""Makes sound shapes of the outlines in real maps."""

from collections.abc import Iterable

import numpy as np
import shapely

from drivepolicy.geometry.polyline import Polyline
from drivepolicy.world.roadmap import Paint

_LANE_WIDTHS = (2.5, 5.0)  # m: outlines that fan out in junctions give no useful width


def repaired(shapes: Iterable[shapely.Geometry]) -> list[shapely.Polygon]:
    """Valid polygons only: drawn outlines sometimes cross themselves or collapse to lines."""
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(list(shapes))))
    return [part for part in parts if isinstance(part, shapely.Polygon) and part.area > 0.01]


def union(shapes: Iterable[shapely.Geometry]) -> shapely.Geometry:
    return shapely.union_all(repaired(shapes))


def centre_and_width(points: np.ndarray, area: float) -> tuple[Polyline, float] | None:
    """Of a lane, with a point every metre. None if it has no length."""
    if len(points) < 2 or (line := shapely.LineString(points[:, :2])).length <= 0.01:
        return None
    # Rounding leaves tiny steps in any direction where one arc meets the next.
    centre = Polyline(line.simplify(0.005).coords)
    centre = Polyline(centre.point_at(centre.sample(0.0, centre.length)))
    return centre, float(np.clip(area / centre.length, *_LANE_WIDTHS))


def paint_named(mark: str) -> Paint | None:
    """For a name like SOLID_DASH_WHITE. Two lines become one, which is solid if either is."""
    if "YELLOW" in mark:
        return Paint.YELLOW_SOLID if "SOLID" in mark else Paint.YELLOW_DASHED
    if "WHITE" in mark:
        return Paint.WHITE_SOLID if "SOLID" in mark else Paint.WHITE_DASHED
    return None
