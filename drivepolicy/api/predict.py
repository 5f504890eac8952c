"""`predict`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from drivepolicy.api.keywords import (
    PathLikeOrText,
    PlannerLike,
    PlannerSettings,
    checks_keywords,
    output_file,
)
from drivepolicy.base.errors import InputError

if TYPE_CHECKING:
    from drivepolicy.api.results import Predictions
    from drivepolicy.world.planner import Planner

_QUALITY = 23  # x264's own default


@checks_keywords
def predict(
    planner: PlannerLike,
    video: PathLikeOrText,
    out: PathLikeOrText,
    *,
    rig: PathLikeOrText | None = None,
    fov: float | None = None,
    height: float | None = None,
    poses: PathLikeOrText | None = None,
    speed: float | None = None,
    start: float | None = None,
    speed_limit: float | None = None,
    **settings: Unpack[PlannerSettings],
) -> "Predictions":
    """Plans on a video from a forward camera, and draws the plans over it.

    Args:
        planner: A policy, a baseline, or your own as module:callable.
        video: The file.
        out: The .mp4 file to write. It has no sound.
        rig: A rig.yaml with one camera, or with one that has the video's name.
        fov: In place of `rig`, the degrees across the image. The video tells where it points.
        height: With `fov`, the camera's metres above the road.
        poses: A .csv, .gpx or .tum file, as for `convert folder`.
        speed: In place of `poses`, the m/s at which the car drives throughout.
        start: The time of the first frame, on the clock of `poses`. By default it is that in `rig`,
            or else that of the first pose.
        speed_limit: In m/s. By default it is `speed`, or the highest speed in `poses`.
        **settings: See `PlannerSettings`.
    """
    import numpy as np

    from drivepolicy.api.results import Predictions
    from drivepolicy.base.progress import progress
    from drivepolicy.base.video import write_timed_video
    from drivepolicy.data.dashcam.footage import read_footage
    from drivepolicy.evaluation.prediction import video_caveats, watch
    from drivepolicy.viz.overlay import draw_overlay

    path = output_file("out", out)
    if path is None or path.suffix.lower() != ".mp4":
        raise InputError(f"`out={out}` is to be a video; end its name in .mp4")
    if path.exists() and Path(video).exists() and path.samefile(video):
        raise InputError(f"`out={out}` is the video itself; name another file")
    name, loaded = _load(planner, settings)
    footage = read_footage(Path(video), rig, fov, height, poses, speed, start, speed_limit)
    plans, shown = {}, 0

    def pictures() -> Iterator[tuple[float, np.ndarray]]:
        nonlocal shown
        for frame in progress(watch(loaded, footage), "planning", len(footage.index.times)):
            if frame.latest is not None:
                plans[frame.latest.time] = frame.latest.plan
            shown += 1
            yield frame.time, draw_overlay(frame, footage.camera)

    write_timed_video(path, pictures(), _QUALITY, footage.index.rate)
    notes = [*video_caveats(loaded, footage), *footage.notes]
    if damaged := len(footage.index.times) - shown:
        notes.append(f"{damaged} damaged frames were left out.")
    return Predictions(name, path, plans, notes)


def _load(planner: PlannerLike, settings: PlannerSettings) -> tuple[str, "Planner"]:
    from drivepolicy.planners.sources import planner_sources
    from drivepolicy.world.planner import PrivilegedPlanner, needs_of

    [source] = planner_sources([planner], settings)
    loaded = source.load(None)
    if isinstance(loaded, PrivilegedPlanner) or needs_of(loaded).extras:
        raise InputError(f"{source.label} needs more than a video tells; name another planner")
    return source.label, loaded
