"""The one Lightning module, for any encoder and head."""

import copy
import json
from collections.abc import Collection
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.trainer.states import TrainerFn
from pytorch_lightning.utilities import rank_zero_info
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from drivepolicy.base.errors import InputError
from drivepolicy.base.seeds import derive_seed, draw_noise
from drivepolicy.models.codec import Codec
from drivepolicy.models.file import SETTINGS_KEY, describe, load_policy, save_policy
from drivepolicy.models.part import Encoder, Head
from drivepolicy.models.photo import PhotoEncoder
from drivepolicy.models.policy import Policy
from drivepolicy.models.segmenter import Segmenter
from drivepolicy.planners.on_torch import TorchPlanner
from drivepolicy.training.data import DrivingData
from drivepolicy.training.optimizer import Recipe
from drivepolicy.training.resuming import schedule_for
from drivepolicy.training.samples import Batch, SampleFormat
from drivepolicy.training.schedule import Schedule
from drivepolicy.training.warm_start import remember, take_ranges, warm_start
from drivepolicy.world.planner import Needs
from drivepolicy.world.trained_on import TrainedOn

_EMA_POWER, _MAX_EMA_DECAY = 0.75, 0.9999  # Diffusion Policy's
_TRAINING_SETTINGS = {
    "learning_rate",
    "backbone_learning_rate",
    "weight_decay",
    "muon",
    "ema",
    "compile",
}


class PolicyModule(LightningModule):
    """A Lightning module that trains an encoder and a head, and validates on their plans.

    Args:
        encoder: Turns an observation into tokens.
        head: Turns tokens into a plan.
        codec: The class that normalises plans.
        cameras: Names of the cameras to use. By default, all that the dataset has.
        image_size: Height and width. Images are scaled to cover it, then cropped.
        frame_spacing: Seconds between the encoder's frames. A multiple of 0.5.
        spacing: Seconds between waypoints.
        leaky_command: Take the papers' command, made from the logged future, to compare with them.
        use_command: Without it, the policy is always told to go straight.
        learning_rate: At its peak.
        backbone_learning_rate: The same for the backbone, if it is to differ.
        weight_decay: On matrices and kernels only.
        muon: Train hidden weights with Muon, which learns more from a short run.
        ema: Validate and save a moving average of the weights.
        compile: Train through torch.compile, which needs a C++ compiler.
        start_from: A policy whose weights to begin with. Another class of head may start afresh.
        extras: Further inputs, each as one more token: route, or your own as module:attribute.
        scorer: Also learn to judge plans, and choose by that among those that the head samples.
    """

    average: Policy  # with `ema`, once it is prepared

    def __init__(
        self,
        encoder: Encoder,
        head: Head,
        codec: type[Codec] = Codec,
        cameras: tuple[str, ...] | None = None,
        image_size: tuple[int, int] = (128, 352),
        frame_spacing: float = 0.5,
        spacing: float = 0.5,
        leaky_command: bool = False,
        learning_rate: float = 3e-4,
        backbone_learning_rate: float | None = None,
        weight_decay: float = 0.01,
        muon: bool = False,
        ema: bool = False,
        compile: bool = False,
        start_from: str | None = None,
        use_command: bool = True,
        extras: tuple[str, ...] = (),
        scorer: bool = False,
    ) -> None:
        super().__init__()
        start_from = start_from and str(start_from)  # a checkpoint may hold only plain values
        self.save_hyperparameters(ignore=["encoder", "head", "codec"])
        needs = Needs(
            cameras if encoder.uses_cameras else (),
            image_size,
            encoder.frames,
            frame_spacing,
            extras=extras,
        )
        if not encoder.uses_ego_state:
            needs = replace(needs, ego_state=False, command="none")
        elif not use_command:
            needs = replace(needs, command="none")
        elif leaky_command:
            needs = replace(needs, command="leaky")
        if scorer and head.noise_shape[0] == 1:
            raise InputError("`model.scorer` chooses among plans; raise `model.head.plans`")
        self.policy = Policy(encoder, head, needs, spacing, codec, scorer)
        self.recipe = Recipe(learning_rate, backbone_learning_rate, weight_decay, muon)
        self.ema, self.compiles, self.start_from = ema, compile, start_from
        self.resumed: dict[str, Any] | None = None  # the checkpoint
        self.schedule: Schedule | None = None

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: str | Path,
        map_location: str | torch.device = "cpu",
        allowed_modules: Collection[str] = (),
        **changes: Any,
    ) -> Self:
        """Rebuilds a module with its encoder, head, weights and settings.

        Args:
            checkpoint_path: A .ckpt file, from `fit` or from a `Trainer` of your own.
            map_location: The device to put it on.
            allowed_modules: Those from which it may import classes of your own.
            **changes: Training settings to replace, such as `learning_rate`.
        """
        if (path := Path(checkpoint_path)).suffix != ".ckpt" or not path.is_file():
            raise InputError(f"{path} is no .ckpt file; to start from a policy, pass `start_from`")
        policy = load_policy(path, allowed_modules).train()
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        averaged = any(key.startswith("average.") for key in checkpoint["state_dict"])
        settings = checkpoint.get("hyper_parameters", {"muon": checkpoint["muon"], "ema": averaged})
        if fixed := sorted(changes.keys() - _TRAINING_SETTINGS):
            raise InputError(f"`{fixed[0]}` is part of the stored policy, and cannot be changed")
        settings = {**settings, "start_from": None, **changes}
        module = cls(policy.encoder, policy.head, type(policy.codec), **settings)
        module.policy = policy
        if module.ema:  # `load_policy` has given it the averaged weights
            module.average = copy.deepcopy(policy).requires_grad_(False)
        module.load_state_dict(checkpoint["state_dict"], strict=module.ema == averaged)
        return module.to(map_location)

    @property
    def deployed(self) -> Policy:
        return self.average if self.ema else self.policy

    def planner(self, device: str = "cpu") -> TorchPlanner:
        """Returns a copy of the policy as it is now, to evaluate, drive or export."""
        self._check_prepared()
        return TorchPlanner(copy.deepcopy(self.deployed), device)

    def save_policy(self, path: str | Path) -> None:
        """Writes the policy as it is now to a .safetensors file."""
        self._check_prepared()
        if Path(path).suffix != ".safetensors":
            raise InputError(f"{path} is to be a policy file; end its name in .safetensors")
        save_policy(self.deployed, Path(path))

    def prepare(self, data: DrivingData) -> None:
        """Has `data` load its samples, and takes the cameras and waypoint ranges from them.

        `Trainer.fit` does this when it is given `data`. Call it yourself to use `data.train_set`
        in a `DataLoader` of your own. A policy that is already trained keeps its ranges.
        """
        policy, encoder = self.policy, self.policy.encoder
        before, ranges = policy.trained_on, copy.deepcopy(policy.codec.state_dict())
        is_new = before is None and self.start_from is None
        if (
            is_new
            and encoder.arguments.get("frozen")
            and not encoder.arguments.get("pretrained", True)
        ):
            raise InputError("a frozen backbone would stay random; set `model.encoder.pretrained`")
        if data.varies_rigs and not encoder.uses_calibration:
            raise InputError(
                f"{type(encoder).__name__} holds for one rig alone; set `data.rerigged=0` and "
                "`data.dropped=0`"
            )
        summary = data.load_training(SampleFormat.of(policy))
        policy.needs, policy.trained_on = summary.needs, summary.trained_on
        counts = {len(layout) for layout in summary.trained_on.rigs}
        encoder.padded_cameras = len(counts) > 1 or data.varies_rigs
        policy.codec.fit(policy.for_codec(summary.poses, summary.speeds), summary.valid)
        data.load_validation(SampleFormat.of(policy))
        if before is not None:
            take_ranges(policy, ranges)
            remember(policy, before)
        elif self.start_from is not None:
            warm_start(policy, self.start_from)
        if isinstance(encoder, PhotoEncoder) and before is None:
            segmenter, samples = _segmenter_on_device(encoder, data), data.train_set.samples
            weights = data.images.adapted_weights(segmenter, samples, policy.needs)
            encoder.segmenter.load_state_dict(weights)
        self._segment_photos(data)
        if self.ema:
            average = copy.deepcopy(policy).requires_grad_(False)
            if before is not None:
                average.load_state_dict(
                    self.average.state_dict() | policy.codec.state_dict(prefix="codec.")
                )
            self.average = average

    def setup(self, stage: str) -> None:
        if isinstance(data := getattr(self.trainer, "datamodule", None), DrivingData):
            if stage == TrainerFn.FITTING or self.policy.trained_on is None:
                self.prepare(data)
            else:
                data.load_validation(SampleFormat.of(self.policy))
                self._segment_photos(data)
        self._check_prepared()
        self.seed = torch.initial_seed()
        if self.compiles:
            rank_zero_info("compiling; the first step may take minutes")
        self.losses_of = torch.compile(Policy.loss) if self.compiles else Policy.loss

    def _segment_photos(self, data: DrivingData) -> None:
        if isinstance(encoder := self.policy.encoder, PhotoEncoder):
            assert data.images.segmented is not None
            segmenter = _segmenter_on_device(encoder, data)
            data.images.segmented.add(data.loaded, self.policy.needs, segmenter)

    def _check_prepared(self) -> None:
        if self.policy.trained_on is None:
            raise InputError(
                "the policy has no waypoint ranges or cameras, which come from its data; give the "
                "trainer a DrivingData, or first call module.prepare(DrivingData(path))"
            )

    def training_step(self, batch: Batch, index: int) -> Tensor:
        # By the step, so that a resumed run draws the noise that it would have drawn.
        torch.manual_seed(derive_seed(self.seed, self.global_rank, self.current_epoch, index))
        targets = batch.poses, batch.valid, batch.masks, (batch.candidates, batch.verdicts)
        losses = self.losses_of(self.policy, batch.inputs, *targets)
        for name, value in losses.items():
            self.log(f"train/{name}", value, prog_bar=name == "loss")
        return losses["loss"]

    def on_train_batch_end(self, *_: Any) -> None:
        if self.global_step == self.trainer.max_steps:
            self.trainer.should_stop = True  # which has Lightning validate, whatever the interval

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        if self.ema:
            decay = min(1 - (self.global_step + 1) ** -_EMA_POWER, _MAX_EMA_DECAY)
            get_ema_multi_avg_fn(decay)(_reals(self.average), _reals(self.policy), None)

    def validation_step(self, batch: Batch) -> None:
        shape = self.policy.head.noise_shape  # the noise is that which `eval` draws for each sample
        noise = np.stack(
            [draw_noise(derive_seed(sample_id), shape) for sample_id in batch.sample_ids]
        )
        with torch.autocast(self.device.type, enabled=False):  # as `eval` plans
            tokens = self.deployed.encode(batch.inputs)
            plans = self.deployed.plan(
                tokens, torch.from_numpy(noise).to(self.device), batch.inputs.speed
            )
            plans = self.deployed.choose(tokens, plans)
        errors = (plans - batch.poses)[..., :2].norm(dim=-1)[batch.valid]
        self.log("val/l2", errors.mean(), batch_size=len(errors), prog_bar=True, sync_dist=True)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        self.schedule = schedule_for(self.trainer, self.resumed)
        self.resumed = None  # or it would stay in memory
        precision = torch.bfloat16 if self.trainer.precision == "bf16-mixed" else torch.float32
        optimizer, schedule = self.recipe.build(self.policy, self.schedule, precision)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[SETTINGS_KEY], checkpoint["muon"] = describe(self.policy), self.recipe.muon
        checkpoint["precision"] = self.trainer.precision
        checkpoint["schedule"] = self.schedule and asdict(self.schedule)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self.trainer.state.fn != TrainerFn.FITTING:
            return
        self.recipe.impose(self.policy, checkpoint)
        weights = checkpoint["state_dict"]
        if any(key.startswith("average.") for key in weights) != self.ema:
            raise InputError(f"this run can resume only with `model.ema={not self.ema}`")
        saved = json.loads(checkpoint[SETTINGS_KEY])
        remember(self.policy, TrainedOn.from_stored(saved["trained_on"], Needs(**saved["needs"])))
        self.deployed.trained_on = self.policy.trained_on
        codec = self.policy.codec
        take_ranges(self.policy, {x: weights[f"policy.codec.{x}"] for x in codec.state_dict()})
        if self.policy.head.clips_plans:
            for network in ("policy", "average")[: 1 + self.ema]:
                weights |= codec.state_dict(prefix=f"{network}.codec.")
        self.resumed = checkpoint


def _segmenter_on_device(encoder: PhotoEncoder, data: DrivingData) -> Segmenter:
    """A copy, since a module is not yet on its device while it is set up."""
    device = "cpu" if data.trainer is None else data.trainer.strategy.root_device
    return copy.deepcopy(encoder.segmenter).to(device)


def _reals(network: nn.Module) -> list[Tensor]:
    """Batch statistics too: averaged weights would not fit the latest ones."""
    return [x for x in chain(network.parameters(), network.buffers()) if x.is_floating_point()]
