"""Makes the lanes of a real map into those that the simulator expects."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from drivepolicy.geometry.polyline import Polyline
from drivepolicy.world.roadmap import Lane, predecessors_of

_ENDS = 1.0  # m at each end of a lane, where it touches those that it follows and leads to
_JUNCTION = 60.0  # m: the longest way through one
_NEAR_OVERPASS = 5.0  # m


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
    found = set(crossing[~shapely.dwithin(overpasses, middles[crossing], _NEAR_OVERPASS)].tolist())
    forks = (lane.successors for lane in lanes if len(lane.successors) > 1)
    found |= {i for options in forks for i in options if lanes[i].turns}
    return [
        replace(lane, in_junction=True) if i in found and lane.centre.length < _JUNCTION else lane
        for i, lane in enumerate(lanes)
    ]
