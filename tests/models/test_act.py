import pytest
import torch
from torch.distributions import Normal, kl_divergence
from torch.testing import assert_close

from drivepolicy.base.errors import InputError
from drivepolicy.models.part import Tokens

from networks import inputs, noise_for, small_head, small_policy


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


def test_it_plans_at_z_zero_without_its_posterior():
    policy = small_policy("act")
    del policy.head.posterior_encoder
    first, second = (policy(inputs(1), torch.randn(1, *policy.head.noise_shape)) for _ in range(2))
    assert first.shape == (1, 1, 8, 3)
    assert_close(first, second)
    with pytest.raises(InputError, match="all 5 plans would be the same"):
        small_head("act", plans=5)


def test_sampled_plans_decode_the_noise_as_z():
    head, tokens = small_head("act", temperature=0.5, plans=3), Tokens(*torch.randn(2, 2, 4, 16))
    noise = noise_for(head, 2)
    plans = head.plan(tokens, noise)
    assert_close(plans[:, 2], head.decode(tokens, noise[:, 2] / 2))
    assert not plans[:, 0].allclose(plans[:, 1])


def test_latents_count_as_active_if_their_mean_follows_the_chunk():
    head, tokens = small_head("act"), Tokens(*torch.randn(2, 64, 3, 16))
    target, valid = torch.randn(64, 8, 4), torch.ones(64, 8, dtype=torch.bool)
    assert head.loss(tokens, target, valid)["active_latents"] == 0
    with torch.no_grad():
        head.posterior_out.weight[:5] = torch.randn(5, 16)
        head.posterior_out.bias[5:9] = 3.0  # far from the prior, but the same for every chunk
    assert head.loss(tokens, target, valid)["active_latents"] == 5


def test_dropout_acts_in_training_alone():
    head, tokens = small_head("act", dropout=0.5), Tokens(*torch.randn(2, 1, 3, 16))
    noise = noise_for(head, 1)
    assert not head.plan(tokens, noise).allclose(head.plan(tokens, noise))
    assert_close(head.eval().plan(tokens, noise), head.plan(tokens, noise))


def test_training_draws_z_with_the_posteriors_spread():
    head, drawn = small_head("act"), []
    with torch.no_grad():
        head.posterior_out.bias[32:] = torch.tensor(9.0).log()  # the variance
    head.latent_in.register_forward_hook(lambda _, z, __: drawn.append(z[0]))
    valid = torch.ones(256, 8, dtype=torch.bool)
    head.loss(Tokens(*torch.randn(2, 256, 3, 16)), torch.randn(256, 8, 4), valid)
    assert drawn[0].std().item() == pytest.approx(3, rel=0.1)
