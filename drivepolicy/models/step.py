"""All the arithmetic of one plan, from pixels to the chosen waypoints: what `export` writes."""

import torch
from torch import Tensor, nn

from drivepolicy.base.errors import InputError
from drivepolicy.models.part import Encoder, Inputs
from drivepolicy.models.policy import Policy


class PlanningStep(nn.Module):
    """It keeps no state: the caller passes `features` and `waypoints` back in with later plans.

    docs/deployment.md gives its inputs and outputs. Each has a batch axis first. Under PyTorch, it
    also takes the present frame's `features`, which then spare it the backbone.
    """

    black: Tensor

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy
        self.eval()
        needs, device = policy.needs, policy.codec.middle.device
        if needs.cameras is None:
            raise InputError("a policy plans for named cameras; give them in its `Needs`")
        # An encoder with a `forward` of its own is run whole, on the images of all frames.
        self.keeps_features = type(policy.encoder).forward is Encoder.forward
        shape = (1, 3, *needs.image_size) if needs.cameras else (0,) * 4  # one camera for all
        with torch.no_grad():  # training shows black frames where the past has none
            images = torch.zeros(1, 1, *shape, dtype=torch.uint8, device=device)
            black = policy.encoder.features(images) if self.keeps_features else images
        self.register_buffer("black", black, persistent=False)

    def features(self, images: Tensor) -> Tensor:
        if not self.keeps_features:
            return images
        return self.policy.encoder.features(images[:, None])[:, 0].to(self.black.dtype)

    def forward(self, given: dict[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the chosen waypoints, all plans, and the features of the present frame."""
        policy, device = self.policy, given["images"].device
        present = given["features"] if "features" in given else self.features(given["images"])
        features, projections = present[:, None], given["projections"]
        if count := given["past_poses"].shape[1]:
            known = torch.arange(count, device=device) < given["past_frames"][:, None]
            past = given["past_features"].where(known[..., None, None, None, None], self.black)
            features = torch.cat([features, past], dim=1)
            with torch.autocast(device.type, enabled=False):
                moved = projections[:, 1:] @ _then_from_now(given["past_poses"])[:, :, None]
            projections = torch.cat([projections[:, :1], moved * known[..., None, None, None]], 1)
        images = given["images"][:, None] if self.keeps_features else features
        inputs = Inputs.from_packed(given)._replace(images=images, projections=projections)
        tokens = policy.encode(inputs, features if self.keeps_features else None)
        plans = policy.plan(tokens, given["noise"], inputs.speed)
        if plans.shape[1] == 1:
            return plans[:, 0], plans, present
        chosen = policy.choose(tokens, plans, given["last_waypoints"], given["elapsed"])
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
