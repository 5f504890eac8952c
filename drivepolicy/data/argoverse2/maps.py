"""The vector map that comes with each Argoverse 2 log."""

import json
from pathlib import Path

import numpy as np
import shapely

from drivepolicy.data.outlines import centre_and_width, paint_named, repaired, union
from drivepolicy.geometry.polyline import Polyline
from drivepolicy.world.roadmap import Lane, Marking, RoadMap


def read_map(path: Path) -> RoadMap:
    """It has no pavements, lights or speed limits."""
    content = json.loads(path.read_bytes())
    found, markings = {}, {}
    for segment in content["lane_segments"].values():
        left, right = (_points(segment[f"{side}_lane_boundary"]) for side in ("left", "right"))
        for side, line in (("left", left), ("right", right)):
            paint = paint_named(segment[f"{side}_lane_mark_type"])
            if paint is not None and np.ptp(line, axis=0).max() > 0.1:
                # Neighbours share a boundary, and opposite lanes have it the other way round.
                markings[min(line.tobytes(), line[::-1].tobytes())] = Marking(Polyline(line), paint)
        area = shapely.Polygon(np.vstack([left, right[::-1]])).area
        if segment["lane_type"] != "BIKE" and (
            lane := centre_and_width(_middle(left, right), area)
        ):
            found[segment["id"]] = (*lane, segment)
    index = {key: i for i, key in enumerate(found)}
    lanes = tuple(
        Lane(
            centre,
            width,
            tuple(index[key] for key in segment["successors"] if key in index),
            float("nan"),
            segment["is_intersection"],
        )
        for centre, width, segment in found.values()
    )
    areas = [_points(area["area_boundary"]) for area in content["drivable_areas"].values()]
    crossings = [
        shapely.MultiPoint(_points(crossing["edge1"] + crossing["edge2"])).convex_hull
        for crossing in content.get("pedestrian_crossings", {}).values()
    ]
    return RoadMap(
        lanes,
        tuple(markings.values()),
        drivable=union(map(shapely.Polygon, areas)),
        walkways=shapely.GeometryCollection(),
        crossings=shapely.GeometryCollection(repaired(crossings)),
        lights=np.empty((0, 3)),
    )


def _points(records: list[dict]) -> np.ndarray:
    return np.array([(record["x"], record["y"]) for record in records], float)


def _middle(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    lines = shapely.LineString(left), shapely.LineString(right)
    shares = np.linspace(0.0, 1.0, 2 + int(lines[0].length))
    sides = (shapely.line_interpolate_point(line, shares, normalized=True) for line in lines)
    return np.mean([shapely.get_coordinates(side) for side in sides], axis=0)
