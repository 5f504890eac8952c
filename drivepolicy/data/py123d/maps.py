"""One of py123d's maps, or a region of it, as a `RoadMap`."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import shapely
from py123d.api import MapAPI
from py123d.datatypes import LaneType, MapLayer, StopZoneType
from scipy.spatial import KDTree

from drivepolicy.data.lane_graph import joined_lanes, with_junctions_found
from drivepolicy.data.outlines import centre_and_width, paint_named, repaired, union
from drivepolicy.geometry.polyline import Polyline
from drivepolicy.sim.town.furniture import with_lights, with_signs
from drivepolicy.world.roadmap import Lane, Marking, RoadMap, Sign

LaneId = int | str

_DRIVABLE = MapLayer.LANE, MapLayer.INTERSECTION, MapLayer.CARPARK, MapLayer.GENERIC_DRIVABLE
_SIGNS = {StopZoneType.STOP_SIGN: Sign.STOP, StopZoneType.YIELD_SIGN: Sign.GIVE_WAY}
_SEAM = 0.3  # m: surfaces that should meet leave gaps of less than twice this
_ABOVE, _HEADROOM = 4.0, 3.0  # m apart on the ground and in height, for two lanes to be two levels


def read_map(
    source: MapAPI, region: shapely.Geometry | None, signalled: Collection[LaneId]
) -> tuple[RoadMap, dict[LaneId, int]]:
    """Also returns where each of its lanes went. A light guards each lane of `signalled`."""

    def layer(name: MapLayer) -> list[Any]:
        if region is None:
            return list(source.get_all_map_objects_in_layer(name))
        found = source.query(region, [name], predicate="intersects")[name]
        return sorted(found, key=lambda each: str(each.object_id))

    def polygons(*names: MapLayer) -> list[shapely.Polygon]:
        return [each.shapely_polygon for name in names for each in layer(name)]

    records = [lane for lane in layer(MapLayer.LANE) if lane.lane_type != LaneType.BIKE_LANE]
    lanes, ids = _lanes(records, signalled)
    overpasses = _overpasses(records) if source.map_has_z else shapely.MultiPoint()
    lanes, new_index = joined_lanes(with_junctions_found(lanes, overpasses))
    index = dict(zip(ids, new_index, strict=True))
    road_map = RoadMap(
        tuple(lanes),
        tuple(filter(None, map(_marking, layer(MapLayer.ROAD_LINE)))),
        drivable=_seamless(union(polygons(*_DRIVABLE))),
        walkways=union(polygons(MapLayer.WALKWAY)),
        crossings=shapely.GeometryCollection(repaired(polygons(MapLayer.CROSSWALK))),
        lights=np.empty((0, 3)),
        overpasses=overpasses,
    )
    return with_lights(road_map, {index[key] for key in signalled if key in index}), index


def read_whole_map(source: MapAPI) -> RoadMap:
    """With the lights and signs that its stop zones stand for."""
    zones: Any = list(source.get_all_map_objects_in_layer(MapLayer.STOP_ZONE))

    def lanes_behind(kind: StopZoneType) -> set[LaneId]:
        return {key for zone in zones if zone.stop_zone_type == kind for key in zone.lane_ids}

    road_map, index = read_map(source, None, lit := lanes_behind(StopZoneType.TRAFFIC_LIGHT))
    for kind, sign in _SIGNS.items():
        guarded = {index[key] for key in lanes_behind(kind) - lit if key in index}
        road_map = with_signs(road_map, [i for i in guarded if road_map.lanes[i].in_junction], sign)
    return road_map


def _lanes(
    records: Sequence[Any], signalled: Collection[LaneId]
) -> tuple[list[Lane], list[LaneId]]:
    shapes = {
        record.object_id: (record, shape)
        for record in records
        if (shape := centre_and_width(record.centerline.array, record.shapely_polygon.area))
    }
    index = {key: i for i, key in enumerate(shapes)}
    by_id = {record.object_id: record for record in records}

    def successors(record: Any) -> list[int]:
        """A lane of no length is passed over."""
        following = [by_id[key] for key in record.successor_ids if key in by_id]
        return [
            i
            for each in following
            for i in ([index[each.object_id]] if each.object_id in index else successors(each))
        ]

    lanes = []
    for key, (record, (centre, width)) in shapes.items():
        group = record.lane_group
        in_junction = key in signalled or (group is not None and group.intersection_id is not None)
        limit = record.speed_limit_mps or float("nan")
        lanes.append(Lane(centre, width, tuple(successors(record)), limit, in_junction))
    return lanes, list(shapes)


def _marking(line: Any) -> Marking | None:
    points, paint = line.polyline.array[:, :2], paint_named(line.road_line_type.name)
    if paint is None or np.ptp(points, axis=0).max() < 0.1:
        return None
    return Marking(Polyline(shapely.LineString(points).simplify(0.01).coords), paint)


def _seamless(surface: shapely.Geometry) -> shapely.Geometry:
    grown = surface.simplify(0.01).buffer(_SEAM, join_style="mitre")
    return grown.buffer(-_SEAM, join_style="mitre").simplify(0.01)


def _overpasses(records: Sequence[Any]) -> shapely.MultiPoint:
    lines = [record.centerline for record in records]
    samples = (x.interpolate(np.linspace(0, x.length, 2 + int(x.length / _ABOVE))) for x in lines)
    points = np.vstack([np.empty((0, 3)), *samples])
    first, second = KDTree(points[:, :2]).query_pairs(_ABOVE, output_type="ndarray").T
    stacked = np.abs(points[first, 2] - points[second, 2]) > _HEADROOM
    return shapely.MultiPoint(np.unique(points[first[stacked], :2].round(), axis=0))
