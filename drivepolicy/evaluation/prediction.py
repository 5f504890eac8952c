"""A planner watches a video, and plans ten times a second."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from drivepolicy.base.video import read_frames
from drivepolicy.control.bicycle import STEP
from drivepolicy.data.dashcam.footage import Footage
from drivepolicy.data.dashcam.motion import Moment
from drivepolicy.data.live_cameras import LiveCameras
from drivepolicy.evaluation.provenance import caveats
from drivepolicy.render.sources import PHOTOS
from drivepolicy.world.guard import checked, guarded
from drivepolicy.world.planner import Planner, needs_of
from drivepolicy.world.trajectory import Trajectory

_OLDEST_IMAGE = 0.5  # s before the time of a past frame


class Prediction(NamedTuple):
    time: float  # s in the video
    pose: np.ndarray  # of the car then
    seen: np.ndarray  # the planner's images, or the classes that it found in them
    plan: Trajectory


class Frame(NamedTuple):
    time: float
    picture: np.ndarray  # RGB
    moment: Moment | None  # None where the poses do not reach
    latest: Prediction | None


def watch(planner: Planner, footage: Footage) -> Iterator[Frame]:
    """Every frame that can be decoded. The planner starts afresh after a gap in the poses."""
    index, camera = footage.index, footage.camera
    needs, due = needs_of(planner), set(index.every(STEP).tolist())
    calibration = {camera.name: (camera.optics, camera.ego_from_camera)}
    live, stretch, latest = LiveCameras(calibration, needs, _OLDEST_IMAGE), None, None
    for stamp, image in read_frames([footage.video], index.stamps.tolist()):
        number = int(index.stamps.searchsorted(stamp))
        time, moment = float(index.times[number]), footage.moments.get(number)
        picture = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
        if moment is None:
            yield Frame(time, picture, None, None)
            continue
        if begins := moment.stretch != stretch:
            stretch = moment.stretch
            live.clear()
            planner.reset(0)
        if begins or number in due:
            live.add(time, moment.pose, {camera.name: picture})
            motion, limit = (moment.acceleration, moment.yaw_rate), footage.speed_limit
            observation = live.observe(
                time, moment.pose, moment.speed, motion, moment.command, limit, {}
            )
            with guarded():
                plan = checked(planner.plan(observation))
            classes = getattr(planner, "class_images", None)
            seen = observation.images if classes is None else classes
            latest = Prediction(time, moment.pose, seen, plan)
        yield Frame(time, picture, moment, latest)


def video_caveats(planner: Planner, footage: Footage) -> list[str]:
    top_speed = max(moment.speed for moment in footage.moments.values())
    return caveats(planner, PHOTOS, (), top_speed, (), [footage.camera.rig.vehicle])
