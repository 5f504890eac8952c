"""What encoders and heads have in common, and the two contracts between them."""

import functools
import inspect
from typing import Any, NamedTuple

from torch import Tensor, nn


class Inputs(NamedTuple):
    """A batch of observations."""

    images: Tensor  # uint8 [batch, camera, 3, height, width]
    projections: Tensor  # [batch, camera, 3, 4], as `Rig.projections`
    speed: Tensor  # [batch]
    speed_limit: Tensor  # [batch]
    command: Tensor  # [batch]


class Tokens(NamedTuple):
    state: Tensor  # [batch, token, width]: the car's own state, possibly no token at all
    scene: Tensor  # [batch, token, width]


class Part(nn.Module):
    """A module that remembers its constructor's arguments, so that a policy file can rebuild it."""

    arguments: dict[str, Any]
    width: int

    def __init_subclass__(cls) -> None:
        constructor = cls.__init__

        @functools.wraps(constructor)
        def remembering(self: Part, *args: Any, **kwargs: Any) -> None:
            constructor(self, *args, **kwargs)
            # Defaults are kept too: a later release may change them.
            bound = inspect.signature(constructor).bind(self, *args, **kwargs)
            bound.apply_defaults()
            self.arguments = {**dict(list(bound.arguments.items())[1:]), **bound.kwargs}
            for name, parameter in bound.signature.parameters.items():
                if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                    del self.arguments[name]

        cls.__init__ = remembering  # type: ignore[assignment, method-assign]


class Encoder(Part):
    def forward(self, inputs: Inputs) -> Tokens:
        raise NotImplementedError


class Head(Part):
    """Works on normalised waypoints [batch, waypoint, 4]."""

    waypoints: int

    def loss(self, tokens: Tokens, target: Tensor, valid: Tensor) -> dict[str, Tensor]:
        """Scalars to log, of which "loss" is minimised. `valid` is [batch, waypoint]."""
        raise NotImplementedError

    def plan(self, tokens: Tokens, noise: Tensor) -> Tensor:
        """`noise` is standard normal, shaped like the plan, and the only source of chance."""
        raise NotImplementedError


def masked_mean(errors: Tensor, valid: Tensor) -> Tensor:
    """The mean of [batch, waypoint, 4] over the valid waypoints alone."""
    return errors.mean(-1).where(valid, 0.0).sum() / valid.sum().clamp(min=1)
