"""What stands on the ground, as upright coloured boxes.

A solid is a row of x, y, yaw, length, width, bottom, top, red, green, blue and `glows`, which is 1
for lamps: they are not shaded.
"""

import math

import numpy as np
from numba import njit

from drivepolicy.world.boxes import Boxes, Kind
from drivepolicy.world.roadmap import Sign, Signal
from drivepolicy.world.scene import WorldState

REACH = 110.0  # m: haze hides all that is further

_PAINTS = np.array(
    [
        [225, 225, 228],
        [38, 40, 48],
        [150, 155, 165],
        [105, 70, 55],
        [45, 80, 170],
        [60, 130, 140],
        [200, 175, 110],
        [120, 80, 150],
    ]
)
_OBJECT_ORANGE = np.array([235, 125, 35])
_LAMPS = np.array([[25, 25, 28], [30, 255, 110], [255, 185, 0], [255, 20, 20]])  # by `Signal`
_RED = int(Signal.RED)
# Lights are larger than life, so that they fill a pixel of a 48x96 image from 60 m.
_POLE = (0.0, 0.2, 0.2, 0.0, 2.2)
_HOUSING = (0.0, 0.4, 1.1, 2.2, 4.1)
_SIGN, _SIGNS_MIDDLE = (0.0, 0.1, 1.3, 2.2, 3.5), (-0.08, 0.06, 0.9, 2.65, 3.05)
_SIGN_COLOURS = np.array([[245, 245, 245], [200, 20, 30]])  # a stop sign is red with white in it
_STOP = int(Sign.STOP)


def body_colours(boxes: Boxes) -> np.ndarray:
    return _colours(boxes.rectangles, boxes.kinds)


@njit(cache=True)
def _colours(rectangles: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Colour follows from the exact length: steady, stored nowhere, and no hint of a role."""
    colours = np.empty((len(kinds), 3), np.int64)
    for i in range(len(kinds)):
        paint = _PAINTS[int(np.rint(rectangles[i, 3] * 1000)) % len(_PAINTS)]
        colours[i] = _OBJECT_ORANGE if kinds[i] == Kind.OBJECT.value else paint
    return colours


def solids_of(state: WorldState) -> np.ndarray:
    boxes = state.boxes
    poles = np.empty((0, 3)) if state.road_map is None else state.road_map.lights
    signs = np.empty((0, 4)) if state.road_map is None else state.road_map.signs
    lit = boxes.braking & (boxes.kinds <= Kind.LORRY.value)
    return _assemble(
        state.pose,
        boxes.rectangles,
        boxes.heights,
        body_colours(boxes),
        lit,
        poles,
        state.signals,
        signs,
    )


@njit(cache=True)
def _assemble(
    ego: np.ndarray,
    rectangles: np.ndarray,
    heights: np.ndarray,
    colours: np.ndarray,
    brake_lights: np.ndarray,
    poles: np.ndarray,
    signals: np.ndarray,
    signs: np.ndarray,
) -> np.ndarray:
    solids, count = np.empty((2 * len(rectangles) + 3 * (len(poles) + len(signs)), 11)), 0
    for i in range(len(rectangles)):
        pose, length, width = rectangles[i], rectangles[i, 3], rectangles[i, 4]
        if math.hypot(pose[0] - ego[0], pose[1] - ego[1]) < REACH:
            count = _add(
                solids, count, pose, (0.0, length, width, 0.0, heights[i]), colours[i], 0.0
            )
            if brake_lights[i]:
                bar = (-length / 2, 0.06, 0.9 * width, 0.7, 1.1)
                count = _add(solids, count, pose, bar, _LAMPS[_RED], 1.0)
    for i in range(len(poles)):
        if math.hypot(poles[i, 0] - ego[0], poles[i, 1] - ego[1]) < REACH:
            count = _add(solids, count, poles[i], _POLE, _LAMPS[0], 0.0)
            count = _add(solids, count, poles[i], _HOUSING, _LAMPS[0], 0.0)
            bottom = _HOUSING[3] + 0.05 + 0.45 * (signals[i] - 1)  # green lowest, red highest
            if signals[i] > 0:
                lamp = (-_HOUSING[1] / 2, 0.06, 0.9, bottom, bottom + 0.9)
                count = _add(solids, count, poles[i], lamp, _LAMPS[signals[i]], 1.0)
    for sign in signs:
        if math.hypot(sign[0] - ego[0], sign[1] - ego[1]) < REACH:
            is_stop = int(sign[3] == _STOP)
            count = _add(solids, count, sign, _POLE, _LAMPS[0], 0.0)
            count = _add(solids, count, sign, _SIGN, _SIGN_COLOURS[is_stop], 0.0)
            count = _add(solids, count, sign, _SIGNS_MIDDLE, _SIGN_COLOURS[1 - is_stop], 0.0)
    return solids[:count]


@njit(cache=True)
def _add(
    solids: np.ndarray,
    row: int,
    pose: np.ndarray,
    shape: tuple[float, float, float, float, float],
    colour: np.ndarray,
    glows: float,
) -> int:
    """`shape` is how far ahead of `pose` the solid stands, then length, width, bottom and top."""
    solids[row, 0] = pose[0] + shape[0] * math.cos(pose[2])
    solids[row, 1] = pose[1] + shape[0] * math.sin(pose[2])
    solids[row, 2], solids[row, 10] = pose[2], glows
    for k in range(4):
        solids[row, 3 + k] = shape[1 + k]
    for k in range(3):
        solids[row, 7 + k] = colour[k]
    return row + 1
