"""Gives each pixel its colour, its label and its depth, once it is known what it sees."""

import math
from typing import Any

import numpy as np
from numba import njit

from drivepolicy.render.textured.instances import REACH
from drivepolicy.render.textured.look import Ground, Light, Surface
from drivepolicy.render.textured.palette import Label
from drivepolicy.render.textured.textures import channels_of, smooth_clouds, texel
from drivepolicy.render.textured.vectors import Vector, dot, mix, plus, scaled, times, unit_range

_STAIN_DENSITY = 4.0  # texels to a metre
_CLOUD_DENSITY, _SKYLINE_DENSITY = 22.0, 70.0  # texels to a unit of slope, and to a radian
_SKYLINE, _SKYLINE_DISTANCE = (62.0, 80.0, 66.0), 330.0  # its colour; m
_WINDOW_LIGHT, _BEAM = (235.0, 195.0, 120.0), (1.0, 0.96, 0.85)
_FADE = 30.0  # m before the reach, over which things fade in
_SKY, _GROUND, _PAVEMENT, _ROAD, _MARKING = (label.value for label in list(Label)[:5])


@njit(cache=True, fastmath=True, error_model="numpy")
def shade(
    faces: np.ndarray,
    owners: np.ndarray,
    shadows: np.ndarray,
    area: np.ndarray,
    texels: np.ndarray,
    ground: Ground,
    light: Light,
    eye: np.ndarray,
    rays: np.ndarray,
    heading: float,
    canvas: np.ndarray,
    labels: np.ndarray,
    depths: np.ndarray,
) -> None:
    """Fills `canvas` [3, height, width], `labels` and `depths`. `area` is as `fill` leaves it."""
    height, width = labels.shape
    place, forward = (eye[0], eye[1], eye[2]), (math.cos(heading), math.sin(heading), 0.0)
    rightwards, downwards = (
        (rays[0, 0], rays[1, 0], rays[2, 0]),
        (rays[0, 1], rays[1, 1], rays[2, 1]),
    )
    pixel = math.sqrt(dot(rightwards, rightwards))  # m at a depth of 1 m
    for row in range(height):
        first_ray = plus((rays[0, 2], rays[1, 2], rays[2, 2]), downwards, row + 0.5)
        walkway = kerb = road = white = yellow = 0.0
        for column in range(np.uint64(width)):
            walkway, kerb = walkway + area[row, column, 0], kerb + area[row, column, 1]
            road, white = road + area[row, column, 2], white + area[row, column, 3]
            yellow += area[row, column, 4]
            x, y = np.int32(column) + 0.5, row + 0.5
            ray, total = plus(first_ray, rightwards, x), (0.0, 0.0, 0.0)
            upper, lower = owners[2 * row, column], owners[2 * row + 1, column]
            # Most pixels show one thing, and are shaded once.
            samples, label, depth = 1 + (upper != lower), _SKY, math.inf
            for sample in range(samples):
                owner = min(upper, lower) if sample == 0 else max(upper, lower)
                if owner >= 0:
                    face = faces[np.uint64(owner)]
                    nudge = 0.0 if samples == 1 else -0.25 if owner == upper else 0.25
                    albedo, glow, depth = _on_face(face, x + nudge, y + nudge, texels)
                    lit, label = (face.light_red, face.light_green, face.light_blue), face.label
                    fade = unit_range((depth - REACH + _FADE) / _FADE)
                    colour = _in_the_air(albedo, lit, glow, fade, ray, depth, place, forward, light)
                elif ray[2] < -1e-4:
                    depth = -place[2] / ray[2]
                    point, footprint = (
                        plus(place, ray, depth),
                        depth * pixel * _stretch(depth, place),
                    )
                    cover = walkway, kerb, road, white, yellow
                    albedo, label, puddle = _on_ground(ground, cover, point, footprint, texels)
                    lit = _on_level(
                        light, (shadows[2 * row, column] + shadows[2 * row + 1, column]) / 2
                    )
                    # A wet road is darker, and mirrors the sky where one looks along it.
                    sheen = light.wetness * puddle * unit_range(0.6 + 1.6 * ray[2])
                    albedo = scaled(albedo, 1 - 0.35 * light.wetness)
                    colour = _in_the_air(albedo, lit, 0.0, sheen, ray, depth, place, forward, light)
                else:
                    colour = _sky(ray, light, texels)
                total = plus(total, colour, 1 / samples)
            canvas[0, row, column], canvas[1, row, column], canvas[2, row, column] = total
            labels[row, column], depths[row, column] = label, depth


@njit(cache=True, fastmath=True)
def _stretch(depth: float, eye: Vector) -> float:
    """On the ground a pixel is longer than it is wide. This is between the two."""
    return min(1.0 + 0.22 * depth / eye[2], 6.0)


@njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _on_face(face: Any, x: float, y: float, texels: np.ndarray) -> tuple[Vector, float, float]:
    """Its colour there, how much of a lit window that is, and its depth."""
    depth = 1 / max(face.wx * x + face.wy * y + face.w0, 1e-3)
    u, v = (
        (face.sx * x + face.sy * y + face.s0) * depth,
        (face.tx * x + face.ty * y + face.t0) * depth,
    )
    tone, second, lit, _ = channels_of(texel(texels, face.texture, u, v, face.footprint * depth))
    colour = mix((face.red, face.green, face.blue), (face.red2, face.green2, face.blue2), second)
    return scaled(colour, 1 + face.contrast * tone), lit, depth


@njit(cache=True, fastmath=True, inline="always")
def _on_ground(
    ground: Ground, cover: Any, point: Vector, footprint: float, texels: np.ndarray
) -> tuple[Vector, int, float]:
    """Its colour at `point`, its label, and how well it holds water."""
    walkway, kerb, road = min(abs(cover[0]), 1.0), min(abs(cover[1]), 1.0), min(abs(cover[2]), 1.0)
    white, yellow = min(abs(cover[3]), 1.0), min(abs(cover[4]), 1.0)
    stain, patch, age, _ = smooth_clouds(
        texels, point[0] * _STAIN_DENSITY, point[1] * _STAIN_DENSITY
    )
    stain *= unit_range(2.0 - footprint)
    colour = (0.0, 0.0, 0.0)
    if road < 0.99:
        if walkway < 0.99 - road:
            colour = _surface(ground.verge, point, footprint, stain, 1.0, texels)[0]
        if walkway > 0.01:
            paving = _surface(ground.pavement, point, footprint, stain, 1.0, texels)[0]
            paving = mix(paving, ground.kerb, unit_range((kerb - road) / (1 - road)))
            colour = mix(colour, paving, min(walkway / (0.99 - road), 1.0))
    if road > 0.01:
        cracks = unit_range(6 * age - 2.2)
        tarmac, tone = _surface(ground.road, point, footprint, stain, cracks, texels)
        colour = mix(colour, scaled(tarmac, 1 - ground.patches * patch), road)
        if white + yellow > 0.01:
            left = 1 - ground.wear * unit_range(4 * age - 1.2 + 2 * tone)
            colour = mix(mix(colour, ground.white, white * left), ground.yellow, yellow * left)
    label = _PAVEMENT if walkway > 0.5 - road / 2 else _GROUND
    label = (_MARKING if white + yellow > 0.35 else _ROAD) if road > 0.5 else label
    return colour, label, (road + 0.6 * walkway) * unit_range(0.7 - stain)


@njit(cache=True, fastmath=True, inline="always")
def _surface(
    surface: Surface,
    point: Vector,
    footprint: float,
    stain: float,
    cracks: float,
    texels: np.ndarray,
) -> tuple[Vector, float]:
    u, v, size = scaled((point[0], point[1], footprint), surface.density)
    tone, second, _, _ = channels_of(texel(texels, surface.texture, u, v, size))
    colour = mix(surface.colour, surface.second, second * cracks)
    return scaled(colour, 1 + surface.contrast * tone + surface.stains * stain), tone


@njit(cache=True, fastmath=True)
def _on_level(light: Light, shadow: float) -> Vector:
    sunny = max(1 - shadow, 0.0) * (0.35 + 0.65 * light.towards_sun[2])
    return plus(scaled(light.ambient, min(2 - shadow, 1.0)), light.sun, sunny)


@njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _in_the_air(
    albedo: Vector,
    lit: Vector,
    window: float,
    sky_share: float,
    ray: Vector,
    depth: float,
    eye: Vector,
    forward: Vector,
    light: Light,
) -> Vector:
    """A colour under `lit` and the ego's headlamps, as it is seen through the haze."""
    if light.headlamps > 0.1:
        ahead, aside = (
            depth * dot(ray, forward),
            depth * (ray[1] * forward[0] - ray[0] * forward[1]),
        )
        beam = unit_range(1.15 - (aside / (0.36 * abs(ahead) + 1.0)) ** 2) * unit_range(
            ahead / 3 - 0.7
        )
        beam *= unit_range(1.8 - 0.7 * (eye[2] + depth * ray[2])) / (1 + (ahead / 24) ** 2)
        lit = plus(lit, _BEAM, light.headlamps * beam)
    colour = plus(times(albedo, lit), _WINDOW_LIGHT, window * light.darkness**2)
    distance = depth * depth * dot(ray, ray)  # squared
    return mix(colour, light.horizon, max(distance / (distance + light.visibility**2), sky_share))


@njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _sky(ray: Vector, light: Light, texels: np.ndarray) -> Vector:
    inverse = 1 / math.sqrt(ray[0] ** 2 + ray[1] ** 2 + 1e-9)
    east, north, slope = scaled(ray, inverse)
    if slope < light.skyline * 1.6:
        ridge = smooth_clouds(texels, east * _SKYLINE_DENSITY, north * _SKYLINE_DENSITY)[0]
        if slope < light.skyline * (0.6 + ridge):
            haze = _SKYLINE_DISTANCE**2 / (_SKYLINE_DISTANCE**2 + light.visibility**2)
            return mix(times(_SKYLINE, _on_level(light, 0.0)), light.horizon, haze)
    reach = _CLOUD_DENSITY / (slope + 0.12)
    density = smooth_clouds(texels, east * reach, north * reach)[0]
    cloud = unit_range(2.2 * (density + 1.3 * light.cloud_cover - 0.7)) * unit_range(9 * slope)
    return mix(mix(light.horizon, light.zenith, unit_range(2.6 * slope)), light.cloud, cloud)


@njit(cache=True, fastmath=True, error_model="numpy")
def add_glows(faces: np.ndarray, nearness: np.ndarray, light: Light, canvas: np.ndarray) -> None:
    """A lamp is far brighter than white, so it shows even where it is less than a pixel."""
    height, width = canvas.shape[1:]
    for face in faces:
        if not (face.glow and 0 <= face.x < width and 0 <= face.y < height):
            continue
        near = face.wx * face.x + face.wy * face.y + face.w0
        if nearness[int(2 * face.y), int(face.x)] > 1.04 * near:
            continue
        radius = min(0.9 + face.glow * (1.2 + 2.2 * light.darkness), 14.0)
        strength = min(face.glow * (3.0 + 2.0 * light.darkness), 0.9)
        strength /= 1 + (0.5 / (near * light.visibility)) ** 2
        colour = face.red, face.green, face.blue
        for row in range(max(int(face.y - radius), 0), min(int(face.y + radius) + 1, height)):
            for column in range(max(int(face.x - radius), 0), min(int(face.x + radius) + 1, width)):
                away = ((column + 0.5 - face.x) ** 2 + (row + 0.5 - face.y) ** 2) / radius**2
                share = strength * max(1 - away, 0.0) ** (2 if radius < 2 else 4)
                for channel in range(3):
                    canvas[channel, row, column] += share * (
                        colour[channel] - canvas[channel, row, column]
                    )
