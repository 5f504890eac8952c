"""All the arithmetic of one plan, from pixels to the chosen waypoints: what `export` writes."""

import torch
from torch import Tensor, nn

from drivepolicy.base.errors import InputError
from drivepolicy.models.modes import choose, remaining_path
from drivepolicy.models.part import Encoder, Inputs
from drivepolicy.models.policy import Policy


class PlanningStep(nn.Module):
    """It keeps no state: the caller feeds `features` and `waypoints` back in with later plans.

    docs/deployment.md gives the shapes. Each has a batch axis first.
    """

    black: Tensor

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy
        self.eval()
        needs, device = policy.needs, policy.codec.middle.device
        if needs.cameras is None:
            raise InputError("a policy plans for named cameras; give them in its `Needs`")
        # A subclass with a `forward` of its own does more than the two halves that it inherits.
        author = next(kind for kind in type(policy.encoder).__mro__ if "forward" in vars(kind))
        self.halves = type(policy.encoder) if "tokens" in vars(author) else Encoder
        shape = (
            (1, 3, *needs.image_size) if needs.cameras else (0,) * 4
        )  # one camera stands for all
        with torch.no_grad():  # training shows black frames where the past has none
            images = torch.zeros(1, 1, *shape, dtype=torch.uint8, device=device)
            self.register_buffer(
                "black", self.halves.features(policy.encoder, images), persistent=False
            )

    def features(self, images: Tensor) -> Tensor:
        return self.halves.features(self.policy.encoder, images[:, None])[:, 0].to(self.black.dtype)

    def forward(
        self,
        images: Tensor,
        projections: Tensor,
        speed: Tensor,
        speed_limit: Tensor,
        command: Tensor,
        motion: Tensor,
        past_frames: Tensor,
        past_features: Tensor,
        past_poses: Tensor,
        noise: Tensor,
        last_waypoints: Tensor,
        elapsed: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        policy, present = self.policy, self.features(images)
        features = present[:, None]
        if count := past_poses.shape[1]:
            known = torch.arange(count, device=images.device) < past_frames[:, None]
            past = past_features.where(known[..., None, None, None, None], self.black)
            features = torch.cat([features, past], dim=1)
            with torch.autocast(images.device.type, enabled=False):
                moved = projections[:, 1:] @ _then_from_now(past_poses)[:, :, None]
            projections = torch.cat([projections[:, :1], moved * known[..., None, None, None]], 1)
        inputs = Inputs(images[:, None], projections, speed, speed_limit, command, motion)
        plans = policy.plan(self.halves.tokens(policy.encoder, features, inputs), noise)
        if plans.shape[1] == 1:
            return plans[:, 0], plans, present
        with torch.autocast(images.device.type, enabled=False):
            holds = (last_waypoints.abs().sum((1, 2)) > 0) & (elapsed < policy.times[-1] + 1e-4)
            chosen = choose(plans, remaining_path(last_waypoints, policy.spacing, elapsed), holds)
        return chosen, plans, present


def _then_from_now(poses: Tensor) -> Tensor:
    """[..., 4, 4], from earlier poses [..., 3] in the ego frame of now."""
    x, y, yaw = poses.unbind(-1)
    cos, sin, zero, one = yaw.cos(), yaw.sin(), torch.zeros_like(x), torch.ones_like(x)
    rows = (
        (cos, sin, zero, -cos * x - sin * y),
        (-sin, cos, zero, sin * x - cos * y),
        (zero, zero, one, zero),
        (zero, zero, zero, one),
    )
    return torch.stack([entry for row in rows for entry in row], dim=-1).unflatten(-1, (4, 4))
