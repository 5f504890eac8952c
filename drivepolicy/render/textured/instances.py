"""Which model stands where.

An instance is a row of x, y, yaw, three factors that stretch its model, the `Model`, a whole
number that chooses its colours, and the flags of `When` that hold for it.
"""

import math
from weakref import WeakKeyDictionary

import numpy as np
import shapely
from numba import njit
from numpy.typing import ArrayLike

from drivepolicy.geometry.poses import direction
from drivepolicy.render.textured.models import STRIDES, Model, meshes
from drivepolicy.render.textured.shapes import When
from drivepolicy.world.boxes import Kind
from drivepolicy.world.roadmap import RoadMap, Sign, Signal
from drivepolicy.world.scene import WorldState
from drivepolicy.world.scenery import FEATURE, HEIGHT, VARIANT, Feature, kerb_poses, scenery_of

REACH = 170.0  # m
MODEL, COLOURS, FLAGS = 6, 7, 8  # columns

_KERB_REACH = 40.0  # m: from further away it is less than a pixel high
_KERBSTONE = (2.5, 0.2, 0.12)  # m
_WALK_CYCLE = 1.4  # m
_ALWAYS, _BRAKING, _KERB = When.ALWAYS.value, When.BRAKING.value, Model.KERB.value
_SIGNAL_FLAGS = np.zeros(len(Signal), int)
_SIGNAL_FLAGS[[Signal.GREEN, Signal.AMBER, Signal.RED]] = When.GREEN, When.AMBER, When.RED
_MODELS = np.array(  # by `Feature`: the first and the last
    [
        (Model.HOUSE, Model.OFFICES),
        (Model.WALL, Model.WALL),
        (Model.HEDGE, Model.HEDGE),
        (Model.PICKET_FENCE, Model.RAILINGS),
        (Model.OAK, Model.BARE_TREE),
        (Model.SIGNPOST, Model.STREET_LAMP),
    ]
)
_fixtures: WeakKeyDictionary[RoadMap, np.ndarray] = WeakKeyDictionary()


def instances_of(state: WorldState, flags: int) -> np.ndarray:
    """Those within reach, nearest first. `flags` are added to each one's own."""
    boxes, road_map = state.boxes, state.road_map
    table = boxes.rectangles, boxes.heights, boxes.kinds, boxes.velocities, boxes.braking
    rows = [_road_users(*table, meshes().sizes)]
    if road_map is not None:
        if road_map not in _fixtures:
            _fixtures[road_map] = np.vstack(
                [_scenery(road_map), _kerbs(road_map), _signs(road_map)]
            )
        rows.append(_fixtures[road_map])
        if len(road_map.lights):
            rows.append(_rows(road_map.lights, 1.0, Model.TRAFFIC_LIGHT))
            rows[-1][:, FLAGS] += _SIGNAL_FLAGS[state.signals]
    instances, distances = _within_reach(np.concatenate(rows), state.pose, flags)
    return np.asarray(instances[distances.argsort()])


@njit(cache=True)
def _within_reach(rows: np.ndarray, pose: np.ndarray, flags: int) -> tuple[np.ndarray, np.ndarray]:
    """Moves those to the front of `rows`, and returns them with their squared distances."""
    distances, count = np.empty(len(rows)), 0
    for i in range(len(rows)):
        distances[count] = (rows[i, 0] - pose[0]) ** 2 + (rows[i, 1] - pose[1]) ** 2
        if distances[count] < (_KERB_REACH if rows[i, MODEL] == _KERB else REACH) ** 2:
            for column in range(FLAGS + 1):
                rows[count, column] = rows[i, column]
            rows[count, FLAGS] += flags
            count += 1
    return rows[:count], distances[:count]


def _rows(
    poses: np.ndarray, scales: ArrayLike, models: ArrayLike, colours: np.ndarray | int = 0
) -> np.ndarray:
    rows = np.empty((len(poses), FLAGS + 1))
    rows[:, :3], rows[:, 3:MODEL], rows[:, MODEL] = poses[:, :3], scales, models
    rows[:, COLOURS], rows[:, FLAGS] = colours, _ALWAYS
    return rows


def _scenery(road_map: RoadMap) -> np.ndarray:
    pieces = scenery_of(road_map)
    features, variants = pieces[:, FEATURE].astype(int), pieces[:, VARIANT]
    first, last = _MODELS[features].T
    models = first + (variants**1.3 * (last + 1 - first)).astype(int)
    scales, is_pole = pieces[:, 3 : HEIGHT + 1].copy(), features == Feature.POLE
    scales[is_pole] = 1.0
    models[is_pole] = np.where(pieces[is_pole, HEIGHT] < 4.5, Model.SIGNPOST, Model.STREET_LAMP)
    return _rows(pieces, scales, models, (variants * 2**20).astype(int))


def _kerbs(road_map: RoadMap) -> np.ndarray:
    """Wherever a pavement meets the road."""
    poses = kerb_poses(road_map.drivable, _KERBSTONE[0])
    behind = poses[:, :2] + 0.6 * direction(poses[:, 2] + np.pi / 2)
    shapely.prepare(road_map.walkways)
    return _rows(poses[shapely.contains_xy(road_map.walkways, *behind.T)], _KERBSTONE, Model.KERB)


def _signs(road_map: RoadMap) -> np.ndarray:
    is_stop = road_map.signs[:, 3] == Sign.STOP
    return _rows(road_map.signs, 1.0, np.where(is_stop, Model.STOP_SIGN, Model.GIVE_WAY_SIGN))


@njit(cache=True)
def _road_users(
    rectangles: np.ndarray,
    heights: np.ndarray,
    kinds: np.ndarray,
    velocities: np.ndarray,
    braking: np.ndarray,
    sizes: np.ndarray,
) -> np.ndarray:
    rows = np.empty((len(kinds), FLAGS + 1))
    for i in range(len(kinds)):
        x, y, yaw, length, width = rectangles[i]
        number = int(length * 1000 + 0.5)  # as in the flat look: steady, and no hint of a role
        model = _model_of(kinds[i], length, heights[i], number)
        if model == Model.PEDESTRIAN.value and math.hypot(velocities[i, 0], velocities[i, 1]) > 0.3:
            # Whichever way they go, one of x and y changes enough to keep the legs moving.
            walked = x if abs(math.cos(yaw)) > 0.7 else y
            model += int(walked % _WALK_CYCLE / _WALK_CYCLE * STRIDES) % STRIDES
        rows[i, 0], rows[i, 1], rows[i, 2] = x, y, yaw
        rows[i, 3], rows[i, 4] = length / sizes[model, 0], width / sizes[model, 1]
        rows[i, 5], rows[i, MODEL], rows[i, COLOURS] = heights[i] / sizes[model, 2], model, number
        rows[i, FLAGS] = _ALWAYS + _BRAKING * braking[i]
    return rows


@njit(cache=True)
def _model_of(kind: int, length: float, height: float, number: int) -> int:
    if kind == Kind.CAR.value:
        return Model.ESTATE.value if height > 1.7 else Model.SALOON.value + number % 3
    if kind == Kind.LORRY.value:
        if height < 2.75:
            return Model.VAN.value
        is_bus = length > 10.0 or (length > 6.5 and number % 2 == 0)
        return Model.BUS.value if is_bus else Model.LORRY.value
    if kind == Kind.OBJECT.value:
        return Model.CONE.value if length < 0.48 else Model.BARRIER.value
    return Model.CYCLIST.value if kind == Kind.CYCLIST.value else Model.PEDESTRIAN.value
