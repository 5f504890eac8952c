"""The paint of a nuScenes map: dividers and stop lines."""

from collections.abc import Iterator
from itertools import groupby, pairwise

import numpy as np
import shapely

from drivepolicy.data.nuscenes.expansion import Expansion
from drivepolicy.geometry.polyline import Polyline
from drivepolicy.geometry.poses import direction
from drivepolicy.world.roadmap import Marking, Paint, RoadMap

_SHORTEST = 0.1  # m
_PAINTED_STOPS = ("STOP_SIGN", "TRAFFIC_LIGHT")  # the others only mark where to give way


def dividers(source: Expansion, location: str) -> Iterator[Marking]:
    # A road divider has no type. Boston paints it yellow, and Singapore white.
    middle = Paint.YELLOW_SOLID if location.startswith("boston") else Paint.WHITE_SOLID
    for layer, paint in (("road_divider", middle), ("lane_divider", Paint.WHITE_DASHED)):
        for record in source.layers[layer]:
            yield from _pieces(source, record, paint)


def _pieces(source: Expansion, divider: dict, untyped: Paint) -> Iterator[Marking]:
    """A segment's type holds from its node on, until a later node has another."""
    typed = {x["node_token"]: x["segment_type"] for x in divider.get("lane_divider_segments", ())}
    paint, edges = _paint(next(iter(typed.values()))) if typed else untyped, []
    for edge in pairwise(source.nodes_of_line(divider["line_token"])):
        paint = _paint(typed[edge[0]]) if edge[0] in typed else paint
        edges.append((paint, edge))
    for paint, group in groupby(edges, lambda edge: edge[0]):
        pairs = [pair for _, pair in group]
        points = np.array(source.points((pairs[0][0], *(end for _, end in pairs))))
        if paint is not None and shapely.LineString(points).length > _SHORTEST:
            yield Marking(Polyline(points), paint)


def _paint(segment_type: str) -> Paint | None:
    """Double lines become one, and a zigzag a solid one."""
    if segment_type == "NIL":
        return None
    if "YELLOW" in segment_type:
        return Paint.YELLOW_DASHED if "DASHED" in segment_type else Paint.YELLOW_SOLID
    return Paint.WHITE_DASHED if "DASHED" in segment_type else Paint.WHITE_SOLID


def stop_lines(source: Expansion, city: RoadMap) -> Iterator[Marking]:
    """The map has the areas in which to stop. The line is the side by which traffic leaves one."""
    for record in source.layers["stop_line"]:
        area = source.polygon(record["polygon_token"])
        if record["stop_line_type"] not in _PAINTED_STOPS or area.area < _SHORTEST:
            continue
        lanes = city.lane_areas.query_nearest(area.centroid)
        lane = min((city.lanes[i] for i in lanes), key=lambda lane: lane.in_junction)
        middle = np.array(area.centroid.coords[0])
        ahead = direction(lane.centre.heading_at(lane.centre.project(middle)[0]))
        sides = np.array(list(pairwise(area.minimum_rotated_rectangle.exterior.coords)))
        outwards = sides.mean(axis=1) - sides.mean(axis=(0, 1))
        facing = outwards @ ahead / np.hypot(*outwards.T)
        yield Marking(Polyline(sides[facing.argmax()]), Paint.STOP_LINE)
