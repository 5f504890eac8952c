"""Cuts a large map down to the surroundings of one drive, which is all that a scene stores."""

from dataclasses import replace

import numpy as np
import shapely

from drivepolicy.data.outlines import union
from drivepolicy.render.textured.instances import REACH
from drivepolicy.world.roadmap import RoadMap
from drivepolicy.world.scene import Scene
from drivepolicy.world.scenery import scenery_of

_SURROUNDINGS = 120.0  # m: a little further than the flat look sees


def surroundings(path: np.ndarray, reach: float = _SURROUNDINGS) -> shapely.Geometry:
    """Of the points `path` [point, 2]."""
    region = shapely.LineString(path).simplify(1.0).buffer(reach, quad_segs=4)
    shapely.prepare(region)
    return region


def around(city: RoadMap, path: np.ndarray) -> RoadMap:
    """The part of `city` near the points `path` [point, 2]. Its lights keep their numbers."""
    return _cropped(city, surroundings(path))[0]


def with_map_cropped(scene: Scene) -> Scene:
    """To all that textured cameras see from its route."""
    assert scene.road_map is not None
    road_map, renumbered = _cropped(
        scene.road_map, region := surroundings(scene.route.path.points, REACH)
    )
    lanes = np.array([renumbered[lane] for lane in scene.route.lanes.tolist()], int)
    scenery = scenery_of(scene.road_map)
    road_map = replace(road_map, scenery=scenery[shapely.contains_xy(region, *scenery[:, :2].T)])
    return replace(scene, road_map=road_map, route=replace(scene.route, lanes=lanes))


def _cropped(city: RoadMap, region: shapely.Geometry) -> tuple[RoadMap, dict[int, int]]:
    kept = np.sort(city.lane_areas.query(region, "intersects")).tolist()
    renumbered = {old: new for new, old in enumerate(kept)}
    lanes = [
        replace(lane, successors=tuple(renumbered[i] for i in lane.successors if i in renumbered))
        for lane in (city.lanes[i] for i in kept)
    ]
    markings = [m for m in city.markings if region.intersects(shapely.LineString(m.line.points))]
    crossings = shapely.get_parts(city.crossings)
    road_map = replace(
        city,
        lanes=tuple(lanes),
        markings=tuple(markings),
        drivable=union([city.drivable.intersection(region)]),
        walkways=union([city.walkways.intersection(region)]),
        crossings=shapely.GeometryCollection(list(crossings[region.intersects(crossings)])),
    )
    return road_map, renumbered
