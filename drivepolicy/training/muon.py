"""Muon (Jordan et al., 2024) for matrices and kernels, with AdamW for everything else.

The versions in torch and timm orthogonalise in bfloat16, which on most CPUs takes longer than the
rest of a small network's training step.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_MIN_WIDTH = 16
_ADAM_UPDATE_SIZE = 0.2  # root mean square; matching it lets both share one learning rate


class Muon(torch.optim.AdamW):
    """Groups with `"orthogonal": True` follow their momentum with its singular values levelled."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        with torch.no_grad():
            for group in self.param_groups:
                if group.get("orthogonal"):
                    self._step_orthogonally(group)
        super().step()
        return loss

    def _step_orthogonally(self, group: dict[str, Any]) -> None:
        by_shape = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                if not (state := self.state[weight]):  # AdamW's loader insists on a step
                    state.update(momentum=torch.zeros_like(weight), step=torch.zeros(()))
                momentum = state["momentum"]
                ahead = weight.grad.lerp(momentum.lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)
                by_shape[weight.shape].append((weight, ahead.flatten(1)))
                weight.grad = None  # so that AdamW passes it over
        for pairs in by_shape.values():
            updates = orthogonalise(torch.stack([ahead for _, ahead in pairs]))
            size = group["lr"] * _ADAM_UPDATE_SIZE * max(updates.shape[1:]) ** 0.5
            for (weight, _), update in zip(pairs, updates, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=size)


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
    a, b, c = _NEWTON_SCHULZ
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if tall else x
