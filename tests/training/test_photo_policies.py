"""Policies behind the segmenter: how they plan, train and are stored."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import drivepolicy as dp
from drivepolicy.control.execution import Execution
from drivepolicy.models.file import load_policy
from drivepolicy.models.ipm import IpmEncoder
from drivepolicy.models.part import Inputs
from drivepolicy.models.photo import PhotoEncoder
from drivepolicy.models.segmenter import Segmenter
from drivepolicy.planners.loading import SHIPPED
from drivepolicy.sim.loop import Simulation
from drivepolicy.training.segmenter.adapting import adapted
from drivepolicy.world.camera_choice import at_class_size, training_rig

from builders import Fixed, scenario

QUICK = {"trainer.max_steps": 2, "data.batch_size": 4, "dagger.episodes": 1, "dagger.every": 2}
QUICK |= {"model.image_size": [28, 70], "data.train_split": "all", "data.val_split": None}


@pytest.fixture
def segmented(monkeypatch):
    """The number of images in each pass of the backbone, but for a new planner's black one."""
    counts, features = [], Segmenter.features

    def counting(self, images):
        counts.extend([len(images)] * bool(images.any()))
        return features(self, images)

    monkeypatch.setattr(Segmenter, "features", counting)
    return counts


def test_each_image_passes_the_backbone_once(segmented):
    planner, simulation = dp.load_planner("act-photo"), Simulation(scenario(), Execution())
    for _ in range(3):
        observation = simulation.observe(planner.needs, "textured")
        planner.plan(observation)
        simulation.follow(Fixed(10.0).plan(observation))
    assert len(observation.past) == 1
    assert segmented == [1, 1, 1]
    true_classes = Simulation(scenario(), Execution()).observe(planner.needs, "classes").images
    assert planner.class_images.shape == true_classes.shape == (1, 3, 70, 168)
    assert np.median(np.abs(planner.class_images.astype(int) - true_classes)) < 5


def test_a_photo_of_the_size_of_class_images_is_not_taken_for_one():
    planner = dp.load_planner("act-photo")
    seen = Simulation(scenario(), Execution()).observe(planner.needs, "classes")
    planner.plan(seen)
    by_hand = dp.Observation(seen.speed, seen.speed_limit, seen.command, seen.rig, seen.images)
    with pytest.raises(dp.InputError, match=r"takes uint8 \[1, 3, 140, 336\]"):
        planner.plan(by_hand)


def test_the_driver_reads_classes_where_the_photos_calibration_says(monkeypatch):
    needs, got = dp.load_planner("act-photo").needs, []
    monkeypatch.setattr(IpmEncoder, "forward", lambda _, inputs: got.append(inputs.projections))
    rigs = training_rig(needs), at_class_size(needs, training_rig(needs))
    for rig in rigs:
        images, projections = (
            torch.zeros(1, 1, 1, 3, *rig.sizes[0]),
            torch.tensor(rig.projections()),
        )
        PhotoEncoder().tokens(torch.zeros(1), Inputs(images, projections, *[torch.zeros(1)] * 4))
    assert_allclose(got, [rigs[1].projections()] * 2, atol=1e-9)


def test_tuning_segments_each_photo_once_and_mixes_in_generated_drives(
    nuscenes, tmp_path, segmented
):
    settings = QUICK | {"data.adapting_photos": 0}
    planner = dp.fit("diffusion-photo", nuscenes, tmp_path, settings)
    assert sum(segmented) == 24  # all the photos that there are
    assert planner.trained_on.kinds[:2] == ("photos", "classes")
    assert len(list(tmp_path.glob("dagger/*/*.h5"))) == 1
    dp.fit("diffusion-photo", nuscenes, tmp_path, settings | {"trainer.max_steps": 3}, resume=True)
    assert sum(segmented) == 24
    before, after = (
        load_policy(x).encoder for x in (SHIPPED["diffusion-photo"], tmp_path / "last.ckpt")
    )
    assert not torch.equal(before.stem.conv.weight, after.stem.conv.weight)
    frozen = zip(
        before.segmenter.state_dict().values(), after.segmenter.state_dict().values(), strict=True
    )
    assert all(torch.equal(*pair) for pair in frozen)
    assert (tmp_path / "policy.safetensors").stat().st_size < 12e6  # the backbone has 88 MB


def test_a_map_corrects_a_segmenter_that_takes_road_for_pavement(nuscenes):
    sample = dp.open_dataset(nuscenes).find("scene-0103:0")
    needs = replace(dp.load_planner("act-photo").needs, cameras=("CAM_FRONT",), own_rig=())
    photo = sample.observe(needs, "photos").images[0].transpose(1, 2, 0)
    segmenter = dp.load_segmenter()
    logits = segmenter(torch.from_numpy(photo).permute(2, 0, 1)[None])[0, :, -12:, 70:98]
    with torch.no_grad():  # just enough to tip the road ahead
        lead = (logits[dp.Label.ROAD] - logits[dp.Label.PAVEMENT]).quantile(0.8)
        segmenter.out[-1].bias[dp.Label.PAVEMENT] += lead
    learned = adapted(segmenter, [sample], needs, 1)
    before, after = (
        (x.segment(photo)[-24:, 140:196] == dp.Label.ROAD).mean() for x in (segmenter, learned)
    )
    assert before < 0.3 < 0.7 < after


def test_a_tiny_policy_gains_a_segmenter_and_trains_through_it(generated, tmp_path, segmented):
    settings = QUICK | {"model.start_from": "act-tiny", "model.cameras": ["dashcam"]}
    settings |= {"data.images": "textured", "dagger.episodes": 0}
    planner = dp.fit("act-photo", generated, tmp_path, settings)
    assert planner.trained_on.kinds == ("textured",)
    assert np.degrees(training_rig(planner.needs).views()[0, 2]) == pytest.approx(100, abs=1)
    assert segmented == [8, 8]


def test_its_export_plans_alike_and_refuses_class_images(generated, tmp_path):
    settings = QUICK | {"model.cameras": ["dashcam"], "dagger.episodes": 0}
    dp.export(dp.fit("act-photo", generated, tmp_path, settings), file := tmp_path / "p.onnx")
    exported = dp.load_planner(file)
    with pytest.raises(dp.InputError, match="takes no class images"):
        exported.plan(Simulation(scenario(), Execution()).observe(exported.needs, "classes"))


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--data.textured=0.5", "cannot be mixed"),
        ("--model.image_size=[128,352]", "multiples of 14"),
        ("--data.camera_counts=[9]", "from 1 to 8"),
    ],
)
def test_settings_that_cannot_work_are_refused(fit, option, message):
    assert message in fit("--config=act-photo", option, status=2)
