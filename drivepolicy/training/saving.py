"""Keeps `last.ckpt` and `policy.safetensors` whole and recent."""

import time
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Callback
from pytorch_lightning.utilities import rank_zero_info

from drivepolicy.base.errors import InputError
from drivepolicy.base.files import atomic_path
from drivepolicy.models.file import save_policy
from drivepolicy.training.module import PolicyModule

CHECKPOINT = "last.ckpt"
POLICY = "policy.safetensors"
_INTERVAL = 60.0  # s


class SaveRun(Callback):
    """Saves every minute, at the end and on Ctrl-C, unless training has diverged."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.last_saved = time.monotonic()
        if trainer.is_global_zero:  # what a killed run was writing
            for partial in Path(trainer.default_root_dir).glob(".partial-*"):
                partial.unlink()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any
    ) -> None:
        if not trainer.strategy.reduce_boolean_decision(bool(outputs["loss"].isfinite())):
            raise _diverged(trainer)
        # Every process has to take part in saving, so one clock decides for all.
        if trainer.strategy.broadcast(time.monotonic() - self.last_saved > _INTERVAL):
            self._save(trainer, pl_module)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._save(trainer, pl_module)

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        # With several processes, the others may already be gone.
        if (
            isinstance(exception, KeyboardInterrupt)
            and trainer.global_step
            and trainer.world_size == 1
        ):
            self._save(trainer, pl_module)
            rank_zero_info(f"resume with --ckpt_path {Path(trainer.default_root_dir, CHECKPOINT)}")

    def _save(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, PolicyModule)
        if not all(torch.isfinite(value).all() for value in module.state_dict().values()):
            raise _diverged(trainer)
        run = Path(trainer.default_root_dir)
        if trainer.is_global_zero:
            with atomic_path(run / CHECKPOINT) as partial:
                trainer.save_checkpoint(partial, weights_only=False)
            save_policy(module.deployed, run / POLICY)
        else:
            trainer.save_checkpoint(run / CHECKPOINT, weights_only=False)  # writes nothing
        self.last_saved = time.monotonic()


def _diverged(trainer: Trainer) -> InputError:
    return InputError(
        f"training diverged by step {trainer.global_step}, and its weights were not saved; lower "
        "--model.learning_rate"
    )
