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
from drivepolicy.training.module import PolicyModule

CHECKPOINT = "last.ckpt"
POLICY = "policy.safetensors"
_INTERVAL = 60.0  # s
_STOPS, _REQUEUE = (signal.SIGINT, signal.SIGTERM), getattr(signal, "SIGUSR1", 0)


class SaveRun(Callback):
    """Saves every minute, at the end and when told to stop, unless training has diverged."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.last_saved, self.received = time.monotonic(), set[int]()
        # Lightning's own handlers act at once: in the middle of a step, and of DDP's exchanges.
        for number in _STOPS:
            signal.signal(number, self._after_this_step)
        self.requeue = signal.getsignal(_REQUEUE) if _REQUEUE else None  # its handler under SLURM
        if _REQUEUE and callable(self.requeue):
            signal.signal(_REQUEUE, self._after_this_step)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, _: Any, index: int
    ) -> None:
        # Every process has to take part in saving, so what holds for one decides for all.
        stopping = bool(self.received & {*_STOPS}) or trainer.received_sigterm
        due = time.monotonic() - self.last_saved > _INTERVAL
        own = [not outputs["loss"].isfinite(), stopping, _REQUEUE in self.received, due]
        flags = torch.tensor(own, dtype=torch.float, device=pl_module.device)
        diverged, stopping, requeuing, due = trainer.strategy.reduce(flags).tolist()
        if diverged:
            raise _diverged(trainer)
        if (index + 1) % trainer.accumulate_grad_batches and not trainer.is_last_batch:
            return  # a checkpoint has no gradients
        if stopping or requeuing or due:
            self._save(trainer, pl_module)
        if requeuing and callable(self.requeue):
            self.received.discard(_REQUEUE)
            self.requeue(_REQUEUE, None)
        if stopping:
            rank_zero_info(
                f"saved; resume with ckpt_path {Path(trainer.default_root_dir, CHECKPOINT)}"
            )
            raise KeyboardInterrupt

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._save(trainer, pl_module)

    def _after_this_step(self, number: int, _: Any) -> None:
        """In the middle of one, the weights may be half changed. A second Ctrl-C does not wait."""
        if number == signal.SIGINT and number in self.received:
            raise KeyboardInterrupt
        self.received.add(number)

    def _save(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, PolicyModule)
        if not all(torch.isfinite(value).all() for value in module.state_dict().values()):
            raise _diverged(trainer)
        run = Path(trainer.default_root_dir)
        if trainer.is_global_zero:
            with atomic_path(run / CHECKPOINT) as partial:
                trainer.save_checkpoint(partial, weights_only=False)
            module.save_policy(run / POLICY)
        else:
            trainer.save_checkpoint(run / CHECKPOINT, weights_only=False)  # writes nothing
        self.last_saved = time.monotonic()


def _diverged(trainer: Trainer) -> InputError:
    return InputError(
        f"training diverged by step {trainer.global_step}, and its weights were not saved; lower "
        "`model.learning_rate`"
    )
