"""Paths as the papers give them: [..., step, 2] from the origin, with x right and y forward."""

import numpy as np

from drivepolicy.world.route import Command

STEPS = 6
AXLE_TO_LIDAR = 0.985793  # m, as the papers take it
SHORT_STEP = 0.25  # m: the direction of a shorter one is noise
DRIVEN_REACH = 150.0  # m of the log that a plan is set against for its path error
TURNING = 2.0  # m aside at the end of a path


def lidar_axes(points: np.ndarray) -> np.ndarray:
    """From x forward and y left."""
    return points[..., ::-1] * (-1.0, 1.0)


def ego_axes(points: np.ndarray) -> np.ndarray:
    return points[..., ::-1] * (1.0, -1.0)


def steps_of(paths: np.ndarray) -> np.ndarray:
    return np.diff(paths, axis=-2, prepend=0.0)


def lengths(vectors: np.ndarray) -> np.ndarray:
    return np.hypot(vectors[..., 0], vectors[..., 1])


def bearings(vectors: np.ndarray) -> np.ndarray:
    """Radians to the left of forward."""
    return np.arctan2(-vectors[..., 0], vectors[..., 1])


def forwards(angles: np.ndarray) -> np.ndarray:
    """Unit vectors with these bearings."""
    return np.stack([-np.sin(angles), np.cos(angles)], axis=-1)


def headings(paths: np.ndarray) -> np.ndarray:
    """The way that the car faces at each point. It keeps its heading while it stands."""
    steps = steps_of(paths)
    tangents = np.concatenate([steps[..., :-1, :] + steps[..., 1:, :], 2 * steps[..., -1:, :]], -2)
    angles, moving = bearings(tangents), lengths(tangents) > 2 * SHORT_STEP
    before = np.zeros(paths.shape[:-2])
    for step in range(paths.shape[-2]):
        # To turn by more than a right angle in one step is to reverse.
        turn = (angles[..., step] - before + np.pi / 2) % np.pi - np.pi / 2
        angles[..., step] = before = before + turn * moving[..., step]
    return angles


def line_through(logged: np.ndarray) -> np.ndarray:
    """[..., point, 2]: from the origin through a path's points, and then straight on."""
    beyond = logged[..., -1:, :] + DRIVEN_REACH * forwards(headings(logged)[..., -1:])
    return np.concatenate([0 * beyond, logged, beyond], axis=-2)


def leaky_command(logged: np.ndarray) -> Command:
    """The papers' command, from where the car will really be: in 3 s, or as the scene ends."""
    right = logged[-1, 0] if len(logged) else 0.0
    if abs(right) < TURNING:
        return Command.STRAIGHT
    return Command.RIGHT if right > 0 else Command.LEFT


def axle_poses(paths: np.ndarray, lever: float) -> np.ndarray:
    """Poses [..., step, 3] in the ego frame, for paths of a point `lever` ahead of the axle."""
    angles = headings(paths)
    points = ego_axes(paths - lever * (forwards(angles) - (0.0, 1.0)))
    return np.concatenate([points, angles[..., None]], axis=-1)


def lidar_paths(points: np.ndarray) -> np.ndarray:
    """For the rear axle's points in the ego frame, on a level car with the papers' lidar mount."""
    paths = lidar_axes(points)
    return paths + AXLE_TO_LIDAR * (forwards(headings(paths)) - (0.0, 1.0))
