"""Finds a resumed run's place under settings that may have changed the length of an epoch."""

import math
from typing import Any

from pytorch_lightning import Trainer

from drivepolicy.base.errors import InputError
from drivepolicy.training.schedule import Schedule


def schedule_for(trainer: Trainer, checkpoint: dict[str, Any] | None) -> Schedule:
    if not 0 < (steps := trainer.estimated_stepping_batches) < math.inf:
        raise InputError(
            "the learning rate's schedule needs the length of the run; set --trainer.max_steps or "
            "--trainer.max_epochs"
        )
    if checkpoint is None:
        return Schedule(int(steps))
    step, schedule = checkpoint["global_step"], Schedule(trainer.max_steps)
    place, steps_per_epoch = _recount(trainer, checkpoint)
    if (epochs := trainer.max_epochs or -1) > 0:
        by_epochs = Schedule(epochs * steps_per_epoch, place - step)
        if trainer.max_steps < 0 or by_epochs.steps - place < trainer.max_steps - step:
            schedule = by_epochs
    group, saved = checkpoint["optimizer_states"][0]["param_groups"][0], checkpoint.get("schedule")
    return schedule.continuing(saved and Schedule(**saved), step, group["lr"] / group["initial_lr"])


def _recount(trainer: Trainer, checkpoint: dict[str, Any]) -> tuple[int, int]:
    """The steps that it would have taken to get here, and those of an epoch.

    Lightning ends an epoch by its count of batches, which this brings up to date in `checkpoint`.
    """
    data, loop = trainer.datamodule, checkpoint["loops"]["fit_loop"]  # type: ignore[attr-defined]
    trainer.fit_loop.setup_data()
    batches, per_step = int(trainer.num_training_batches), trainer.accumulate_grad_batches
    whole = max(data.epoch_length // data.batch_size, 1)
    done = min(whole - max(data.epoch_length - data.taken, 0) // data.batch_size, batches)
    progress = loop["epoch_loop.batch_progress"]
    if change := done - progress["current"]["ready"]:
        progress["current"] = {key: count + change for key, count in progress["current"].items()}
        progress["is_last_batch"] = done == batches
    steps_per_epoch = math.ceil(batches / per_step)
    return data.epoch * steps_per_epoch + math.ceil(done / per_step), steps_per_epoch
