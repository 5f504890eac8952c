import json
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from drivepolicy import load_planner
from drivepolicy.base.errors import InputError
from drivepolicy.base.seeds import derive_seed
from drivepolicy.data.dataset import open_dataset
from drivepolicy.data.targets import logged_future
from drivepolicy.models.file import load_policy
from drivepolicy.training.module import PolicyModule
from drivepolicy.viz import drawing

from networks import logged

_FOLDER = Path(__file__).parents[2] / "configs"
# The others are tested with DAgger, and with the photo policies.
CONFIGS = sorted(x for x in _FOLDER.glob("*.yaml") if not x.stem.endswith(("practice", "photo")))


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_every_config_trains_and_evaluates(config, fit, cli, request, tmp_path):
    photos = config.stem.startswith(("nuscenes", "paper", "dinov2"))
    data = request.getfixturevalue("nuscenes" if photos else "generated")
    options = "--trainer.max_steps=2", "--data.workers=0"
    options += ("--model.encoder.pretrained=false", "--model.encoder.frozen=false") * photos
    options += ("--model.head.sampling_steps=2",) * ("diffusion" in config.stem)
    options += (f"--data.generated={request.getfixturevalue('generated')}",) * (
        "mix" in config.stem
    )
    quick = "--model.image_size=[42,98]", "--data.train_split=all", "--data.batch_size=2"
    fit("--config", config, *options, *quick, data=data)
    cli("eval", tmp_path / "run/policy.safetensors", "--data", data, "--json", tmp_path / "r.json")
    expected = (
        "photos" if photos else "none" if config.stem in ("blind", "ego_state") else "rendered"
    )
    assert json.loads((tmp_path / "r.json").read_text())["images"] == expected
    assert any((tmp_path / "run").glob("logs/version_0/events.*"))


@pytest.mark.parametrize("encoder", ["BevEncoder", "CameraEncoder"])
@pytest.mark.parametrize("head", ["Act", "Regression", "Diffusion transformer", "Diffusion unet"])
def test_every_encoder_trains_and_drives_with_every_head(encoder, head, fit, cli, tmp_path):
    name, *denoiser = head.split()
    parts = f"--model.encoder={encoder}", f"--model.head={name}Head", "--model.encoder.frames=2"
    plan = "--model.head.waypoints=5", "--model.spacing=0.4", "--model.image_size=[16,32]"
    denoiser = [f"--model.head.denoiser={word}" for word in denoiser]
    denoiser += ["--model.head.sampling_steps=2", "--model.head.plans=2"] * (name == "Diffusion")
    fit(*parts, *plan, *denoiser, "--trainer.max_steps=2", "--data.batch_size=4")
    path, result = tmp_path / "run/policy.safetensors", tmp_path / "r.json"
    policy = load_policy(path)
    assert [type(part).__name__ for part in (policy.encoder, policy.head)] == [
        encoder,
        f"{name}Head",
    ]
    assert name != "Act" or policy.head.temperature == 0
    assert ("Unet" in str(policy)) == head.endswith("unet")
    cli("drive", path, "--episodes=1", "--replan=2", "--workers=1", "--json", result)
    [episode] = json.loads(result.read_text())["episodes"]
    assert episode["error"] is None
    assert episode["tracking_error"] is not None  # an untrained plan may leave the road at once
    assert "plans 2 s ahead" in cli("drive", path, "--replan=2", "--latency=0.1", status=2)


def test_act_logs_its_kl_and_active_latents(fit, tmp_path):
    fit("--config=quick_act", "--trainer.max_steps=1", "--trainer.log_every_n_steps=1")
    assert 0 < logged(tmp_path / "run", "train/kl")[0] < 0.01
    assert logged(tmp_path / "run", "train/active_latents") == [0]


def test_the_backbone_has_its_own_learning_rate(fit, tmp_path):
    """Adam's first step moves each weight by the rate, here 1 / 1.05 of it by the warm-up."""
    rates = "--model.learning_rate=1e-2", "--model.backbone_learning_rate=1e-4"
    plain = "--model.muon=false", "--model.weight_decay=0", "--model.ema=false"
    fit(*rates, *plain, "--trainer.max_steps=1")
    policy = load_policy(tmp_path / "run/policy.safetensors")
    for part, rate in ((policy.encoder.backbone, 1e-4), (policy.encoder.top_view, 1e-2)):
        norm = next(layer for layer in part.modules() if isinstance(layer, torch.nn.BatchNorm2d))
        assert norm.bias.abs().max().item() == pytest.approx(rate / 1.05, rel=0.01)
    resume = "--ckpt_path", tmp_path / "run/last.ckpt"
    assert "only with --model.backbone_learning_rate" in fit(*plain, *resume, status=2)


def test_both_files_hold_the_moving_average_and_it_survives_resuming(fit, tmp_path, monkeypatch):
    steps, run = [], tmp_path / "run"

    def record(self, *_):
        steps.append({name: value.clone() for name, value in self.policy.state_dict().items()})

    monkeypatch.setattr(PolicyModule, "on_train_batch_end", record)
    fit("--model.ema=true", "--trainer.max_steps=2")
    fit("--model.ema=true", "--trainer.max_steps=3", "--ckpt_path", run / "last.ckpt")
    expected = {name: value for name, value in steps[0].items() if value.is_floating_point()}
    for count in (2, 3):
        for name, value in expected.items():
            value.lerp_(steps[count - 1][name], count**-0.75)
    for file in ("last.ckpt", "policy.safetensors"):
        saved = load_policy(run / file).state_dict()
        assert_close({name: saved[name] for name in expected}, expected)
    assert "--model.ema True" in fit(
        "--model.ema=false", "--ckpt_path", run / "last.ckpt", status=2
    )


def test_a_policy_without_calibration_refuses_another_rig(fit, generated, tmp_path):
    fit("--model.encoder=CameraEncoder", "--trainer.max_steps=1", "--data.batch_size=2")
    planner = load_planner(tmp_path / "run/policy.safetensors")
    seen = open_dataset(generated).samples("val")[0].observe(planner.needs, "rendered")
    turned = replace(seen.rig, ego_from_camera=seen.rig.ego_from_camera[::-1])
    with pytest.raises(InputError, match=r"CAM_FRONT_LEFT are \[-110, 0, 65\].*\[55, 0, 65\]"):
        planner.plan(replace(seen, rig=turned))


def test_show_draws_a_policys_plans_and_masks(fit, cli, generated, tmp_path):
    fit("--model.encoder.mask_weight=0.1", "--trainer.max_steps=1", "--trainer.log_every_n_steps=1")
    assert logged(tmp_path / "run", "train/masks")[0] == pytest.approx(0.1 * 11 * 0.693, rel=0.2)
    policy = "--policy", tmp_path / "run/policy.safetensors", "--plans=8"
    cli("show", generated, "--out", tmp_path / "plain.png")
    cli("show", generated, "--out", tmp_path / "more.png", *policy)
    plain, more = (cv2.imread(str(tmp_path / f"{n}.png"))[..., ::-1] for n in ("plain", "more"))
    width = plain.shape[1]
    assert (more[:, :width] == drawing.PLAN).all(-1).sum() > (plain == drawing.PLAN).all(-1).sum()
    assert (more[:270, width:] == drawing.BOX).all(-1).any()


@pytest.mark.parametrize("config", ["quick_act", "quick_diffusion"])
def test_a_short_run_learns_from_images_alone(config, fit, nuscenes, tmp_path):
    """The best constant plan for these four keyframes is 0.7 m off on average."""
    splits = "--data.train_split=all", "--data.val_split=all", "--data.images=photos"
    length = "--trainer.max_steps=80", "--trainer.val_check_interval=80"
    by_heart = "--data.jittered=0", "--data.turned=0", "--model.encoder.ego_state=false"
    fit("--config", config, *splits, *length, *by_heart, data=nuscenes)
    assert logged(tmp_path / "run", "val/l2")[-1] < 0.3


def test_validation_scores_the_very_plans_that_eval_makes(fit, generated, tmp_path):
    options = "--model.ema=true", "--model.head.plans=4", "--model.encoder.frames=2"
    fit("--trainer.max_steps=3", "--trainer.val_check_interval=3", "--data.batch_size=7", *options)
    run = tmp_path / "run"
    planner, errors = load_planner(run / "policy.safetensors"), []
    for sample in open_dataset(generated).samples("val"):
        planner.reset(derive_seed(sample.id))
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
    assert "was trained with head" in fit("--config=quick_act", "--ckpt_path", last, status=2)
    assert last.read_bytes() == before
    assert "--model.muon True" in fit("--model.muon=false", "--ckpt_path", last, status=2)
    fit("--trainer.max_steps=6", "--model.learning_rate=1e-5", "--ckpt_path", last)
    checkpoint = torch.load(last, weights_only=True)
    assert checkpoint["global_step"] == checkpoint["optimizer_states"][0]["state"][0]["step"] == 6
    assert checkpoint["lr_schedulers"][0]["base_lrs"] == [1e-5] * 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_stop_lets_the_step_finish_and_saves_it(fit, tmp_path, monkeypatch, number):
    def interrupt(self):
        if self.global_step == 2:
            signal.raise_signal(number)

    monkeypatch.setattr(PolicyModule, "on_after_backward", interrupt)
    fit("--data.batch_size=5", status=130)
    saved = torch.load(tmp_path / "run/last.ckpt", weights_only=True)
    assert (saved["global_step"], saved["DrivingData"]["taken"]) == (3, 15)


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
        ("--config=missing.yaml", "quick_act"),
        ("--ckpt_path=missing.ckpt", "does not exist"),
        ("--model.learning_rte=1", "learning_rte"),
        ("--model.encoder.frames=200", "no training sample has 200 frames"),
        ("--model.frame_spacing=0.2", "a frame every 0.5 seconds"),
        ("--model.head.waypoints=0", "waypoints is 0"),
        ("--model.head.waypoints=500", "fewer waypoints"),
        ("--model.encoder.frozen=true", "would stay random"),
        ("--model.spacing=0", "positive waypoint spacing"),
        ("--model.backbone_learning_rate=0", "--model.encoder.frozen"),
        ("--data.batch_size=0", "batch_size must be at least 1"),
    ],
)
def test_bad_settings_are_named(fit, option, message):
    assert message in fit(option, status=2)


def test_a_run_that_ends_between_two_validations_ends_with_one(fit, tmp_path):
    fit("--config=quick_act", "--trainer.max_steps=3")
    assert len(logged(tmp_path / "run", "val/l2")) == 1
