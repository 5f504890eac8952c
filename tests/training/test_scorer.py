"""The learned choice among plans."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from drivepolicy import load_planner
from drivepolicy.data.augmentation.pipeline import standard_augmentations
from drivepolicy.data.dataset import open_dataset
from drivepolicy.data.store import read_scene
from drivepolicy.metrics.verdicts import verdicts
from drivepolicy.models.codec import ResidualCodec
from drivepolicy.models.part import Tokens
from drivepolicy.models.policy import Policy
from drivepolicy.models.scorer import Scorer
from drivepolicy.planners.export import export
from drivepolicy.planners.on_torch import TorchPlanner
from drivepolicy.render.sources import RENDERED
from drivepolicy.sim import rollout
from drivepolicy.training.sample_selection import TrainingSample
from drivepolicy.training.samples import SampleFormat, Samples

from networks import NEEDS, inputs, logged, observations, small_encoder, small_head


def scoring_policy():
    torch.manual_seed(0)
    head = small_head("flow", layers=1, plans=4, sampling_steps=2)
    return Policy(
        small_encoder("state"), head, replace(NEEDS, cameras=()), 0.5, ResidualCodec, True
    )


def test_it_learns_from_the_tokens_which_side_is_blocked_and_overrules_only_then():
    torch.manual_seed(0)
    scorer, plans = Scorer(16), torch.zeros(2, 3, 6, 3)
    plans[..., 0], plans[..., 1] = torch.arange(6.0), torch.tensor([[2.0], [-2.0], [-2.2]])
    tokens, truth = Tokens(torch.zeros(2, 0, 16), torch.randn(2, 3, 16)), torch.ones(2, 3, 5)
    truth[0, 0, 0] = truth[1, 1:, 0] = 0  # left is blocked in the first scene, right in the second
    truth[:, :, 2] = torch.nan
    optimizer = torch.optim.Adam(scorer.parameters(), 1e-3)
    for _ in range(60):
        scorer.loss(tokens, plans, truth).backward()
        optimizer.step()
        optimizer.zero_grad()
    assert scorer.choose(tokens, plans, plans[:, 0])[:, 0, 1].sign().tolist() == [-1, 1]
    for favourite in (1, 2):
        assert scorer.choose(tokens, plans, plans[:, favourite])[0].equal(plans[0, favourite])


def test_its_loss_reaches_no_other_weights():
    policy, judged = scoring_policy(), (torch.randn(2, 3, 6, 3), torch.rand(2, 3, 5))
    valid = torch.ones(2, 8, dtype=torch.bool)
    policy.loss(inputs(2), torch.zeros(2, 8, 3), valid, None, judged)["scorer"].backward()
    for name, weight in policy.named_parameters():
        assert (weight.grad is not None) == name.startswith("scorer.")


@pytest.mark.parametrize("mirrored", [0, 1])
def test_a_samples_verdicts_are_those_of_its_candidates_in_its_world(mirrored, generated):
    sample = open_dataset(generated).samples("train")[3]
    augmentations = standard_augmentations(mirrored=mirrored)
    form, signs = SampleFormat.of(scoring_policy()), [1, 1 - 2 * mirrored, 1 - 2 * mirrored]
    samples = Samples([TrainingSample(sample, RENDERED)], form, augmentations)
    batches = [samples[0, epoch] for epoch in range(10)]
    for batch in batches:
        plans, target = batch.candidates.numpy() * signs, batch.poses.numpy() * signs
        assert_allclose(plans[0], target[:6], atol=1e-5)
        assert_allclose(batch.verdicts, verdicts(sample.scene.state(3), plans, target), atol=1e-4)
    assert 0.02 < np.mean([(batch.verdicts[:, :3] < 1).any(1).numpy() for batch in batches]) < 0.6


def test_an_export_chooses_as_pytorch_does(tmp_path):
    """This is also the export of a flow head, and of a residual codec."""
    policy = scoring_policy().eval()
    policy.codec.half_range[:, :2] = 30.0
    policy.scorer.out.weight.data *= 20
    export(policy, tmp_path / "p.onnx")
    ours, theirs = TorchPlanner(policy), load_planner(tmp_path / "p.onnx")
    seen = observations(policy.needs, 1)[0]

    def plans(planner):
        return [(planner.reset(seed), planner.plan(seen).poses)[1] for seed in range(8)]

    assert_allclose(plans(theirs), chosen := plans(ours), atol=1e-3)
    policy.scorer = None
    assert not np.allclose(plans(ours), chosen)


def test_fit_trains_it_on_the_policys_own_plans_and_saves_it(fit, tmp_path):
    options = "--model.scorer=true", "--model.head.plans=3", "--model.head.sampling_steps=1"
    options += "--dagger.episodes=1", "--data.batch_size=4", "--data.val_split=null"
    fit(*options, "--trainer.max_steps=1", "--trainer.log_every_n_steps=1")
    [file] = tmp_path.glob("run/dagger/*/*.h5")
    scene = read_scene(file)
    assert scene.dagger_candidates.shape == (len(scene.dagger_labels), 3, 8, 3)
    assert logged(tmp_path / "run", "train/scorer")[0] > 0
    assert load_planner(tmp_path / "run/policy.safetensors").policy.scorer is not None


def test_a_drive_with_a_candidate_that_overflows_is_stored_without_any(fit, tmp_path, monkeypatch):
    sound, overflows = rollout._candidates, iter([True])
    monkeypatch.setattr(rollout, "_candidates", lambda x: [] if next(overflows, 0) else sound(x))
    options = "--model.scorer=true", "--model.head.plans=3", "--model.head.sampling_steps=1"
    options += "--dagger.episodes=1", "--data.batch_size=4", "--data.val_split=null"
    fit(*options, "--trainer.max_steps=1")
    [file] = tmp_path.glob("run/dagger/*/*.h5")
    assert read_scene(file).dagger_candidates is None


@pytest.mark.parametrize(
    ("option", "message"),
    [("--model.head.plans=1", "chooses among plans"), ("--model.spacing=1", "0.5 s apart")],
)
def test_a_policy_that_it_cannot_judge_is_refused(option, message, fit):
    assert message in fit("--model.scorer=true", option, status=2)
