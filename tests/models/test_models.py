import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch.distributions import Normal, kl_divergence
from torch.testing import assert_close

from drivepolicy.base.errors import InputError
from drivepolicy.geometry.cameras import surround_rig
from drivepolicy.models.bev import lift
from drivepolicy.models.codec import Codec
from drivepolicy.models.diffusion import DiffusionHead
from drivepolicy.models.part import Inputs, Tokens

from builders import one_camera
from networks import HEADS, inputs, small_policy


@pytest.fixture(params=HEADS)
def policy(request):
    return small_policy(request.param)


def test_every_parameter_gets_a_gradient(policy):
    valid = torch.ones(3, 8, dtype=torch.bool)
    policy.train().loss(inputs(3), torch.randn(3, 8, 3), valid)["loss"].backward()
    assert [name for name, p in policy.named_parameters() if p.grad.abs().max() < 1e-10] == []


def test_padded_steps_do_not_change_the_loss(policy):
    poses, valid = torch.randn(2, 8, 3), torch.arange(8) < torch.tensor([[3], [8]])
    losses = []
    for target in (poses, poses.where(valid[..., None], torch.nan)):
        torch.manual_seed(0)
        losses.append(policy.loss(inputs(2), target, valid))
    assert_close(*losses)


def test_padded_steps_do_not_dilute_acts_loss_or_reach_its_posterior():
    head, tokens = small_policy("act").head, Tokens(torch.randn(1, 3, 16), torch.randn(1, 5, 16))
    target, valid = torch.full((1, 8, 4), 2.0), (torch.arange(8) < 3)[None]
    before = head.posterior(tokens.state, target, valid)
    with torch.no_grad():
        head.chunk_positions[3:] += torch.randn(5, 16)
        head.out.weight.zero_()
        head.out.bias.zero_()
    assert_close(head.posterior(tokens.state, target, valid), before, rtol=0, atol=1e-8)
    assert head.loss(tokens, target, valid)["l1"].item() == pytest.approx(2)


def test_acts_loss_is_l1_plus_beta_times_the_kl_that_torch_computes():
    head, tokens = small_policy("act").head, Tokens(torch.randn(4, 3, 16), torch.randn(4, 5, 16))
    torch.nn.init.normal_(head.posterior_out.weight, std=0.2)
    target, valid = torch.randn(4, 8, 4), torch.ones(4, 8, dtype=torch.bool)
    mean, log_variance = head.posterior(tokens.state, target, valid)
    expected = kl_divergence(Normal(mean, (log_variance / 2).exp()), Normal(0, 1)).sum(-1).mean()
    losses = head.loss(tokens, target, valid)
    assert mean.shape == (4, 32)
    assert_close(losses["kl"], expected)
    assert_close(losses["loss"], losses["l1"] + 10 * expected)


def test_act_plans_at_z_zero_without_its_posterior():
    policy = small_policy("act")
    del policy.head.posterior_encoder
    first, second = (policy(inputs(1), torch.randn(1, 8, 4)) for _ in range(2))
    assert_close(first, second)


@pytest.mark.parametrize("steps", [2, 10, 100])
def test_ddim_carries_noise_to_a_gaussian_known_in_closed_form(steps):
    """Mean 3, beyond any clipping. Each step narrows it by the cosine of its angle."""
    head, visited = DiffusionHead(width=16, layers=1, sampling_steps=steps), []

    def ideal(noisy, step, memory):
        visited.append(int(step))
        signal = np.cos((int(step) / 100 + 0.018) / 1.008 * np.pi / 2) ** 2
        return 3 + signal**0.5 * (noisy - signal**0.5 * 3)

    head.denoise = ideal
    noise = torch.randn(2000, 8, 4, generator=torch.Generator().manual_seed(0))
    samples = head.plan(Tokens(torch.zeros(1, 0, 16), torch.zeros(1, 1, 16)), noise)
    assert visited == list(range(99, -1, -100 // steps))
    assert samples.mean().item() == pytest.approx(3, abs=0.02)
    assert samples.std().item() == pytest.approx(np.cos(np.pi / 2 / steps) ** steps, abs=0.015)


def test_uneven_strides_are_refused():
    with pytest.raises(InputError, match="divisor"):
        DiffusionHead(sampling_steps=15)


def test_the_encoder_runs_once_for_a_plan():
    policy, calls = small_policy("diffusion"), []
    policy.encoder.register_forward_hook(lambda *_: calls.append("encoder"))
    policy.head.denoiser.register_forward_hook(lambda *_: calls.append("denoiser"))
    policy(inputs(1), torch.randn(1, 8, 4))
    assert calls == ["encoder"] + ["denoiser"] * 10


def test_a_plan_does_not_depend_on_its_neighbours_in_the_batch(policy):
    batch, noise = inputs(3), torch.randn(3, 8, 4)
    alone = policy(Inputs(*(field[1:2] for field in batch)), noise[1:2])
    assert_close(policy(batch, noise)[1:2], alone, atol=1e-4, rtol=0)


def test_the_first_waypoint_depends_on_every_camera_and_state_input(policy):
    batch, noise = inputs(1), torch.randn(1, 8, 4)
    changes = [{"speed": batch.speed + 1}, {"speed_limit": batch.speed_limit + 1}]
    changes.append({"command": batch.command + 1})
    for camera in range(6):
        changes.append({"images": batch.images.index_fill(1, torch.tensor(camera), 0)})
    for change in changes:
        assert (policy(batch._replace(**change), noise) != policy(batch, noise))[0, 0].any()


def test_without_ego_state_only_the_images_count():
    policy, batch, noise = small_policy("act", ego_state=False), inputs(1), torch.zeros(1, 8, 4)
    other = batch._replace(speed=batch.speed + 5, command=batch.command + 1)
    assert_close(policy(batch, noise), policy(other, noise))


def test_any_number_of_cameras_in_any_order(policy):
    batch, noise = inputs(1), torch.randn(1, 8, 4)

    def plan(cameras):
        return policy(
            Inputs(batch.images[:, cameras], batch.projections[:, cameras], *batch[2:]), noise
        )

    assert_close(plan([5, 2, 0, 1, 4, 3]), policy(batch, noise), atol=1e-4, rtol=0)
    assert plan([1]).isfinite().all()


def test_lifting_reads_the_pixel_at_which_each_point_appears():
    rows, columns = torch.meshgrid(torch.arange(25.0), torch.arange(50.0), indexing="ij")
    pixels = 4 * torch.stack([columns, rows])[None, None]
    points = torch.tensor([[10.0, 5, 0, 1], [20, -3, 1, 1], [-10, 0, 0, 1], [5, 30, 0, 1]]).T
    projections = torch.tensor(one_camera().projections()).float()[None]
    expected = torch.tensor([[[49.5, 69.5], [114.5, 54.5], [0, 0], [0, 0]]])
    assert_close(lift(pixels, projections, points, (100, 200), stride=4), expected)


def test_lifting_follows_each_samples_own_calibration():
    projections = torch.tensor(surround_rig().fitted((48, 96)).projections()).float()
    camera_numbers = torch.arange(6.0).view(1, 6, 1, 1, 1).expand(2, 6, 1, 6, 12)
    ahead_and_behind = torch.tensor([[20.0, 0, 0, 1], [-20, 0, 0, 1]]).T
    both = torch.stack([projections, projections.flip(0)])
    lifted = lift(camera_numbers, both, ahead_and_behind, (48, 96), stride=8)
    assert_close(lifted[..., 0], torch.tensor([[1.0, 4.0], [4.0, 1.0]]))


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
