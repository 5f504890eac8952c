"""What a policy learns to predict, and which keyframes deserve more attention."""

import numpy as np
from numpy.typing import ArrayLike

from drivepolicy.geometry.poses import to_local, to_world
from drivepolicy.world.scene import EgoLog, Scene
from drivepolicy.world.trajectory import WAYPOINT_TIMES, Trajectory

_SOON = 1.5  # s
_SWERVE, _SPEED_CHANGE, _CREEPING = 0.5, 2.0, 1.0  # m, m/s, m/s
_ASTRAY = (1.5, 0.6)  # m along and across, between the DAgger label and what the driver did
_CLOCK_JITTER = 0.1  # s: a keyframe that comes a little early still ends a whole future


def is_logged(times: ArrayLike, time_left: float) -> np.ndarray:
    """Whether a drive that goes on for `time_left` covers `times` from now."""
    return np.asarray(times) <= time_left + np.minimum(_CLOCK_JITTER, time_left)


def logged_future(log: EgoLog, time: float, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Poses [waypoint, 3] `times` later, relative to the pose at `time`, and which ones exist."""
    valid = is_logged(times, log.times[-1] - time)
    return to_local(log.poses_at(time + times), log.poses_at(time)), valid


def target_poses(scene: Scene, keyframe: int, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What to plan, as `logged_future` gives it: the DAgger label, else the log itself."""
    if scene.dagger_labels is None:
        return logged_future(scene.ego, scene.keyframe_times[keyframe], times)
    dagger_labels = Trajectory(WAYPOINT_TIMES, scene.dagger_labels[keyframe])
    return dagger_labels.at(times), is_logged(times, WAYPOINT_TIMES[-1])


def rare_keyframes(scene: Scene) -> np.ndarray:
    """[keyframe]: whether the car should soon swerve, brake or pull away, or was ill driven."""
    now, path, around = scene.keyframes.frames, scene.route.path, _SOON + np.array([-0.5, 0, 0.5])
    poses, speeds = scene.ego.poses[now], scene.ego.speeds[now]
    plans, valid = map(
        np.array, zip(*(target_poses(scene, k, around) for k in range(len(now))), strict=True)
    )
    soon = np.hypot(*(plans[:, 2, :2] - plans[:, 0, :2]).T) / np.ptp(around)
    offsets = [path.project_all(points)[1] for points in (poses, to_world(plans[:, 1], poses))]
    swerves = np.abs(offsets[1] - offsets[0]) > _SWERVE * scene.scale
    speeds, soon = speeds / scene.scale, soon / scene.scale
    brakes = soon < speeds - _SPEED_CHANGE
    pulls_away = (speeds < _CREEPING) & (soon > _CREEPING)
    rare = (swerves | brakes | pulls_away) & valid[:, 1]
    if scene.dagger_labels is not None:
        driven = to_local(scene.ego.poses_at(scene.keyframe_times + _SOON), poses)
        rare |= (np.abs(driven - plans[:, 1])[:, :2] > _ASTRAY).any(axis=1)
    return np.asarray(rare)
