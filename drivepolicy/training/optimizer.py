"""Which weights learn how fast, and when."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR

from drivepolicy.base.errors import InputError
from drivepolicy.models.backbone import Backbone
from drivepolicy.training.muon import Muon, hidden_weights
from drivepolicy.training.schedule import Schedule


@dataclass(frozen=True)
class Recipe:
    learning_rate: float
    backbone_learning_rate: float | None
    weight_decay: float
    muon: bool

    def __post_init__(self) -> None:
        rates = self.learning_rate, self.backbone_learning_rate
        if not all(rate is None or rate > 0 for rate in rates) or self.weight_decay < 0:
            raise InputError(
                "`model.learning_rate` and backbone_learning_rate must be positive, and "
                "weight_decay 0 or more; to keep a backbone as it is, set `model.encoder.frozen`"
            )

    def groups(self, network: nn.Module) -> list[dict[str, Any]]:
        hidden = set(hidden_weights(network) if self.muon else [])
        weights = [weight for weight in network.parameters() if weight.requires_grad]
        parts = [(weights, self.learning_rate)]
        if self.backbone_learning_rate is not None:
            backbones = (part for part in network.modules() if isinstance(part, Backbone))
            own = {weight for backbone in backbones for weight in backbone.parameters()}
            parts = [
                ([weight for weight in weights if weight not in own], self.learning_rate),
                ([weight for weight in weights if weight in own], self.backbone_learning_rate),
            ]
        groups = []
        for part, rate in parts:
            decayed = {"lr": rate, "weight_decay": self.weight_decay}
            groups += [
                {"params": [w for w in part if w.ndim > 1 and w not in hidden], **decayed},
                {"params": [w for w in part if w.ndim <= 1], "lr": rate, "weight_decay": 0.0},
                {"params": [w for w in part if w in hidden], "orthogonal": True, **decayed},
            ]
        return groups

    def build(
        self, network: nn.Module, schedule: Schedule, precision: torch.dtype = torch.float32
    ) -> tuple[Muon, LambdaLR]:
        optimizer = Muon(self.groups(network), betas=(0.9, 0.99), foreach=True)
        optimizer.precision = precision
        # As a function, since `LambdaLR` would restore an object's fields from the checkpoint.
        return optimizer, LambdaLR(optimizer, lambda step: schedule(step))

    def impose(self, network: nn.Module, checkpoint: dict[str, Any]) -> None:
        """The checkpoint's own rates would otherwise win over those that the user has just set."""
        saved, wanted = checkpoint["optimizer_states"][0]["param_groups"], self.groups(network)
        if checkpoint["muon"] != self.muon:
            raise InputError(f"this run can resume only with `model.muon={checkpoint['muon']}`")
        if len(saved) != len(wanted):
            with_or_without = "with" if len(saved) > len(wanted) else "without"
            raise InputError(
                f"this run can resume only {with_or_without} `model.backbone_learning_rate`"
            )
        if [len(group["params"]) for group in saved] != [len(group["params"]) for group in wanted]:
            raise InputError(
                "this run trained other weights than these settings would; begin a new one from "
                "it, with `model.start_from`"
            )
        checkpoint["lr_schedulers"][0]["base_lrs"] = [group["lr"] for group in wanted]
        for group, new in zip(saved, wanted, strict=True):
            group["lr"] *= new["lr"] / group["initial_lr"]
            group.update(initial_lr=new["lr"], weight_decay=new["weight_decay"])
