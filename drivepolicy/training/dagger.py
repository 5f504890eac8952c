"""DAgger (Ross et al., 2011) within a run: the policy drives, and the expert labels."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Callback
from pytorch_lightning.trainer.states import TrainerFn

from drivepolicy.base.errors import InputError, check_settings
from drivepolicy.base.parallel import Workers
from drivepolicy.base.plugins import is_import_path
from drivepolicy.base.seeds import derive_rng
from drivepolicy.control.execution import Execution
from drivepolicy.data.generate import generate, relabelled
from drivepolicy.data.store import write_scene
from drivepolicy.planners.on_torch import TorchPlanner
from drivepolicy.render.sources import CLASSES, TEXTURED, ImageSource
from drivepolicy.sim.expert.relabelling import is_stuck
from drivepolicy.sim.loop import Outcome
from drivepolicy.sim.rollout import Episode, into_batches
from drivepolicy.sim.suite import SCENARIOS, SUITES, Generated, mixture
from drivepolicy.training.data import DrivingData
from drivepolicy.training.driving import check_can_drive, current_planner, drive_batch
from drivepolicy.training.module import PolicyModule
from drivepolicy.training.processes import from_all, own_share, process_count, process_rank
from drivepolicy.training.replay import Replay, priorities
from drivepolicy.training.rounds import Rounds
from drivepolicy.training.sample_selection import TrainingSample
from drivepolicy.world.trajectory import WAYPOINT_TIMES

_SEEDS_PER_RUN = 10**7  # so that runs of different seeds practise on different episodes
_LATE = 0.3  # share of the drives that have latency


class _Drive(NamedTuple):
    seed: int
    priorities: list[float]
    outcome: Outcome | None
    top_speed: float


class Dagger(Callback):
    """A callback that has the policy drive as it trains, and learn what the expert would have done.

    Each epoch is then one round: some drives, and `every` steps on these and the earlier ones.

    Args:
        episodes: To drive in each round, by all processes together. Zero leaves DAgger out.
        every: Training steps in a round.
        scenarios: Suites, families or your own module:function, each with an equal share.
        share: Of the training samples, those that come from these drives. `data.path` has the rest.
        kept_rounds: The latest so many are trained on, and are held in memory.
        focus: The power of a keyframe's priority by which it is drawn. At 0, all count alike.
        latency: Three drives in ten have up to so many seconds of it.
        demonstrations: Without `data.path`, the expert first records so many drives in its place.
        workers: CPU processes that drive, for a small policy that trains on a GPU. With zero, the
            training process drives on its own device.
    """

    def __init__(
        self,
        episodes: int = 0,
        every: int = 100,
        scenarios: tuple[str, ...] = ("basic", "town"),
        share: float = 0.75,
        kept_rounds: int = 20,
        focus: float = 1.0,
        latency: float = 0.0,
        demonstrations: int = 450,
        workers: int = 0,
    ) -> None:
        check_settings(
            "dagger",
            ("episodes", episodes >= 0, "at least 0"),
            ("every", every >= 1, "at least 1"),
            ("scenarios", len(scenarios) >= 1, "one or more names"),
            ("share", 0 < share <= 1, "above 0, and at most 1"),
            ("kept_rounds", kept_rounds >= 1, "at least 1"),
            ("focus", 0 <= focus <= 10, "from 0 to 10"),
            ("latency", 0 <= latency < math.inf, "zero or more seconds"),
            ("demonstrations", demonstrations >= 1, "at least 1"),
            ("workers", workers >= 0, "at least 0"),
        )
        self.episodes, self.every, self.scenarios, self.share = episodes, every, scenarios, share
        self.kept_rounds, self.focus, self.latency = kept_rounds, focus, latency
        self.demonstrations, self.workers = demonstrations, workers
        for name in set(scenarios) - {*SUITES, *SCENARIOS}:
            if not is_import_path(name):
                raise InputError(
                    f"`dagger.scenarios`: '{name}' is unknown; choose from "
                    f"{', '.join([*SUITES, *SCENARIOS])}, or give your own as module:function"
                )

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if not self.episodes or stage != TrainerFn.FITTING:
            return
        data, run = getattr(trainer, "datamodule", None), Path(trainer.default_root_dir)
        if not (isinstance(data, DrivingData) and isinstance(pl_module, PolicyModule)):
            raise InputError("DAgger needs `Trainer.fit` to get a PolicyModule and a DrivingData")
        self._trainer, self._module, self._data = trainer, pl_module, data
        self._replay, self._seed = Replay(run / "dagger", self.kept_rounds), torch.initial_seed()
        self._driven: int | None = None  # the latest round
        if not data.paths:
            data.paths = [run / "demonstrations"]
            if trainer.is_global_zero:
                cases = mixture(self.scenarios, range(self.demonstrations), "train")
                generate(data.paths[0], cases, Workers())
            trainer.strategy.barrier()
        batches = self.every * trainer.accumulate_grad_batches
        held = self.kept_rounds * math.ceil(self.episodes / process_count())
        data.rounds = Rounds(batches, self.share, held, self._samples)
        trainer.reload_dataloaders_every_n_epochs = 1  # type: ignore[attr-defined]

    def _samples(self, number: int, has_begun: bool, most: int) -> list[TrainingSample]:
        """A round that has begun was interrupted, and has its drives. Else any there are stale."""
        if number != self._driven and not (has_begun and self._replay.is_whole(number)):
            self._practise(number)
        self._driven, rng = number, derive_rng("replay", self._seed, number, process_rank())
        drawn = self._replay.draw(number, most, self.focus, rng)
        return [TrainingSample(sample, self._data.images.drawn, -1) for sample in drawn]

    def _practise(self, number: int) -> None:
        first = self._seed * _SEEDS_PER_RUN + number * self.episodes
        cases = mixture(self.scenarios, range(first, first + self.episodes), "practice")
        if self._driven is None:
            check_can_drive(self._module, cases, Execution(latency=self.latency), "dagger.episodes")
        planner = current_planner(self._module, "cpu" if self.workers else None)
        # A drive through the segmenter would reach much the same states, at ten times the cost.
        images = CLASSES if planner.needs.class_size else self._data.images.drawn
        folder, textured = self._replay.folder_of(number), self._data.images.textured
        drive = partial(_drive_and_store, planner, images, textured, self.latency, folder)
        batches = into_batches(own_share(cases), planner)
        done = Workers(self.workers or 1).run(drive, batches, "practising")
        own = sorted((each for batch in done for each in batch), key=lambda each: each.seed)
        drives = [drive for share in from_all(own) for drive in share]
        if self._trainer.is_global_zero:
            self._replay.complete(number, {f"{x.seed}.h5": x.priorities for x in drives})
        self._trainer.strategy.barrier()
        self._record(drives)

    def _record(self, drives: Sequence[_Drive]) -> None:
        """In the logs, and in what the policy says of its training."""
        counts = Counter(drive.outcome for drive in drives)
        shares = {f"dagger/{name}": counts[name] / len(drives) for name in get_args(Outcome)}
        for logger in self._trainer.loggers:
            logger.log_metrics(shares, self._trainer.global_step)
        before = self._module.policy.trained_on
        assert before is not None
        top_speed = max(drive.top_speed for drive in drives)
        practised = replace(before, images=self._data.images.drawn.name, top_speed=top_speed)
        self._module.policy.trained_on = self._module.deployed.trained_on = before.after(practised)


def _drive_and_store(
    planner: TorchPlanner,
    images: ImageSource,
    textured: float,
    most_latency: float,
    folder: Path,
    cases: Sequence[Generated],
) -> list[_Drive]:
    rng = derive_rng("conditions", cases[0].seed)
    images = TEXTURED if rng.random() < textured else images
    execution = Execution(latency=most_latency * rng.random() * (rng.random() < _LATE))
    episodes = drive_batch(planner, cases, images, execution, is_stuck)
    return [_store(folder, *pair) for pair in zip(cases, episodes, strict=True)]


def _store(folder: Path, case: Generated, episode: Episode) -> _Drive:
    outcome = episode.simulation.outcome
    scene = relabelled(episode.simulation, f"{case.name}-{case.seed}")
    if episode.candidates and all(episode.candidates):  # those that overflowed are missing
        sampled = np.array([[x.at(WAYPOINT_TIMES) for x in each] for each in episode.candidates])
        # A drive may end on a keyframe, which then gets those of the one before.
        rows = np.arange(len(scene.keyframe_times)).clip(max=len(sampled) - 1)
        scene = replace(scene, dagger_candidates=sampled[rows].astype(np.float32))
    write_scene(folder / f"{case.seed}.h5", scene, {})
    assert scene.dagger_labels is not None
    found = priorities(episode.plans, scene.dagger_labels, outcome != "completed")
    return _Drive(case.seed, found.round(2).tolist(), outcome, float(scene.ego.speeds.max()))
