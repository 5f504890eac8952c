import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch.testing import assert_close

from drivepolicy.models.codec import Codec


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
