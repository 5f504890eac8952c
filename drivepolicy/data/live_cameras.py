"""Full-size images as they arrive from a vehicle's cameras, made into a planner's frames."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.control.bicycle import STEP
from drivepolicy.data.drafts import Gaps
from drivepolicy.data.logs.cameras import Optics, check_optics
from drivepolicy.data.logs.rig_file import read_named_rig
from drivepolicy.geometry.cameras import Rig, Size, fit_image
from drivepolicy.geometry.poses import to_local
from drivepolicy.world.camera_choice import choose_cameras
from drivepolicy.world.observation import Observation, PastFrame
from drivepolicy.world.planner import Needs, withhold_unasked
from drivepolicy.world.route import Command
from drivepolicy.world.vehicle import DEFAULT_VEHICLE, Vehicle

_OVERSAMPLING = 2  # images are undistorted at this multiple of the planner's size

Calibrations = Mapping[str, tuple[Optics, np.ndarray]]  # with `ego_from_camera`, by name


class Sensors(NamedTuple):
    cameras: Calibrations
    vehicle: Vehicle
    ego_from_origin: np.ndarray  # of the poses


def sensors_of(rig: str | Path | Rig) -> Sensors:
    if isinstance(rig, Rig):
        rows = zip(rig.names, rig.intrinsics, rig.sizes.tolist(), rig.ego_from_camera, strict=True)
        cameras = {name: (Optics(k, size=(h, w)), mount) for name, k, (h, w), mount in rows}
        return Sensors(cameras, DEFAULT_VEHICLE, np.eye(4))
    file = read_named_rig(Path(rig))
    origin = np.eye(4) if file.ego_from_origin is None else file.ego_from_origin
    return Sensors({name: x.calibrated() for name, x in file.cameras.items()}, file.vehicle, origin)


@dataclass
class _Image:
    time: float
    pose: np.ndarray  # of the vehicle
    pixels: np.ndarray  # [height, width, 3]
    is_fitted: bool = False  # most images are never looked at, so that work waits


class _Camera:
    def __init__(
        self, name: str, optics: Optics, mount: np.ndarray, size: Size, target: Size
    ) -> None:
        optics = check_optics(f"camera {name}", optics, mount, size, Gaps(list))
        whole = Rig((name,), np.array([size]), optics.intrinsics[None], mount[None])
        self.size, self.rig, self._target = size, whole.fitted(target), target
        self.images: deque[_Image] = deque()
        self._undistort: Callable[[np.ndarray], np.ndarray] | None = None
        if optics.lens.distorts:
            # The whole image shrinks first, since a lens may have moved what the crop keeps.
            shrink = min(_OVERSAMPLING * max(np.divide(target, size)), 1.0)
            self._shrunk = (round(size[0] * shrink), round(size[1] * shrink))
            shrunk = whole.fitted(self._shrunk)
            self._undistort = optics.lens.undistorter(shrunk.intrinsics[0], self._shrunk)
            self.rig = shrunk.fitted(target)

    def latest(self, time: float) -> _Image | None:
        return next((image for image in reversed(self.images) if image.time <= time), None)

    def fit(self, image: _Image) -> np.ndarray:
        """RGB uint8 [3, height, width] at the planner's size."""
        if not image.is_fitted:
            if self._undistort is not None:
                image.pixels = self._undistort(fit_image(image.pixels, self._shrunk))
            image.pixels, image.is_fitted = fit_image(image.pixels, self._target), True
        return image.pixels.transpose(2, 0, 1)


class LiveCameras:
    """As in a converted log, a frame has each camera's latest image, with the motion since."""

    def __init__(self, calibrations: Calibrations, needs: Needs, timeout: float) -> None:
        self._calibrations, self._needs, self._timeout = calibrations, needs, timeout
        self._names = choose_cameras(needs, tuple(calibrations))
        if {*self._names} - calibrations.keys() or (needs.cameras != () and not self._names):
            raise InputError(
                f"the planner needs the cameras {', '.join(needs.cameras or ['of a rig'])}, but "
                f"the rig has {', '.join(calibrations) or 'none'}"
            )
        self._cameras: dict[str, _Camera] = {}  # each is set up by its first image

    def clear(self) -> None:
        self._cameras.clear()

    def add(self, time: float, pose: np.ndarray, images: Mapping[str, np.ndarray | None]) -> None:
        if not isinstance(images, Mapping) or images.keys() - self._calibrations.keys():
            raise InputError(
                f"`images` must be a dict with keys among {', '.join(self._calibrations)}"
            )
        needed_since = time - (self._needs.frames - 1) * self._needs.frame_spacing - self._timeout
        for name in self._names:
            if (pixels := images.get(name)) is None:
                continue
            kept = self._camera_for(name, pixels := np.array(pixels, order="C")).images
            # Of a fast camera, about ten images a second are enough to choose past frames from.
            if (
                len(kept) > 1
                and kept[-1].time - kept[-2].time < STEP - 1e-6
                and not kept[-1].is_fitted
            ):
                kept.pop()
            kept.append(_Image(time, pose, pixels))
            while kept[0].time < needed_since - STEP:
                kept.popleft()

    def are_fresh(self, time: float) -> bool:
        return self._images_at(time) is not None

    def observe(
        self,
        time: float,
        pose: np.ndarray,
        speed: float,
        motion: tuple[float, float],
        command: Command,
        speed_limit: float,
        extras: dict[str, np.ndarray],
    ) -> Observation:
        """With no more than the planner asks for. `motion` is acceleration and yaw rate."""
        now, *past = self.frames(time, pose)
        observation = Observation(
            speed=speed,
            speed_limit=speed_limit,
            command=command,
            rig=now.rig,
            pixels=now.images,
            past=tuple(past),
            time=time,
            acceleration=motion[0],
            yaw_rate=motion[1],
            extras=extras,
        )
        return withhold_unasked(observation, self._needs).with_own_rigs()

    def frames(self, time: float, pose: np.ndarray) -> list[PastFrame]:
        """The present frame and then the past ones that there are, as seen from `pose`."""
        if not self._names:
            nothing = np.empty((0, 2), int), np.empty((0, 3, 3)), np.empty((0, 4, 4))
            return [PastFrame(Rig((), *nothing), np.empty((0, 3, 0, 0), np.uint8))]
        cameras, frames = [self._cameras[name] for name in self._names], []
        rig = Rig(
            self._names,
            np.concatenate([camera.rig.sizes for camera in cameras]),
            np.concatenate([camera.rig.intrinsics for camera in cameras]),
            np.concatenate([camera.rig.ego_from_camera for camera in cameras]),
        )
        # How far the vehicle has moved since each image would tell its speed.
        may_know_motion = self._needs.ego_state or self._needs.frames > 1
        for age in range(self._needs.frames):
            if (images := self._images_at(time - age * self._needs.frame_spacing)) is None:
                break
            poses = to_local(np.array([image.pose for image in images]), pose) * may_know_motion
            pixels = np.stack([x.fit(image) for x, image in zip(cameras, images, strict=True)])
            frames.append(PastFrame(rig.moved(poses), pixels))
        return frames

    def _images_at(self, time: float) -> list[_Image] | None:
        """None unless each camera has one that was recent then. Half a step allows for jitter."""
        images = []
        for name in self._names:
            image = self._cameras[name].latest(time + STEP / 2) if name in self._cameras else None
            if image is None or time - image.time > self._timeout + 1e-6:
                return None
            images.append(image)
        return images

    def _camera_for(self, name: str, pixels: np.ndarray) -> _Camera:
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3:
            raise InputError(
                f"the image of {name} is {pixels.dtype} {list(pixels.shape)}; give RGB uint8 "
                "[height, width, 3]"
            )
        size = pixels.shape[0], pixels.shape[1]
        if name not in self._cameras:
            self._cameras[name] = _Camera(
                name, *self._calibrations[name], size, self._needs.image_size
            )
        if size != (before := self._cameras[name].size):
            raise InputError(f"the images of {name} changed from {before} to {size}; keep one size")
        return self._cameras[name]
