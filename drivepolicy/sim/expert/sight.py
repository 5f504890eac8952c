"""What the expert may act on: the boxes that cameras could see, in the route's coordinates."""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit

from drivepolicy.geometry.boxes import contact_time, corners
from drivepolicy.geometry.poses import rotate, to_world
from drivepolicy.world.boxes import Kind
from drivepolicy.world.scene import WorldState
from drivepolicy.world.scenery import FEATURE, HEIGHT, Feature, scenery_of

RANGE = 100.0  # m
STANDING = 0.3  # m/s
_EYE = np.array([1.5, 0.0])  # m from the rear axle
_EYE_HEIGHT = 1.5  # m
_OPAQUE = int(Feature.HEDGE)


@dataclass(frozen=True, eq=False)
class Seen:
    rectangles: np.ndarray  # [box, 5]
    heights: np.ndarray  # [box]
    kinds: np.ndarray  # [box]
    speeds: np.ndarray  # [box]
    along: np.ndarray  # [box, 2]: lowest and highest station
    across: np.ndarray  # [box, 2]: lowest and highest offset
    rates: np.ndarray  # [box, 2]: m/s along and across
    on_foot: np.ndarray  # [box]
    standing: np.ndarray  # [box]: vehicles and objects at rest
    braking: np.ndarray  # [box]
    eye: np.ndarray  # [2], in the world
    screens: np.ndarray  # [screen, 6]: rectangle and height of the scenery that can hide things

    def overlaps(self, offset: float, half_width: float) -> np.ndarray:
        return (self.across[:, 0] < offset + half_width) & (self.across[:, 1] > offset - half_width)


def look(state: WorldState) -> Seen:
    boxes, path, eye = state.boxes, state.route.path, to_world(_EYE, state.pose)
    # A real log's scenery is invented, and what the expert makes of a real drive must not be.
    is_invented = state.log is not None and state.road_map and state.road_map.scenery is None
    scenery = scenery_of(None if is_invented else state.road_map)
    outlines, screens = corners(boxes.rectangles), _screens(scenery, eye)
    shown = np.flatnonzero(in_sight(eye, boxes.rectangles, outlines, boxes.heights, screens))
    window = state.station - RANGE, state.station + RANGE
    along, across = path.extents(outlines[shown], *window)
    velocities, kinds = boxes.velocities[shown], boxes.kinds[shown]
    speeds, on_foot = np.hypot(*velocities.T), kinds == Kind.PEDESTRIAN.value
    return Seen(
        rectangles=boxes.rectangles[shown],
        heights=boxes.heights[shown],
        kinds=kinds,
        speeds=speeds,
        along=along,
        across=across,
        rates=rotate(velocities, -path.heading_at((along[:, 0] + along[:, 1]) / 2)),
        on_foot=on_foot,
        standing=(speeds < STANDING) & ~on_foot,
        braking=boxes.braking[shown],
        eye=eye,
        screens=screens,
    )


@njit(cache=True)
def in_sight(
    eye: np.ndarray,
    rectangles: np.ndarray,
    outlines: np.ndarray,
    heights: np.ndarray,
    screens: np.ndarray,
) -> np.ndarray:
    """Whether each box is in range, with a clear line to at least one of its top corners."""
    near = np.flatnonzero(np.hypot(rectangles[:, 0] - eye[0], rectangles[:, 1] - eye[1]) < RANGE)
    shown, point = np.zeros(len(rectangles), np.bool_), np.array([eye[0], eye[1], 0.0, 0.0, 0.0])
    for i in near:
        for corner in range(4):
            dx, dy = outlines[i, corner, 0] - eye[0], outlines[i, corner, 1] - eye[1]
            shown[i] = True
            for j in near:
                if j != i and _hides(rectangles[j], heights[j], point, dx, dy, heights[i]):
                    shown[i] = False
                    break
            shown[i] = shown[i] and not _is_screened(screens, point, dx, dy, heights[i])
            if shown[i]:
                break
    return shown


@njit(cache=True)
def first_hidden(eye: np.ndarray, screens: np.ndarray, points: np.ndarray) -> int:
    """The first of `points` at which scenery would hide a car, or their number if there is none."""
    point = np.array([eye[0], eye[1], 0.0, 0.0, 0.0])
    for i in range(len(points)):
        if _is_screened(screens, point, points[i, 0] - eye[0], points[i, 1] - eye[1], _EYE_HEIGHT):
            return i
    return len(points)


@njit(cache=True)
def _is_screened(screens: np.ndarray, eye: np.ndarray, dx: float, dy: float, top: float) -> bool:
    for screen in screens:  # noqa: SIM110, since numba compiles no generators
        if _hides(screen, screen[HEIGHT], eye, dx, dy, top):
            return True
    return False


@njit(cache=True)
def _hides(
    rectangle: np.ndarray, height: float, eye: np.ndarray, dx: float, dy: float, top: float
) -> bool:
    """Whether it stands in the line from `eye` to a point that is `top` metres high."""
    x, y = rectangle[0] - eye[0], rectangle[1] - eye[1]
    radius = (rectangle[3] + rectangle[4]) / 2
    if (x * dy - y * dx) ** 2 > radius**2 * (dx * dx + dy * dy):  # most are nowhere near the line
        return False
    share = contact_time(rectangle, eye, dx, dy, 1.0)
    return bool(share < 1 and height > _EYE_HEIGHT + share * (top - _EYE_HEIGHT))


@njit(cache=True)
def _screens(scenery: np.ndarray, eye: np.ndarray) -> np.ndarray:
    screens, count = np.empty((len(scenery), HEIGHT + 1)), 0
    for piece in scenery:
        if piece[FEATURE] <= _OPAQUE and math.hypot(piece[0] - eye[0], piece[1] - eye[1]) < RANGE:
            screens[count], count = piece[: HEIGHT + 1], count + 1
    return screens[:count]
