"""What the expert may act on: the boxes that cameras could see, in the route's coordinates."""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit

from drivepolicy.geometry.boxes import contact_time, corners
from drivepolicy.geometry.poses import rotate, to_world
from drivepolicy.world.boxes import Kind
from drivepolicy.world.scene import WorldState

RANGE = 80.0  # m
_EYE = np.array([1.5, 0.0])  # m from the rear axle
_EYE_HEIGHT = 1.5  # m
_STANDING = 0.3  # m/s


@dataclass(frozen=True, eq=False)
class Seen:
    rectangles: np.ndarray  # [box, 5]
    speeds: np.ndarray  # [box]
    along: np.ndarray  # [box, 2]: lowest and highest station
    across: np.ndarray  # [box, 2]: lowest and highest offset
    rates: np.ndarray  # [box, 2]: m/s along and across
    on_foot: np.ndarray  # [box]
    braking: np.ndarray  # [box]

    @property
    def parked(self) -> np.ndarray:
        """Vehicles that wait in traffic keep their brake lights on."""
        return (self.speeds < _STANDING) & ~self.braking & ~self.on_foot

    def overlaps(self, offset: float, half_width: float) -> np.ndarray:
        return (self.across[:, 0] < offset + half_width) & (self.across[:, 1] > offset - half_width)


def look(state: WorldState) -> Seen:
    boxes, path = state.boxes, state.route.path
    outlines = corners(boxes.rectangles)
    shown = in_sight(to_world(_EYE, state.pose), boxes.rectangles, outlines, boxes.heights)
    window = state.station - RANGE, state.station + RANGE
    along, across = (
        values.reshape(-1, 4)
        for values in path.project_all(outlines[shown].reshape(-1, 2), *window)
    )
    velocities = boxes.velocities[shown]
    return Seen(
        rectangles=boxes.rectangles[shown],
        speeds=np.hypot(*velocities.T),
        along=np.column_stack([along.min(axis=1), along.max(axis=1)]),
        across=np.column_stack([across.min(axis=1), across.max(axis=1)]),
        rates=rotate(velocities, -path.heading_at(along.mean(axis=1))),
        on_foot=boxes.kinds[shown] == Kind.PEDESTRIAN,
        braking=boxes.braking[shown],
    )


@njit(cache=True)
def in_sight(
    eye: np.ndarray, rectangles: np.ndarray, outlines: np.ndarray, heights: np.ndarray
) -> np.ndarray:
    """Whether each box is in range, with a clear line to at least one of its top corners."""
    near = np.flatnonzero(np.hypot(rectangles[:, 0] - eye[0], rectangles[:, 1] - eye[1]) < RANGE)
    shown, point = np.zeros(len(rectangles), np.bool_), np.array([eye[0], eye[1], 0.0, 0.0, 0.0])
    for i in near:
        for corner in range(4):
            dx, dy = outlines[i, corner, 0] - eye[0], outlines[i, corner, 1] - eye[1]
            shown[i] = True
            for j in near:
                share = math.inf if j == i else contact_time(rectangles[j], point, dx, dy, 1.0)
                if share < 1 and heights[j] > _EYE_HEIGHT + share * (heights[i] - _EYE_HEIGHT):
                    shown[i] = False
                    break
            if shown[i]:
                break
    return shown
