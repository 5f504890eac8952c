"""A log's map and boxes correct what the segmenter makes of its photos."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
import torch

from drivepolicy.base.progress import progress
from drivepolicy.data.dataset import Sample
from drivepolicy.models.segmenter import Segmenter
from drivepolicy.render.sources import PHOTOS
from drivepolicy.render.textured.look import look_of
from drivepolicy.render.textured.palette import Label
from drivepolicy.render.textured.views import render_textured
from drivepolicy.training.segmenter.learning import Lesson, learn
from drivepolicy.world.camera_choice import at_class_size
from drivepolicy.world.planner import Needs
from drivepolicy.world.scenery import NO_SCENERY

_STEPS, _LEARNING_RATE = 60, 3e-4
_REACH = 30.0  # m: further off, the flat map no longer meets the photo
_ROAD = {Label.ROAD, Label.MARKING}
_ROAD_USERS = {Label.VEHICLE, Label.CYCLIST, Label.PEDESTRIAN}
# A log knows nothing of these, and any of them may stand in front of what it does know.
_UNMAPPED = set(Label) - _ROAD - _ROAD_USERS - {Label.GROUND, Label.PAVEMENT, Label.SKY}
_ALLOWED = {  # for a rendered label, what the photo may show there
    **dict.fromkeys(_ROAD, _ROAD | _UNMAPPED),
    **dict.fromkeys(_ROAD_USERS, _ROAD_USERS | _UNMAPPED),
    Label.PAVEMENT: {Label.PAVEMENT} | _UNMAPPED,
    Label.GROUND: set(Label) - _ROAD,
}
_IS_ALLOWED = np.array([[x in _ALLOWED.get(label, set(Label)) for x in Label] for label in Label])


def adapted(
    segmenter: Segmenter, samples: Sequence[Sample], needs: Needs, most_photos: int
) -> Segmenter:
    """A copy that has learned its own answers, less those that the rendered labels rule out.

    It takes keyframes with a map and boxes, evenly from among `samples`.
    """
    labelled = [x for x in dict.fromkeys(samples) if x.header.has_map and x.header.has_boxes]
    if not labelled or not most_photos:
        return segmenter
    cameras = len(PHOTOS.rig(needs, labelled[0].scene.rig).names)
    chosen = labelled[:: math.ceil(len(labelled) * cameras / most_photos)]
    lessons = [_lesson(segmenter, *each) for each in labelled_photos(chosen, needs)]
    learner = copy.deepcopy(segmenter).requires_grad_()
    learn(learner, lessons, math.ceil(_STEPS / len(lessons)), _LEARNING_RATE, {})
    return learner.requires_grad_(False)


def labelled_photos(
    samples: Sequence[Sample], needs: Needs
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each sample's photos, and whether its labels allow each [camera, row, column, class]."""
    steady = (look := look_of(0)).optics._replace(bonnet=0.0, hills=0.0, sway=0.0)
    for _, group in groupby(progress(samples, "labelling photos"), lambda x: x.header):
        road_map = None
        for sample in group:
            assert sample.scene.road_map is not None
            road_map = road_map or replace(sample.scene.road_map, scenery=NO_SCENERY)
            [frame] = sample.camera_frames(replace(needs, frames=1), PHOTOS)
            state, rig = replace(frame.state, road_map=road_map), at_class_size(needs, frame.rig)
            views = render_textured(state, rig, look._replace(optics=steady))
            labels = np.where(views.depths < _REACH, views.labels, Label.SKY)
            yield np.asarray(frame.photos), _IS_ALLOWED[labels]


@torch.no_grad()
def _lesson(segmenter: Segmenter, photos: np.ndarray, allowed: np.ndarray) -> Lesson:
    images = torch.from_numpy(photos).to(segmenter.colours.device)
    logits = segmenter.decode(images, features := segmenter.features(images))
    ruled_out = ~torch.from_numpy(allowed).to(images.device).movedim(-1, 1)
    return Lesson(
        images, features.half(), logits.masked_fill(ruled_out, -torch.inf).softmax(1).half()
    )
