"""The segmenter, its backbone, and the spoiling that imitates it."""

import os
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from numpy.testing import assert_allclose

import drivepolicy as dp
from drivepolicy.geometry.cameras import dashcam_rig
from drivepolicy.models import segmenter as segmenting
from drivepolicy.models.foundation import patch_features
from drivepolicy.models.spoiling import spoil
from drivepolicy.render.classes import CLASS_COLOURS, paint
from drivepolicy.render.textured.views import render_labels
from drivepolicy.world.roadmap import Signal
from tools import check_segmenter

from builders import box, state, straight_road

RIG = dashcam_rig().fitted((210, 504))
LOOK = dp.look_of(3, "overcast")._replace(optics=dp.look_of(0).optics._replace(saturation=1.0))


@pytest.fixture(scope="module")
def segmenter():
    return dp.load_segmenter()


def picture_of(world):
    images, labels, _ = dp.render_textured(world, RIG, LOOK)
    return images[0].transpose(1, 2, 0), labels[0]


def test_the_features_are_those_that_timm_gives():
    net = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=(28, 56))
    pixels = torch.randn(2, 3, 28, 56, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        maps = net.forward_intermediates(pixels, [2, 5, 8, 11], norm=True, intermediates_only=True)
    assert_allclose(patch_features(pixels, torch.float32), torch.cat(maps, dim=1), atol=2e-3)


@pytest.mark.parametrize("grey", [False, True])
def test_it_finds_the_road_and_a_car_with_edges_finer_than_a_patch(segmenter, grey):
    picture, labels = picture_of(state(box(12, 0)))
    found = segmenter.segment(picture[..., 1] if grey else picture)
    assert (found.shape, found.dtype) == (labels.shape, np.uint8)
    for name in ("road", "vehicle"):  # the car is three patches wide
        said, real = found == segmenter.classes.index(name), labels == dp.Label[name.upper()]
        assert (said & real).sum() / (said | real).sum() > 0.85


@pytest.mark.parametrize("signal", [Signal.RED, Signal.GREEN])
def test_it_tells_a_light_by_its_colour(segmenter, signal):
    road = straight_road(lights=np.array([[14.0, -3.0, 0.0]]))
    picture, labels = picture_of(state(road=road, signals=[signal]))
    on_light = segmenter.segment(picture)[labels == dp.Label[f"{signal.name}_LIGHT"]]
    assert segmenter.classes[np.bincount(on_light).argmax()] == f"{signal.name.lower()}_light"


def test_in_bf16_it_finds_the_same_classes(segmenter, monkeypatch):
    """That is the default where the processor has the instructions."""
    images, found = dp.render_textured(state(box(12, 0)), RIG.fitted((56, 140)), LOOK).images, []
    for halved in (False, True):
        monkeypatch.setattr(segmenting, "has_bf16_instructions", lambda _, x=halved: x)
        found.append(segmenter(torch.from_numpy(images)))
    assert not torch.equal(*found)
    assert (found[0].argmax(1) == found[1].argmax(1)).float().mean() > 0.99


def test_it_finds_the_road_in_photos(real_data):
    found, truth = check_segmenter.segmented(real_data / "camvid", every=15)
    ours, theirs = check_segmenter.CLASSES["road"]
    counts = check_segmenter.overlaps(np.isin(found, ours), truth, theirs)
    assert check_segmenter.iou(counts) > 0.85  # the best fixed mask has 0.72


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 900), (700, 20, 3)])
def test_it_takes_any_size(segmenter, shape):
    assert segmenter.segment(np.zeros(shape, np.uint8)).shape == shape[:2]


@pytest.mark.parametrize(
    "image", [np.zeros((9, 9, 3)), np.zeros((3, 9, 9), "u1"), np.zeros((0, 9, 3), "u1")]
)
def test_it_refuses_what_is_no_image(segmenter, image):
    with pytest.raises(dp.InputError, match="give RGB uint8"):
        segmenter.segment(image)


def test_without_the_backbone_or_a_network_it_says_what_to_do(tmp_path):
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    command = sys.executable, "-m", "drivepolicy", "drive", "act-photo", "--episodes=1"
    done = subprocess.run(command, env=offline, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert "cannot be downloaded" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("seed", range(6))
def test_labels_alone_are_those_of_the_whole_render(seed):
    world, look = state(box(12, 0), box(20, -3, kind=3), yaw=0.1 * seed), dp.look_of(seed)
    differing = render_labels(world, RIG, look) != dp.render_textured(world, RIG, look).labels
    assert differing.mean() < 1e-4  # the horizon may round the other way


def test_each_class_has_a_colour_of_its_own():
    assert len(np.unique(CLASS_COLOURS, axis=0)) == len(dp.Label)
    assert paint(np.full((1, 2, 2), dp.Label.RED_LIGHT))[0, :, 0, 0].tolist() == [255, 0, 0]


def test_spoiling_differs_between_images_and_leaves_most_of_each():
    torch.manual_seed(0)
    clean = torch.from_numpy(paint(picture_of(state(box(12, 0)))[1][::3, ::3])).expand(
        40, -1, -1, -1
    )
    spoilt = spoil(clean, torch.tensor(CLASS_COLOURS).float())
    changed = ((spoilt.int() - clean).abs().sum(1) > 30).float().mean((1, 2))
    assert changed.min() < 0.02 < 0.08 < changed.max() < 0.5
