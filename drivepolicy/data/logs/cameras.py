"""A log's cameras: their calibration, checked against their images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import get_args

import cv2
import numpy as np

from drivepolicy.base.errors import InputError
from drivepolicy.base.limits import CAMERAS, IMAGE_SIDE
from drivepolicy.data.drafts import Gaps
from drivepolicy.data.logs.image_streams import ImageStream
from drivepolicy.data.photos import Lens, LensModel
from drivepolicy.geometry.cameras import Rig, Size

_COEFFICIENTS = {"plumb_bob": (4, 5), "rational_polynomial": (8, 12, 14), "equidistant": (4,)}
_FARTHEST = 30.0  # m from the rear axle


@dataclass(frozen=True)
class Optics:
    intrinsics: np.ndarray  # [3, 3]
    lens: Lens = field(default_factory=Lens)
    size: Size | None = None  # of the images that were calibrated, where that is known

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Where pixels [point, 2] look, as x and y at a depth of one."""
        model = cv2.fisheye if self.lens.model == "equidistant" else cv2
        points = pixels[:, None].astype(float)
        return model.undistortPoints(points, self.intrinsics, np.array(self.lens.coefficients))[
            :, 0
        ]

    def pixels(self, rays: np.ndarray) -> np.ndarray:
        """Undoes `rays`."""
        model = cv2.fisheye if self.lens.model == "equidistant" else cv2
        points, unmoved = np.column_stack([rays, np.ones(len(rays))])[:, None], np.zeros(3)
        coefficients = np.array(self.lens.coefficients)
        return model.projectPoints(points, unmoved, unmoved, self.intrinsics, coefficients)[0][:, 0]


@dataclass(frozen=True)
class Camera:
    optics: Optics
    ego_from_camera: np.ndarray
    stream: ImageStream


def lens_of(place: str, numbers: Sequence[float], label: str | None, model: str | None) -> Lens:
    """`label` is the model that a calibration states, and `model` the one that the user names.

    ROS's own tool has labelled fisheyes as plumb_bob, so four coefficients need the user's word.
    """
    models: tuple[LensModel, ...] = get_args(LensModel)
    if model is None and len(numbers) == 4 and any(numbers) and label != "equidistant":
        raise InputError(
            f"{place}: four distortion coefficients can be a pinhole's or a fisheye's; say which "
            "in rig.yaml, with `distortion_model: plumb_bob` or `distortion_model: equidistant`"
        )
    name = model or label or ("rational_polynomial" if len(numbers) > 5 else "plumb_bob")
    if name not in models:
        raise InputError(f"{place}: distortion_model is {name!r}; give one of {', '.join(models)}")
    if name == "equidistant" and not any(numbers[4:]):
        numbers = [*numbers, 0.0, 0.0, 0.0, 0.0][:4]  # some tools pad them to five
    if any(numbers) and len(numbers) not in _COEFFICIENTS[name]:
        counts = " or ".join(map(str, _COEFFICIENTS[name]))
        raise InputError(f"{place}: give {counts} coefficients for {name}, not {len(numbers)}")
    return Lens(name, tuple(numbers))


def rig_of(place: str, cameras: Mapping[str, Camera], gaps: Gaps) -> Rig:
    """For the images as they are."""
    if len(cameras) > CAMERAS:
        raise InputError(f"{place} has {len(cameras)} cameras, and the limit is {CAMERAS}")
    optics = [
        check_optics(f"{place}, camera {name}", x.optics, x.ego_from_camera, x.stream.size, gaps)
        for name, x in cameras.items()
    ]
    return Rig(
        tuple(cameras),
        np.array([each.size for each in optics]),
        np.array([each.intrinsics for each in optics]),
        np.array([camera.ego_from_camera for camera in cameras.values()]),
    )


def check_optics(
    place: str, optics: Optics, ego_from_camera: np.ndarray, size: Size | None, gaps: Gaps
) -> Optics:
    """Returns them for images of `size`, if that is known."""
    position = ego_from_camera[:3, 3]
    (fx, fy), (cx, cy) = optics.intrinsics.diagonal()[:2], optics.intrinsics[:2, 2]
    if not (min(fx, fy) > 10 and np.isfinite(optics.intrinsics).all()):
        raise InputError(
            f"{place}: fx and fy are {fx:g} and {fy:g}; give them in pixels, like cx and cy"
        )
    if position[2] <= 0 or np.abs(position).max() > _FARTHEST:
        raise InputError(
            f"{place}: its position is {position.round(3).tolist()}; in rig.yaml, give metres "
            "forward and left of the rear axle, and above the ground"
        )
    height, width = size = size or optics.size or (round(2 * cy), round(2 * cx))
    if max(size) > IMAGE_SIDE:
        raise InputError(
            f"{place}: its images are {width} x {height}, and the limit is {IMAGE_SIDE} a side; "
            "scale them down, and the intrinsics with them"
        )
    if optics.size not in (None, size):
        return _rescaled(place, optics, size, gaps)
    off, off_if_turned = (abs(cx - w / 2) + abs(cy - h / 2) for h, w in (size, size[::-1]))
    across, down = 2 * cx / width, 2 * cy / height  # 1 in the middle
    scaled = abs(across - 1) > 0.2 and abs(across - down) < 0.05
    if not (0.6 < across < 1.4 and 0 < down < 2) or scaled or off_if_turned < off / 3:
        raise InputError(
            f"{place}: cx and cy are {cx:g} and {cy:g}, but its images are {width} x {height}, "
            "once turned as a viewer shows them; give the intrinsics of those"
        )
    return replace(optics, size=size)


def _rescaled(place: str, optics: Optics, size: Size, gaps: Gaps) -> Optics:
    assert optics.size is not None
    scales = np.divide(size, optics.size)[::-1]
    if abs(scales[0] / scales[1] - 1) > 0.01:
        raise InputError(
            f"{place} was calibrated at {optics.size[1]} x {optics.size[0]}, but its images are "
            f"{size[1]} x {size[0]}, once turned as a viewer shows them; give the intrinsics of "
            "those in rig.yaml"
        )
    gaps["images of another size than their calibration: taken as scaled, not cropped"].append(
        place
    )
    intrinsics = optics.intrinsics.copy()
    intrinsics[:2] *= scales[:, None]
    intrinsics[:2, 2] += (scales - 1) / 2  # pixel centres are whole numbers
    return Optics(intrinsics, optics.lens, size)
