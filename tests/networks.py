"""Networks small enough to build in every test, and what their runs log."""

import csv
from dataclasses import replace
from functools import partial

import torch

from drivepolicy.control.execution import Execution
from drivepolicy.geometry.cameras import surround_rig
from drivepolicy.models.act import ActHead
from drivepolicy.models.bev import BevEncoder
from drivepolicy.models.cameras import CameraEncoder
from drivepolicy.models.diffusion import DiffusionHead
from drivepolicy.models.flow import FlowHead
from drivepolicy.models.ipm import IpmEncoder
from drivepolicy.models.part import Inputs
from drivepolicy.models.policy import Policy
from drivepolicy.models.regression import RegressionHead
from drivepolicy.models.state import StateEncoder
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.sim.loop import Simulation
from drivepolicy.sim.suite import Generated
from drivepolicy.world.camera_choice import fit_rig
from drivepolicy.world.planner import Needs

ENCODERS = {"bev": partial(BevEncoder, channels=4, cell=4.0), "cameras": CameraEncoder}
HEADS = {
    "act": ActHead,
    "diffusion": partial(DiffusionHead, plans=1),
    "unet": partial(DiffusionHead, denoiser="unet", plans=1),
    "flow": partial(FlowHead, plans=1),
    "regression": RegressionHead,
}
SAMPLING = {
    "act": {"temperature": 1.0, "plans": 3},
    "diffusion": {"plans": 3},
    "unet": {"plans": 3, "sampler": "ddpm"},
    "flow": {"plans": 3},
    "regression": {},
}
ALL_ENCODERS = (*ENCODERS, "pixels", "state")
NEEDS = Needs(surround_rig().names, (32, 64))


def small_encoder(name="bev", **settings):
    if name == "pixels":
        return IpmEncoder(16, (8,), cells=(16, 16), **settings)
    if name == "state":
        return StateEncoder(16, motion=True)
    return ENCODERS[name](**{"backbone": "plainnet", "stride": 8, "width": 16, **settings})


def small_head(name, **settings):
    return HEADS[name](**{"width": 16, "heads": 2, "feed_forward": 16, **settings})


def small_policy(head, encoder="bev", head_settings=(), **settings):
    torch.manual_seed(0)
    encoder, head = small_encoder(encoder, **settings), small_head(head, **dict(head_settings))
    cameras = NEEDS.cameras if encoder.uses_cameras else ()
    return Policy(encoder, head, replace(NEEDS, cameras=cameras, frames=encoder.frames), 0.5).eval()


def observations(needs, count, period=0.5):
    """From the start of one of the expert's drives."""
    simulation = Simulation(Generated("curves", 1, "dev").scenario(), Execution(period=period))
    expert, seen = Expert(), []
    for _ in range(count):
        seen.append(simulation.observe(needs, "rendered"))
        simulation.follow(expert.plan_from_state(simulation.state))
    return seen


def inputs(batch, frames=1):
    generator = torch.Generator().manual_seed(1)
    projections = torch.tensor(fit_rig(NEEDS, surround_rig()).projections()).float()
    return Inputs(
        torch.randint(256, (batch, frames, 6, 3, 32, 64), generator=generator, dtype=torch.uint8),
        projections.expand(batch, frames, -1, -1, -1),
        10 * torch.rand(batch, generator=generator),
        torch.full((batch,), 13.9),
        torch.arange(batch) % 3,
        torch.zeros(batch, 2),
    )


def noise_for(head, batch):
    return torch.randn(batch, *head.noise_shape, generator=torch.Generator().manual_seed(2))


def logged(run, column):
    with max(run.glob("logs/*/metrics.csv")).open() as file:
        return [float(row[column]) for row in csv.DictReader(file) if row[column]]
