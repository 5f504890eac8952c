"""The planner around a network: what it keeps between plans, and where it can run."""

import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils.data import default_collate

from drivepolicy import load_planner
from drivepolicy.base.errors import InputError
from drivepolicy.base.seeds import draw_noise
from drivepolicy.geometry.poses import to_local, wrap_angle
from drivepolicy.models.bev import BevEncoder
from drivepolicy.models.modes import remaining_path
from drivepolicy.models.part import Tokens
from drivepolicy.models.policy import inputs_of
from drivepolicy.planners.on_torch import TorchPlanner
from drivepolicy.world.observation import PastFrame
from drivepolicy.world.trajectory import WAYPOINT_TIMES, Trajectory
from tools.study.measures import Forgetful, Uncommitted

from networks import ALL_ENCODERS, HEADS, SAMPLING, observations, small_policy


@pytest.mark.parametrize("encoder", ALL_ENCODERS)
@pytest.mark.parametrize("order", [range(5), [4, 1, 3]], ids=["in turn", "out of turn"])
def test_kept_features_give_the_plans_that_training_would_validate(encoder, order):
    policy = small_policy("diffusion", encoder, {"plans": 2}, frames=3)
    policy.codec.half_range[:, :2] = 30.0
    planner, seen = TorchPlanner(policy), observations(policy.needs, 5)
    noise = torch.from_numpy(draw_noise(0, policy.head.noise_shape))[None]
    for i in order:
        planner.plan(seen[i])
        batch = default_collate([inputs_of(seen[i], policy.needs.frames)])
        wanted = policy(batch, noise)[0].detach()
        assert_allclose([plan.poses for plan in planner.candidates], wanted, atol=1e-4)


@pytest.mark.parametrize("period", [0.1, 0.5])
def test_each_frame_passes_the_backbone_once(period):
    planner, images = TorchPlanner(small_policy("act", frames=3)), []
    planner.policy.encoder.backbone.register_forward_hook(lambda _, x, y: images.append(len(y)))
    for observation in observations(planner.needs, 13, period):
        planner.plan(observation)
    assert images == [6] * 13


def test_frames_between_plans_pass_the_backbone_alone():
    planner, calls = TorchPlanner(small_policy("act", frames=3)), []
    planner.policy.head.out.register_forward_hook(lambda *_: calls.append(1))
    for observation in observations(planner.needs, 3, period=2.0):
        planner.plan(observation)
    assert len(calls) == 3


def test_only_new_images_of_a_frame_pass_the_backbone():
    policy, images = small_policy("act"), []
    [seen], planner = observations(policy.needs, 1), TorchPlanner(policy)
    partly_new = replace(seen, pixels=seen.images.copy())
    partly_new.images[[1, 4]] //= 2
    wanted = TorchPlanner(policy).plan(partly_new).poses
    policy.encoder.backbone.register_forward_hook(lambda _, x, y: images.append(len(y)))
    first, again, changed = (planner.plan(x).poses for x in (seen, seen, partly_new))
    assert images == [6, 2]
    assert_allclose(again, first, atol=1e-6)
    assert_allclose(changed, wanted, atol=1e-5)
    assert np.abs(changed - first).max() > 1e-4


def test_a_subclass_plans_with_its_own_forward():
    class Negated(BevEncoder):
        def forward(self, inputs):
            return Tokens(*(-x for x in super().forward(inputs)))

    policy = small_policy("regression", frames=2)
    policy.encoder = Negated(**policy.encoder.arguments).eval()
    seen = observations(policy.needs, 2)[1]
    wanted = policy(default_collate([inputs_of(seen, 2)]), torch.empty(1, 1, 0))
    assert_allclose(TorchPlanner(policy).plan(seen).poses, wanted[0, 0].detach(), atol=1e-5)


def test_a_planner_can_be_sent_to_another_process_in_mid_drive():
    planner = load_planner("diffusion-tiny")
    first, second = observations(planner.needs, 2)
    planner.reset(5)
    planner.plan(first)
    assert_allclose(
        pickle.loads(pickle.dumps(planner)).plan(second).poses, planner.plan(second).poses
    )


def test_a_compiler_that_fails_is_said_at_once(monkeypatch):
    def broken(graph, inputs):
        raise OSError("no compiler")

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=broken))
    with pytest.raises(InputError, match="leave out `compile`"):
        TorchPlanner(small_policy("regression", "state"), compile=True)


def test_a_caller_may_reuse_its_image_buffer():
    policy = small_policy("act", frames=2)
    (first, second), planner = observations(policy.needs, 2), TorchPlanner(policy)
    planner.plan(replace(first, pixels=(buffer := np.zeros_like(first.images))))
    buffer[:] = first.images
    assert_allclose(planner.plan(second).poses, TorchPlanner(policy).plan(second).poses)


def test_past_poses_do_what_a_moved_rig_does():
    planner = load_planner("act-tiny")
    given = planner.pack_inputs(now := observations(planner.needs, 6)[-1])
    then = now.past[0].rig.ego_from_camera[0] @ np.linalg.inv(now.rig.ego_from_camera[0])
    still = {**given, "projections": given["projections"][:, [0, 0]]}
    pose = np.float32([[[*then[:2, 3], np.arctan2(then[1, 0], then[0, 0])]]])
    wanted = planner.run(given).waypoints
    assert_allclose(planner.run({**still, "past_poses": pose}).waypoints, wanted, atol=1e-3)
    assert np.abs(planner.run(still).waypoints - wanted).max() > 0.05


@given(st.floats(0, 4), st.floats(-1.5, 1.5), st.floats(0, 20))
def test_the_rest_of_a_plan_is_that_of_its_trajectory(elapsed, yaw_rate, speed):
    elapsed, yaw = round(elapsed, 1), yaw_rate * WAYPOINT_TIMES
    poses = np.column_stack([speed * np.sin(yaw), speed * WAYPOINT_TIMES, wrap_angle(yaw)])
    rest = Trajectory(WAYPOINT_TIMES, poses).at(np.arange(elapsed, 4 + 1e-6, 0.25))
    wanted = to_local(rest, rest[0])[np.arange(17).clip(max=len(rest) - 1)]
    found = remaining_path(torch.tensor(poses).float()[None], 0.5, torch.tensor([elapsed]))[
        0
    ].numpy()
    assert_allclose(found[:, :2], wanted[:, :2], atol=1e-3)
    assert_allclose(wrap_angle(found[:, 2] - wanted[:, 2]), 0, atol=1e-4)


def test_other_images_are_refused_by_name():
    planner = load_planner("act-tiny")
    [seen] = observations(planner.needs, 1)
    for wrong in (
        replace(seen, pixels=seen.images[:5]),
        replace(seen, pixels=seen.images[..., :64]),
        replace(seen, pixels=seen.images / 255),
        replace(seen, past=(PastFrame(seen.rig, seen.images / 255),)),
    ):
        with pytest.raises(InputError, match=r"takes uint8 \[6, 3, 48, 128\] from CAM_FRONT_LEFT"):
            planner.plan(wrong)


def test_the_studys_planners_keep_less():
    policy, kept = small_policy("diffusion", head_settings={"plans": 3}), []
    first, second = observations(policy.needs, 2)
    for planner in (kind(policy) for kind in (TorchPlanner, Uncommitted, Forgetful)):
        noise = planner.pack_inputs(first)["noise"]
        planner.plan(first)
        given = planner.pack_inputs(second)
        kept.append(((given["noise"] == noise).all(), given["last_waypoints"].any()))
    assert kept == [(True, True), (True, False), (False, False)]


@pytest.mark.parametrize("encoder", ALL_ENCODERS)
@pytest.mark.parametrize("head", HEADS)
def test_nothing_in_a_plan_goes_through_the_host(head, encoder):
    """Fake tensors need no GPU. They have no values to hand over, and refuse to mix devices."""
    planner = TorchPlanner(small_policy(head, encoder, SAMPLING[head], frames=2))
    given, step = planner.pack_inputs(observations(planner.needs, 2)[1]), planner.step
    given = {name: torch.from_numpy(value) for name, value in given.items()}
    weights = dict([*step.named_parameters(), *step.named_buffers()])
    with FakeTensorMode(), torch.no_grad():
        weights, given = (
            {name: torch.empty(x.shape, dtype=x.dtype, device="cuda") for name, x in each.items()}
            for each in (weights, given)
        )
        waypoints = torch.func.functional_call(step, weights, (given,))[0]
    assert (waypoints.device.type, waypoints.shape) == ("cuda", (1, 8, 3))


def test_a_plan_compiles_as_one_graph():
    planner = TorchPlanner(small_policy("diffusion", head_settings=SAMPLING["diffusion"], frames=2))
    given = planner.pack_inputs(observations(planner.needs, 2)[1])
    wanted = planner.run(given).plans
    planner.step.compile(backend="eager", fullgraph=True)
    assert_allclose(planner.run(given).plans, wanted, atol=1e-5)


@pytest.mark.parametrize("encoder", ALL_ENCODERS)
def test_bf16_gives_nearly_the_same_plans(encoder):
    policy = small_policy("diffusion", encoder, frames=2)
    seen = observations(policy.needs, 2)[1]
    full, half = (TorchPlanner(policy, precision=x).plan(seen).poses for x in ("fp32", "bf16"))
    assert 0 < np.abs(full - half)[:, :2].max() < 0.1


def test_it_is_told_the_time_since_its_last_plan_and_draws_noise_by_its_seed():
    planner = TorchPlanner(small_policy("diffusion"))
    *_, before, now = observations(planner.needs, 4)
    planner.plan(before)
    assert (first := planner.pack_inputs(now))["elapsed"] == pytest.approx(0.5)
    planner.reset(1)
    assert (planner.pack_inputs(now)["noise"] != first["noise"]).all()
