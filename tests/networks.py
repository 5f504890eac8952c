"""Networks small enough to build in every test."""

import torch

from drivepolicy.geometry.cameras import surround_rig
from drivepolicy.models.act import ActHead
from drivepolicy.models.bev import BevEncoder
from drivepolicy.models.diffusion import DiffusionHead
from drivepolicy.models.part import Inputs
from drivepolicy.models.policy import Policy
from drivepolicy.world.planner import Needs

HEADS = {"act": ActHead, "diffusion": DiffusionHead}
NEEDS = Needs(surround_rig().names, (32, 64))


def small_policy(head, **encoder):
    torch.manual_seed(0)
    bev = BevEncoder("plainnet", stride=8, width=16, channels=4, cell=4.0, **encoder)
    return Policy(bev, HEADS[head](width=16, heads=2, feed_forward=16), NEEDS, 0.5).eval()


def inputs(batch):
    generator = torch.Generator().manual_seed(1)
    projections = torch.tensor(NEEDS.rig(surround_rig()).projections()).float()
    return Inputs(
        torch.randint(256, (batch, 6, 3, 32, 64), generator=generator, dtype=torch.uint8),
        projections.expand(batch, -1, -1, -1),
        10 * torch.rand(batch, generator=generator),
        torch.full((batch,), 13.9),
        torch.arange(batch) % 3,
    )
