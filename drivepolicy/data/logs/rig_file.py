"""Reads rig.yaml, and the ROS calibration files that it names."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from drivepolicy.base.errors import InputError
from drivepolicy.base.limits import CAMERAS
from drivepolicy.base.yaml_file import read_yaml
from drivepolicy.data.logs.cameras import Optics, lens_of
from drivepolicy.geometry.cameras import Size, mount
from drivepolicy.geometry.poses import matrix_from_parts
from drivepolicy.world.vehicle import DEFAULT_VEHICLE, Vehicle

RIG = "rig.yaml"
_KEYS = ("cameras", "vehicle", "pose_origin")
_MOUNT = ("position", "yaw_pitch_roll_deg")
_OPTICS = ("intrinsics", "camera_info", "distortion_model", "distortion")
_INTRINSICS = ("fx", "fy", "cx", "cy")


class Calibration(NamedTuple):
    """What ROS's CameraInfo holds, in a file or a bag."""

    intrinsics: np.ndarray  # [3, 3]
    distortion: list[float]
    model: str | None
    size: Size | None


@dataclass(frozen=True)
class CameraEntry:
    """Any part may be missing, since a bag can give it too."""

    place: str  # for messages
    calibration: Calibration | None = None
    distortion: list[float] | None = None
    distortion_model: str | None = None
    ego_from_camera: np.ndarray | None = None
    start: float | None = None  # of a video
    topic: str | None = None  # in a bag

    def optics(self, calibration: Calibration) -> Optics:
        """`calibration`, with what this entry says of the lens in place of its own."""
        if self.distortion is not None:
            calibration = calibration._replace(distortion=self.distortion, model=None)
        lens = lens_of(self.place, calibration.distortion, calibration.model, self.distortion_model)
        return Optics(calibration.intrinsics, lens, calibration.size)

    def calibrated(self) -> tuple[Optics, np.ndarray]:
        """Its optics and mount, where nothing but this entry can give them."""
        if self.calibration is None:
            raise InputError(f"{self.place}: 'intrinsics' is missing; give them, or camera_info")
        if self.ego_from_camera is None:
            raise InputError(f"{self.place}: 'position' and 'yaw_pitch_roll_deg' are missing")
        return self.optics(self.calibration), self.ego_from_camera


@dataclass(frozen=True)
class RigFile:
    cameras: Mapping[str, CameraEntry] = field(default_factory=dict)
    vehicle: Vehicle = DEFAULT_VEHICLE
    ego_from_origin: np.ndarray | None = None  # of the poses


def find_rig(source: Path) -> Path | None:
    """In `source`, or in the folder above it as the user sees that, also if `source` is a link."""
    above = Path(os.path.normpath(source.absolute() / ".."))
    return next((file for file in (source / RIG, above / RIG) if file.is_file()), None)


def read_rig(path: Path) -> RigFile:
    content = _with_keys(f"{path}", read_yaml(path, _KEYS), (), _KEYS)
    cameras = content.get("cameras", {})
    if not isinstance(cameras, dict) or len(cameras) > CAMERAS:
        raise InputError(f"{path} must have 'cameras:', with 1 to {CAMERAS} of them by name")
    vehicle = content.get("vehicle")
    origin = content.get("pose_origin")
    return RigFile(
        {name: _camera(path, name, settings) for name, settings in cameras.items()},
        DEFAULT_VEHICLE if vehicle is None else _vehicle(f"{path}, vehicle", vehicle),
        None if origin is None else _origin(f"{path}, pose_origin", origin),
    )


def read_named_rig(path: Path) -> RigFile:
    """One that the user gave as `rig`."""
    if not path.is_file():
        raise InputError(f"`rig={path}` does not exist; name a rig.yaml")
    return read_rig(path)


def read_vehicle(vehicle: Vehicle | str | os.PathLike[str] | None) -> Vehicle | None:
    """A vehicle as users give it: itself, or a YAML file with the key `vehicle`."""
    if vehicle is None or isinstance(vehicle, Vehicle):
        return vehicle
    if not isinstance(vehicle, str | os.PathLike):
        raise InputError(f"`vehicle` is a {type(vehicle).__name__}; give a Vehicle or a YAML file")
    if not (path := Path(vehicle)).is_file():
        raise InputError(f"`vehicle={path}` does not exist; name a YAML file like {RIG}")
    content = _with_keys(f"{path}", read_yaml(path, _KEYS), ("vehicle",), _KEYS)
    return _vehicle(f"{path}, vehicle", content["vehicle"])


def _camera(path: Path, name: str, settings: object) -> CameraEntry:
    place = f"{path}, camera {name}"
    if Path(name).name != name or name in ("", ".."):
        raise InputError(f"{place}: give the plain name of a folder or a video, without slashes")
    given = _with_keys(place, settings, (), (*_OPTICS, *_MOUNT, "start", "topic"))
    for key in ("camera_info", "distortion_model", "topic", "start"):
        if not isinstance(given.get(key, ""), str):
            raise InputError(f"{place}: give one value for {key}")
    ego_from_camera = None
    if given.keys() & _MOUNT:
        _with_keys(place, given, _MOUNT, tuple(given))
        ego_from_camera = mount(*(_numbers(f"{place}, {key}", given[key], 3) for key in _MOUNT))
    distortion = given.get("distortion")
    return CameraEntry(
        place,
        _calibration(place, given, path.parent),
        None if distortion is None else _numbers(f"{place}, distortion", distortion),
        given.get("distortion_model"),
        ego_from_camera,
        _time(f"{place}, start", given["start"]) if "start" in given else None,
        given.get("topic"),
    )


def _calibration(place: str, given: Mapping[str, Any], folder: Path) -> Calibration | None:
    if "camera_info" in given:
        if "intrinsics" in given:
            raise InputError(f"{place} has both intrinsics and camera_info; give one")
        if not (path := folder / given["camera_info"]).is_file():
            raise InputError(f"{place}: its camera_info, {path}, does not exist")
        return read_camera_info(path)
    if "intrinsics" not in given:
        return None
    pinhole = _with_keys(place := f"{place}, intrinsics", given["intrinsics"], _INTRINSICS)
    fx, fy, cx, cy = _numbers(place, [pinhole[key] for key in _INTRINSICS], 4)
    return Calibration(np.array([[fx, 0.0, cx], [0.0, fy, cy], [0.0, 0.0, 1.0]]), [], None, None)


def read_camera_info(path: Path) -> Calibration:
    """A file as ROS's camera_calibration writes it. It describes the unrectified images."""
    content = read_yaml(path)
    try:
        sides = [content["image_height"], content["image_width"]]
        matrix = content["camera_matrix"]["data"]
        distortion = content["distortion_coefficients"]["data"]
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not a ROS calibration file, with image_width, image_height, camera_matrix "
            "and distortion_coefficients; give one, or the intrinsics themselves in rig.yaml"
        ) from error
    height, width = map(round, _numbers(f"{path}, image size", sides, 2))
    return Calibration(
        np.reshape(_numbers(f"{path}, camera_matrix", matrix, 9), (3, 3)),
        _numbers(f"{path}, distortion_coefficients", distortion),
        content.get("distortion_model"),
        (height, width) if height and width else None,
    )


def _vehicle(place: str, settings: object) -> Vehicle:
    given = _with_keys(place, settings, keys := tuple(each.name for each in fields(Vehicle)))
    sizes = _numbers(place, [given[key] for key in keys], len(keys))
    try:
        return Vehicle(*sizes)
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


def _origin(place: str, settings: object) -> np.ndarray:
    given = _with_keys(place, settings, (), _MOUNT)
    position, angles = (_numbers(f"{place}, {key}", given.get(key, [0] * 3), 3) for key in _MOUNT)
    return matrix_from_parts(Rotation.from_euler("ZYX", angles, degrees=True).as_matrix(), position)


def _time(place: str, text: str) -> float:
    """Seconds, or a date with its time zone, since GPX tracks are in UTC and cameras seldom are."""
    try:
        if not any(sign in text for sign in ":T"):
            return _numbers(place, [text], 1)[0]
        if (state := datetime.fromisoformat(text)).tzinfo is not None:
            return state.timestamp()
    except ValueError:
        pass
    raise InputError(
        f"{place} is {text[:40]!r}; give seconds, or a date with its time zone, such as "
        "2024-05-01T14:30:05.2+02:00"
    )


def _with_keys(
    place: str, settings: object, required: tuple[str, ...], optional: tuple[str, ...] = ()
) -> dict[str, Any]:
    """An empty value counts as no key."""
    known = ", ".join(dict.fromkeys(required + optional))
    if not isinstance(settings, dict | None):
        raise InputError(f"{place} must have keys and values; the keys are {known}")
    faults = [f"'{key}' is unknown" for key in settings or {} if key not in required + optional]
    given = {key: value for key, value in (settings or {}).items() if value is not None}
    faults += [f"'{key}' is missing" for key in required if key not in given]
    if faults:
        raise InputError(f"{place}: {' and '.join(faults[:2])}; the keys are {known}")
    return given


def _numbers(place: str, texts: object, count: int | None = None) -> list[float]:
    try:
        numbers = [float(text) for text in texts] if isinstance(texts, list) else [math.nan]
    except (TypeError, ValueError):
        numbers = [math.nan]
    if count not in (None, len(numbers)) or not all(map(math.isfinite, numbers)):
        raise InputError(f"{place}: give {count or 'a list of'} plain numbers")
    return numbers
