"""Reads rig.yaml."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML, YAMLError

from drivepolicy.base.errors import InputError
from drivepolicy.base.limits import CAMERAS, RIG_BYTES, read_at_most
from drivepolicy.geometry.cameras import mount

_REQUIRED = ("intrinsics", "position", "yaw_pitch_roll_deg")
_INTRINSICS = ("fx", "fy", "cx", "cy")
_DISTORTION_LENGTHS = (4, 5, 8, 12, 14)  # those that OpenCV knows
_FARTHEST = 30.0  # m from the rear axle


@dataclass(frozen=True)
class Camera:
    intrinsics: np.ndarray  # [3, 3]
    ego_from_camera: np.ndarray
    distortion: np.ndarray


def read_rig(path: Path) -> dict[str, Camera]:
    try:
        # Scalars stay text, so that a camera named 01 or `on` finds its folder.
        content = YAML(typ="base").load(read_at_most(path, RIG_BYTES))
    except (YAMLError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid YAML: {' '.join(str(error).split())[:300]}"
        ) from error
    cameras = content.get("cameras") if isinstance(content, dict) else None
    if not isinstance(cameras, dict) or not 0 < len(cameras) <= CAMERAS:
        raise InputError(f"{path} must have 'cameras:', with 1 to {CAMERAS} of them by name")
    return {name: _camera(f"{path}, camera {name}", name, x) for name, x in cameras.items()}


def _camera(place: str, name: object, settings: object) -> Camera:
    if not isinstance(name, str) or Path(name).name != name or name in ("", ".."):
        raise InputError(f"{place}: give the plain name of a folder beside poses.csv")
    settings = _with_keys(place, settings, _REQUIRED, optional="distortion")
    pinhole = _with_keys(f"{place}, intrinsics", settings["intrinsics"], _INTRINSICS)
    fx, fy, cx, cy = _numbers(f"{place}, intrinsics", [pinhole[key] for key in _INTRINSICS], 4)
    if min(fx, fy) <= 10:
        raise InputError(f"{place}: fx and fy are {fx:g} and {fy:g}; give them in pixels")
    position, angles = (_numbers(f"{place}, {key}", settings[key], 3) for key in _REQUIRED[1:])
    if position[2] <= 0 or np.abs(position).max() > _FARTHEST:
        raise InputError(
            f"{place}: its position is {position.tolist()}; give metres forward and left of the "
            "rear axle, and above the ground"
        )
    distortion = settings.get("distortion") or [0.0] * 4
    return Camera(
        np.array([[fx, 0.0, cx], [0.0, fy, cy], [0.0, 0.0, 1.0]]),
        mount(position.tolist(), angles.tolist()),
        _numbers(f"{place}, distortion", distortion, *_DISTORTION_LENGTHS),
    )


def _with_keys(
    place: str, settings: object, required: tuple[str, ...], optional: str | None = None
) -> Mapping[str, object]:
    settings = settings if isinstance(settings, dict) else {}
    faults = [f"'{key}' is unknown" for key in settings if key not in (*required, optional)]
    faults += [f"'{key}' is missing" for key in required if key not in settings]
    if faults:
        raise InputError(f"{place}: {' and '.join(faults[:2])}; give {', '.join(required)}")
    return settings


def _numbers(place: str, texts: object, *counts: int) -> np.ndarray:
    try:
        numbers = np.array([float(text) for text in texts] if isinstance(texts, list) else [])
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if len(numbers) not in counts or not np.isfinite(numbers).all():
        raise InputError(f"{place}: give {' or '.join(map(str, counts))} plain numbers")
    return numbers
