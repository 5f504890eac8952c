"""The car's motion at a video's frames: from a file of poses, or from one speed."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.data.dashcam.odometry import Odometry
from drivepolicy.data.drafts import Gaps
from drivepolicy.data.folder.poses import READERS
from drivepolicy.data.logs.poses import ROUNDING, Poses
from drivepolicy.data.logs.rig_file import RigFile
from drivepolicy.data.logs.scenes import commands_at
from drivepolicy.data.logs.stretches import forward_stretches
from drivepolicy.data.routes import find_route
from drivepolicy.geometry.poses import direction, matrix_from_pose, pose_from_matrix
from drivepolicy.world.route import Command
from drivepolicy.world.scene import EgoLog
from drivepolicy.world.vehicle import Vehicle


class Moment(NamedTuple):
    pose: np.ndarray
    speed: float
    acceleration: float
    yaw_rate: float
    command: Command
    stretch: int  # of unbroken driving


Moments = dict[int, Moment]  # by the number of the frame, for those that have a pose


def at_one_speed(speed: float, odometry: Odometry, times: np.ndarray) -> tuple[Moments, list[str]]:
    """With sentences on what was assumed."""
    yaws = np.interp(times, odometry.times, np.cumsum(odometry.turns) * (speed > 0))
    steps = speed * np.diff(times, prepend=times[0])[:, None] * direction(yaws)
    poses = np.column_stack([np.cumsum(steps, axis=0), yaws])
    log = EgoLog(times, matrix_from_pose(poses), np.full(len(times), speed), False)
    moments = {
        i: Moment(pose, speed, *log.motion(i), Command.STRAIGHT, 0) for i, pose in enumerate(poses)
    }
    note = f"The car keeps to {speed:g} m/s, turns as the video shows, and is told to go straight."
    return moments, [note]


def along_poses(
    path: Path, start: float | None, rig: RigFile, times: np.ndarray
) -> tuple[Moments, list[str]]:
    """`start` is the time of the video's first frame, on the clock of the poses."""
    if (read := READERS.get(f"poses{path.suffix.lower()}")) is None or not path.is_file():
        raise InputError(f"`poses={path}` is no .csv, .gpx or .tum file; name one")
    track, commands = read(path, gaps := Gaps(list))
    origin = np.eye(4) if rig.ego_from_origin is None else rig.ego_from_origin
    stretches = forward_stretches(path.name, f"{path}", track, origin, gaps)
    notes = [f"{cause.capitalize()} ({', '.join(where[:3])})." for cause, where in gaps.items()]
    if not stretches:
        raise InputError(f"{path} holds no forward driving. {' '.join(notes)}")
    if start is None:
        start = float(track.times[0])
        notes.append("The video is taken to begin with the first pose.")
    since_first_pose, moments = times + (start - track.times[0]), Moments()
    for number, stretch in enumerate(stretches):
        moments |= _moments_within(stretch, number, since_first_pose, rig.vehicle)
    if not moments:
        raise InputError(
            f"the video runs from {start:.3f} to {start + times[-1]:.3f} s, and {path} has no "
            f"driving then: it runs from {track.times[0]:.3f} to {track.times[-1]:.3f}; give the "
            "time of the first frame on that clock with `start`"
        )
    if commands is None:
        return moments, [*notes, "The commands come from the turns of the route that was driven."]
    given = commands_at(commands, start + times).astype(int)
    return {i: x._replace(command=Command(given[i])) for i, x in moments.items()}, notes


def _moments_within(
    stretch: Poses, number: int, times: np.ndarray, vehicle: Vehicle
) -> Iterator[tuple[int, Moment]]:
    first, last = stretch.times[0] - ROUNDING, stretch.times[-1] + ROUNDING
    if not len(frames := np.flatnonzero((first <= times) & (times <= last))):
        return
    log, driven = stretch.ego_log(times[frames]), pose_from_matrix(stretch.world_from_ego)
    route, scale = find_route(driven, None, vehicle), vehicle.scale
    distances = np.append(0.0, np.cumsum(np.hypot(*np.diff(driven[:, :2], axis=0).T)))
    station, before = 0.0, 0.0
    for i, distance in enumerate(np.interp(times[frames], stretch.times, distances).tolist()):
        pose, step = log.poses[i], distance - before
        station = route.path.project(pose, station + step, reach=10.0 * scale + step / 10)[0]
        command, before = route.command_at(station, None, scale), distance
        yield int(frames[i]), Moment(pose, float(log.speeds[i]), *log.motion(i), command, number)
