"""Diffusion Policy's two denoisers, over [batch x plan, waypoint, width].

Each has `read`, for what depends on the scene alone and is paid for once in a plan.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from drivepolicy.base.errors import InputError
from drivepolicy.models.transformer import KeysAndValues, Transformer, learned

_KERNEL, _GROUPS = 5, 8
_SUMMARY_TOKENS = 4


class TransformerDenoiser(Transformer):
    """Without the paper's causal masks: tokens are places here, so they would hide most of them."""

    def read(self, memory: Tensor) -> list[KeysAndValues]:
        """An exported loop cannot take two views of one tensor."""
        return [(keys.clone(), values) for keys, values in super().read(memory)]

    def denoise(
        self, x: Tensor, step: Tensor, scene: Sequence[KeysAndValues], valid: Tensor | None
    ) -> Tensor:
        return self(x + step[:, None], memory=scene, valid=valid)


class UnetDenoiser(nn.Module):
    """Convolutions along the plan, scaled and shifted by the scene and the step (FiLM).

    FiLM takes one vector. The paper gets it by a spatial softmax; here a few queries attend to the
    tokens, so that any encoder will do.
    """

    def __init__(self, width: int, heads: int, feed_forward: int, levels: int) -> None:
        super().__init__()
        if width % (2 * _GROUPS):
            raise InputError(f"the U-Net's width ({width}) must be a multiple of {2 * _GROUPS}")
        self.queries = learned(_SUMMARY_TOKENS, width)
        self.summary = Transformer(width, heads, feed_forward, 1, cross=True)
        self.summary_out = nn.Linear(_SUMMARY_TOKENS * width, width)

        def stage(inputs: int, outputs: int) -> _Stage:
            return _Stage(inputs, outputs, condition=2 * width)

        widths = [width << level for level in range(levels)]
        self.down = nn.ModuleList(stage(a, b) for a, b in pairwise([width, *widths]))
        self.shrink = nn.ModuleList(nn.Conv1d(w, w, 3, 2, 1) for w in widths[:-1])
        self.middle = stage(widths[-1], widths[-1])
        self.grow = nn.ModuleList(nn.ConvTranspose1d(2 * w, w, 4, 2, 1) for w in widths[-2::-1])
        self.up = nn.ModuleList(stage(2 * w, w) for w in widths[-2::-1])

    def read(self, memory: Tensor) -> Tensor:
        queries = self.queries.expand(len(memory), -1, -1)
        return self.summary_out(self.summary(queries, memory=self.summary.read(memory)).flatten(1))

    def denoise(self, x: Tensor, step: Tensor, scene: Tensor, valid: Tensor | None) -> Tensor:
        scene = scene.repeat_interleave(len(x) // len(scene), dim=0)
        condition = nn.functional.mish(torch.cat([scene, step.expand_as(scene)], dim=1))
        x = (x if valid is None else x * valid[..., None]).mT
        skips = []
        for stage, shrink in zip(list(self.down)[:-1], self.shrink, strict=True):
            skips.append(stage(x, condition))
            x = shrink(skips[-1])
        x = self.middle(self.down[-1](x, condition), condition)
        for grow, stage, skip in zip(self.grow, self.up, reversed(skips), strict=True):
            # Halving rounds up, so cropping here lets the plan have any length.
            x = stage(torch.cat([grow(x)[..., : skip.shape[-1]], skip], dim=1), condition)
        return x.mT


class _Stage(nn.ModuleList):
    def __init__(self, inputs: int, outputs: int, condition: int) -> None:
        super().__init__(_Residual(width, outputs, condition) for width in (inputs, outputs))

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        for block in self:
            x = block(x, condition)
        return x


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, condition: int) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Sequential(
                nn.Conv1d(width, outputs, _KERNEL, padding=_KERNEL // 2),
                nn.GroupNorm(_GROUPS, outputs),
                nn.Mish(),
            )
            for width in (inputs, outputs)
        )
        self.stream = nn.Linear(condition, 2 * outputs)
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv1d(inputs, outputs, 1)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        scale, shift = self.stream(condition)[..., None].chunk(2, dim=1)
        return self.shortcut(x) + self.second(self.first(x) * (1 + scale) + shift)
