import numpy as np
import pytest
import torch
from diffusers import DDIMScheduler, DDPMScheduler
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from drivepolicy.base.errors import InputError
from drivepolicy.models.part import Tokens
from drivepolicy.models.samplers import DiffusionSampler

from networks import noise_for, small_head

NO_SCENE = Tokens(torch.zeros(1, 0, 16), torch.zeros(1, 1, 16))


def signal_at(step):
    """The cosine schedule of Nichol and Dhariwal, with its cap on the last step."""
    if step == 99:
        return signal_at(98) / 1000
    return (
        np.cos(((step + 1) / 100 + 0.008) / 1.008 * np.pi / 2) / np.cos(0.008 / 1.008 * np.pi / 2)
    ) ** 2


def samples_of_gaussian(mean, std, **settings):
    """From a head whose network is the ideal one for that distribution."""
    head = small_head("diffusion", plans=1000, **settings)

    def ideal(noisy, step, scene):
        signal, noisy = signal_at(int(step)), noisy.double()
        surprise = (noisy - signal**0.5 * mean) / (signal * std**2 + 1 - signal)
        if head.predicts_noise:
            return (1 - signal) ** 0.5 * surprise
        return mean + signal**0.5 * std**2 * surprise

    head.predict = ideal
    return head.plan(NO_SCENE, noise_for(head, 1))


@pytest.mark.parametrize("steps", [2, 10, 15, 100])
def test_ddim_narrows_a_gaussian_by_the_cosine_of_each_stride(steps):
    """The mean is 3, beyond any clipping."""
    samples = samples_of_gaussian(3, 1, sampler="ddim", sampling_steps=steps)
    assert samples.mean().item() == pytest.approx(3, abs=0.02)
    assert samples.std().item() == pytest.approx(np.cos(np.pi / 2 / steps) ** steps, abs=0.015)


@pytest.mark.parametrize("prediction", ["sample", "noise"])
@pytest.mark.parametrize(("sampler", "steps"), [("ddpm", 100), ("ddim", 100), ("dpm-solver", 30)])
def test_each_sampler_reaches_a_gaussian_known_in_closed_form(sampler, steps, prediction):
    samples = samples_of_gaussian(
        0.2, 0.2, sampler=sampler, sampling_steps=steps, prediction=prediction
    )
    assert samples.mean().item() == pytest.approx(0.2, abs=0.005)
    assert samples.std().item() == pytest.approx(0.2, rel=0.1)


def test_the_second_order_gets_nearer_in_as_many_steps():
    first, second = (
        samples_of_gaussian(0, 1, sampler=name, sampling_steps=15).std()
        for name in ("ddim", "dpm-solver")
    )
    assert abs(second - 1) < abs(first - 1) / 2


def test_predicted_noise_keeps_plans_within_the_training_range():
    assert samples_of_gaussian(3, 0.1, prediction="noise").max().item() == pytest.approx(1)


@pytest.mark.parametrize(("name", "theirs"), [("ddim", DDIMScheduler), ("ddpm", DDPMScheduler)])
def test_the_first_order_is_the_ddim_and_ddpm_of_diffusers(name, theirs):
    def clean_of(noisy, step):
        return torch.sin(noisy + step / 50)

    generator = torch.Generator().manual_seed(0)
    noise = torch.stack([torch.randn(3, 5, generator=generator) for _ in range(20)])
    settings = {"beta_schedule": "squaredcos_cap_v2", "timestep_spacing": "trailing"}
    schedule = theirs(100, prediction_type="sample", clip_sample=False, **settings)
    schedule.set_timesteps(20)
    expected = torch.randn(3, 5, generator=generator.manual_seed(0))
    for step in schedule.timesteps:
        expected = schedule.step(clean_of(expected, step), step, expected, generator=generator)[0]
    assert_close(DiffusionSampler(name, 20)(clean_of, noise), expected, atol=2e-3, rtol=0)


@given(st.integers(1, 100))
def test_any_number_of_steps_starts_from_pure_noise_and_strides_evenly(count):
    sampler = DiffusionSampler("ddim", count)
    steps = sampler.steps.flatten().tolist()
    strides = -np.diff([*steps, -1])
    assert (steps[0], len(steps)) == (99, count)
    assert np.ptp(strides) <= 1 <= strides.min()
    assert_close(sampler(lambda noisy, step: torch.ones(2), torch.randn(1, 2)), torch.ones(2))


@pytest.mark.parametrize(
    ("prediction", "error", "loss"),
    [("sample", "mse", 0.25), ("noise", "mse", 1.0), ("sample", "l1", 0.5)],
)
def test_the_loss_of_a_silent_network_is_the_size_of_its_target(prediction, error, loss):
    head = small_head("diffusion", prediction=prediction, error=error, draws=500)
    head.predict = lambda noisy, *_: torch.zeros_like(noisy)
    losses = head.loss(NO_SCENE, torch.full((1, 8, 4), 0.5), torch.ones(1, 8, dtype=torch.bool))
    assert losses["loss"].item() == pytest.approx(loss, rel=0.05)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sampling_steps": 101}, "from 1 to 100"),
        ({"sampler": "euler"}, "choose from ddpm"),
        ({"temperature": float("nan")}, "temperature is nan"),
        ({"plans": 0}, "plans is 0"),
        ({"denoiser": "unet", "width": 24}, "multiple of 16"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        small_head("diffusion", **settings)
