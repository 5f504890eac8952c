"""Keeps `last.ckpt` and `policy.safetensors` whole and recent."""

import signal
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
    """Saves every minute, at the end and when told to stop, unless training has diverged."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.last_saved, self.interrupted = time.monotonic(), False
        signal.signal(signal.SIGINT, self._stop_after_this_step)
        if trainer.is_global_zero:  # what a killed run was writing
            for partial in Path(trainer.default_root_dir).glob(".partial-*"):
                partial.unlink()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any
    ) -> None:
        # Every process has to take part in saving, so what holds for one decides for all.
        due = time.monotonic() - self.last_saved > _INTERVAL
        own = [not outputs["loss"].isfinite(), self.interrupted or trainer.received_sigterm, due]
        flags = torch.tensor(own, dtype=torch.float, device=pl_module.device)
        diverged, stopping, due = trainer.strategy.reduce(flags).tolist()
        if diverged:
            raise _diverged(trainer)
        if stopping or due:
            self._save(trainer, pl_module)
        if stopping:
            rank_zero_info(f"resume with --ckpt_path {Path(trainer.default_root_dir, CHECKPOINT)}")
            raise KeyboardInterrupt

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._save(trainer, pl_module)

    def _stop_after_this_step(self, *_: Any) -> None:
        """In the middle of one, the weights may be half changed. A second Ctrl-C does not wait."""
        if self.interrupted:
            raise KeyboardInterrupt
        self.interrupted = True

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
