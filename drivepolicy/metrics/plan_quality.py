"""What the papers leave out. Paths are [..., 6, 2], and a figure that does not apply is NaN."""

import numpy as np
import shapely

from drivepolicy.geometry.poses import pose_from_matrix, to_world, wrap_angle
from drivepolicy.metrics.lidar_frame import LidarFrame
from drivepolicy.metrics.paths import (
    AXLE_TO_LIDAR,
    SHORT_STEP,
    STEPS,
    TURNING,
    bearings,
    forwards,
    headings,
    lengths,
    steps_of,
)
from drivepolicy.world.scene import KEYFRAME_SPACING
from drivepolicy.world.vehicle import DEFAULT_VEHICLE, MAX_ACCELERATION, MAX_BRAKING

_STANDING = 1.0  # m in a whole path
_TIGHTEST_RADIUS = 3.0  # m for the default car. Its true one is about 4, and steps are chords


def manoeuvres(logged: np.ndarray) -> np.ndarray:
    ends = logged[..., -1, :]
    moving = np.where(np.abs(ends[..., 0]) >= TURNING, "turning", "straight")
    return np.where(lengths(ends) < _STANDING, "standing", moving)


def error_parts(paths: np.ndarray, logged: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean metres along the logged car's heading, and across it."""
    along, errors = forwards(headings(logged)), paths - logged
    lengthwise = (errors * along).sum(axis=-1)
    sideways = errors[..., 0] * along[..., 1] - errors[..., 1] * along[..., 0]
    return np.abs(lengthwise).mean(axis=-1), np.abs(sideways).mean(axis=-1)


def path_error(paths: np.ndarray, driven: np.ndarray) -> np.ndarray:
    """The mean distance of points [..., step, 2] from the line `driven`, whatever the timing."""
    line = shapely.remove_repeated_points(shapely.linestrings(driven), 1e-6)  # or GEOS warns
    return np.asarray(shapely.distance(shapely.points(paths), line).mean(-1))


def distance_share(paths: np.ndarray, logged: np.ndarray) -> np.ndarray:
    """A path's length over the log's, or NaN if that stands. Standing still has no path error."""
    planned, driven = (lengths(steps_of(each)).sum(axis=-1) for each in (paths, logged))
    return np.asarray(planned / np.where(driven < _STANDING, np.nan, driven))


def heading_error(paths: np.ndarray, logged: np.ndarray) -> np.ndarray:
    """Mean degrees."""
    return np.degrees(np.abs(wrap_angle(headings(paths) - headings(logged)))).mean(axis=-1)


def undrivable(
    paths: np.ndarray, times: np.ndarray, speeds: np.ndarray, wheelbases: np.ndarray
) -> np.ndarray:
    """Whether a path asks too much of the tyres, the steering, the motor or the brakes.

    A planner cannot know when keyframes will come, so it may keep to their true or nominal times.
    """
    nominal = np.broadcast_to(KEYFRAME_SPACING * np.arange(1, STEPS + 1), times.shape)
    scales = (wheelbases / DEFAULT_VEHICLE.wheelbase)[..., None]
    return _too_much(paths, times, speeds, scales) & _too_much(paths, nominal, speeds, scales)


def _too_much(
    paths: np.ndarray, times: np.ndarray, speeds: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """Turning circles grow with `scales`, the wheelbase beside a car's. Grip does not."""
    steps, durations = steps_of(paths), np.diff(times, prepend=0.0)
    sizes, gaps = lengths(steps), np.diff(times - durations / 2, prepend=0.0)  # middle to middle
    turns = np.diff(bearings(steps), prepend=0.0)
    bends = np.abs(wrap_angle(2 * turns)) / 2  # what is left of a turn by more is reversing
    forth = np.cumprod(np.where(np.cos(turns) < 0, -1.0, 1.0), axis=-1)
    changes = np.abs(np.diff(forth * sizes / durations, prepend=speeds[..., None])) / gaps
    gains = np.diff(sizes / durations, prepend=speeds[..., None]) / gaps
    # The present speed is measured apart from the path, and a quarter second magnifies the noise.
    # Where it is not known, nor are the times, whose jitter then looks like hard braking.
    slack = np.where(np.isnan(speeds)[..., None], 5.0, [2.0] + [1.0] * (STEPS - 1))
    too_hard = (gains > slack * MAX_ACCELERATION) | (changes > slack * MAX_BRAKING)

    before = np.concatenate([0 * sizes[..., :1], sizes[..., :-1]], axis=-1)
    spans = (sizes + before) / 2 + AXLE_TO_LIDAR * scales * (before == 0)  # a lidar swings out
    before[..., 0] = np.inf
    long_enough = np.minimum(sizes, before) > 2 * SHORT_STEP * np.minimum(scales, 1.0)
    curvatures = np.where(long_enough, bends / spans, 0.0)
    sideways = curvatures * (sizes / durations) ** 2
    too_sharp = (curvatures * _TIGHTEST_RADIUS * scales > 1) | (sideways > MAX_BRAKING)
    return np.asarray((too_hard | too_sharp).any(axis=-1))


def leaves_road(frame: LidarFrame, paths: np.ndarray) -> np.ndarray:
    """[path]: 1 if the car is off the road at a step at which the log, by the same rule, is not."""
    if (road_map := frame.scene.road_map) is None:
        return np.full(len(paths), np.nan)
    poses = frame.poses_of(np.concatenate([paths, frame.logged_path()[None, :, :2]]))
    poses = to_world(poses, pose_from_matrix(frame.world_from_ego[0]))
    on_road = road_map.contains_vehicle(poses, frame.scene.vehicle)
    return np.asarray((~on_road[:-1] & on_road[-1]).any(axis=-1), float)


def best_and_spread(candidates: np.ndarray, logged: np.ndarray) -> tuple[float, float, float]:
    """minADE, minFDE, and the mean distance between the ends of two of [candidate, 6, 2]."""
    errors, ends, count = lengths(candidates - logged), candidates[:, -1], len(candidates)
    spread = lengths(ends[:, None] - ends).sum() / max(count * (count - 1), 1)
    return errors.mean(axis=1).min(), errors[:, -1].min(), spread
