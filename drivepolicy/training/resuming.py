"""Finds a resumed run's place under settings that may have changed the length of an epoch."""

import math
from typing import Any

from pytorch_lightning import Trainer

from drivepolicy.base.errors import InputError
from drivepolicy.training.data import DrivingData
from drivepolicy.training.schedule import Schedule


def schedule_for(trainer: Trainer, checkpoint: dict[str, Any] | None) -> Schedule:
    # This comes first, since Lightning's estimate starts the loader.
    data, place, steps_per_epoch = getattr(trainer, "datamodule", None), 0, 0
    if checkpoint is not None and isinstance(data, DrivingData):
        place, steps_per_epoch = _recount(trainer, data, checkpoint)
    if not 0 < (steps := trainer.estimated_stepping_batches) < math.inf:
        raise InputError(
            "the learning rate's schedule needs the length of the run; set `trainer.max_steps` or "
            "`trainer.max_epochs`"
        )
    if checkpoint is None:
        return Schedule(int(steps))
    step = checkpoint["global_step"]
    schedule = Schedule(trainer.max_steps if steps_per_epoch else int(steps))
    if steps_per_epoch and (epochs := trainer.max_epochs or -1) > 0:
        by_epochs = Schedule(epochs * steps_per_epoch, place - step)
        if trainer.max_steps < 0 or by_epochs.steps - place < trainer.max_steps - step:
            schedule = by_epochs
    group, saved = checkpoint["optimizer_states"][0]["param_groups"][0], checkpoint.get("schedule")
    return schedule.continuing(saved and Schedule(**saved), step, group["lr"] / group["initial_lr"])


def _recount(trainer: Trainer, data: DrivingData, checkpoint: dict[str, Any]) -> tuple[int, int]:
    """The steps that it would have taken to get here, and those of an epoch.

    The data module knows the samples that training has had. Lightning goes by its own counts of
    batches and epochs, so these are set to match in `checkpoint`.
    """
    limit = trainer.limit_train_batches
    whole = max(data.epoch_length // data.batch_size, 1)
    batches = min(limit, whole) if isinstance(limit, int) else int(limit * whole)
    done = whole - max(data.epoch_length - data.taken, 0) // data.batch_size
    if done >= batches:
        data.epoch, data.taken, done = data.epoch + 1, 0, 0

    loop, begun = checkpoint["loops"]["fit_loop"], data.epoch + (done > 0)
    epochs = {"ready": begun, "started": begun, "processed": data.epoch, "completed": data.epoch}
    loop["epoch_progress"] = {"total": epochs, "current": epochs}
    ever = loop["epoch_loop.batch_progress"]["total"]["ready"]
    loop["epoch_loop.batch_progress"] = {
        "total": dict.fromkeys(epochs, ever),
        "current": dict.fromkeys(epochs, done),
        "is_last_batch": False,
    }
    per_step = trainer.accumulate_grad_batches
    steps_per_epoch = math.ceil(batches / per_step)
    return data.epoch * steps_per_epoch + done // per_step, steps_per_epoch
