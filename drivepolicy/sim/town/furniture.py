"""Puts lights and signs, with their stop lines, before the junctions of a finished map."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from drivepolicy.geometry.polyline import Polyline
from drivepolicy.geometry.poses import to_world, wrap_angle
from drivepolicy.world.roadmap import TURN, Marking, Paint, RoadMap, Sign

_ABREAST = 5.5  # m between the ends of lanes that wait at one line
_LIGHT_AHEAD, _SIGN_AHEAD = 4.0, 0.5  # m past the line. A waiting car must still see a light
_ASIDE = 1.0  # m beyond the road's edge
_SIDEWAYS = np.arange(0.0, 30.0, 0.5)  # m, in search of that edge


def with_lights(road_map: RoadMap, guarded: Collection[int]) -> RoadMap:
    """One light for each row of lanes that lead into the junction lanes `guarded`."""
    lanes, rows = list(road_map.lanes), _rows_before(road_map, guarded)
    for light, row in enumerate(rows):
        for i in row:
            lanes[i] = replace(lanes[i], light=light)
    poles = np.reshape([_pole(road_map, row, _LIGHT_AHEAD) for row in rows], (-1, 3))
    markings = (*road_map.markings, *_stop_lines(road_map, rows))
    return replace(road_map, lanes=tuple(lanes), markings=markings, lights=poles)


def with_signs(road_map: RoadMap, guarded: Collection[int], sign: Sign) -> RoadMap:
    """Likewise. The sign holds for every way on from those rows."""
    lanes, rows = list(road_map.lanes), _rows_before(road_map, guarded)
    for i in (i for row in rows for before in row for i in lanes[before].successors):
        lanes[i] = replace(lanes[i], sign=sign)
    poles = np.reshape([[*_pole(road_map, row, _SIGN_AHEAD), sign] for row in rows], (-1, 4))
    lines = _stop_lines(road_map, rows) if sign == Sign.STOP else []
    markings, signs = (*road_map.markings, *lines), np.vstack([road_map.signs, poles])
    return replace(road_map, lanes=tuple(lanes), markings=markings, signs=signs)


def _rows_before(road_map: RoadMap, guarded: Collection[int]) -> list[list[int]]:
    """The lanes that lead into `guarded`, with those that end side by side in one row."""
    before = {i for lane in guarded for i in road_map.predecessors[lane]}
    approaches = np.array(sorted(i for i in before if not road_map.lanes[i].in_junction), int)
    ends = _ends(road_map, approaches.tolist())
    apart = ends[:, None] - ends
    abreast = np.hypot(apart[..., 0], apart[..., 1]) < _ABREAST
    count, rows = connected_components(abreast & (np.abs(wrap_angle(apart[..., 2])) < TURN))
    return [approaches[rows == row].tolist() for row in range(count)]


def _ends(road_map: RoadMap, lanes: Sequence[int]) -> np.ndarray:
    centres = (road_map.lanes[i].centre for i in lanes)
    return np.reshape([centre.pose_at(centre.length) for centre in centres], (-1, 3))


def _stop_lines(road_map: RoadMap, rows: Sequence[Sequence[int]]) -> list[Marking]:
    lanes, across = [i for row in rows for i in row], np.array([[0.0, 0.5], [0.0, -0.5]])
    return [
        Marking(Polyline(to_world(across * road_map.lanes[i].width, end)), Paint.STOP_LINE)
        for i, end in zip(lanes, _ends(road_map, lanes), strict=True)
    ]


def _pole(road_map: RoadMap, row: Sequence[int], ahead: float) -> np.ndarray:
    """Beside the road, on whichever side its edge is nearer."""
    ends = _ends(road_map, row)
    middle = np.append(ends[:, :2].mean(axis=0), ends[0, 2])
    offsets = np.column_stack([-_SIDEWAYS, _SIDEWAYS]).ravel()
    places = to_world(np.column_stack([np.full_like(offsets, ahead), offsets]), middle)
    clear = ~road_map.on_road(places, _ASIDE)
    return np.append(places[np.argmax(clear) if clear.any() else -1], middle[2])
