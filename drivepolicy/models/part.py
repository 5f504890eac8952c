"""What encoders and heads have in common, and the two contracts between them."""

import inspect
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from einops import reduce
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from drivepolicy.base.errors import InputError
from drivepolicy.geometry.cameras import Size
from drivepolicy.geometry.grid import Grid
from drivepolicy.world.packing import EXTRA_PREFIX

_OBJECT_WEIGHT = 10.0  # objects and the route cover far less ground than the road does


class Inputs(NamedTuple):
    """A batch of observations, as an encoder gets it.

    Attributes:
        images: RGB uint8 [batch, frame, camera, 3, height, width], from the present frame back.
        projections: [batch, frame, camera, 3, 4]. Each takes a point (x, y, z, 1) in the ego frame
            of now to (column, row, 1) times its depth. It is zero for a missing image.
        speed: [batch], in m/s.
        speed_limit: [batch], in m/s.
        command: int64 [batch]: 0 for left, 1 for straight and 2 for right.
        motion: [batch, 2]: acceleration in m/s² and yaw rate in rad/s.
        extras: For each extra input by name, [batch, *shape].
    """

    images: Tensor
    projections: Tensor
    speed: Tensor
    speed_limit: Tensor
    command: Tensor
    motion: Tensor
    extras: dict[str, Tensor] = {}  # noqa: RUF012  (never changed)

    @staticmethod
    def from_packed(tensors: Mapping[str, Tensor]) -> "Inputs":
        """From tensors with the names that `world.packing.pack` gives."""
        extras = {
            name[len(EXTRA_PREFIX) :]: value
            for name, value in tensors.items()
            if name.startswith(EXTRA_PREFIX)
        }
        return Inputs(**{name: tensors[name] for name in Inputs._fields[:-1]}, extras=extras)


class Tokens(NamedTuple):
    """What an encoder gives a head.

    Attributes:
        state: [batch, token, width]: speed, command and the like. There may be none.
        scene: [batch, token, width]: what the cameras see.
    """

    state: Tensor
    scene: Tensor


class Part(nn.Module):
    """An encoder or a head.

    Attributes:
        width: The width of its tokens. The constructor must set it.
        arguments: Those of its constructor, by name. They are recorded when it is created, and a
            policy file stores them as JSON to build it again.
    """

    width: int
    arguments: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        part = super().__new__(cls)
        call = inspect.signature(cls.__init__).bind_partial(part, *args, **kwargs)
        call.apply_defaults()  # a later release may change them
        _, *parameters = call.signature.parameters.values()
        named = [x.name for x in parameters if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)]
        vars(part)["arguments"] = {
            x: call.arguments[x] for x in named if x in call.arguments
        } | kwargs
        return part

    def check_counts(self, *names: str) -> None:
        """Refuses constructor arguments of these names that are below one."""
        for name in names:
            if (count := self.arguments.get(name, 1)) < 1:
                raise InputError(f"{type(self).__name__}: {name} is {count}; choose 1 or more")


class Encoder(Part):
    """Turns a batch of observations into tokens. Override `forward`, or `features` and `tokens`.

    Attributes:
        frames: How many frames it takes, the present one included.
        uses_cameras: If false, it gets no images.
        uses_ego_state: If false, it gets neither speed nor command.
        uses_calibration: If false, its planner refuses any rig but that of its training.
        mask_grid: If set, training also calls `mask_loss`, with BEV masks on this grid.
        class_size: If set, it segments its images, and takes class images of this size as well.
    """

    frames = 1
    uses_cameras = True
    uses_ego_state = True
    uses_calibration = True
    mask_grid: Grid | None = None
    class_size: Size | None = None
    mask_weight = 1.0
    padded_cameras = False  # whether training pads smaller rigs with cameras that see no point

    def forward(self, inputs: Inputs) -> Tokens:
        """Returns the tokens. An encoder that overrides this encodes past frames at every plan."""
        if not self.padded_cameras:
            return self.tokens(self.features(inputs.images), inputs)
        # Padding would waste the backbone's time, and darken its batch statistics.
        present = inputs.projections[:, :1].flatten(3).any(3).expand(inputs.images.shape[:3])
        found = self.features(inputs.images[present][None, None])[0, 0]
        features = found.new_zeros(*present.shape, *found.shape[1:])
        features[present] = found
        return self.tokens(features, inputs)

    def features(self, images: Tensor) -> Tensor:
        """Does the work on each image alone, which a planner keeps for when it is a past frame.

        It takes `Inputs.images`, and returns [batch, frame, camera, channel, row, column].
        """
        return images

    def tokens(self, features: Tensor, inputs: Inputs) -> Tokens:
        """Does the rest. It gets `features` of all frames, but maybe only the present images."""
        raise NotImplementedError

    def masks(self, tokens: Tokens) -> Tensor:
        """Returns logits [batch, mask, row, column] of the first few of `render.masks.MASKS`."""
        raise NotImplementedError

    def learns_masks(self, weight: float) -> bool:
        self.mask_weight = weight
        if not weight >= 0:
            raise InputError(f"mask_weight is {weight}; choose zero or more")
        return weight > 0

    def mask_loss(self, tokens: Tokens, masks: Tensor, emphasis: Tensor | float = 1.0) -> Tensor:
        """Returns the cross-entropy against `masks`, weighted by `emphasis` [row, column]."""
        logits = self.masks(tokens)
        masks = masks[:, : logits.shape[1]]
        errors = binary_cross_entropy_with_logits(logits, masks.nan_to_num(), reduction="none")
        errors = (errors * emphasis).where(~masks.isnan(), 0.0)  # a mask that is unknown is NaN
        means = reduce(errors, "batch mask row column -> mask", "mean")
        return self.mask_weight * (means[0] + _OBJECT_WEIGHT * means[1:].sum())


class Head(Part):
    """Turns tokens into plans of (x, y, cos yaw, sin yaw), each normalised to about [-1, 1].

    Attributes:
        waypoints: The length of a plan. The constructor must set it.
        noise_shape: How many plans it samples, and how many random numbers each takes.
        clips_plans: Whether it can plan only within the ranges of the codec.
    """

    waypoints: int
    noise_shape = (1, 0)
    clips_plans = False

    def samples(self, plans: int, numbers: int, temperature: float) -> None:
        """Sets `noise_shape` and `temperature`. A head that samples calls it in its constructor."""
        if not 0 <= temperature < math.inf:
            raise InputError(f"temperature is {temperature}; choose zero or more")
        if plans > 1 and not temperature:
            raise InputError(
                f"at temperature 0 all {plans} plans would be the same; set plans to 1, or a "
                "temperature such as 1"
            )
        self.noise_shape, self.temperature = (plans, numbers), temperature

    def loss(self, tokens: Tokens, target: Tensor, valid: Tensor) -> dict[str, Tensor]:
        """Returns scalars to log, of which "loss" is minimised.

        `target` is [batch, waypoint, 4], and is zero where `valid` [batch, waypoint] is false.
        """
        raise NotImplementedError

    def plan(self, tokens: Tokens, noise: Tensor) -> Tensor:
        """Returns [batch, plan, waypoint, 4].

        `noise` [batch, *noise_shape] is standard normal, and must be its only randomness.
        """
        raise NotImplementedError

    def probabilities(self, tokens: Tokens) -> Tensor | None:
        """Returns [batch, plan] for a head whose plans are weighted modes, and None for samples.

        The planner follows the plan that has the most probability on it and near it.
        """
        return None


def masked_mean(errors: Tensor, valid: Tensor) -> Tensor:
    """Returns the mean of `errors` [batch, waypoint, 4] over the `valid` waypoints alone."""
    return errors.mean(-1).where(valid, 0.0).sum() / valid.sum().clamp(min=1)
