"""The one Lightning module, for any encoder and head."""

import json
import math
from typing import Any

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor

from drivepolicy.base.errors import InputError
from drivepolicy.models.file import SETTINGS_KEY, describe
from drivepolicy.models.part import Encoder, Head
from drivepolicy.models.policy import Policy
from drivepolicy.training.muon import Muon, hidden_weights
from drivepolicy.training.samples import Batch
from drivepolicy.world.planner import Needs, TrainedOn

_WARM_UP = 0.05  # share of the run


class PolicyModule(LightningModule):
    """Trains with AdamW on a cosine schedule, and validates on plans made as in deployment.

    Args:
        encoder: Turns an observation into tokens.
        head: Turns tokens into a plan.
        cameras: Names of the cameras to use. By default, all that the dataset has.
        image_size: Height and width. Images are scaled to cover it, then cropped.
        spacing: Seconds between waypoints.
        learning_rate: At its peak.
        weight_decay: On matrices and kernels only.
        muon: Train hidden weights with Muon, which learns more from a short run.
    """

    def __init__(
        self,
        encoder: Encoder,
        head: Head,
        cameras: tuple[str, ...] | None = None,
        image_size: tuple[int, int] = (128, 352),
        spacing: float = 0.5,
        learning_rate: float = 3e-4,
        weight_decay: float = 0.01,
        muon: bool = False,
    ) -> None:
        super().__init__()
        if not learning_rate > 0 or weight_decay < 0:
            raise InputError("--model.learning_rate must be positive, and weight_decay 0 or more")
        self.policy = Policy(encoder, head, Needs(cameras, image_size), spacing)
        self.learning_rate, self.weight_decay, self.muon = learning_rate, weight_decay, muon

    def training_step(self, batch: Batch) -> Tensor:
        losses = self.policy.loss(batch.inputs, batch.poses, batch.valid)
        for name, value in losses.items():
            self.log(f"train/{name}", value, prog_bar=name == "loss")
        return losses["loss"]

    def validation_step(self, batch: Batch) -> None:
        plans = self.policy(batch.inputs, batch.noise)
        errors = (plans - batch.poses)[..., :2].norm(dim=-1)[batch.valid]
        self.log("val/l2", errors.mean(), batch_size=len(errors), prog_bar=True, sync_dist=True)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        hidden = hidden_weights(self) if self.muon else []
        taken = set(map(id, hidden))
        rest = [p for p in self.parameters() if id(p) not in taken]
        groups: list[dict[str, Any]] = [
            {"params": [p for p in rest if p.ndim > 1]},
            {"params": [p for p in rest if p.ndim <= 1], "weight_decay": 0.0, "spared": True},
            {"params": hidden, "orthogonal": True},
        ]
        optimizer = Muon(
            groups, self.learning_rate, (0.9, 0.99), weight_decay=self.weight_decay, foreach=True
        )
        steps = self.trainer.estimated_stepping_batches
        if not 0 < steps < math.inf:
            raise InputError(
                "the learning rate's schedule needs the length of the run; set "
                "--trainer.max_steps or --trainer.max_epochs"
            )

        def share_of_peak(step: int) -> float:
            warm = (step + 1) / (_WARM_UP * steps + 1)
            return min(warm, 1.0) * (1 + math.cos(math.pi * min(step / steps, 1.0))) / 2

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, share_of_peak)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[SETTINGS_KEY], checkpoint["muon"] = describe(self.policy), self.muon

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if checkpoint["muon"] != self.muon:
            raise InputError(f"this run can resume only with --model.muon {checkpoint['muon']}")
        # The checkpoint's own rates would otherwise win over those that the user has just set.
        groups = checkpoint["optimizer_states"][0]["param_groups"]
        checkpoint["lr_schedulers"][0]["base_lrs"] = [self.learning_rate] * len(groups)
        for group in groups:
            group["lr"] *= self.learning_rate / group["initial_lr"]
            group["initial_lr"] = self.learning_rate
            if not group.get("spared"):
                group["weight_decay"] = self.weight_decay
        # A run that resumes on other data has still seen the data from before.
        if (now := self.policy.trained_on) is not None:
            before = json.loads(checkpoint[SETTINGS_KEY])["trained_on"]
            scenes = tuple(sorted({*before["scenes"], *now.scenes}))
            top_speed = max(before["top_speed"], now.top_speed)
            self.policy.trained_on = TrainedOn(now.images, scenes, top_speed)
