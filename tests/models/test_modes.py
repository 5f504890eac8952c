"""Targets that go left or right, and never between."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from drivepolicy.geometry.cameras import surround_rig
from drivepolicy.models.modes import choose
from drivepolicy.models.part import Tokens
from drivepolicy.planners.on_torch import TorchPlanner
from drivepolicy.render.observe import observe
from drivepolicy.render.sources import BLANK, CameraFrame
from drivepolicy.world.camera_choice import fit_rig

from builders import state
from networks import small_head, small_policy


def plans_after_training(name, steps, chance_of_left=0.5, **settings):
    """The mean y of each plan, from a head whose targets have y = 0.8 or y = -0.8."""
    torch.manual_seed(0)
    head = small_head(name, waypoints=2, width=32, feed_forward=64, **settings)
    tokens = Tokens(torch.zeros(64, 0, 32), torch.randn(1, 1, 32).expand(64, -1, -1))
    optimizer = torch.optim.Adam(head.parameters(), foreach=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, steps)
    target, valid = torch.zeros(64, 2, 4), torch.ones(64, 2, dtype=torch.bool)
    target[..., 1] = torch.where(torch.arange(64)[:, None] < 64 * chance_of_left, 0.8, -0.8)
    for _ in range(steps):
        head.loss(tokens, target, valid)["loss"].backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    with torch.no_grad():
        plans = head.eval().plan(tokens, torch.randn(64, *head.noise_shape))
    return plans[..., 1].mean(-1).flatten()


@pytest.mark.parametrize(
    ("head", "settings"),
    [("diffusion", {}), ("unet", {"prediction": "noise", "levels": 1}), ("flow", {})],
)
def test_denoising_keeps_both_modes_and_leaves_the_middle_empty(head, settings):
    y = plans_after_training(head, 300, layers=1, draws=1, plans=16, **settings)
    left, right = (y > 0.4).float().mean(), (y < -0.4).float().mean()
    assert 0.35 < left < 0.65
    assert 0.35 < right < 0.65
    assert 1 - left - right < 0.05


@pytest.mark.parametrize(
    ("error", "chance_of_left", "y"), [("mse", 0.5, 0.0), ("mse", 0.75, 0.4), ("l1", 0.75, 0.8)]
)
def test_regression_lands_on_the_mean_or_the_median(error, chance_of_left, y):
    plans = plans_after_training("regression", 80, chance_of_left, layers=1, error=error)
    assert plans[0].item() == pytest.approx(y, abs=0.05)


def plans_to(*offsets):
    plans = torch.zeros(1, len(offsets), 8, 3)
    plans[..., 0], plans[..., 1] = torch.arange(8.0), torch.tensor(offsets)[:, None]
    return plans


def side_of(choice):
    return choice[0, 0, 1].item()


def test_the_choice_is_the_middle_of_the_larger_mode_and_not_the_plan_nearest_the_mean():
    assert side_of(choose(plans_to(-3.0, -3.0, 0.5, 2.75, 3.0, 3.25))) == 3.0


@given(st.lists(st.floats(-50, 50, width=32), min_size=1, max_size=9))
def test_the_choice_is_one_of_the_plans(offsets):
    assert side_of(choose(plans_to(*offsets))) in offsets


@pytest.mark.parametrize(("others", "side"), [(5, 3.0), (7, -3.0)])
def test_the_choice_keeps_to_its_side_until_the_other_has_six_times_the_plans(others, side):
    plans, committed = plans_to(3.0, *[-3.0] * others), plans_to(3.0)[:, 0, :7]
    assert side_of(choose(plans, committed)) == side


@pytest.mark.parametrize("radius", [1e4, 100.0, 25.0])
@pytest.mark.parametrize(("before", "after"), [(10.0, 3.0), (0.0, 6.0)])
def test_commitment_holds_up_neither_braking_nor_pulling_away(radius, before, after):
    yaw = torch.tensor([before] * 4 + [after] * 5)[:, None] * torch.arange(9) / 2 / radius
    paths = torch.stack([radius * yaw.sin(), radius * (1 - yaw.cos()), yaw], dim=-1)[None]
    assert choose(paths[:, :, 1:], paths[:, 0, :8]).equal(paths[:, -1, 1:])


@pytest.mark.parametrize(("period", "commits"), [(0.1, True), (0.5, True), (4.0, False)])
def test_a_planner_commits_while_the_likelier_side_changes_with_every_plan(period, commits):
    planner = TorchPlanner(small_policy("diffusion", head_settings={"plans": 16}))
    lefts, times = iter([10, 5] * 4), torch.arange(1, 9) / 2

    def bends_left_or_right(tokens, noise):
        yaw = 0.2 * times * torch.where(torch.arange(16) < next(lefts), 1, -1)[:, None]
        x, y = 40 * yaw.abs().sin(), 40 * yaw.sign() * (1 - yaw.cos())
        return torch.stack([x, y, yaw.cos(), yaw.sin()], dim=-1)[None]

    planner.policy.head.plan = bends_left_or_right
    observation = observe([CameraFrame(state(), fit_rig(planner.needs, surround_rig()))], BLANK)
    plans = [planner.plan(replace(observation, time=i * period)) for i in range(7)]
    assert all(plan.poses[-1, 1] > 0 for plan in plans) == commits
    planner.reset(0)
    assert planner.plan(observation).poses[-1, 1] < 0


@pytest.mark.parametrize(
    ("probabilities", "speed"), [(None, 8), ([0.6, 0.2, 0.2], 0), ([0.4, 0.3, 0.3], 8)]
)
def test_two_unlikely_modes_do_not_outvote_a_likely_stop(probabilities, speed):
    planner = TorchPlanner(small_policy("diffusion", head_settings={"plans": 3}))
    modes = torch.zeros(1, 3, 8, 4)
    modes[..., 0], modes[..., 2] = torch.tensor([0, 8, 8.1]).outer(torch.arange(1, 9) / 2), 1
    planner.policy.head.plan = lambda tokens, noise: modes
    if probabilities:
        planner.policy.head.probabilities = lambda tokens: torch.tensor([probabilities])
    observation = observe([CameraFrame(state(), fit_rig(planner.needs, surround_rig()))], BLANK)
    assert planner.plan(observation).poses[-1, 0] / 4 == pytest.approx(speed, abs=0.11)
