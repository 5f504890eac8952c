"""What holds for every encoder with every head."""

import pytest
import torch
from torch.testing import assert_close

from drivepolicy.base.errors import InputError
from drivepolicy.models.part import Inputs

from networks import ENCODERS, HEADS, SAMPLING, inputs, noise_for, small_policy


@pytest.fixture(params=[(h, e) for h in HEADS for e in ENCODERS], ids=" on ".join)
def policy(request):
    head, encoder = request.param
    return small_policy(head, encoder, SAMPLING[head], frames=2)


def test_every_parameter_gets_a_gradient(policy):
    valid = torch.ones(3, 8, dtype=torch.bool)
    policy.train().loss(inputs(3, 2), torch.randn(3, 8, 3), valid)["loss"].backward()
    assert [name for name, p in policy.named_parameters() if p.grad.abs().max() < 1e-10] == []


def test_padded_steps_do_not_change_the_loss(policy):
    poses, valid = torch.randn(2, 8, 3), torch.arange(8) < torch.tensor([[3], [8]])
    losses = []
    for target in (poses, poses.where(valid[..., None], torch.nan)):
        torch.manual_seed(0)
        losses.append(policy.loss(inputs(2, 2), target, valid))
    assert_close(*losses)


def test_a_plan_depends_neither_on_its_batch_nor_on_the_other_plans(policy):
    batch, noise = inputs(3, 2), noise_for(policy.head, 3)
    alone = policy(Inputs(*(field[1:2] for field in batch[:-1])), noise[1:2, -1:])
    assert_close(policy(batch, noise)[1:2, -1:], alone, atol=1e-4, rtol=0)


def test_the_first_waypoint_depends_on_every_camera_frame_and_state_input(policy):
    batch, noise = inputs(1, 2), noise_for(policy.head, 1)[:, :1]
    changes = [{"speed": batch.speed + 1}, {"speed_limit": batch.speed_limit + 1}]
    changes.append({"command": batch.command + 1})
    for axis, index in [(1, 0), (1, 1), *((2, camera) for camera in range(6))]:
        changes.append({"images": batch.images.index_fill(axis, torch.tensor(index), 0)})
    plan = policy(batch, noise)
    for change in changes:
        assert (policy(batch._replace(**change), noise) != plan)[0, 0, 0].any()


def test_many_plans_take_one_pass_of_the_encoder_and_one_reading_of_its_tokens():
    policy, calls = small_policy("diffusion", head_settings={"plans": 16}), []
    layer = policy.head.denoiser.layers[0]
    for name, part in (("encoder", policy.encoder), ("keys", layer.cross_attention.key_value)):
        part.register_forward_hook(
            lambda *call, name=name: calls.append((name, len(call[1][0][0])))
        )
    layer.register_forward_hook(lambda *_: calls.append("denoiser"))
    assert policy(inputs(1), noise_for(policy.head, 1)).shape == (1, 16, 8, 3)
    assert calls == [("encoder", 1), ("keys", 15), *["denoiser"] * 10]


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("waypoints", [1, 2, 5, 7, 13])
def test_plans_may_have_any_length(head, waypoints):
    policy = small_policy(head, head_settings={"waypoints": waypoints})
    poses, valid = torch.randn(2, waypoints, 3), torch.ones(2, waypoints, dtype=torch.bool)
    assert policy.loss(inputs(2), poses, valid)["loss"].isfinite()
    assert policy(inputs(2), noise_for(policy.head, 2)).shape == (2, 1, waypoints, 3)


def test_a_head_that_forgets_the_axis_of_plans_is_told():
    policy = small_policy("regression")
    policy.head.plan = lambda tokens, noise: torch.zeros(1, 8, 4)
    with pytest.raises(InputError, match=r"\[batch, plan, 8, 4\]"):
        policy(inputs(1), noise_for(policy.head, 1))
