"""A moment as the cameras see it, and from above."""

import numpy as np
from numba import njit

from drivepolicy.geometry.cameras import Rig, Size
from drivepolicy.render.fill import accumulate, composite
from drivepolicy.render.ground import Layer, ground_of
from drivepolicy.render.raycast import draw_solids
from drivepolicy.render.solids import REACH, solids_of
from drivepolicy.render.style import DAYLIGHT, Style
from drivepolicy.world.roadmap import RoadMap
from drivepolicy.world.scene import WorldState

_CORNER_FROM_CENTRE = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])


def render_cameras(state: WorldState, rig: Rig, style: Style = DAYLIGHT) -> np.ndarray:
    """RGB uint8 [camera, 3, height, width] through a rig whose cameras share one size."""
    height, width = rig.sizes[0]
    images = np.empty((len(rig.names), 3, height, width), np.uint8)
    ground = ground_of(state.road_map).near(state.pose, REACH)
    eyes, image_from_ray, ray_from_image = camera_rays(
        state.pose, rig.intrinsics, rig.ego_from_camera
    )
    _render(ground, solids_of(state), tuple(style), eyes, image_from_ray, ray_from_image, images)
    return images


def render_ground(road_map: RoadMap | None, image_from_world: np.ndarray, size: Size) -> np.ndarray:
    """RGB uint8 [height, width, 3] of the map alone, through an affine map [3, 3]."""
    image_from_world = _CORNER_FROM_CENTRE @ image_from_world
    area = np.zeros((size[0], size[1] + 2, len(Layer)), np.float32)
    canvas = np.empty((3, *size), np.float32)
    ground = ground_of(road_map)
    accumulate(ground.edges, ground.layers, ground.tiles, ground.spans, image_from_world, area)
    composite(area, DAYLIGHT.ground, canvas)
    return np.ascontiguousarray(np.rint(canvas).astype(np.uint8).transpose(1, 2, 0))


@njit(cache=True)
def camera_rays(
    pose: np.ndarray, intrinsics: np.ndarray, mounts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each camera: its place in the world, `image_from_ray` and `ray_from_image`."""
    cos, sin = np.cos(pose[2]), np.sin(pose[2])
    world_from_ego = np.array([[cos, -sin, 0, pose[0]], [sin, cos, 0, pose[1]], [0, 0, 1.0, 0]])
    eyes = np.empty((len(mounts), 3))
    image_from_ray, ray_from_image = np.empty((2, len(mounts), 3, 3))
    for i in range(len(mounts)):
        world_from_camera = world_from_ego @ mounts[i].copy()
        eyes[i], camera_from_ray = world_from_camera[:, 3], world_from_camera[:, :3].T.copy()
        image_from_ray[i] = _CORNER_FROM_CENTRE @ intrinsics[i].copy() @ camera_from_ray
        ray_from_image[i] = np.linalg.inv(image_from_ray[i])
    return eyes, image_from_ray, ray_from_image


@njit(cache=True, fastmath=True)
def image_from_ground(image_from_ray: np.ndarray, eye: np.ndarray) -> np.ndarray:
    m, homography = image_from_ray, image_from_ray.copy()
    for axis in range(3):
        homography[axis, 2] = -m[axis, 0] * eye[0] - m[axis, 1] * eye[1] - m[axis, 2] * eye[2]
    return homography


@njit(cache=True, fastmath=True)
def _render(
    ground: tuple[np.ndarray, ...],
    solids: np.ndarray,
    style: tuple,
    eyes: np.ndarray,
    image_from_ray: np.ndarray,
    ray_from_image: np.ndarray,
    images: np.ndarray,
) -> None:
    height, width = images.shape[2:]
    colours, haze, zenith, sun, exposure = style
    canvas = np.zeros((3, height, width), np.float32)
    for i in range(len(images)):
        eye, m = eyes[i], image_from_ray[i]
        from_ground = image_from_ground(m, eye)
        # Rows of nothing but sky, about half of them, need no ground.
        top = _sky_rows(ray_from_image[i, 2], height, width)
        for axis in range(3):
            from_ground[1, axis] -= top * from_ground[2, axis]
        area = np.zeros((height - top, width + 2, len(colours) - 1), np.float32)
        accumulate(ground[0], ground[1], ground[2], ground[3], from_ground, area)
        composite(area, colours, canvas)
        _add_air(ray_from_image[i, 2], eye[2], haze, zenith, canvas)
        draw_solids(solids, eye, m, ray_from_image[i], haze, sun, REACH, canvas)
        for channel in range(3):
            source, target = canvas[channel].ravel(), images[i, channel].ravel()
            gain, half, white = exposure[channel], np.float32(0.5), np.float32(255.0)
            for k in range(len(source)):
                target[k] = np.int32(min(source[k] * gain + half, white))


@njit(cache=True)
def _sky_rows(climb: np.ndarray, height: int, width: int) -> int:
    rows, lowest = 0, min(climb[0] * width, 0.0) + climb[2]
    while rows < height - 1 and lowest + climb[1] * (rows + 0.5) > 0:
        rows += 1
    return rows


@njit(cache=True, fastmath=True, error_model="numpy")
def _add_air(
    climb: np.ndarray, eye_height: float, hazes: np.ndarray, zeniths: np.ndarray, canvas: np.ndarray
) -> None:
    """Haze over distant ground, and sky above it. `climb` gives each ray's upward slope."""
    height, width = canvas.shape[1:]
    fog, sky = np.empty(width, np.float32), np.empty(width, np.float32)
    last_ground, zero, one = np.float32(eye_height / REACH), np.float32(0.0), np.float32(1.0)
    across = np.empty(width, np.float32)
    for x in range(width):
        across[x] = climb[0] * (x + 0.5)
    for row in range(height):
        down = np.float32(climb[1] * (row + 0.5) + climb[2])
        for x in range(width):
            distance = last_ground / max(-down - across[x], last_ground)  # as a share of `REACH`
            fog[x] = distance * distance
            sky[x] = min(max(np.float32(2.5) * (down + across[x]), zero), one)
        for channel in range(3):
            line, haze, zenith = canvas[channel, row], hazes[channel], zeniths[channel]
            for x in range(width):
                line[x] = (one - fog[x]) * line[x] + fog[x] * haze + sky[x] * (zenith - haze)
