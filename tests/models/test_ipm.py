import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from drivepolicy.base.errors import InputError
from drivepolicy.data.augmentation.rigs import random_rig
from drivepolicy.geometry.cameras import surround_rig
from drivepolicy.models.ipm import IpmEncoder, stretched, unproject
from drivepolicy.models.part import Tokens
from drivepolicy.models.policy import inputs_of
from drivepolicy.render.observe import observe
from drivepolicy.render.sources import RENDERED, CameraFrame
from drivepolicy.render.style import DAYLIGHT

from builders import box, one_camera, state
from networks import inputs


def colours_at(points, seen, height=0.0):
    """[frame, point, 3] in the images' own units."""
    ground = torch.tensor([[*point, 1.0] for point in points]).T
    lifted = unproject(seen.images, seen.projections, ground, torch.tensor([height]))
    return (lifted[:, :, 0].mT + 1.5) * 64


def test_each_point_reads_the_pixel_at_which_it_appears():
    rows, columns = torch.meshgrid(torch.arange(100), torch.arange(200), indexing="ij")
    images = torch.stack([columns, rows, 0 * rows]).byte()[None, None]
    projections = torch.tensor(one_camera().projections()).float()[None]
    seen = inputs(1)._replace(images=images, projections=projections)
    unseen = [96.0] * 3
    expected = [[49.5, 69.5, 0], [114.5, 59.5, 0], unseen, unseen]
    assert_close(colours_at([(10, 5), (20, -3), (-10, 0), (5, 30)], seen), torch.tensor([expected]))
    assert_close(colours_at([(20, -3)], seen, height=3.0), torch.tensor([[[114.5, 44.5, 0]]]))


@given(st.integers(0, 1000))
def test_any_mounting_and_any_past_pose_give_the_same_ground(seed):
    rng = np.random.default_rng(seed)
    rig = surround_rig().fitted((96, 192)).remounted(rng)
    then = state(x=-rng.uniform(0, 4), y=rng.uniform(-1, 1), yaw=rng.uniform(-0.2, 0.2))
    seen = inputs_of(observe([CameraFrame(state(), rig), CameraFrame(then, rig)], RENDERED), 2)
    points = [(12, 0), (-14, 2), (12, -3.5), (-14, -3.5), (0, -12), (0, 14)]
    bare, walkway, _, asphalt, *_ = DAYLIGHT.ground
    expected = np.array([[asphalt, asphalt, walkway, walkway, bare, bare]] * 2)
    assert_close(colours_at(points, seen), torch.tensor(expected), atol=4, rtol=0)  # haze


def test_a_vehicle_begins_at_its_foot():
    seen = observe([CameraFrame(state(box(22, 0)), surround_rig().fitted((192, 384)))], RENDERED)
    before, behind = colours_at([(19, 0), (21, 0)], inputs_of(seen, 1))[0, :, 0]
    assert before < 90 < 140 < behind


def test_a_frame_from_before_the_drive_is_empty():
    seen = inputs_of(observe([CameraFrame(state(), surround_rig().fitted((16, 32)))], RENDERED), 2)
    assert (colours_at([(20, 0), (0, 0)], seen)[1] == 96).all()


def test_cells_grow_from_the_finest_and_fill_the_range():
    middles = stretched(-24.0, 44.0, 0.08, 480)
    steps = middles.diff()
    assert steps.min().item() == pytest.approx(0.08, rel=1e-3)
    assert middles[steps.argmin()].abs() < 0.2
    ends = middles[0] - steps[0] / 2, middles[-1] + steps[-1] / 2
    assert [end.item() for end in ends] == pytest.approx([-24, 44], abs=0.01)


@pytest.mark.parametrize("view_ahead", [False, True])
def test_the_order_of_the_cameras_plays_no_part(view_ahead):
    encoder, seen = IpmEncoder(view_ahead=view_ahead).eval(), inputs(9, frames=2)
    turned = seen._replace(images=seen.images.flip(2), projections=seen.projections.flip(2))
    assert_close(encoder(turned).scene, encoder(seen).scene, atol=1e-3, rtol=0)


@given(st.integers(0, 1000))
def test_the_view_ahead_shows_a_far_lorry_in_its_place_through_any_rig(seed):
    view = IpmEncoder(view_ahead=True).view_ahead
    rig = random_rig(np.random.default_rng(seed), (192, 256))

    def colours(*boxes):
        seen = inputs_of(observe([CameraFrame(state(*boxes), rig)], RENDERED), 1)
        return view.colours(seen.images[None], seen.projections[None])[0]

    lorry = box(53, 6, length=2.0, width=3.0, height=4.0)
    rows, columns = ((colours(lorry) - colours()).abs().amax(0) > 0.15).nonzero().T
    assert view.foot[1, columns].mean().item() == pytest.approx(6, abs=0.6)
    assert view.heights[rows].mean().item() == pytest.approx(2, abs=0.6)


@pytest.mark.parametrize("route_mask", [False, True])
def test_the_route_is_learnt_only_where_it_is_asked_for(route_mask):
    encoder = IpmEncoder(mask_weight=1.0, view_ahead=True, route_mask=route_mask)
    tokens, masks = encoder(inputs(2, frames=2)), torch.zeros(2, 2, 4, 68, 48)
    masks[1, :, 3] = 1
    without, with_route = (encoder.mask_loss(tokens, each) for each in masks)
    assert (without != with_route) == route_mask


def test_masks_lie_where_their_cells_do():
    encoder = IpmEncoder(mask_weight=1.0)
    places = encoder.ground[:2].view(1, 2, 48, 48)
    encoder.mask_decoder.forward = lambda _: places
    x, y = encoder.masks(Tokens(None, torch.zeros(1, 36, 96)))[0, :, 2:-2, 2:-2]
    rows, columns = (torch.tensor(axis[2:-2]).float() for axis in encoder.mask_grid.centres())
    assert_close(x[:, 0], rows, atol=1e-3, rtol=0)
    assert_close(y[0], columns, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cells": (50, 48)}, "multiples of 8"),
        ({"finest": (2.0, 0.3)}, "overfill"),
        ({"ahead": 5.0}, "grid"),
        ({"past_heights": ()}, "grid"),
    ],
)
def test_a_grid_that_cannot_be_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        IpmEncoder(**settings)


@pytest.mark.parametrize(("speed", "counts"), [(0.5, True), (15.0, False)])
def test_with_standstill_the_acceleration_counts_at_low_speed_alone(speed, counts):
    encoder = IpmEncoder(standstill=True).eval()
    seen = inputs(1, frames=2)._replace(speed=torch.tensor([speed]))
    stopping, going = (
        encoder(seen._replace(motion=torch.tensor([[gain, 0.0]]))).state for gain in (-1.0, 1.0)
    )
    assert ((stopping - going).abs().max() > 1e-4) == counts
