"""A moment as textured cameras see it."""

from typing import NamedTuple

import numpy as np
from numba import njit

from drivepolicy.base.choices import Weather
from drivepolicy.base.errors import InputError
from drivepolicy.base.limits import IMAGE_SIDE
from drivepolicy.geometry.cameras import Rig
from drivepolicy.render.fill import accumulate
from drivepolicy.render.ground import Layer, ground_of
from drivepolicy.render.textured.instances import REACH, instances_of
from drivepolicy.render.textured.look import Look, look_of
from drivepolicy.render.textured.models import meshes
from drivepolicy.render.textured.optics import (
    add_bonnet,
    add_rain,
    blur,
    body_tilt,
    expose,
    grain,
)
from drivepolicy.render.textured.palette import Label
from drivepolicy.render.textured.projection import camera_of
from drivepolicy.render.textured.raster import buffers_for, rasterise
from drivepolicy.render.textured.shading import add_glows, label, shade
from drivepolicy.render.textured.strip import CHANNELS, STRIDE
from drivepolicy.render.textured.textures import atlas, blotches
from drivepolicy.render.views import camera_rays, image_from_ground
from drivepolicy.world.scene import WorldState

_LAYERS = len(Layer)
_LOWEST = 0.01  # m: a model car's camera must not dive under the ground
_FORWARD = 0.9  # the least cosine between a camera that sees the bonnet and the car


class Views(NamedTuple):
    """What a rig's cameras see.

    Attributes:
        images: RGB uint8 [camera, 3, height, width].
        labels: uint8 [camera, height, width]: each pixel's `Label`.
        depths: float32 [camera, height, width]: metres along the optical axis, and inf for the sky.
    """

    images: np.ndarray
    labels: np.ndarray
    depths: np.ndarray


def look_for(state: WorldState, seed: int | None = None, weather: Weather | None = None) -> Look:
    """By default a drive's look follows from its route, so it is the same in its stored scene."""
    if seed is None:
        x, y = state.route.path.points[0].tolist()
        seed = round(1000 * (x + 7 * y + state.route.path.length))
    look = look_of(seed, weather)
    if len(state.signals) and not look.optics.saturation:  # nobody could tell red from green
        return look._replace(optics=look.optics._replace(saturation=1.0))
    return look


def render_textured(state: WorldState, rig: Rig, look: Look | None = None) -> Views:
    """Renders the textured look, with a class label and a depth for each pixel.

    Args:
        state: The world, such as `sample.scene.state(sample.keyframe)`.
        rig: Cameras that share one size.
        look: As `look_of` gives it. By default, the drive's own.
    """
    return _views(state, rig, look or look_for(state), with_images=True)


def render_labels(state: WorldState, rig: Rig, look: Look) -> np.ndarray:
    """The labels of `render_textured` alone, which is faster."""
    shadowless = look._replace(light=look.light._replace(sun=(0.0, 0.0, 0.0)))
    return _views(state, rig, shadowless, with_images=False).labels


def _views(state: WorldState, rig: Rig, look: Look, with_images: bool) -> Views:
    height, width = rig.sizes[0]
    if (rig.sizes != rig.sizes[0]).any() or rig.sizes.max() > IMAGE_SIDE:
        raise InputError(
            f"the cameras need one size, of at most {IMAGE_SIDE} a side; give rig.fitted(size)"
        )
    shape = len(rig.names), height, width
    views = Views(
        np.empty((shape[0], 3, height, width), np.uint8),
        np.full(shape, Label.SKY, np.uint8),
        np.full(shape, np.inf, np.float32),
    )
    mounts = body_tilt(state, look.optics) @ rig.ego_from_camera
    mounts[:, 2, 3] = mounts[:, 2, 3].clip(min=_LOWEST)
    _render(
        ground_of(state.road_map).near(state.pose, REACH),
        instances_of(state, look.flags),
        (meshes(), (atlas(), blotches()), grain()),
        (look.ground, look.light, look.optics, look.palette, look.detail),
        camera_rays(state.pose, rig.intrinsics, mounts),
        mounts[:, 0, 2] > _FORWARD,
        float(state.pose[2]),
        round(1000 * state.time),
        with_images,
        *views,
    )
    return views


@njit(cache=True, fastmath=True)
def _render(
    outlines: tuple[np.ndarray, ...],
    instances: np.ndarray,
    assets: tuple,
    look: tuple,
    cameras: tuple[np.ndarray, np.ndarray, np.ndarray],
    sees_bonnet: np.ndarray,
    heading: float,
    moment: int,
    with_images: bool,
    images: np.ndarray,
    labels: np.ndarray,
    depths: np.ndarray,
) -> None:
    (models, textures, noise), (ground, light, optics, palette, detail) = assets, look
    (edges, layers, tiles, spans), (height, width) = outlines, labels.shape[1:]
    buffers, canvas = buffers_for(height, width), np.empty((3, height, width), np.float32)
    area = np.empty((height, width + 2, _LAYERS), np.float32)
    strips = np.empty(CHANNELS * STRIDE, np.float32), np.zeros(4 * STRIDE, np.int32)
    for channel in range(CHANNELS):  # a pixel that no layer has reached must still hold numbers
        strips[0][channel * STRIDE : channel * STRIDE + width] = 0
    for i in range(len(images)):
        eye, m, rays, seed = cameras[0][i], cameras[1][i], cameras[2][i], 977 * moment + 10007 * i
        area.fill(0.0)
        accumulate(edges, layers, tiles, spans, image_from_ground(m, eye), area)
        camera, texels = camera_of(m, height, width), textures[0]
        count = rasterise(instances, models, texels, palette, detail, light, eye, camera, buffers)
        if with_images:
            outputs = canvas, labels[i], depths[i]
            shade(buffers, area, textures, ground, light, eye, rays, heading, strips, outputs)
            add_glows(buffers.faces[:count], buffers.nearness, light, canvas)
        else:
            label(buffers, area, rays, labels[i])
        if sees_bonnet[i]:
            add_bonnet(optics, light, canvas, labels[i], depths[i])
        if with_images:
            add_rain(optics, light, noise, seed, canvas)
            if optics.blur:
                blur(optics.blur, canvas, buffers.shadows)
            expose(optics, noise, seed, canvas, images[i])
