"""Lightning's command line around the module and the data module."""

import json
import logging
import os
import signal
import warnings
from argparse import ArgumentError
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.accelerators import MPSAccelerator
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.loggers import CSVLogger, TensorBoardLogger
from pytorch_lightning.utilities.exceptions import MisconfigurationException, SIGTERMException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from drivepolicy.base.errors import InputError
from drivepolicy.base.files import sole_writer
from drivepolicy.base.plugins import search_working_folder
from drivepolicy.models.file import describe, load_policy, modules_of
from drivepolicy.models.policy import Policy
from drivepolicy.models.precision import has_bf16_instructions
from drivepolicy.training.closed_loop import BEST, ClosedLoop
from drivepolicy.training.configs import with_config_files
from drivepolicy.training.cores import Forks, count_processes
from drivepolicy.training.dagger import Dagger
from drivepolicy.training.data import DrivingData
from drivepolicy.training.module import PolicyModule
from drivepolicy.training.progress_bar import RunProgressBar
from drivepolicy.training.saving import CHECKPOINT, POLICY, SaveRun
from drivepolicy.world.planner import PLANNING_SETTINGS


class _FitCli(LightningCLI):
    forks: Forks | None = None
    resumed: Path | None = None

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--ckpt_path",
            type=Path | None,
            help="A last.ckpt to resume from. The run's own need not exist yet.",
        )
        parser.add_lightning_class_args(ClosedLoop, "closed_loop")
        parser.add_lightning_class_args(Dagger, "dagger")
        parser.link_arguments("model.image_size", "model.encoder.init_args.image_size")

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        settings = self.config_init["trainer"]
        if (run := settings["default_root_dir"]) is None:
            raise InputError("name the folder for this run with `trainer.default_root_dir`")
        if settings["logger"] in (None, True):
            table = CSVLogger(run, name="logs")
            kwargs["logger"] = [table, TensorBoardLogger(run, "logs", table.version)]
        if str(settings["precision"]) in ("16-true", "bf16-true", "64-true", "64"):
            raise InputError(
                f"`trainer.precision={settings['precision']}` would change the type of the camera "
                "geometry and the waypoint ranges too; choose 32-true, bf16-mixed or 16-mixed"
            )
        if settings["accelerator"] == "auto" and MPSAccelerator.is_available():
            kwargs["accelerator"] = "cpu"  # PyTorch lacks some of the encoders' operators there
        self.resumed = _checkpoint_to_resume(Path(run), self.config["ckpt_path"])
        if self.resumed is not None:
            _check_resumable(self.resumed, self.model.policy)
        if _trains_faster_in_bf16(settings, self.model.policy) and _goes_on_in_bf16(self.resumed):
            kwargs["precision"] = "bf16-mixed"
        if (count := count_processes(settings, self.datamodule.batch_size)) > 1:
            self.forks = Forks(count)
            self.datamodule.divide_among(count)
            kwargs |= self.forks.trainer_settings()
        callbacks = settings["callbacks"] or []
        has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
        if settings["enable_progress_bar"] is not False and not has_bar:
            settings["callbacks"] = [*callbacks, RunProgressBar()]
        try:
            return super().instantiate_trainer(**kwargs)
        except (ValueError, ImportError) as error:
            raise MisconfigurationException(error) from error


def _trains_faster_in_bf16(settings: Any, policy: Policy) -> bool:
    """Never for a user's own parts, which may not bear it."""
    is_left_to_us = settings["precision"] is None and not settings["plugins"]
    has_gpu = settings["accelerator"] == "auto" and torch.cuda.is_available()
    on_cpu = settings["accelerator"] in ("auto", "cpu") and not has_gpu
    parts = policy.encoder, policy.head, policy.codec
    is_ours = all(type(part).__module__.startswith("drivepolicy.") for part in parts)
    suits = is_ours and policy.encoder.uses_cameras
    return is_left_to_us and on_cpu and suits and has_bf16_instructions(torch.device("cpu"))


def _goes_on_in_bf16(resumed: Path | None) -> bool:
    """A run keeps its precision, so that it ends as it would have without the interruption."""
    if resumed is None:
        return True
    checkpoint = torch.load(resumed, map_location="cpu", weights_only=True, mmap=True)
    return bool(checkpoint.get("precision") == "bf16-mixed")


def fit(arguments: list[str]) -> tuple[Path, list[str]]:
    """Trains, and returns the policy file with the modules that it needs."""
    search_working_folder()
    arguments, configs = with_config_files(arguments)
    logging.getLogger("pytorch_lightning.utilities.rank_zero").addFilter(_is_not_advertising)
    on_ctrl_c = signal.getsignal(signal.SIGINT)  # both `SaveRun` and Lightning change it
    try:
        return _fit(arguments)
    except ArgumentError as error:
        raise InputError(
            f"in {configs} or the settings: {error}\nSee `drivepolicy fit --help`."
        ) from error
    except UnicodeDecodeError as error:
        raise InputError(f"cannot read {configs} ({error}); save it as UTF-8") from error
    except SIGTERMException as error:  # which would exit with status 0
        raise KeyboardInterrupt from error
    except MisconfigurationException as error:
        raise InputError(f"Lightning refuses these trainer settings: {error}") from error
    finally:
        signal.signal(signal.SIGINT, on_ctrl_c)


def _fit(arguments: list[str]) -> tuple[Path, list[str]]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "LightningCLI's args parameter")
        warnings.filterwarnings("ignore", "Total length of `list`")  # there is no validation split
        # These two are about Lightning's own use of other libraries.
        warnings.filterwarnings("ignore", ".*LeafSpec")
        warnings.filterwarnings(
            "ignore", module="pytorch_lightning.cli", category=DeprecationWarning
        )
        warnings.filterwarnings("ignore", category=PossibleUserWarning)
        warnings.filterwarnings("default", ".*(srun|SLURM)")  # these tell of a wrong job script
        cli = _FitCli(
            PolicyModule,
            DrivingData,
            args=arguments,
            run=False,
            seed_everything_default=0,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            save_config_kwargs={"overwrite": True},
            trainer_defaults={
                "callbacks": [SaveRun()],
                "enable_checkpointing": False,  # `SaveRun` does it
                "enable_model_summary": False,
                "log_every_n_steps": 10,
            },
            parser_kwargs={"prog": "drivepolicy fit", "exit_on_error": False},
        )
        run = Path(cli.trainer.default_root_dir)
        with sole_writer(run) if cli.trainer.is_global_zero else nullcontext():
            _train(cli, run)
    return run / (BEST if cli.config["closed_loop.episodes"] else POLICY), modules_of(
        cli.model.policy
    )


def _train(cli: _FitCli, run: Path) -> None:
    resumed = cli.resumed
    if cli.trainer.is_global_zero:
        _check_nothing_is_lost(run, resumed)
    work = partial(cli.trainer.fit, cli.model, cli.datamodule, ckpt_path=resumed, weights_only=True)
    try:
        work() if cli.forks is None else cli.forks.run(work)
    except SystemExit as exit_:
        if isinstance(exit_.__context__, KeyboardInterrupt):  # Lightning's answer to Ctrl-C
            raise KeyboardInterrupt from exit_
        raise


def _checkpoint_to_resume(run: Path, named: Path | None) -> Path | None:
    """So that one command both starts a run and goes on with it, as a queued job's must."""
    last, requeued = run / CHECKPOINT, os.environ.get("SLURM_RESTART_COUNT", "0") != "0"
    if last.exists():
        return last if requeued else named
    return None if named and named.resolve() == last.resolve() else named


def _is_not_advertising(record: logging.LogRecord) -> bool:
    return "Tip:" not in record.getMessage()


def _check_nothing_is_lost(run: Path, resumed: Path | None) -> None:
    last = run / CHECKPOINT
    if resumed is not None and resumed.resolve().parent == run.resolve():
        return
    if last.exists() or (run / POLICY).exists():
        raise InputError(
            f"{run} already holds a run; resume it with `ckpt_path={last}`, or choose another "
            "folder"
        )


def _check_resumable(path: Path, policy: Policy) -> None:
    if not path.exists():
        raise InputError(f"`ckpt_path={path}` does not exist; leave it out to start a new run")
    if path.suffix != ".ckpt":
        raise InputError(f"`ckpt_path={path}` is not a checkpoint file; name a run's {CHECKPOINT}")
    modules = modules_of(policy)
    saved, wanted = (json.loads(describe(p)) for p in (load_policy(path, modules), policy))
    wanted["needs"]["cameras"] = wanted["needs"]["cameras"] or saved["needs"]["cameras"]
    for settings in (saved, wanted):
        del settings["trained_on"], settings["needs"]["own_rig"]
        settings["encoder"]["arguments"].pop("image_size", None)  # `needs` has it too
        for name in PLANNING_SETTINGS:
            settings["head"]["arguments"].pop(name, None)
    name = ""
    while saved != wanted and isinstance(saved, dict):  # down to the first setting that differs
        key = next(key for key in {**saved, **wanted} if saved.get(key) != wanted.get(key))
        name, saved, wanted = f"{name} {key}", saved.get(key), wanted.get(key)
    if saved != wanted:
        raise InputError(
            f"{path} was trained with{name} {saved}, not {wanted}; resume with the config.yaml in "
            "its run's logs folder"
        )
