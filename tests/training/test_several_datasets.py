"""Training on logs with one camera and generated drives with six, at once."""

import shutil
from collections import Counter

import pytest
import torch
from torch.testing import assert_close

from drivepolicy.base.errors import InputError
from drivepolicy.cli import main
from drivepolicy.data.targets import rare_keyframes
from drivepolicy.models.file import load_policy
from drivepolicy.training.data import DrivingData
from drivepolicy.training.module import PolicyModule
from drivepolicy.training.samples import Batch, collate

from logs import write_log
from networks import inputs, small_encoder, small_head


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    assert main(["convert", "folder", str(write_log(folder / "log")), str(folder / "d")]) == 0
    return folder / "d"


def prepared(paths, **settings):
    data = DrivingData(paths, **settings)
    PolicyModule(small_encoder(), small_head("regression"), image_size=(32, 64)).prepare(data)
    return data


def test_weights_are_shares_of_an_epoch_and_no_sample_is_left_out(generated, photos):
    plain, weighted = (
        prepared([generated, photos], weights=x).train_set.samples for x in (None, [1, 3])
    )
    assert len(plain) == len({each.sample.id for each in plain})
    assert {each.sample.id for each in weighted} == {each.sample.id for each in plain}
    counts = Counter(each.images.name for each in weighted)
    assert counts["photos"] == pytest.approx(3 * counts["rendered"], abs=1)


def test_photos_are_augmented_in_training_alone(photos):
    data = prepared([photos], val_split="train", jittered=1.0, turned=1.0)
    plain, first, second = (
        data.val_set[14, 0].inputs,
        data.train_set[14, 0].inputs,
        data.train_set[14, 1].inputs,
    )
    for one, other in ((plain, first), (first, second)):
        assert not torch.equal(one.images, other.images)
        assert not torch.equal(one.projections, other.projections)
    assert torch.equal(
        prepared([photos], val_split=None, jittered=0, turned=0).train_set[14, 0].inputs.images,
        plain.images,
    )


@pytest.mark.parametrize("encoder", ["bev", "pixels"])
def test_padding_a_smaller_rig_changes_nothing(encoder):
    network, whole = small_encoder(encoder, frames=2).eval(), inputs(2, frames=2)
    network.padded_cameras = True
    large, small = (type(whole)(*(x[i] for x in whole[:-1])) for i in range(2))
    small = small._replace(images=small.images[:, 1:2], projections=small.projections[:, 1:2])
    batches = [Batch(x, *torch.zeros(5), "") for x in (large, small)]
    together, alone = network(collate(batches).inputs), network(collate(batches[1:]).inputs)
    assert_close(together.scene[1:], alone.scene, atol=1e-5, rtol=1e-5)


def test_one_policy_learns_both_rigs_and_knows_them(fit, cli, generated, photos, tmp_path):
    both = f"[{photos}, {generated}]"
    assert "a positive number for each" in fit("--data.weights=[1]", data=both, status=2)
    assert "needs the cameras roof" in fit("--model.cameras=[roof]", data=both, status=2)
    fit("--data.weights=[1, 1]", "--trainer.max_steps=3", "--model.use_command=false", data=both)
    policy = load_policy(path := tmp_path / "run/policy.safetensors")
    assert (policy.needs.cameras, policy.needs.command) == (("front",), "none")
    assert policy.trained_on.kinds == ("photos", "rendered")
    assert {"log", "fork-000002"} < set(policy.trained_on.scenes)
    assert "not those of its training" not in cli("eval", path, "--data", photos, "--split=all")


def test_a_drive_in_two_datasets_is_refused(photos, tmp_path):
    with pytest.raises(InputError, match="also in an earlier dataset"):
        prepared([photos, shutil.copytree(photos, tmp_path / "copy")])


def test_rare_samples_come_as_often_as_asked(generated):
    samples = [each.sample for each in prepared([generated], rare_repeats=3).train_set.samples]
    counts = Counter(sample.id for sample in samples)
    assert {*counts.values()} == {1, 3}
    assert all((counts[x.id] == 3) == rare_keyframes(x.scene)[x.keyframe] for x in samples[::9])


@pytest.mark.parametrize("share", ["jittered", "turned"])
def test_each_augmentation_of_photos_acts_alone(share, photos):
    shares = {"jittered": 0.0, "turned": 0.0, share: 1.0}
    data = prepared([photos], val_split="train", **shares)
    plain, varied = data.val_set[14, 0].inputs, data.train_set[14, 0].inputs
    assert plain.projections.equal(varied.projections) == (share == "jittered")
    assert share == "turned" or not plain.images.equal(varied.images)
