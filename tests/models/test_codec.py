from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch.testing import assert_close

from drivepolicy.base.errors import InputError
from drivepolicy.models.codec import Codec, ResidualCodec
from drivepolicy.models.policy import Policy
from drivepolicy.world.planner import Needs
from drivepolicy.world.trained_on import TrainedOn

from networks import NEEDS, inputs, noise_for, small_encoder, small_head


@given(arrays(np.float32, (5, 3, 3), elements=st.floats(-3, 3, width=32)))
def test_the_codec_is_finite_and_invertible_for_any_data(values):
    poses, codec = torch.from_numpy(values) * torch.tensor([20, 5, 1]), Codec(3)
    codec.fit(poses, torch.ones(5, 3, dtype=torch.bool))
    assert codec.encode(poses).abs().max() < 1.001
    assert_close(codec.decode(codec.encode(poses)), poses, atol=1e-4, rtol=0)


def test_each_waypoint_has_its_own_range_and_padding_has_no_say():
    poses, codec = torch.zeros(3, 2, 3), Codec(2)
    poses[..., 0] = torch.tensor([[1, 10], [2, 40], [1.5, 999]])
    codec.fit(poses, poses[..., 0] < 999)
    assert codec.encode(poses)[:2, :, 0].tolist() == [[-1, -1], [1, 1]]


@pytest.mark.parametrize("scale", [1.0, 0.1])
def test_a_residual_plan_of_zero_rolls_straight_on_and_costs_no_loss(scale):
    head = small_head("regression")
    policy = Policy(small_encoder("state"), head, Needs(()), 0.5, ResidualCodec)
    policy.trained_on = TrainedOn("rendered", (), 0.0, scale=scale)
    head.out.weight.data.zero_()
    head.out.bias.data = torch.tensor([0.0, 0.0, 1.0, 0.0])
    given = inputs(2)._replace(speed=torch.tensor([0.0, 30.0]))
    expected = torch.zeros(2, 8, 3)
    expected[1, :, 0] = torch.arange(15.0, 121.0, 15.0)
    assert_close(policy(given, noise_for(head, 2))[:, 0], expected)
    assert policy.loss(given, expected, torch.ones(2, 8, dtype=torch.bool))["loss"] == 0


def test_a_residual_needs_the_speed():
    blind = replace(NEEDS, ego_state=False)
    with pytest.raises(InputError, match="needs the speed"):
        Policy(small_encoder(ego_state=False), small_head("act"), blind, 0.5, ResidualCodec)
