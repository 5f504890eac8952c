"""Pinhole camera rigs. Cameras look along z, x right, y down; pixel centres are whole numbers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from drivepolicy.base.errors import InputError
from drivepolicy.geometry.poses import matrix_from_parts, matrix_from_pose, wrap_angle

Size = tuple[int, int]  # height, width
Layout = tuple[tuple[float, ...], ...]  # for each camera: its `views`, and its height

SAME_VIEW, _SAME_HEIGHT = np.radians(5.0), 0.25  # m. nuScenes' own cars differ by less
CACHED_RIGS = 8192  # training asks for a rig once for each sample, and a scene's samples share it

_TILT, _SHIFT, _ZOOM = 2.0, 0.1, 0.03  # degrees, m, and a share of the focal length
_FORWARD_CAMERA = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])


@dataclass(frozen=True, eq=False)
class Rig:
    """Calibrated pinhole cameras.

    Attributes:
        names: One for each camera.
        sizes: [camera, 2]: the height and width of each image in pixels.
        intrinsics: [camera, 3, 3], for images of those sizes.
        ego_from_camera: [camera, 4, 4], in metres. A camera looks along z, with x right and y down.
    """

    names: tuple[str, ...]
    sizes: np.ndarray
    intrinsics: np.ndarray
    ego_from_camera: np.ndarray

    def copy(self) -> "Rig":
        arrays = self.sizes, self.intrinsics, self.ego_from_camera
        return Rig(self.names, *(array.copy() for array in arrays))

    def indices(self, names: Sequence[str]) -> list[int]:
        if missing := [name for name in names if name not in self.names]:
            raise InputError(
                f"the planner needs the cameras {', '.join(missing)}, but the rig has "
                f"{', '.join(self.names) or 'none'}; ask for those, or use data from its own rig"
            )
        return [self.names.index(name) for name in names]

    def select(self, names: Sequence[str]) -> "Rig":
        rows = self.indices(names)
        return Rig(
            tuple(names), self.sizes[rows], self.intrinsics[rows], self.ego_from_camera[rows]
        )

    def fitted(self, size: Size | np.ndarray) -> "Rig":
        """The rig of images that have passed through `fit_image`, with one size or one each."""
        scaled, corners = _scale_and_crop(self.sizes, size)
        scales = (scaled / self.sizes)[:, ::-1]
        intrinsics = self.intrinsics.copy()
        intrinsics[:, :2] *= scales[..., None]
        intrinsics[:, :2, 2] += (scales - 1) / 2 - corners[:, ::-1]
        return replace(self, sizes=np.zeros_like(self.sizes) + size, intrinsics=intrinsics)

    def moved(self, poses: np.ndarray) -> "Rig":
        """The cameras as they stood with the vehicle at a pose [3], or at one each [camera, 3]."""
        return replace(self, ego_from_camera=matrix_from_pose(poses) @ self.ego_from_camera)

    def remounted(self, rng: np.random.Generator) -> "Rig":
        """The rig of another car of the same kind, calibrated in its turn."""
        count = len(self.names)
        mounts, intrinsics = self.ego_from_camera.copy(), self.intrinsics.copy()
        turns = Rotation.from_rotvec(rng.uniform(-_TILT, _TILT, (count, 3)), degrees=True)
        mounts[:, :3, :3] @= turns.as_matrix()
        mounts[:, :3, 3] += rng.uniform(-_SHIFT, _SHIFT, (count, 3))
        intrinsics[:, [0, 1], [0, 1]] *= rng.uniform(1 - _ZOOM, 1 + _ZOOM, (count, 1))
        return Rig(self.names, self.sizes, intrinsics, mounts)

    def views(self) -> np.ndarray:
        """[camera, 3]: the yaw and pitch of each optical axis, and the angle across its image."""
        x, y, z = self.ego_from_camera[:, :3, 2].T
        across = 2 * np.arctan(self.sizes[:, 1] / 2 / self.intrinsics[:, 0, 0])
        return np.column_stack([np.arctan2(y, x), -np.arcsin(z.clip(-1, 1)), across])

    def layout(self) -> Layout:
        rows = np.column_stack([self.views(), self.ego_from_camera[:, 2, 3]])
        return tuple(map(tuple, rows.round(3).tolist()))

    def projections(self) -> np.ndarray:
        """[camera, 3, 4]: from an ego point (x, y, z, 1) to (column, row, 1) times its depth."""
        return self._projections

    @cached_property
    def _projections(self) -> np.ndarray:
        return self.intrinsics @ np.linalg.inv(self.ego_from_camera)[:, :3]


def are_alike(first: Layout, second: Layout) -> bool:
    """Whether two rigs have the same cameras, under any names and in any order."""
    if len(first) != len(second) or not first:
        return first == second
    differences = np.array(first)[:, None] - np.array(second)
    alike = (np.abs(wrap_angle(differences[..., :3])) <= SAME_VIEW).all(axis=-1)
    alike &= np.abs(differences[..., 3]) <= _SAME_HEIGHT
    return bool(alike.any(axis=0).all() and alike.any(axis=1).all())


def distinct_layouts(layouts: Iterable[Layout]) -> tuple[Layout, ...]:
    kept: list[Layout] = []
    for layout in sorted(set(layouts)):
        if not any(are_alike(layout, other) for other in kept):
            kept.append(layout)
    return tuple(kept)


def fit_image(image: np.ndarray, size: Size) -> np.ndarray:
    """Scale an image [height, width, 3] to cover `size`, and crop what is left over."""
    (height, width), (top, left) = _scale_and_crop(np.array(image.shape[:2]), size)
    scaled = cv2.resize(image, (int(width), int(height)), interpolation=cv2.INTER_AREA)
    return scaled[top : top + size[0], left : left + size[1]]


def _scale_and_crop(original: np.ndarray, size: Size | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scaled = np.rint(original * (size / original).max(axis=-1, keepdims=True)).astype(int)
    spare = scaled - size
    # Sky matters less than road, so the top gives up two thirds of the spare rows. But of
    # an upright image that would leave nothing above the horizon.
    return scaled, np.minimum(spare * (4, 3) // 6, (2 * scaled - size) // 4)


def mount(position: Sequence[float], yaw_pitch_roll_deg: Sequence[float]) -> np.ndarray:
    """`ego_from_camera`. With all angles zero the camera looks straight ahead, level."""
    turn = Rotation.from_euler("ZYX", yaw_pitch_roll_deg, degrees=True)
    return matrix_from_parts(turn.as_matrix() @ _FORWARD_CAMERA, position)


@cache
def dashcam_rig() -> Rig:
    """One camera behind the windscreen, which sees 100° across."""
    intrinsics = [[806.0, 0, 959.5], [0, 806.0, 520.0], [0, 0, 1]]
    camera = mount((1.7, 0.0, 1.45), (0, 0, 0))
    return Rig(("dashcam",), np.array([[1080, 1920]]), np.array([intrinsics]), camera[None])


@cache
def surround_rig() -> Rig:
    """Six cameras with the names and, in round figures, the layout of the nuScenes car."""
    cameras = {  # position, yaw in degrees, focal length in pixels
        "CAM_FRONT_LEFT": ((1.55, 0.5, 1.5), 55, 1260),
        "CAM_FRONT": ((1.7, 0.0, 1.5), 0, 1260),
        "CAM_FRONT_RIGHT": ((1.55, -0.5, 1.5), -55, 1260),
        "CAM_BACK_LEFT": ((1.05, 0.5, 1.55), 110, 1260),
        "CAM_BACK": ((0.05, 0.0, 1.55), 180, 800),
        "CAM_BACK_RIGHT": ((1.05, -0.5, 1.55), -110, 1260),
    }
    return Rig(
        tuple(cameras),
        np.tile((900, 1600), (len(cameras), 1)),
        np.array([[[f, 0, 820], [0, f, 475], [0, 0, 1]] for *_, f in cameras.values()], float),
        np.array([mount(position, (yaw, 0, 0)) for position, yaw, _ in cameras.values()]),
    )
