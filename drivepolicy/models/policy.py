"""An encoder and a head, with all that is needed to use them."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from drivepolicy.base.errors import InputError
from drivepolicy.metrics import verdicts
from drivepolicy.models import modes
from drivepolicy.models.codec import Codec
from drivepolicy.models.part import Encoder, Head, Inputs, Tokens
from drivepolicy.models.scorer import Scorer
from drivepolicy.world.extras import find_extra
from drivepolicy.world.observation import Observation
from drivepolicy.world.packing import pack
from drivepolicy.world.planner import Needs
from drivepolicy.world.trained_on import TrainedOn


class Policy(nn.Module):
    """From a batch of observations to poses [batch, plan, waypoint, 3] in metres and radians.

    A policy for a model car has a `scale` below one. Its parts see the world enlarged to the size
    of real roads, for which their grids and thresholds are made.
    """

    def __init__(
        self,
        encoder: Encoder,
        head: Head,
        needs: Needs,
        spacing: float,
        codec: type[Codec] = Codec,
        scorer: bool = False,
    ) -> None:
        super().__init__()
        if encoder.width != head.width:
            raise InputError(
                f"the encoder's width is {encoder.width} and the head's is {head.width}; "
                "make them equal"
            )
        if encoder.frames != needs.frames:
            raise InputError(f"the encoder takes {encoder.frames} frames, but gets {needs.frames}")
        if not spacing > 0 or (encoder.uses_cameras and needs.cameras == ()):
            raise InputError("a policy needs a positive waypoint spacing and at least one camera")
        if codec.is_residual and not needs.ego_state:
            raise InputError(f"{codec.__name__} needs the speed, which this encoder does not get")
        if scorer and (spacing != verdicts.SPACING or head.waypoints < verdicts.WAYPOINTS):
            raise InputError(
                f"`model.scorer` judges {verdicts.WAYPOINTS} waypoints, {verdicts.SPACING} s "
                "apart; plan at least those, or leave it out"
            )
        self.encoder, self.head, self.codec = encoder, head, codec(head.waypoints)
        self.extras = nn.ModuleList(_ExtraToken(name, head.width) for name in needs.extras)
        self.scorer = Scorer(head.width) if scorer else None
        self.needs = replace(needs, any_rig=encoder.uses_calibration, class_size=encoder.class_size)
        self.spacing = spacing
        self.trained_on: TrainedOn | None = None

    @property
    def times(self) -> np.ndarray:
        return self.spacing * np.arange(1, self.head.waypoints + 1)

    @property
    def scale(self) -> float:
        return 1.0 if self.trained_on is None else self.trained_on.scale

    def forward(self, inputs: Inputs, noise: Tensor) -> Tensor:
        return self.plan(self.encode(inputs), noise, inputs.speed)

    def encode(self, inputs: Inputs, features: Tensor | None = None) -> Tokens:
        """`features` are the encoder's, if they are already known."""
        if self.scale != 1:
            inputs = inputs._replace(
                projections=_scaled(inputs.projections, 3, self.scale),
                speed=inputs.speed / self.scale,
                motion=_scaled(inputs.motion, 1, 1 / self.scale),
            )
        tokens = self.encoder(inputs) if features is None else self.encoder.tokens(features, inputs)
        if not self.extras:
            return tokens
        extras = (embed(inputs.extras) for embed in self.extras)
        return Tokens(torch.cat([tokens.state, *extras], dim=1), tokens.scene)

    def plan(self, tokens: Tokens, noise: Tensor, speed: Tensor) -> Tensor:
        plans = self.head.plan(tokens, noise)
        if plans.ndim != 4 or plans.shape[2:] != (self.head.waypoints, 4):
            raise InputError(
                f"{type(self.head).__name__}.plan must give [batch, plan, "
                f"{self.head.waypoints}, 4], not {list(plans.shape)}"
            )
        poses = _scaled(self.codec.decode(plans.float()), 2, self.scale)
        return poses + self._rolling_on(speed)[:, None] if self.codec.is_residual else poses

    def choose(
        self,
        tokens: Tokens,
        plans: Tensor,
        last: Tensor | None = None,
        elapsed: Tensor | None = None,
    ) -> Tensor:
        """One of `plans`. The path of the `last` plan, from `elapsed` seconds ago, is favoured."""
        probabilities = self.head.probabilities(tokens)
        if probabilities is not None and probabilities.shape != plans.shape[:2]:
            raise InputError(
                f"{type(self.head).__name__}.probabilities must give [batch, {plans.shape[1]}], "
                f"not {list(probabilities.shape)}"
            )
        committed = holds = None
        if last is not None and elapsed is not None:
            holds = (last.abs().sum((1, 2)) > 0) & (elapsed < self.times[-1] + 1e-4)
            with torch.autocast(plans.device.type, enabled=False):  # it would move the path
                committed = modes.remaining_path(self.at_full_size(last), self.spacing, elapsed)
        chosen = modes.choose(self.at_full_size(plans), committed, holds, probabilities)
        if self.scorer is not None:
            chosen = self.scorer.choose(tokens, self.at_full_size(plans), chosen)
        return _scaled(chosen, 2, self.scale)

    def loss(
        self,
        inputs: Inputs,
        poses: Tensor,
        valid: Tensor,
        masks: Tensor | None = None,
        judged: tuple[Tensor, Tensor] | None = None,
    ) -> dict[str, Tensor]:
        """`judged` are candidates and their verdicts, for the scorer."""
        tokens = self.encode(inputs)
        target = self.codec.encode(self.for_codec(poses, inputs.speed)).where(valid[..., None], 0.0)
        losses = self.head.loss(tokens, target, valid)
        if not isinstance(losses, dict) or "loss" not in losses:
            raise InputError(
                f'{type(self.head).__name__}.loss must give a dict with the key "loss"'
            )
        if masks is not None and self.encoder.mask_grid is not None:
            losses["masks"] = self.encoder.mask_loss(tokens, masks)
            losses["loss"] = losses["loss"] + losses["masks"]
        if judged is not None and self.scorer is not None:
            losses["scorer"] = self.scorer.loss(tokens, *judged)
            losses["loss"] = losses["loss"] + losses["scorer"]
        return losses

    def for_codec(self, poses: Tensor, speed: Tensor) -> Tensor:
        """Targets [batch, waypoint, 3] as the codec takes them. `plan` undoes this."""
        return self.at_full_size(
            poses - self._rolling_on(speed) if self.codec.is_residual else poses
        )

    def at_full_size(self, poses: Tensor) -> Tensor:
        return _scaled(poses, 2, 1 / self.scale)

    def _rolling_on(self, speed: Tensor) -> Tensor:
        times = self.spacing * torch.arange(1, self.head.waypoints + 1, device=speed.device)
        return nn.functional.pad((speed[:, None] * times)[..., None], (0, 2))


class _ExtraToken(nn.Module):
    def __init__(self, name: str, width: int) -> None:
        super().__init__()
        extra = find_extra(name)
        self.name, self.unit = name, extra.unit
        self.embed = nn.Linear(math.prod(extra.shape), width)

    def forward(self, extras: dict[str, Tensor]) -> Tensor:
        values = extras[self.name]
        return self.embed(values.reshape(len(values), 1, -1) / self.unit)


def _scaled(values: Tensor, count: int, factor: float) -> Tensor:
    """With the first `count` along the last axis multiplied by `factor`."""
    if factor == 1:
        return values
    return torch.cat([values[..., :count] * factor, values[..., count:]], dim=-1)


def inputs_of(observation: Observation, frames: int) -> Inputs:
    """One sample, without the batch axis."""
    arrays = pack(observation, frames)
    return Inputs.from_packed({name: torch.from_numpy(x) for name, x in arrays.items()})
