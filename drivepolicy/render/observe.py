"""The one function that turns the world into an observation, for training and both loops."""

from collections.abc import Sequence

from drivepolicy.geometry.poses import to_local
from drivepolicy.render.sources import CameraFrame, ImageSource
from drivepolicy.world.extras import read_extras
from drivepolicy.world.observation import Observation, PastFrame, limit_or_default
from drivepolicy.world.planner import Needs


def frame_indices(needs: Needs, latest: int, spacing: float) -> range:
    """Which of the frames 0 to `latest`, `spacing` seconds apart, to show. Newest first."""
    return range(latest, -1, -round(needs.frame_spacing / spacing))[: needs.frames]


def observe(
    frames: Sequence[CameraFrame], images: ImageSource, extras: Sequence[str] = ()
) -> Observation:
    """`frames` go back in time from the present one."""
    now, past = frames[0].state, []
    for frame in frames[1:]:
        if (pixels := images.pixels(frame)) is None:
            break
        past.append(PastFrame(frame.rig.moved(to_local(frame.state.pose, now.pose)), pixels))
    return Observation(
        speed=now.speed,
        speed_limit=limit_or_default(now.speed_limit),
        command=now.command,
        rig=frames[0].rig,
        pixels=images.pixels(frames[0]),
        past=tuple(past),
        time=now.time,
        acceleration=now.acceleration,
        yaw_rate=now.yaw_rate,
        extras=read_extras(extras, now),
        of_classes=images.of_classes,
    )
