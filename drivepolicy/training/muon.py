"""Muon (Jordan et al., 2024) for matrices and kernels, with AdamW for everything else.

The versions in torch and timm always orthogonalise in bfloat16, which on a CPU without instructions
for it takes longer than the rest of a small network's training step.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from drivepolicy.training.processes import own_turns, summed

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
# Five in one go would magnify the rounding, also that of TF32, until it overflows.
_ITERATIONS, _ITERATIONS_IN_BF16 = (2, 3), (1, 1, 1, 1, 1)
_MIN_WIDTH = 16
_ADAM_UPDATE_SIZE = 0.2  # root mean square; matching it lets both share one learning rate


class Muon(torch.optim.AdamW):
    """Groups with `"orthogonal": True` follow their momentum with its singular values levelled."""

    precision = torch.float32  # of the levelling

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        with torch.no_grad():
            for group in self.param_groups:
                if group.get("orthogonal"):
                    self._step_orthogonally(group)
        super().step()
        return loss

    def _step_orthogonally(self, group: dict[str, Any]) -> None:
        weights = [weight for weight in group["params"] if weight.grad is not None]
        if not weights:
            return
        directions = []
        for weight in weights:
            if not (state := self.state[weight]):  # AdamW's loader insists on a step
                state.update(momentum=torch.zeros_like(weight), step=torch.zeros(()))
            momentum = state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
            directions.append(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
            weight.grad = None  # so that AdamW passes it over
        updates = _orthogonalise_all(directions, self.precision)
        for weight, update in zip(weights, updates, strict=True):
            size = group["lr"] * _ADAM_UPDATE_SIZE * max(update.shape) ** 0.5
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(update.view(weight.shape), alpha=size)


def _orthogonalise_all(matrices: Sequence[Tensor], precision: torch.dtype) -> Sequence[Tensor]:
    """The processes of a run have the same gradients, so each does a share and hands it round."""
    results, by_shape = [torch.zeros_like(matrix) for matrix in matrices], defaultdict(list)
    for i in own_turns(sorted(range(len(matrices)), key=lambda i: matrices[i].numel())):
        by_shape[matrices[i].shape].append(i)
    for indices in by_shape.values():
        stacked = orthogonalise(torch.stack([matrices[i] for i in indices]).to(precision))
        for i, result in zip(indices, stacked, strict=True):
            results[i].copy_(result)
    return summed(results)


def hidden_weights(network: nn.Module) -> list[Tensor]:
    """Those that suit Muon: not embeddings, and not the narrow layers at either end."""
    layers = (
        layer for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d)
    )
    return [layer.weight for layer in layers if min(layer.weight.flatten(1).shape) >= _MIN_WIDTH]


def orthogonalise(matrices: Tensor) -> Tensor:
    """[matrix, row, column] with the same singular vectors, and singular values near one."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for iterations in _ITERATIONS_IN_BF16 if x.dtype == torch.bfloat16 else _ITERATIONS:
        x = _newton_schulz_factor(x @ x.mT, iterations) @ x
    return x.mT if tall else x


def _newton_schulz_factor(gram: Tensor, iterations: int) -> Tensor:
    """What that many iterations multiply x by, from x xᵀ.

    This keeps the work on square matrices of the shorter side, which halves it for a 3 x 3 kernel.
    """
    a, b, c = _NEWTON_SCHULZ
    factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
    factor.diagonal(dim1=1, dim2=2).add_(a)
    if iterations == 1:
        return factor
    return _newton_schulz_factor(factor @ gram @ factor, iterations - 1) @ factor
