"""The shape of a junction, and which lanes lead through it to which."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import shapely

from drivepolicy.geometry.poses import to_world, wrap_angle
from drivepolicy.sim.town.streets import Section

_STRAIGHT = np.radians(40.0)
_MIN_APRON = 5.0  # m from a stop line to the kerb of the street that crosses


@dataclass(frozen=True)
class Arm:
    heading: float  # away from the junction
    section: Section
    open_in: bool = True
    open_out: bool = True


@dataclass(frozen=True, eq=False)
class Junction:
    centre: np.ndarray
    arms: Sequence[Arm]
    corner_radius: float

    def mouth(self, arm: Arm) -> np.ndarray:
        """The pose, facing away from the junction, at which an arm's street begins."""
        distance = _MIN_APRON if len(self.arms) == 2 else 0.0  # a kink has no street across
        for other in self.arms:
            angle = abs(wrap_angle(other.heading - arm.heading))
            if other is not arm and angle < np.pi - _STRAIGHT:
                widths = other.section.half_width + arm.section.half_width * np.cos(angle)
                apron = max(float(self.corner_radius / np.tan(angle / 2)) + 2.0, _MIN_APRON)
                distance = max(distance, float(widths / np.sin(angle)) + apron)
        return to_world(np.array([distance, 0.0, 0.0]), np.append(self.centre, arm.heading))

    def area(self) -> shapely.Geometry:
        """The arms up to their mouths, with the kerbs between them rounded."""
        ends = []
        for arm in self.arms:
            across = np.array([[0.0, 1.0], [0.0, -1.0]]) * arm.section.half_width
            outer = to_world(across[::-1] + np.array([1.0, 0.0]), self.mouth(arm))
            ends.append(np.vstack([to_world(across, np.append(self.centre, arm.heading)), outer]))
        middle = shapely.MultiPoint(np.vstack([end[:2] for end in ends])).convex_hull
        square = shapely.union_all([middle, *shapely.polygons(np.array(ends))])
        return square.buffer(self.corner_radius, 6).buffer(-self.corner_radius, 6)

    def movements(self) -> list[tuple[int, int, int, int]]:
        """(arm, lane, arm, lane) of each way through. Turns start from the lane on their side."""
        straight, near, far = [], [], []
        for (i, source), (j, target) in permutations(enumerate(self.arms), 2):
            if not (source.open_in and target.open_out):
                continue
            turn = wrap_angle(target.heading - source.heading - np.pi)
            inner, last = source.section.lanes - 1, target.section.lanes - 1
            abreast = [(i, lane, j, min(lane, last)) for lane in range(inner + 1)]
            if abs(turn) < _STRAIGHT:
                straight += abreast
            elif np.sign(turn) == source.section.kerb_side:
                near += abreast
            else:
                far.append((i, inner, j, last))
        served = {movement[:2] for movement in straight + far}
        return straight + far + [way for way in near if way[1] == 0 or way[:2] not in served]
