"""Makes the lanes of a real map into those that the simulator expects."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import shapely
from scipy.sparse.csgraph import connected_components

from drivepolicy.geometry.polyline import Polyline
from drivepolicy.geometry.poses import to_world, wrap_angle
from drivepolicy.world.roadmap import TURN, Lane, Marking, Paint, RoadMap, predecessors_of

_ENDS = 1.0  # m at each end of a lane, where it touches those that it follows and leads to
_JUNCTION = 60.0  # m: the longest way through one
_ABREAST = 5.5  # m between the ends of lanes that wait at one light
_POLE_AHEAD, _POLE_ASIDE = 4.0, 1.0  # m past the stop line, and beyond the road's edge
_SIDEWAYS = np.arange(0.0, 30.0, 0.5)  # m, in search of that edge


def joined_lanes(lanes: Sequence[Lane]) -> tuple[list[Lane], list[int]]:
    """Maps cut lanes at every change of paint or width, and a turn must be seen as a whole.

    Returns lanes that end only at a fork, a merge, a junction or a new speed limit, and for each
    old lane the new one that holds it.
    """
    before = predecessors_of(lanes)

    def continuation(i: int) -> int | None:
        if len(lanes[i].successors) != 1:
            return None
        [following] = lanes[i].successors
        kinds = {(lanes[k].in_junction, str(lanes[k].speed_limit)) for k in (i, following)}
        return following if len(before[following]) == len(kinds) == 1 else None

    continued = {continuation(i) for i in range(len(lanes))}
    chains: list[list[int]] = []
    new_index: dict[int, int] = {}
    # A ring has no first lane, so it begins wherever it is met after all the other chains.
    for first in sorted(range(len(lanes)), key=lambda i: i in continued):
        chain: list[int] = []
        lane: int | None = first
        while lane is not None and lane not in new_index:
            chain.append(lane)
            new_index[lane], lane = len(chains), continuation(lane)
        chains += [chain] * bool(chain)

    def joined(chain: list[int]) -> Lane:
        parts = [lanes[i] for i in chain]
        points = [part.centre.points[:-1] for part in parts] + [parts[-1].centre.points[-1:]]
        widths, lengths = zip(*((part.width, part.centre.length) for part in parts), strict=True)
        return replace(
            parts[-1],
            centre=Polyline(np.vstack(points)),
            width=float(np.average(widths, weights=lengths)),
            successors=tuple(new_index[i] for i in parts[-1].successors),
        )

    return list(map(joined, chains)), [new_index[i] for i in range(len(lanes))]


def with_junctions_found(lanes: Sequence[Lane], overpasses: shapely.Geometry) -> list[Lane]:
    """Waymo's maps mark none, and others not all. A short lane is in a junction if it crosses
    another on its level, or turns off from one.
    """
    centres = [lane.centre for lane in lanes]
    middles = np.array(
        [shapely.LineString(x.point_at(x.sample(_ENDS, x.length - _ENDS))) for x in centres], object
    )
    crossing = shapely.STRtree(middles).query(middles, "crosses")[0]
    found = set(crossing[~shapely.dwithin(overpasses, middles[crossing], _ABREAST)].tolist())
    forks = (lane.successors for lane in lanes if len(lane.successors) > 1)
    found |= {i for options in forks for i in options if lanes[i].turns}
    return [
        replace(lane, in_junction=True) if i in found and lane.centre.length < _JUNCTION else lane
        for i, lane in enumerate(lanes)
    ]


def with_lights(road_map: RoadMap, guarded: Collection[int]) -> RoadMap:
    """One light and stop line for each row of lanes that lead into the junction lanes `guarded`."""
    lanes = list(road_map.lanes)
    approaches = [
        i
        for i, lane in enumerate(lanes)
        if not lane.in_junction and any(following in guarded for following in lane.successors)
    ]
    if not approaches:
        return road_map
    ends = np.array([lanes[i].centre.pose_at(lanes[i].centre.length) for i in approaches])
    apart = ends[:, None] - ends
    abreast = np.hypot(apart[..., 0], apart[..., 1]) < _ABREAST
    count, lights = connected_components(abreast & (np.abs(wrap_angle(apart[..., 2])) < TURN))
    stop_lines = []
    for i, light, end in zip(approaches, lights.tolist(), ends, strict=True):
        lanes[i] = replace(lanes[i], light=light)
        across = to_world(np.array([[0.0, 0.5], [0.0, -0.5]]) * lanes[i].width, end)
        stop_lines.append(Marking(Polyline(across), Paint.STOP_LINE))
    return replace(
        road_map,
        lanes=tuple(lanes),
        markings=(*road_map.markings, *stop_lines),
        lights=np.array([_pole(road_map, ends[lights == light]) for light in range(count)]),
    )


def _pole(road_map: RoadMap, ends: np.ndarray) -> np.ndarray:
    """Beside the road, on whichever side its edge is nearer to the lanes that end at `ends`."""
    middle = np.append(ends[:, :2].mean(axis=0), ends[0, 2])
    offsets = np.column_stack([-_SIDEWAYS, _SIDEWAYS]).ravel()
    poses = to_world(np.column_stack([np.zeros_like(offsets) + _POLE_AHEAD, offsets]), middle)
    clear = ~road_map.on_road(poses, _POLE_ASIDE)
    return np.append(poses[np.argmax(clear) if clear.any() else -1], middle[2])
