"""Closed-loop validation, starting from a policy, and several processes."""

import json
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close
from torch.utils.data import default_collate

from drivepolicy import open_dataset
from drivepolicy.models.file import load_policy
from drivepolicy.models.policy import inputs_of
from drivepolicy.planners.loading import SHIPPED
from drivepolicy.training import closed_loop

from networks import logged

SHORT = "--data.batch_size=2", "--data.val_split=null"
STILL = "--model.learning_rate=1e-12", "--trainer.max_steps=1"


def test_closed_loop_validation_gives_the_figures_of_drive(fit, cli, tmp_path):
    start = "--config=act-tiny", "--model.start_from=act-tiny"
    printed = fit(*start, *SHORT, *STILL, "--closed_loop.episodes=2")
    best, result = tmp_path / "run/best.safetensors", tmp_path / "r.json"
    assert f"policy: {best}" in printed
    cli("drive", best, "--pool=dev", "--episodes=2", "--workers=1", "--json", result)
    driven = json.loads(result.read_text())
    assert logged(tmp_path / "run", "val/success") == [driven["success_rate"]]
    assert logged(tmp_path / "run", "val/score") == pytest.approx([driven["score"]], abs=1e-3)


def test_the_policy_that_drove_best_is_kept_also_after_resuming(fit, tmp_path, monkeypatch):
    results, weights = iter([(False, 0.9), (True, 0.5), (True, 0.4), (False, 1.0)]), []

    def scripted(planner, case):
        weights.append(planner.policy.state_dict())
        return [next(results)]

    monkeypatch.setattr(closed_loop, "_drive", scripted)
    options = *SHORT, "--closed_loop.episodes=1", "--closed_loop.every=2"
    fit(*options, "--trainer.max_steps=5")
    fit(*options, "--trainer.max_steps=6", "--ckpt_path", tmp_path / "run/last.ckpt")
    assert len(weights) == 4
    assert_close(load_policy(tmp_path / "run/best.safetensors").state_dict(), weights[1])


def test_the_best_of_the_last_step_also_survives_resuming(fit, tmp_path, monkeypatch):
    results = iter([(True, 1.0), (False, 0.0)])
    monkeypatch.setattr(closed_loop, "_drive", lambda *_: [next(results)])
    fit(*SHORT, "--closed_loop.episodes=1", "--trainer.max_steps=1")
    best = (tmp_path / "run/best.safetensors").read_bytes()
    resume = "--ckpt_path", tmp_path / "run/last.ckpt"
    fit(*SHORT, "--closed_loop.episodes=1", "--trainer.max_steps=2", *resume)
    assert (tmp_path / "run/best.safetensors").read_bytes() == best


@pytest.mark.parametrize(
    ("config", "head", "takes_decoder"),
    [
        ("act-tiny", "beta=1", True),
        ("diffusion-tiny", "layers=2", True),
        ("diffusion-tiny", "layers=1", False),
    ],
)
def test_a_run_starts_from_the_parts_that_it_shares_with_a_policy(
    config, head, takes_decoder, fit, generated, tmp_path
):
    fit(f"--config={config}", f"--model.head.{head}", "--model.start_from=act-tiny", *SHORT, *STILL)
    old, new = load_policy(SHIPPED["act-tiny"]), load_policy(tmp_path / "run/policy.safetensors")
    assert_close(*(dict(policy.encoder.named_parameters()) for policy in (new, old)))
    assert torch.equal(new.codec.middle, old.codec.middle) == takes_decoder
    samples = list(open_dataset(generated).samples("train"))[::20]
    seen = default_collate([inputs_of(x.observe(old.needs, "rendered"), 2) for x in samples])
    tokens = old.encode(seen)
    ours, theirs = (
        x.head.plan(tokens, torch.ones(len(samples), *x.head.noise_shape)) for x in (new, old)
    )
    assert ((ours - theirs).abs().mean() < 0.01) == takes_decoder
    assert len(old.trained_on.scenes) > 1000
    assert set(old.trained_on.scenes) <= set(new.trained_on.scenes)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--model.encoder.aside=20", "has aside 24.0 in its IpmEncoder, not 20"),
        ("--model.encoder.mask_weight=0", "has mask_weight above 0"),
        ("--model.spacing=0.4", "set --model.spacing 0.5"),
        ("--model.start_from=nothing.safetensors", "does not exist"),
    ],
)
def test_a_start_that_does_not_fit_is_named(option, message, fit):
    assert message in fit("--config=act-tiny", "--model.start_from=act-tiny", option, status=2)


def test_two_processes_validate_as_one_does(fit, generated, tmp_path):
    """Neither run moves the weights, so both validate the same ones."""
    options = "--config=blind", "--closed_loop.episodes=3", *STILL, "--trainer.val_check_interval=1"
    fit(*options)
    two = f"--model.start_from={tmp_path}/run/policy.safetensors", "--trainer.devices=2"
    folders = f"--data.path={generated}", f"--trainer.default_root_dir={tmp_path}/two"
    command = sys.executable, "-m", "drivepolicy", "fit", "--trainer.accelerator=cpu"
    subprocess.run([*command, *options, *two, *folders], check=True, timeout=300)
    for column in ("val/l2", "val/success", "val/score"):
        expected = logged(tmp_path / "run", column)
        assert logged(tmp_path / "two", column) == pytest.approx(expected, rel=1e-3)
