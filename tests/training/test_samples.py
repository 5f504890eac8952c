from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from torch.testing import assert_close
from torch.utils.data import DataLoader

from drivepolicy.data.augmentation.mirror import mirror_observation
from drivepolicy.data.augmentation.perturb import displace
from drivepolicy.data.augmentation.pipeline import standard_augmentations
from drivepolicy.data.dataset import open_dataset
from drivepolicy.data.targets import rare_keyframes
from drivepolicy.geometry.cameras import surround_rig
from drivepolicy.render.observe import observe
from drivepolicy.render.sources import RENDERED, CameraFrame
from drivepolicy.training.sample_selection import TrainingSample
from drivepolicy.training.samples import PooledShuffle, SampleFormat, Samples
from drivepolicy.world.route import Command, route_through

from builders import box, logged_scene, one_camera, state
from networks import small_policy


def rendered(dataset):
    return [TrainingSample(sample, RENDERED) for sample in open_dataset(dataset).samples("train")]


def augmented(chosen, policy, **shares):
    return Samples(chosen, SampleFormat.of(policy), standard_augmentations(**shares))


@pytest.fixture
def samples(generated):
    chosen = rendered(generated)[:40]
    return augmented(chosen, small_policy("act", frames=2), perturbed=1.0, mirrored=0.5)


def test_each_epoch_visits_every_sample_once_from_a_new_pose(samples):
    order = PooledShuffle(samples, len(samples), 8)
    first = list(order)
    order.set_epoch(1)
    assert sorted(first) == [(i, 0) for i in range(40)] != first
    assert sorted(order) == [(i, 1) for i in range(40)]
    assert (samples[3, 0].inputs.images != samples[3, 1].inputs.images).any()
    assert (samples[3, 0].poses != samples[3, 1].poses).any()


def test_a_loader_of_ones_own_gets_fresh_augmentations_each_time(samples):
    assert (samples[3].poses != samples[3].poses).any()
    assert len(list(samples)) == 40


def test_batches_do_not_depend_on_the_number_of_workers(samples):
    loaders = [
        DataLoader(samples, 8, sampler=PooledShuffle(samples, len(samples), 8), num_workers=n)
        for n in (0, 2)
    ]
    assert_close(*([batch[:-1] for batch in loader] for loader in loaders))


def test_a_displaced_car_has_a_past_that_leads_to_its_new_pose_at_its_new_speed():
    camera_frames = [
        CameraFrame(state(x=20 - 5 * age, speed=10.0), surround_rig()) for age in (0, 1)
    ]
    now, before = displace(camera_frames, np.array([0.0, 1.0, np.pi / 6]), 12.0)
    assert_allclose(now.state.pose, [20, 1, np.pi / 6])
    assert_allclose(before.state.pose, [20 - 6 * 0.75**0.5, 1 - 3, np.pi / 6])
    assert now.state.speed == 12


def test_a_mirrored_point_lands_on_the_same_object_in_the_opposite_camera():
    rig = surround_rig().fitted((48, 96))
    camera_frames = [CameraFrame(state(box(8, 9), x=x), rig) for x in (0, -2)]
    seen = replace(observe(camera_frames, RENDERED), command=Command.LEFT)
    mirrored = mirror_observation(seen)
    assert mirrored.command == Command.RIGHT
    for frame, y, camera in ((seen, 9, 0), (mirrored, -9, 2), (mirrored.past[0], -9, 2)):
        u, v, depth = frame.rig.projections()[camera] @ [8, y, 0.7, 1]
        colour = frame.images[camera, :, round(v / depth), round(u / depth)].astype(int)
        assert colour.min() > 110  # the white car's shaded side; the road is darker
        assert np.ptp(colour) < 8
    assert_array_equal(mirror_observation(mirrored).images, seen.images)


def test_a_mirrored_sample_keeps_its_rig_and_flips_its_plan_and_masks(generated):
    chosen, policy = rendered(generated), small_policy("act", mask_weight=1.0)
    plain, mirrored = (
        augmented(chosen, policy, perturbed=1.0, mirrored=m)[9, 0] for m in (0.0, 1.0)
    )
    assert_close(mirrored.inputs.projections, plain.inputs.projections)
    assert_close(mirrored.poses, plain.poses * plain.poses.new_tensor([1, -1, -1]))
    assert_close(mirrored.masks, plain.masks.flip(-1), atol=1e-3, rtol=0)
    # The principal point is a pixel off the middle, so the images are only nearly flips.
    front, flipped = plain.inputs.images[0, 1].float(), mirrored.inputs.images[0, 1].flip(-1)
    assert (front - flipped).abs().mean() < (front - flipped.flip(-1)).abs().mean() / 2


def test_the_moments_before_a_swerve_a_stop_and_a_start_are_rare():
    speeds = [5.0] * 12 + [0.0] * 5 + [5.0] * 5
    x, y = np.cumsum(speeds) / 2, 3.0 * (np.arange(22) >= 5)
    scene = logged_scene(np.arange(22) / 2, np.column_stack([x, y, 0 * x]))
    ego = replace(scene.ego, speeds=np.array(speeds))
    scene = replace(scene, ego=ego, route=route_through(np.array([[0, 0], [99, 0]])))
    swerve, stop, start = [2, 3, 4], [8, 9, 10, 11], [13, 14, 15, 16]  # speeds are of 1 to 2 s
    assert np.flatnonzero(rare_keyframes(scene)).tolist() == swerve + stop + start


@pytest.mark.parametrize("share", ["restyled", "remounted"])
def test_another_look_changes_the_images_and_leaves_the_plan(share, generated):
    chosen, policy = rendered(generated), small_policy("act", frames=2)
    plain, varied = (augmented(chosen, policy, **{share: x})[9, 0] for x in (0, 1))
    assert_close(varied.poses, plain.poses)
    assert (varied.inputs.images != plain.inputs.images).any(-1).any(-1).any(-1).all()
    assert varied.inputs.projections.equal(plain.inputs.projections) == (share == "restyled")


def test_a_perturbed_sample_is_seen_from_its_new_pose_at_its_new_speed(generated):
    chosen, policy = rendered(generated), small_policy("act")
    plain, moved = (augmented(chosen, policy, perturbed=share) for share in (0.0, 1.0))
    assert not moved[9, 0].inputs.images.equal(plain[9, 0].inputs.images)
    assert moved[9, 0].inputs.speed.item() == pytest.approx(moved.example(9, 0).speed)
    assert moved.example(9, 0).speed != plain.example(9, 0).speed


def test_a_mirror_turns_the_other_way_and_shows_a_point_in_the_flipped_column():
    rig = one_camera(angles=(20, 0, 0))
    seen = replace(observe([CameraFrame(state(), rig)], RENDERED), yaw_rate=0.3)
    mirrored = mirror_observation(seen)
    assert mirrored.yaw_rate == -0.3
    before, after = (
        rig.projections()[0] @ [9, 2, 0, 1],
        mirrored.rig.projections()[0] @ [9, -2, 0, 1],
    )
    assert after[0] / after[2] == pytest.approx(199 - before[0] / before[2])
