"""How fast `fit` trains: python -m tools.benchmark_training --other CHECKOUT --lerobot PYTHON

CHECKOUT holds another version of drivepolicy, such as a release, whose config and drives all runs
then use. PYTHON is that of an environment with `pip install lerobot`. Contenders take turns.
"""

import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from drivepolicy.base.progress import progress
from drivepolicy.models.policy import inputs_of
from drivepolicy.training.optimizer import Recipe
from drivepolicy.training.schedule import Schedule
from drivepolicy.viz.tables import Table, print_table
from tools import benchmark_speed as speed

HERE = Path(__file__).parents[1]
_BATCH, _SECONDS = 48, 25  # of each run
_STEP_BATCH = 2  # for the nuScenes configs, as in `lerobot_timer`


def run(checkout: Path, *arguments: object) -> None:
    command = [sys.executable, "-m", "drivepolicy", *map(str, arguments)]
    subprocess.run(command, cwd=checkout, check=True, capture_output=True)


def samples_per_second(checkout: Path, config: Path, data: Path, options: list[str]) -> float:
    """From the second logged step on, so that starting does not count."""
    with tempfile.TemporaryDirectory() as folder:
        options = [f"--config={config}", f"--data.path={data}", "--data.val_split=null", *options]
        options += [f"--data.batch_size={_BATCH}", f"--trainer.default_root_dir={folder}"]
        options += [f"--trainer.max_time=00:00:00:{_SECONDS}", "--trainer.log_every_n_steps=2"]
        run(checkout, "fit", *options)
        _, first, *_, last = (
            EventAccumulator(f"{folder}/logs/version_0").Reload().Scalars("train/loss")
        )
    return _BATCH * (last.step - first.step) / (last.wall_time - first.wall_time)


@contextmanager
def busy_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
        try:
            yield
        finally:
            rival.kill()


def fit_table(other: Path | None, config: str, rounds: int) -> Table:
    contenders = {"by default": (HERE, []), "in one process": (HERE, ["--trainer.devices=1"])}
    contenders |= {"in float32": (HERE, ["--trainer.precision=32-true"])}
    contenders |= {"the other version": (other, [])} if other else {}
    rates, source = defaultdict(list), other or HERE
    with tempfile.TemporaryDirectory() as data:
        run(source, "generate", data, "--episodes=90")
        file = source / f"configs/{config}.yaml"
        turns = list(product(range(rounds), (False, True), contenders.items()))
        for _, is_busy, (name, (checkout, options)) in progress(turns, "training"):
            with busy_core() if is_busy else nullcontext():
                rates[name, is_busy].append(samples_per_second(checkout, file, Path(data), options))
    rows = [
        [name, *(f"{median(rates[name, is_busy]):.0f}" for is_busy in (False, True))]
        for name in contenders
    ]
    return Table(f"{config}, samples a second", ["", "alone", "beside a busy program"], rows)


def our_step(config: str, rival: str, rounds: int, in_bf16: bool) -> speed.Contender:
    policy = speed.from_config(config).train()
    optimizer, _ = Recipe(1e-4, None, 0.01, muon=False).build(policy, Schedule(rounds))
    seen = speed.drive(policy.needs, 1 + _STEP_BATCH)[1:]
    inputs = torch.utils.data.default_collate([inputs_of(x, policy.needs.frames) for x in seen])
    poses = torch.randn(_STEP_BATCH, len(policy.times), 3)

    def step(_: object) -> None:
        with torch.autocast("cpu", torch.bfloat16, in_bf16):
            losses = policy.loss(inputs, poses, torch.ones(poses.shape[:2], dtype=torch.bool))
        losses["loss"].backward()
        optimizer.step()
        optimizer.zero_grad()

    seconds = speed.timed(step, [None] * rounds)
    name = f"{config}, bf16" if in_bf16 else config
    return speed.Contender(name, speed.weights_of(policy), seconds, "", rival)


def step_table(python: str, rounds: int) -> Table:
    """Forward, backward and AdamW, without loading."""
    lerobot, threads = speed.LeRobot(python, "train"), torch.get_num_threads()
    contenders = [
        speed.Contender(name, count, partial(lerobot.seconds, threads, name))
        for name, count in lerobot.weights.items()
    ]
    rivals = {"nuscenes_act": "LeRobot ACT", "nuscenes_diffusion": "LeRobot Diffusion"}
    for (config, rival), in_bf16 in product(rivals.items(), (False, True)):
        contenders.append(our_step(config, rival, rounds, in_bf16))
    title = f"A training step at batch size {_STEP_BATCH}, beside {lerobot.about}"
    return speed.table(title, contenders, speed.race(contenders, rounds))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--other", type=Path, metavar="CHECKOUT")
    parser.add_argument("--lerobot", metavar="PYTHON")
    parser.add_argument("--configs", nargs="*", default=["act-tiny", "quick_act"])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for config in options.configs:
        other = options.other and options.other.resolve()
        print_table(fit_table(other, config, options.rounds), "markdown")
    if options.lerobot:
        print_table(step_table(options.lerobot, speed.WARM_UP + options.rounds), "markdown")


if __name__ == "__main__":
    main()
