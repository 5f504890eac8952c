"""Training across looks, rigs, and cameras that fail."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from drivepolicy.data.augmentation.pipeline import Example, augment, standard_augmentations
from drivepolicy.data.augmentation.rigs import drop_cameras, random_rig
from drivepolicy.geometry.cameras import surround_rig
from drivepolicy.render.observe import observe
from drivepolicy.render.sources import PHOTOS, RENDERED, CameraFrame
from drivepolicy.world.route import route_along

from builders import box, lane, state, straight_road

RIG = surround_rig().fitted((48, 128))
SEEDS = st.integers(0, 2**32)


def example(images=RENDERED, world=None):
    frames = [CameraFrame(world or state(box(12, 0)), RIG)] * 2
    return Example(images, frames, np.ones(1), np.zeros((1, 3)), np.ones(1, bool), 0.0, 1.0, False)


@given(SEEDS)
def test_a_random_rig_sees_the_road_ahead_where_its_calibration_says(seed):
    rig = random_rig(np.random.default_rng(seed), (48, 128))
    assert 1 <= len(rig.names) <= 8
    empty, seen = (observe([CameraFrame(x, rig)], RENDERED) for x in (state(), state(box(25, 0))))
    column, row, depth = rig.projections()[0] @ (24, 0, 0.7, 1)
    pixel = 0, slice(None), round(row / depth), round(column / depth)
    assert (seen.images[pixel] != empty.images[pixel]).any()


@given(SEEDS)
def test_dropping_keeps_the_front_camera_and_each_photo_with_its_calibration(seed):
    frames = [CameraFrame(state(), RIG, np.arange(6)), CameraFrame(state(), RIG)]
    now, before = drop_cameras(frames, np.random.default_rng(seed))
    assert "CAM_FRONT" in now.rig.names
    assert now.rig.names == before.rig.names == tuple(RIG.names[i] for i in now.photos)


def test_some_dropped_samples_lose_their_past_and_many_all_but_one_camera():
    dropped = [augment(example(), standard_augmentations(dropped=1), i).frames for i in range(300)]
    assert np.mean([len(frames) == 1 for frames in dropped]) == pytest.approx(0.15, abs=0.05)
    assert np.mean([len(x[0].rig.names) == 1 for x in dropped]) == pytest.approx(0.43, abs=0.08)


def test_an_unlit_sample_looks_as_if_nobody_braked():
    rolling = state(box(12, 0))
    braking = replace(rolling, boxes=replace(rolling.boxes, braking=np.ones(1, bool)))
    unlit = augment(example(world=braking), standard_augmentations(unlit=1), 0)
    plain, lit, changed = (
        observe(x.frames, RENDERED).images for x in (example(), example(world=braking), unlit)
    )
    assert_array_equal(changed, plain)
    assert (lit != plain).any()


def test_only_rendered_samples_change_their_look_or_rig():
    augmentations = standard_augmentations(textured=1, rerigged=1)
    photo, first, second = (
        augment(example(images), augmentations, seed)
        for images, seed in ((PHOTOS, 0), (RENDERED, 0), (RENDERED, 1))
    )
    assert (photo.images, photo.frames[0].rig) == (PHOTOS, RIG)
    assert first.images.name == "textured"
    assert first.frames[0].look_seed == first.frames[1].look_seed != second.frames[0].look_seed
    assert first.frames[0].rig is first.frames[1].rig is not RIG


def test_an_encoder_without_calibration_refuses_other_rigs(fit):
    output = fit("--model.encoder=CameraEncoder", "--data.dropped=0.1", status=2)
    assert "CameraEncoder holds for one rig alone" in output


@given(SEEDS)
def test_a_miscalibrated_sample_is_seen_otherwise_than_its_rig_says(seed):
    changed = augment(example(), standard_augmentations(miscalibrated=1), seed)
    now, before = changed.frames
    assert now.rig is before.rig is RIG
    assert (
        observe(changed.frames, RENDERED).images != observe(example().frames, RENDERED).images
    ).any()
    front = RIG.names.index("CAM_FRONT")
    pitches = [np.degrees(x.true_rig.views()[front, 1]) for x in (now, before)]
    assert abs(pitches[0]) < 5
    assert abs(pitches[0] - pitches[1]) < 2


def test_the_command_is_withheld_only_where_no_junction_is_near():
    lanes = lane((-100, 0), (50, 0), successors=(1,)), lane((50, 0), (60, 9), in_junction=True)
    road = straight_road(lanes=lanes)
    worlds = [replace(state(x=x, road=road), route=route_along(road, [0, 1])) for x in (10, 25, 55)]
    withheld = [augment(example(world=x), standard_augmentations(uncommanded=1), 0) for x in worlds]
    assert [x.uncommanded for x in withheld] == [True, False, False]
