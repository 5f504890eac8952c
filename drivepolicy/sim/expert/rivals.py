"""The other ways that cross or join a lane, and where they meet it."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from drivepolicy.geometry.polyline import Polyline
from drivepolicy.sim.expert.sight import RANGE
from drivepolicy.sim.traffic.priority import CLEARANCE, conflicts_of, gives_way
from drivepolicy.world.roadmap import RoadMap
from drivepolicy.world.route import route_along

_APPROACHES = 3  # to one rival lane, at most
_LOOKOUT = np.arange(10.0, 70.0, 5.0)  # m before the line


class Rival(NamedTuple):
    path: Polyline  # its lane, after a way that leads there
    begins: float  # the station on that path before which a vehicle is more likely to go elsewhere
    line: float  # that at which its lane begins
    enters: float  # and those between which it is in the ego's way
    leaves: float
    meets: float  # m into the ego's lane, between which the ego is in its way
    clears: float
    light: int
    turns_off: bool  # from a lane that also goes straight on
    gives_way: bool
    limit: float  # m/s; NaN where the map has none
    lookout: np.ndarray  # [point, 3]: x, y and station of places on its approach, nearest first


@lru_cache(64)
def rivals_of(road_map: RoadMap, lane: int) -> list[Rival]:
    """In a junction, all that conflict with `lane`. Elsewhere, those that merge with it."""
    own, before = road_map.lanes[lane], road_map.predecessors
    if own.in_junction:
        others = conflicts_of(road_map).of(lane)
    else:
        others = [i for after in own.successors for i in before[after] if i != lane]
    return [
        _rival(road_map, lane, chain)
        for other in others
        for chain in islice(_ways_to(road_map, [other], 0.0), _APPROACHES)
        if not {lane, *before[lane]} & {*chain[:-1]}  # those follow the ego, or lead it
    ]


def _ways_to(road_map: RoadMap, chain: list[int], length: float) -> Iterator[list[int]]:
    """Chains of lanes that end with `chain` and reach out of sight, the straightest first."""
    options = [lane for lane in road_map.predecessors[chain[0]] if lane not in chain]
    if length >= RANGE or not options:
        yield chain
        return
    for lane in sorted(options, key=lambda i: abs(road_map.lanes[i].turn)):
        yield from _ways_to(road_map, [lane, *chain], length + road_map.lanes[lane].centre.length)


def _rival(road_map: RoadMap, lane: int, chain: list[int]) -> Rival:
    own, other = road_map.lanes[lane], road_map.lanes[chain[-1]]
    route = route_along(road_map, chain)
    line = float(route.lane_starts[-1])
    reach = CLEARANCE + (1.0 if own.in_junction and (own.turns or other.turns) else 0.3)
    stations = other.centre.sample(0.0, other.centre.length)
    along, aside = own.centre.project_all(other.centre.point_at(stations))
    distances = np.hypot(aside, along - along.clip(0.0, own.centre.length))
    close = distances <= max(reach, distances.min())
    lookout = line - _LOOKOUT[line > _LOOKOUT]
    # Where the two cross, the zone on the ego's lane is as long as the other's path is wide.
    near = own.centre.sample(0.0, own.centre.length)
    gaps = np.abs(route.path.project_all(own.centre.point_at(near), line - 5.0)[1])
    zone = near[gaps <= max(reach, gaps.min())]
    *forks, turns_off = [False, *(_turns_off(road_map, *pair) for pair in pairwise(chain))]
    if own.in_junction:
        yields = gives_way(other, own) or (turns_off and not own.turns and not own.sign)
    else:
        yields = _joins(road_map, chain[-1], lane)
    return Rival(
        path=route.path,
        begins=route.lane_starts[np.flatnonzero(forks)].max(initial=-np.inf),
        line=line,
        enters=line + stations[close][0],
        leaves=line + stations[close][-1],
        meets=zone[0],
        clears=zone[-1],
        light=road_map.lanes[chain[-2]].light if len(chain) > 1 else -1,
        turns_off=turns_off or other.turns,
        gives_way=yields,
        limit=other.speed_limit,
        lookout=np.column_stack([route.path.point_at(lookout), lookout]),
    )


def _turns_off(road_map: RoadMap, lane: int, following: int) -> bool:
    return following != road_map.straightest(road_map.lanes[lane].successors)


def _joins(road_map: RoadMap, lane: int, other: int) -> bool:
    """Of two lanes that merge, whether `lane` is the one that bends more, and so gives way."""

    def bending(i: int) -> float:
        centre = road_map.lanes[i].centre
        headings = centre.heading_at(centre.sample(centre.length - 40.0, centre.length, 4.0))
        return float(np.abs(np.diff(headings)).sum())

    return bending(lane) > bending(other)
