import pytest
import torch
from torch.testing import assert_close

from drivepolicy.training.muon import Muon, orthogonalise


def test_muon_levels_singular_values_and_keeps_their_vectors():
    matrices = torch.randn(2, 40, 20, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    levelled = left.mT @ orthogonalise(matrices) @ right.mT
    assert_close(levelled, torch.eye(20).expand(2, -1, -1), atol=0.35, rtol=0)


def test_muon_takes_the_steps_that_torchs_own_does():
    torch.manual_seed(0)
    ours = torch.nn.Parameter(start := torch.randn(20, 40))
    theirs, start = torch.nn.Parameter(start.clone()), start.clone()
    optimizers = (
        Muon([{"params": [ours], "orthogonal": True}], 0.01, weight_decay=0.1),
        torch.optim.Muon([theirs], 0.01, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(3):
        ours.grad = torch.randn(20, 40)
        theirs.grad = ours.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()  # theirs rounds to bfloat16


@pytest.mark.parametrize("precision", [torch.half, torch.bfloat16])
def test_muon_bears_rounding_on_a_gradient_of_low_rank(precision):
    """Half precision has as many digits as TF32."""
    torch.manual_seed(0)
    matrices = torch.randn(8, 16, 1) @ torch.randn(8, 1, 64)
    largest = torch.linalg.matrix_norm(orthogonalise(matrices.to(precision)).float(), 2)
    assert 0.6 < largest.min() <= largest.max() < 1.3
