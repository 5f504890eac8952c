"""Validation by driving. A low open-loop error says little about whether a policy can."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Callback
from pytorch_lightning.utilities import rank_zero_info

from drivepolicy.base.choices import Suite
from drivepolicy.base.errors import InputError
from drivepolicy.base.progress import progress
from drivepolicy.control.execution import Execution
from drivepolicy.evaluation.closed_loop import score_episode
from drivepolicy.planners.on_torch import TorchPlanner
from drivepolicy.render.sources import known_look
from drivepolicy.sim.rollout import into_batches
from drivepolicy.sim.suite import Generated
from drivepolicy.sim.suite import suite as suite_cases
from drivepolicy.training.driving import check_can_drive, current_planner, drive_batch
from drivepolicy.training.module import PolicyModule
from drivepolicy.training.processes import from_all, own_share

BEST = "best.safetensors"


class ClosedLoop(Callback):
    """A callback that drives dev episodes, and keeps the best policy as best.safetensors.

    Args:
        episodes: To drive each time. Zero leaves this out.
        every: Training steps between drives. The last step is followed by one too.
        scenario: One family. By default, those of the suite in turn.
        suite: That suite. By default, basic.
    """

    def __init__(
        self,
        episodes: int = 0,
        every: int = 2000,
        scenario: str | None = None,
        suite: Suite | None = None,
    ) -> None:
        if episodes < 0 or every < 1:
            raise InputError("`closed_loop.episodes` must be 0 or more, and every 1 or more")
        self.cases, self.every = suite_cases(episodes, 0, "dev", scenario, name=suite), every
        self.best, self.driven_at = [-1.0, -1.0], 0  # success and score; the step

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, PolicyModule)
        if self.cases:
            check_can_drive(pl_module, self.cases, Execution(), "closed_loop.episodes")
        if not Path(trainer.default_root_dir, BEST).exists():  # resumed into a new folder
            self.best = [-1.0, -1.0]

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        if trainer.global_step % self.every == 0:
            self._validate(trainer, pl_module)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._validate(trainer, pl_module)

    def state_dict(self) -> dict[str, Any]:
        return {"cases": repr(self.cases), "best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict["cases"] == repr(self.cases):  # on other episodes, figures do not compare
            self.best = state_dict["best"]

    def _validate(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, PolicyModule)
        if not self.cases or self.driven_at == trainer.global_step:
            return
        self.driven_at = step = trainer.global_step
        own = _drive(current_planner(module), own_share(self.cases))
        result = np.mean([row for rows in from_all(own) for row in rows], axis=0).tolist()
        metrics = {"val/success": result[0], "val/score": result[1]}
        trainer.callback_metrics.update({name: torch.tensor(x) for name, x in metrics.items()})
        for logger in trainer.loggers:
            logger.log_metrics(metrics, step)
            logger.save()
        rank_zero_info(f"\nstep {step}: success {result[0]:.1%}, score {result[1]:.3f}")
        if result >= self.best:
            self.best = result
            if trainer.is_global_zero:
                module.save_policy(Path(trainer.default_root_dir, BEST))


def _drive(planner: TorchPlanner, cases: Sequence[Generated]) -> list[tuple[bool, float]]:
    """Each episode's success and score."""
    results = []
    for batch in progress(into_batches(cases, planner), "driving"):
        episodes = drive_batch(planner, batch, known_look(planner.trained_on), Execution())
        results += [score_episode(*pair) for pair in zip(batch, episodes, strict=True)]
    return [(result.success, result.score) for result in results]
