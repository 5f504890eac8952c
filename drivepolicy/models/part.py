"""What encoders and heads have in common, and the two contracts between them."""

import functools
import inspect
import math
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from drivepolicy.base.errors import InputError
from drivepolicy.geometry.grid import Grid

OWN_MODULES = "drivepolicy.models."
_OBJECT_WEIGHT = 10.0  # objects cover far less ground than the road does
_COUNTS = (
    "width",
    "frames",
    "waypoints",
    "heads",
    "levels",
    "draws",
    "latent",
    "plans",
    "layers",
    "decoder_layers",
    "posterior_layers",
)


class Inputs(NamedTuple):
    """A batch of observations."""

    images: Tensor  # uint8 [batch, frame, camera, 3, height, width], from the present back
    projections: Tensor  # [batch, frame, camera, 3, 4]: `Rig.projections`, all from the ego of now
    speed: Tensor  # [batch]
    speed_limit: Tensor  # [batch]
    command: Tensor  # [batch]
    motion: Tensor  # [batch, 2]: acceleration and yaw rate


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
            # Defaults are kept too: a later release may change them.
            bound = inspect.signature(constructor).bind(self, *args, **kwargs)
            bound.apply_defaults()
            for name in _COUNTS if cls.__module__.startswith(OWN_MODULES) else ():
                if isinstance(count := bound.arguments.get(name), int) and count < 1:
                    raise InputError(f"{cls.__name__}: {name} is {count}; choose 1 or more")
            constructor(self, *args, **kwargs)
            self.arguments = {**dict(list(bound.arguments.items())[1:]), **bound.kwargs}
            for name, parameter in bound.signature.parameters.items():
                if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                    del self.arguments[name]

        cls.__init__ = remembering  # type: ignore[assignment, method-assign]


class Encoder(Part):
    frames = 1
    uses_cameras = True
    uses_ego_state = True  # and the command
    uses_calibration = True  # if not, the planner refuses any rig but that of training
    padded_cameras = False  # whether training pads smaller rigs with cameras that see no point
    mask_grid: Grid | None = None  # if set, training calls `mask_loss` with masks on this grid
    mask_weight = 1.0

    def learns_masks(self, weight: float) -> bool:
        """For the constructor of an encoder that can."""
        if not weight >= 0:
            raise InputError(f"mask_weight is {weight}; choose zero or more")
        self.mask_weight = weight
        return weight > 0

    def forward(self, inputs: Inputs) -> Tokens:
        raise NotImplementedError

    def features(self, images: Tensor) -> Tensor:
        """The work on each image alone, which a planner keeps until that frame is a past one.

        It gives [batch, frame, camera, channel, row, column]. Override it together with `tokens`.
        """
        return images

    def tokens(self, features: Tensor, inputs: Inputs) -> Tokens:
        """The rest of `forward`. Of all frames there are `features`, but not `inputs.images`."""
        return self(inputs._replace(images=features))

    def masks(self, tokens: Tokens) -> Tensor:
        """Logits [batch, mask, row, column], of the first two or all three of `MASKS`."""
        raise NotImplementedError

    def mask_loss(self, tokens: Tokens, masks: Tensor, emphasis: Tensor | float = 1.0) -> Tensor:
        """`masks` are as `render_masks` makes them. `emphasis` is [row, column]."""
        logits = self.masks(tokens)
        masks = masks[:, : logits.shape[1]]
        errors = binary_cross_entropy_with_logits(logits, masks.nan_to_num(), reduction="none")
        means = (errors * emphasis).where(~masks.isnan(), 0.0).mean((0, 2, 3))
        return self.mask_weight * (means[0] + _OBJECT_WEIGHT * means[1:].sum())


class Head(Part):
    """Works on normalised waypoints (x, y, cos yaw, sin yaw)."""

    waypoints: int
    noise_shape = (1, 0)  # plans, and random numbers for each
    clips_plans = False  # whether it can plan only within the ranges of the codec

    def samples(self, plans: int, numbers: int, temperature: float) -> None:
        """For the constructor of a head that leaves something to chance."""
        if not 0 <= temperature < math.inf:
            raise InputError(f"temperature is {temperature}; choose zero or more")
        if plans > 1 and not temperature:
            raise InputError(
                f"at temperature 0 all {plans} plans would be the same; set plans to 1, or a "
                "temperature such as 1"
            )
        self.noise_shape, self.temperature = (plans, numbers), temperature

    def loss(self, tokens: Tokens, target: Tensor, valid: Tensor) -> dict[str, Tensor]:
        """Scalars to log, of which "loss" is minimised.

        `target` is [batch, waypoint, 4], and zero where `valid` [batch, waypoint] is false.
        """
        raise NotImplementedError

    def plan(self, tokens: Tokens, noise: Tensor) -> Tensor:
        """[batch, plan, waypoint, 4], from standard normal `noise` [batch, *noise_shape].

        That is the only source of chance.
        """
        raise NotImplementedError


def masked_mean(errors: Tensor, valid: Tensor) -> Tensor:
    """The mean of [batch, waypoint, 4] over the valid waypoints alone."""
    return errors.mean(-1).where(valid, 0.0).sum() / valid.sum().clamp(min=1)
