"""Saved state keeps its meaning: under signals, under SLURM, and under other settings."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer
from torch.testing import assert_close
from torch.utils.data import DataLoader

from drivepolicy import load_planner
from drivepolicy.base.errors import InputError
from drivepolicy.data.store import write_scene
from drivepolicy.models.file import load_policy
from drivepolicy.planners.on_torch import TorchPlanner
from drivepolicy.training.module import PolicyModule

from builders import logged_scene, mark_as_dataset
from logs import write_log
from networks import small_encoder, small_head

SMALL = "--config=blind", "--data.val_split=null", "--data.rare_repeats=1", "--trainer.max_steps=-1"


def straight_drives(folder, speed, keyframes=25):
    """Each gives a sample less than it has keyframes."""
    mark_as_dataset(folder)
    times = np.arange(keyframes) / 2
    for i in range(2):
        scene = logged_scene(times, np.outer(times, [speed + i / 10, 0, 0]), f"{i}", "train")
        write_scene(folder / f"{i}.h5", scene, {})
    return folder


@pytest.fixture
def train(cli, tmp_path, monkeypatch):
    """On 48 samples. It gives each batch's learning rate and samples, and can stop after one."""
    data, step = straight_drives(tmp_path / "data", 5.0), PolicyModule.training_step

    def run(name, *options, stop_after=None):
        batches = []

        def watched(self, batch, index):
            batches.append((self.optimizers().param_groups[0]["lr"], list(batch.sample_ids)))
            if len(batches) == stop_after:
                signal.raise_signal(signal.SIGINT)
            return step(self, batch, index)

        monkeypatch.setattr(PolicyModule, "training_step", watched)
        folders = f"--data.path={data}", f"--trainer.default_root_dir={tmp_path / name}"
        resume = [f"--ckpt_path={x}" for x in (tmp_path / name).glob("last.ckpt")]
        cli("fit", *SMALL, *folders, *resume, *options, status=130 if stop_after else 0)
        return batches

    return run


@pytest.mark.parametrize(
    "options",
    [
        ("--data.batch_size=14",),
        ("--data.batch_size=9", "--trainer.accumulate_grad_batches=2"),
        ("--data.batch_size=8", "--trainer.limit_train_batches=3", "--data.workers=1"),
    ],
    ids=lambda options: options[-1],
)
def test_a_run_that_is_stopped_after_every_step_equals_an_unbroken_one(options, train, tmp_path):
    options = *options, "--trainer.max_epochs=2", "--model.ema=true"
    whole, broken = train("whole", *options), []
    while len(broken) < len(whole):
        broken += train("broken", *options, stop_after=1)
    assert train("broken", *options) == []
    assert broken == whole
    weights = (load_policy(tmp_path / x / "last.ckpt").state_dict() for x in ("whole", "broken"))
    assert_close(*weights, rtol=0, atol=0)


def test_a_resumed_run_shows_how_far_it_is_of_all_its_steps(train, cli, tmp_path):
    train("run", "--trainer.max_steps=20", "--data.batch_size=8", stop_after=3)
    [config] = tmp_path.glob("run/logs/*/config.yaml")
    output = cli("fit", f"--config={config}", f"--ckpt_path={tmp_path / 'run/last.ckpt'}")
    shown = re.findall(r"Training: .*?(\d+/\d+)", output)
    assert (shown[0], shown[-1]) == ("3/20", "20/20")


@pytest.mark.parametrize("size", [8, 2])
def test_the_schedule_and_the_epoch_go_on_under_another_batch_size(size, train):
    before = train("run", "--trainer.max_epochs=5", "--data.batch_size=4", stop_after=32)
    after = train("run", "--trainer.max_epochs=5", f"--data.batch_size={size}")
    rates = np.array([rate for rate, _ in after])
    assert 0.9 * before[-1][0] < rates[0] < before[-1][0]
    assert (np.diff(rates) < 0).all()
    assert 0 < rates[-1] < rates[0] / 40
    _, counts = np.unique(
        [x for _, sample_ids in before + after for x in sample_ids], return_counts=True
    )
    assert counts.tolist() == [5] * 48


@pytest.mark.parametrize("limit", ["max_steps=30", "max_epochs=5"])
def test_a_finished_run_that_is_extended_warms_up_again(limit, train):
    first = train("run", "--trainer.max_steps=8", "--data.batch_size=8")
    more = train("run", f"--trainer.{limit}", "--data.batch_size=8")
    rates = [rate for rate, _ in more]
    assert len(first + more) == 30
    assert rates[0] <= first[-1][0] < max(rates) / 5
    assert 0 < rates[-1] < max(rates) / 40
    _, counts = np.unique(
        [x for _, sample_ids in first + more for x in sample_ids], return_counts=True
    )
    assert counts.tolist() == [5] * 48


@pytest.mark.parametrize(
    ("number", "option"),
    [
        (signal.SIGTERM, "--data.workers=2"),
        (signal.SIGINT, "--data.workers=2"),
        (signal.SIGTERM, "--trainer.devices=2"),
    ],
)
def test_a_signal_to_the_whole_process_group_saves(number, option, tmp_path):
    data = straight_drives(tmp_path / "data", 5.0)
    options = *SMALL, option, "--data.batch_size=2", "--trainer.max_steps=100000"
    tenth_step_or_later = r"Training: [^\r\n]*\| \d\d+/"
    assert_saves_on_signal(number, tenth_step_or_later, options, data, tmp_path)


def assert_saves_on_signal(number, cue, options, data, folder):
    """Starts `fit`, and signals its process group once its output matches `cue`."""
    run, log = folder / "run", folder / "log"
    command = [sys.executable, "-m", "drivepolicy", "fit", *options, "--trainer.accelerator=cpu"]
    command += [f"--data.path={data}", f"--trainer.default_root_dir={run}"]
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True)
    try:
        while not re.search(cue, log.read_text()):
            assert process.poll() is None
            time.sleep(0.01)
        os.killpg(process.pid, number)
        assert process.wait(60) == 130, log.read_text()[-300:]
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert "Traceback" not in log.read_text()
    shown = re.findall(r"Training: [^\r\n]*?(\d+)/\d+", log.read_text())
    assert torch.load(run / "last.ckpt")["global_step"] >= max(10, *map(int, shown))


def test_one_command_starts_and_resumes(fit, tmp_path):
    options = *SMALL, "--ckpt_path", tmp_path / "run/last.ckpt"
    for steps in (2, 3):
        fit(*options, f"--trainer.max_steps={steps}")
    assert torch.load(tmp_path / "run/last.ckpt")["optimizer_states"][0]["state"][0]["step"] == 3


def test_slurm_requeues_a_job_after_a_whole_step_and_it_goes_on(fit, tmp_path, monkeypatch):
    for name, value in {
        "NTASKS": "1",
        "JOB_ID": "7",
        "JOB_NAME": "fit",
        "PROCID": "0",
        "LOCALID": "0",
        "NODEID": "0",
    }.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    asked = []

    def scontrol(command):
        asked.append(command)
        raise KeyboardInterrupt  # SLURM ends the job

    def out_of_time(self):
        if self.global_step == 2 and not asked:
            signal.raise_signal(signal.SIGUSR1)

    monkeypatch.setattr("pytorch_lightning.trainer.connectors.signal_connector.call", scontrol)
    monkeypatch.setattr(PolicyModule, "on_after_backward", out_of_time)
    fit(*SMALL, "--trainer.max_steps=5", status=130)
    assert asked == [["scontrol", "requeue", "7"]]
    assert torch.load(tmp_path / "run/last.ckpt")["global_step"] == 3
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    fit(*SMALL, "--trainer.max_steps=5")
    assert torch.load(tmp_path / "run/last.ckpt")["optimizer_states"][0]["state"][0]["step"] == 5


def test_lightnings_advice_on_srun_is_shown(fit, tmp_path, monkeypatch):
    (tmp_path / "srun").touch(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    with pytest.warns(UserWarning, match="srun"):
        fit(*SMALL, "--trainer.max_steps=1")


@pytest.mark.parametrize("how", ["--model.start_from", "--ckpt_path"])
def test_a_head_that_clips_its_plans_gets_the_ranges_of_faster_data(how, cli, tmp_path):
    def fit(name, speed, *options):
        data = straight_drives(tmp_path / f"at-{speed}", speed)
        head = (
            "--model.head=DiffusionHead",
            "--model.head.prediction=noise",
            "--model.head.width=64",
            "--model.head.layers=1",
        )
        folders = f"--data.path={data}", f"--trainer.default_root_dir={tmp_path / name}"
        cli("fit", *SMALL, *head, "--model.encoder.width=64", *folders, *options)
        return load_policy(tmp_path / name / "policy.safetensors").codec

    fit("slow", 5.0, "--trainer.max_steps=1")
    codec = fit("fast", 20.0, "--trainer.max_steps=2", f"{how}={tmp_path / 'slow/last.ckpt'}")
    assert codec.decode(torch.ones(8, 4))[-1, 0] >= 80
    assert codec.decode(-torch.ones(8, 4))[-1, 0] <= 20


def test_a_policy_that_is_tuned_on_photos_still_knows_rendered_images(fit, cli, tmp_path):
    cli("convert", "folder", write_log(tmp_path / "log"), tmp_path / "d")
    start = "--config=act-tiny", "--model.start_from=act-tiny", "--data.images=photos"
    fit(
        *start,
        "--trainer.max_steps=1",
        "--data.batch_size=2",
        "--data.val_split=null",
        data=tmp_path / "d",
    )
    assert load_planner(tmp_path / "run/policy.safetensors").trained_on.kinds == (
        "photos",
        "rendered",
        "textured",
    )


def test_a_loader_of_ones_own_is_refused_until_the_policy_has_its_ranges(tmp_path):
    module = PolicyModule(small_encoder("state"), small_head("regression"))
    trainer = Trainer(max_steps=1, logger=False, default_root_dir=tmp_path)
    with pytest.raises(InputError, match="no waypoint ranges"):
        trainer.fit(module, DataLoader([0]))


def test_a_lack_of_memory_while_validating_by_driving_is_raised(fit, monkeypatch):
    def run(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(TorchPlanner, "run", run)
    assert "out of memory" in fit(
        *SMALL, "--trainer.max_steps=1", "--closed_loop.episodes=1", status=2
    )


def test_a_precision_that_would_round_the_geometry_is_refused(fit):
    """The traceback came from a policy with cameras."""
    options = "--config=quick_act", "--data.val_split=null", "--trainer.max_steps=1"
    assert "bf16-mixed" in fit(*options, "--trainer.precision=bf16-true", status=2)


def test_apple_silicon_trains_on_its_cpu_unless_asked(fit, monkeypatch):
    """Lightning chooses by Fabric's class, not by its own."""
    for package in ("pytorch_lightning", "lightning_fabric"):
        monkeypatch.setattr(f"{package}.accelerators.MPSAccelerator.is_available", lambda: True)
    chosen = []
    monkeypatch.setattr(Trainer, "fit", lambda self, *_, **__: chosen.append(self.accelerator))
    fit(*SMALL, "--trainer.max_steps=1")
    fit(*SMALL, "--trainer.max_steps=1", "--trainer.accelerator=mps", "--trainer.devices=1")
    assert [type(x).__name__ for x in chosen] == ["CPUAccelerator", "MPSAccelerator"]


@pytest.mark.parametrize("option", ["--data.workers=2", "--trainer.devices=2"])
def test_ctrl_c_saves_also_while_samples_are_still_needed(option, generated, tmp_path):
    """During validation, so that the step which saves has yet to get its batch."""
    options = "--config=quick_act", option, "--data.batch_size=4", "--trainer.val_check_interval=10"
    assert_saves_on_signal(signal.SIGINT, "Validation", options, generated, tmp_path)
