"""What the segmenter learns on: moments of generated drives, each in a new look and camera."""

from collections.abc import Sequence
from dataclasses import astuple, replace

import cv2
import numpy as np
from torch.utils.data import Dataset

from drivepolicy.base.seeds import derive_rng
from drivepolicy.data.augmentation.photos import jitter_photos
from drivepolicy.data.augmentation.rigs import random_rig
from drivepolicy.data.dataset import Sample
from drivepolicy.geometry.poses import to_world
from drivepolicy.models.segmenter import IMAGE_SIZE
from drivepolicy.render.sources import CameraFrame
from drivepolicy.render.textured.look import look_of
from drivepolicy.render.textured.views import render_textured
from drivepolicy.sim.traffic.actors import random_body
from drivepolicy.world.boxes import Boxes, Kind
from drivepolicy.world.scene import WorldState

_SIZES = IMAGE_SIZE, (168, 280), IMAGE_SIZE, (196, 252)  # `segment` keeps a photo's proportions
_ASIDE = 0.15  # share of the views that look in any direction
_JITTERED, _COMPRESSED = 0.6, 0.4  # shares of the views
_EXTRAS = Kind.PEDESTRIAN, Kind.PEDESTRIAN, Kind.CYCLIST, Kind.CAR, Kind.OBJECT


class SegmenterViews(Dataset[tuple[np.ndarray, np.ndarray]]):
    """Batches by their number: RGB uint8 [view, 3, height, width], and its labels."""

    def __init__(self, samples: Sequence[Sample], batch_size: int) -> None:
        self.samples, self.batch_size = samples, batch_size

    def __getitem__(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        rng, size = derive_rng("segmenter", number), _SIZES[number % len(_SIZES)]
        chosen = [self.samples[i] for i in rng.integers(len(self.samples), size=self.batch_size)]
        views = [_view(x.scene.state(x.keyframe), size, rng) for x in chosen]
        images, labels = map(np.concatenate, zip(*views, strict=True))
        return images, labels


def _view(
    state: WorldState, size: tuple[int, int], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    yaw = rng.uniform(-np.pi, np.pi) if rng.random() < _ASIDE else rng.normal(0, 0.1)
    pose = to_world(np.array([0.0, rng.normal(0, 0.5), yaw]), state.pose)
    state, rig = _crowded(replace(state, pose=pose), rng), random_rig(rng, size, [1]).remounted(rng)
    images, labels, _ = render_textured(state, rig, look_of(int(rng.integers(2**31))))
    if rng.random() < _JITTERED:
        images = np.asarray(jitter_photos([CameraFrame(state, rig, images)], rng)[0].photos)
    if rng.random() < _COMPRESSED:
        quality = cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 95))
        _, jpeg = cv2.imencode(".jpg", images[0].transpose(1, 2, 0), quality)
        images = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR)).transpose(2, 0, 1)[None]
    return images, labels


def _crowded(state: WorldState, rng: np.random.Generator) -> WorldState:
    """With more road users than a drive comes close to."""
    count = rng.poisson(3) * rng.integers(2)
    bodies = [random_body(rng, Kind(int(rng.choice(_EXTRAS)))) for _ in range(count)]
    kinds, lengths, widths, heights = np.reshape([astuple(x) for x in bodies], (-1, 4)).T
    poses = to_world(rng.uniform((7, -8, -np.pi), (30, 8, np.pi), (count, 3)), state.pose)
    rectangles, moving = np.column_stack([poses, lengths, widths]), np.ones((count, 2))
    more = Boxes(
        np.arange(count), kinds.astype(int), rectangles, heights, moving, np.zeros(count, bool)
    )
    boxes = Boxes(*map(np.concatenate, zip(astuple(state.boxes), astuple(more), strict=True)))
    return replace(state, boxes=boxes)
