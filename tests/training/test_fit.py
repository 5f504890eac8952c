import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils.data import DataLoader

from drivepolicy import load_planner
from drivepolicy.base.seeds import derive_seed
from drivepolicy.data.dataset import open_dataset
from drivepolicy.data.targets import logged_future
from drivepolicy.models.file import load_policy
from drivepolicy.training.module import PolicyModule
from drivepolicy.training.muon import Muon, orthogonalise
from drivepolicy.training.samples import PooledShuffle, Samples

from networks import small_policy

CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("*.yaml"))


@pytest.fixture
def fit(cli, generated, tmp_path):
    def run(*arguments, data=generated, status=0):
        folders = f"--data.path={data}", f"--trainer.default_root_dir={tmp_path / 'run'}"
        return cli("fit", *arguments, *folders, status=status)

    return run


def logged(run, column):
    with max(run.glob("logs/*/metrics.csv")).open() as file:
        return [float(row[column]) for row in csv.DictReader(file) if row[column]]


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_every_config_trains_and_evaluates(config, fit, cli, request, tmp_path):
    photos = config.stem.startswith("nuscenes")
    data = request.getfixturevalue("nuscenes" if photos else "generated")
    options = "--trainer.max_steps=2", "--data.workers=0", "--model.encoder.pretrained=false"
    fit("--config", config, *options, data=data)
    cli("eval", tmp_path / "run/policy.safetensors", "--data", data, "--json", tmp_path / "r.json")
    assert json.loads((tmp_path / "r.json").read_text())["images"] == (
        "photos" if photos else "rendered"
    )
    assert any((tmp_path / "run").glob("logs/version_0/events.*"))


@pytest.mark.parametrize("config", ["tiny_act", "tiny_diffusion"])
def test_a_short_run_learns_from_images_alone(config, fit, nuscenes, tmp_path):
    """The best constant plan for these four keyframes is 0.7 m off on average."""
    splits = "--data.train_split=all", "--data.val_split=all", "--data.images=photos"
    length = "--trainer.max_steps=80", "--trainer.val_check_interval=80"
    fit("--config", config, *splits, *length, "--model.encoder.ego_state=false", data=nuscenes)
    assert logged(tmp_path / "run", "val/l2")[-1] < 0.3


def test_validation_scores_the_very_plans_that_eval_makes(fit, generated, tmp_path):
    fit("--trainer.max_steps=2", "--trainer.val_check_interval=2", "--data.batch_size=7")
    run = tmp_path / "run"
    planner, errors = load_planner(run / "policy.safetensors"), []
    for sample in open_dataset(generated).samples("val"):
        planner.reset(derive_seed(sample.token))
        plan = planner.plan(sample.observe(planner.needs, "rendered"))
        truth, valid = logged_future(sample.scene.ego, sample.keyframe / 2, plan.times)
        errors.extend(np.linalg.norm((plan.poses - truth)[valid, :2], axis=1))
    assert logged(run, "val/l2")[-1] == pytest.approx(np.mean(errors), rel=1e-4)


def test_both_files_of_a_run_hold_the_same_policy(trained):
    files = [load_policy(trained / name) for name in ("last.ckpt", "policy.safetensors")]
    assert_close(*(policy.state_dict() for policy in files))


def test_a_run_resumes_but_is_never_overwritten(fit, trained, tmp_path):
    last = shutil.copytree(trained, tmp_path / "run") / "last.ckpt"
    before = last.read_bytes()
    assert "already holds a run" in fit("--trainer.max_steps=1", status=2)
    assert "was trained with head" in fit("--config=tiny_act", "--ckpt_path", last, status=2)
    assert last.read_bytes() == before
    assert "--model.muon True" in fit("--model.muon=false", "--ckpt_path", last, status=2)
    fit("--trainer.max_steps=6", "--model.learning_rate=1e-5", "--ckpt_path", last)
    checkpoint = torch.load(last, weights_only=True)
    assert checkpoint["global_step"] == checkpoint["optimizer_states"][0]["state"][0]["step"] == 6
    assert checkpoint["lr_schedulers"][0]["base_lrs"] == [1e-5] * 3


def test_ctrl_c_saves_the_run(fit, tmp_path, monkeypatch):
    def interrupt(self, batch, index):
        if index == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(PolicyModule, "on_train_batch_start", interrupt)
    monkeypatch.setattr(
        "signal.signal", lambda *_: None
    )  # Lightning would ignore Ctrl-C from here on
    fit(status=130)
    assert torch.load(tmp_path / "run/last.ckpt", weights_only=True)["global_step"] == 3


def test_a_config_in_another_encoding_is_named(fit, tmp_path):
    (tmp_path / "notepad.yaml").write_text("model: {}", encoding="utf-16")
    assert "save it as UTF-8" in fit("--config", tmp_path / "notepad.yaml", status=2)


def test_a_diverged_run_saves_nothing(fit, tmp_path):
    output = fit("--trainer.max_steps=4", "--model.learning_rate=1e30", status=2)
    assert "diverged" in output
    assert not (tmp_path / "run/last.ckpt").exists()


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--data.images=photos", "--data.images rendered"),
        ("--model.cameras=[roof]", "needs the cameras roof"),
        ("--model.head.width=32", "make them equal"),
        ("--model.encoder.stride=3", "has the strides"),
        ("--model.encoder.backbone=nonsense", "not a timm model"),
        ("--trainer.accelerator=tpu", "Lightning refuses"),
        ("--config=missing.yaml", "tiny_act"),
        ("--ckpt_path=missing.ckpt", "does not exist"),
        ("--model.learning_rte=1", "learning_rte"),
        ("--data.batch_size=0", "batch_size must be at least 1"),
    ],
)
def test_bad_settings_are_named(fit, option, message):
    assert message in fit(option, status=2)


@pytest.fixture
def samples(generated):
    chosen = open_dataset(generated).samples("train")[:40]
    return Samples(chosen, small_policy("act", frames=2), "rendered", perturbed=1.0)


def test_each_epoch_visits_every_sample_once_from_a_new_pose(samples):
    order = PooledShuffle(samples)
    first = list(order)
    order.set_epoch(1)
    assert sorted(first) == list(range(40)) != first
    assert sorted(order) == list(range(40, 80))
    assert (samples[3].inputs.images != samples[43].inputs.images).any()
    assert (samples[3].poses != samples[43].poses).any()


def test_batches_do_not_depend_on_the_number_of_workers(samples):
    loaders = [
        DataLoader(samples, 8, sampler=PooledShuffle(samples), num_workers=n) for n in (0, 2)
    ]
    assert_close(*map(list, loaders))


def test_muon_levels_singular_values_and_keeps_their_vectors():
    matrices = torch.randn(2, 40, 20, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    levelled = left.mT @ orthogonalise(matrices) @ right.mT
    assert_close(levelled, torch.eye(20).expand(2, -1, -1), atol=0.35, rtol=0)


def test_muon_takes_the_steps_that_torchs_own_does():
    torch.manual_seed(0)
    ours = torch.nn.Parameter(start := torch.randn(20, 40))
    theirs, start = torch.nn.Parameter(start.clone()), start.clone()
    optimizers = (
        Muon([{"params": [ours], "orthogonal": True}], 0.01, weight_decay=0.1),
        torch.optim.Muon([theirs], 0.01, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(3):
        ours.grad = torch.randn(20, 40)
        theirs.grad = ours.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()  # theirs rounds to bfloat16
