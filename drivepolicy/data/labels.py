"""A source's labelled boxes as a `BoxLog`, and the brake lights that no source labels."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from drivepolicy.geometry.poses import direction, pose_from_matrix
from drivepolicy.world.boxes import BoxLog, Kind
from drivepolicy.world.scene import Scene

_SLOWING, _STANDING = 0.5, 0.5  # m/s² and m/s at which generated traffic lights its lamps too
_SPAN = 1.0  # s over which a speed is taken, since labels jitter
_DRIVEN = 3.0  # m forwards: the label of a parked vehicle wanders by less
_IN_LANE = 1.2  # m from the route


def box_log(
    times: np.ndarray,
    steps: np.ndarray,
    track_ids: Sequence[str],
    categories: Sequence[str],
    kind_of: Callable[[str], Kind],
    world_from_box: np.ndarray,
    sizes: np.ndarray,
    lidar_points: np.ndarray | int = -1,
    radar_points: np.ndarray | int = -1,
) -> BoxLog:
    """All but `times` and `kind_of` have a row for each label, in order of `steps`."""
    category_of = dict(zip(track_ids, categories, strict=True))
    numbers = {track_id: i for i, track_id in enumerate(category_of)}
    return BoxLog(
        times=times,
        track_ids=tuple(category_of),
        track_categories=tuple(category_of.values()),
        track_kinds=np.array([kind_of(category) for category in category_of.values()], int),
        step=steps,
        track=np.array([numbers[track_id] for track_id in track_ids], int),
        world_from_box=world_from_box,
        sizes=sizes,
        lidar_points=np.full(len(steps), lidar_points, int),
        radar_points=np.full(len(steps), radar_points, int),
        braking=np.zeros(len(steps), bool),
    )


def with_brake_lights(scene: Scene) -> Scene:
    """They are on while a vehicle slows down or waits, and never on a parked one."""
    if (log := scene.boxes) is None:
        return scene
    braking, poses = np.zeros(len(log.track), bool), pose_from_matrix(log.world_from_box)
    for track in np.flatnonzero(log.track_kinds <= Kind.LORRY):
        if len(rows := np.flatnonzero(log.track == track)) > 1:
            moves = (np.diff(poses[rows, :2], axis=0) * direction(poses[rows[1:], 2])).sum(axis=1)
            if moves.sum() > _DRIVEN or _heads_the_queue(poses[rows[-1]], scene):
                braking[rows] = _slows_or_stands(log.times[log.step[rows]], np.append(0.0, moves))
    return replace(scene, boxes=replace(log, braking=braking))


def _heads_the_queue(pose: np.ndarray, scene: Scene) -> bool:
    """Whether it stands in the ego's lane, where the ego never gets to."""
    station, offset = scene.route.path.project(pose)
    return abs(offset) < _IN_LANE and scene.stations[-1] < station < scene.route.path.length


def _slows_or_stands(times: np.ndarray, moves: np.ndarray) -> np.ndarray:
    def rate_of(values: np.ndarray) -> np.ndarray:
        before, after = (times + np.array([[-_SPAN / 2], [_SPAN / 2]])).clip(times[0], times[-1])
        change = np.interp(after, times, values) - np.interp(before, times, values)
        return np.asarray(change / (after - before))

    speeds = rate_of(np.cumsum(moves))
    return (np.abs(speeds) < _STANDING) | (rate_of(speeds) < -_SLOWING)
