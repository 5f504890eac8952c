"""Stopping, resuming, diverging, and mixed data."""

import os
import signal
import subprocess
import sys
import time

import pytest
import torch
from torch.testing import assert_close

from drivepolicy import load_planner
from drivepolicy.data.dataset import open_dataset
from drivepolicy.models.file import load_policy
from drivepolicy.models.regression import RegressionHead
from drivepolicy.sim.suite import Generated
from drivepolicy.training import sample_selection, saving
from drivepolicy.training.module import PolicyModule
from tools import own_cameras

from networks import logged

SMALL = "--config=blind", "--model.ema=true", "--data.val_split=null", "--data.perturbed=0.5"


@pytest.mark.parametrize(("stop", "workers"), [(2, 0), (4, 0), (6, 1)])
def test_a_resumed_run_ends_with_the_very_weights_of_an_unbroken_one(
    cli, generated, tmp_path, monkeypatch, stop, workers
):
    """An epoch has four steps, so these stop within the first, at its end, and in the second."""
    size = len(open_dataset(generated).samples("train")) * 2 // 9
    options = *SMALL, f"--data.path={generated}", "--trainer.max_steps=9"
    options += f"--data.batch_size={size}", f"--data.workers={workers}", "--data.held_scenes=3"
    whole, broken = (
        f"--trainer.default_root_dir={tmp_path / name}" for name in ("whole", "broken")
    )
    cli("fit", *options, whole)

    def crash(self, *_):
        if self.global_step == stop:
            raise OSError("the machine is gone")

    with monkeypatch.context() as patch:
        patch.setattr(saving, "_INTERVAL", 0.0)
        patch.setattr(PolicyModule, "on_train_batch_start", crash)
        cli("fit", *options, broken, status=2)
    cli("fit", *options, broken, "--ckpt_path", tmp_path / "broken/last.ckpt")
    a, b = (torch.load(tmp_path / name / "last.ckpt") for name in ("whole", "broken"))
    assert a["global_step"] == b["global_step"] == 9
    for key in ("state_dict", "optimizer_states", "lr_schedulers"):
        assert_close(a[key], b[key], rtol=0, atol=0)


def test_a_run_that_is_killed_while_it_saves_leaves_a_whole_checkpoint(fit, generated, tmp_path):
    run = tmp_path / "run"
    script = (
        "import sys; from drivepolicy.cli import main; from drivepolicy.training import saving\n"
        "saving._INTERVAL = 0.0; main(sys.argv[1:])"
    )
    folders = f"--data.path={generated}", f"--trainer.default_root_dir={run}"
    with subprocess.Popen([sys.executable, "-c", script, "fit", *SMALL, *folders]) as process:
        while True:
            assert process.poll() is None
            if (run / "last.ckpt").exists():
                os.kill(process.pid, signal.SIGSTOP)
                os.waitpid(process.pid, os.WUNTRACED)
                if any(run.glob(".partial-*")):
                    break
                os.kill(process.pid, signal.SIGCONT)
            time.sleep(0.003)
        process.kill()
    step = torch.load(run / "last.ckpt")["global_step"]
    fit(*SMALL, f"--trainer.max_steps={step + 1}", "--ckpt_path", run / "last.ckpt")
    assert torch.load(run / "last.ckpt")["global_step"] == step + 1
    assert not any(run.glob(".partial-*"))


def test_a_loss_that_is_not_finite_stops_the_run_before_it_saves(fit, tmp_path, monkeypatch):
    """Its gradients are finite here, so the weights alone would not show it."""
    step = PolicyModule.training_step

    def spoilt(self, batch, index):
        return step(self, batch, index) + (torch.inf if index == 2 else 0.0)

    monkeypatch.setattr(saving, "_INTERVAL", 0.0)
    monkeypatch.setattr(PolicyModule, "training_step", spoilt)
    assert "diverged by step 3" in fit(*SMALL, status=2)
    assert torch.load(tmp_path / "run/last.ckpt")["global_step"] == 2


@pytest.mark.parametrize("config", ["act-tiny", "quick_diffusion"])
def test_mixed_precision_gives_about_the_loss_of_full_precision(cli, generated, tmp_path, config):
    losses = []
    for precision in ("32-true", "bf16-mixed"):
        run = tmp_path / precision
        options = "--trainer.max_steps=1", "--trainer.log_every_n_steps=1", "--data.batch_size=4"
        options += f"--data.path={generated}", f"--trainer.default_root_dir={run}"
        cli(
            "fit",
            "--config",
            config,
            *options,
            f"--trainer.precision={precision}",
            "--data.val_split=null",
        )
        losses += logged(run, "train/loss")
    assert losses[1] == pytest.approx(losses[0], rel=0.1)
    assert losses[1] != losses[0]


def test_a_mix_has_each_kind_and_the_policy_knows_them(
    fit, nuscenes, generated, tmp_path, monkeypatch
):
    said = []
    monkeypatch.setattr(sample_selection, "rank_zero_info", said.append)
    mix = "--data.images=photos", "--data.also_rendered=true", f"--data.generated={generated}"
    fit("--config=quick_act", *mix, "--trainer.max_steps=1", data=nuscenes)
    for words in ("1 of 323 samples, images: photos", "277 of 284 samples, images: rendered"):
        assert words in "".join(said)
    trained_on = load_policy(tmp_path / "run/policy.safetensors").trained_on
    assert trained_on.kinds == ("photos", "rendered")
    assert {"scene-0061", "scene-0553", "fork-000002"} < set(trained_on.scenes)


def test_a_policy_with_cameras_of_its_own_starts_from_a_shipped_one_and_drives_the_suite(
    fit, cli, generated, tmp_path
):
    own_cameras.write_rig(tmp_path / "log")
    own_cameras.write_drive(tmp_path / "log", Generated("recovery", 0, "dev"))
    cli("convert", "folder", tmp_path / "log", tmp_path / "data")
    start = "--config=act-tiny", "--model.start_from=act-tiny", "--data.images=photos"
    short = "--trainer.max_steps=1", "--data.batch_size=4", "--data.val_split=null"
    fit(*start, *short, f"--data.generated={generated}", data=tmp_path / "data")
    planner = load_planner(tmp_path / "run/policy.safetensors")
    own, rendered = (
        open_dataset(path).samples("all")[0].observe(planner.needs, "rendered").rig
        for path in (tmp_path / "data", generated)
    )
    assert rendered.names == ("front", "left", "right")
    assert_close(rendered.projections(), own.projections())
    cli("drive", tmp_path / "run/policy.safetensors", "--episodes=1", "--workers=1")


class OwnHead(RegressionHead):
    pass


@pytest.mark.parametrize(
    ("has_bf16", "options", "precision"),
    [
        (True, [], "bf16-mixed"),
        (False, [], "32-true"),
        (True, ["--trainer.precision=32-true"], "32-true"),
        (True, [f"--model.head={__name__}.OwnHead", "--model.head.width=64"], "32-true"),
    ],
)
def test_bf16_is_the_default_where_it_is_fast_and_safe(
    has_bf16, options, precision, fit, monkeypatch
):
    chosen = []
    monkeypatch.setattr("drivepolicy.training.fit.has_bf16_instructions", lambda _: has_bf16)
    monkeypatch.setattr(
        "drivepolicy.training.fit._train", lambda cli, _: chosen.append(cli.trainer.precision)
    )
    fit("--trainer.accelerator=cpu", *options)
    assert chosen == [precision]


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_a_resumed_run_keeps_its_precision(precision, fit, tmp_path, monkeypatch):
    monkeypatch.setattr("drivepolicy.training.fit.has_bf16_instructions", lambda _: True)
    options = "--config=quick_act", "--data.batch_size=4", "--data.val_split=null"
    options += "--trainer.accelerator=cpu", f"--ckpt_path={tmp_path / 'run/last.ckpt'}"
    fit(*options, "--trainer.max_steps=1", f"--trainer.precision={precision}")
    fit(*options, "--trainer.max_steps=2")
    last = torch.load(tmp_path / "run/last.ckpt")
    assert (last["global_step"], last["precision"]) == (2, precision)
