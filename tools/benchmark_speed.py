"""The time of one plan, beside LeRobot's: python -m tools.benchmark_speed --lerobot PYTHON

PYTHON is that of an environment with `pip install lerobot`. All policies take turns, so that drift
hits them alike. Ours plan along a drive, from uint8 images to the chosen waypoints in metres. Those
of the nuScenes configs have random weights, as LeRobot's do.
"""

import json
import subprocess
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from subprocess import PIPE
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from ruamel.yaml import YAML

from drivepolicy import load_planner, load_segmenter
from drivepolicy.base.progress import progress
from drivepolicy.control.execution import Execution
from drivepolicy.geometry.cameras import surround_rig
from drivepolicy.models.act import ActHead
from drivepolicy.models.bev import BevEncoder
from drivepolicy.models.diffusion import DiffusionHead
from drivepolicy.models.policy import Policy
from drivepolicy.planners.export import export
from drivepolicy.planners.loading import PHOTO, TINY, load_trained
from drivepolicy.planners.on_onnx import open_session
from drivepolicy.planners.on_torch import TorchPlanner
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.sim.loop import Simulation
from drivepolicy.sim.suite import Generated
from drivepolicy.viz.tables import Table, print_table
from drivepolicy.world.observation import Observation
from drivepolicy.world.planner import Needs

WARM_UP = 2  # rounds
_PAUSE = 0.02  # s, in which the last contender's threads stop spinning
_DDIM = {"sampler": "ddim", "sampling_steps": 10}


class Contender(NamedTuple):
    name: str
    weights: int
    seconds: Callable[[int], float]  # of its plan in that round
    floor: str = ""
    rival: str = ""


class LeRobot:
    """Its policies, in a process of its own environment."""

    def __init__(self, python: str, work: Literal["plan", "train"]) -> None:
        command = [python, Path(__file__).with_name("lerobot_timer.py"), work]
        self._timer = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True)
        self.about, self.weights = json.loads(self._timer.stdout.readline())

    def seconds(self, threads: int, name: str, _: int) -> float:
        print(threads, name, file=self._timer.stdin, flush=True)
        return float(self._timer.stdout.readline())


def from_config(name: str, **head_settings: Any) -> Policy:
    model = YAML(typ="safe").load(Path(__file__).parents[1] / f"configs/{name}.yaml")["model"]
    encoder = BevEncoder(**{**model["encoder"]["init_args"], "pretrained": False})
    head = {"ActHead": ActHead, "DiffusionHead": DiffusionHead}[model["head"]["class_path"]]
    needs = Needs(surround_rig().names, model["image_size"], encoder.frames)
    return Policy(encoder, head(**model["head"].get("init_args", {}) | head_settings), needs, 0.5)


def drive(needs: Needs, rounds: int, images: str = "rendered") -> list[Observation]:
    simulation, expert, seen = (
        Simulation(Generated("town", 0, "dev").scenario(), Execution()),
        Expert(),
        [],
    )
    for _ in range(rounds):
        seen.append(simulation.observe(needs, images))
        simulation.follow(expert.plan_from_state(simulation.state))
    return seen


def timed(work: Callable[[Any], object], inputs: list[Any]) -> Callable[[int], float]:
    def seconds(turn: int) -> float:
        started = time.perf_counter()
        work(inputs[turn])
        return time.perf_counter() - started

    return seconds


def weights_of(network: torch.nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def floors(
    policy: Policy, images: list[np.ndarray], folder: Path, threads: int, device: str
) -> list[Contender]:
    """The backbone on the six images of one frame."""
    backbone = policy.encoder.get_submodule("backbone").eval()
    if not (file := folder / "backbone.onnx").exists():
        torch.onnx.export(backbone, (torch.from_numpy(images[0]),), verbose=False).save(file)
    session = open_session(file, threads)
    backbone.to(device)

    def on_torch(halved: bool, pixels: np.ndarray) -> None:
        with (
            torch.inference_mode(),
            torch.autocast(torch.device(device).type, torch.bfloat16, halved),
        ):
            backbone(torch.from_numpy(pixels).to(device))[0, 0, 0, 0].item()  # waits for a GPU

    runs = {
        "": partial(on_torch, False),
        ", ONNX": lambda pixels: session.run(None, {"images": pixels}),
        ", bf16": partial(on_torch, True),
    }
    return [
        Contender(f"backbone{how}", weights_of(backbone), timed(run, images))
        for how, run in runs.items()
    ]


def ours(folder: Path, threads: int, rounds: int, device: str) -> list[Contender]:
    large = {"layers": 4, "heads": 8, "feed_forward": 1024, "plans": 16, "temperature": 1.0}
    policies = {
        "nuscenes_act": from_config("nuscenes_act"),
        "nuscenes_diffusion": from_config("nuscenes_diffusion", **_DDIM),
        "the same, 4 layers, 16 plans": from_config("nuscenes_diffusion", **_DDIM, **large),
    }
    seen = drive(policies["nuscenes_act"].needs, rounds)
    found = floors(from_config("nuscenes_act"), [x.images for x in seen], folder, threads, device)
    for name, policy in policies.items():
        if not (file := folder / f"{name}.onnx").exists():
            export(policy, file)
        rival = "LeRobot ACT" if isinstance(policy.head, ActHead) else "LeRobot Diffusion"
        for how, planner in {
            "": TorchPlanner(policy, device),
            ", ONNX": load_planner(file, threads=threads),
            ", bf16": TorchPlanner(policy, device, "bf16"),
        }.items():
            seconds = timed(planner.plan, seen)
            found.append(
                Contender(name + how, weights_of(policy), seconds, f"backbone{how}", rival)
            )
    for name in TINY:
        policy = load_trained(name)
        seen = drive(policy.needs, rounds)
        for how, planner in {
            "": load_planner(name, threads=threads),
            ", PyTorch": TorchPlanner(policy, device),
            ", bf16": TorchPlanner(policy, device, "bf16"),
        }.items():
            found.append(
                Contender(
                    name + how, weights_of(policy), timed(planner.plan, seen), "", "LeRobot ACT"
                )
            )
    return found


def photo_policies(rounds: int, device: str) -> list[Contender]:
    planners = {name: load_planner(name, device=device) for name in PHOTO}
    seen = drive(planners[PHOTO[0]].needs, rounds, "textured")
    segmenter = load_segmenter(device)

    def backbone(observation: Observation) -> None:
        segmenter.features(torch.from_numpy(observation.images).to(device))[0, 0, 0, 0].item()

    return [
        Contender("DINOv2", 0, timed(backbone, seen)),
        *(
            Contender(x, weights_of(y.policy), timed(y.plan, seen), "DINOv2")
            for x, y in planners.items()
        ),
    ]


def race(contenders: list[Contender], rounds: int) -> dict[str, float]:
    """Median milliseconds."""
    seconds: dict[str, list[float]] = {contender.name: [] for contender in contenders}
    for turn in progress(range(rounds), "timing"):
        for contender in contenders:
            time.sleep(_PAUSE)
            seconds[contender.name].append(contender.seconds(turn))
    return {name: 1000 * median(taken[WARM_UP:]) for name, taken in seconds.items()}


def table(title: str, contenders: list[Contender], ms: dict[str, float]) -> Table:
    rows = [
        [
            name,
            f"{weights / 1e6:.1f}" if weights else "",
            f"{ms[name]:.1f}",
            f"{ms[name] / ms[floor]:.2f}" if floor else "",
            *(f"{ms[x] / ms[name]:.1f}" if x in ms else "" for x in (rival, f"{rival}, our width")),
        ]
        for name, weights, _, floor, rival in contenders
    ]
    return Table(
        title,
        ["", "weights, M", "ms", "times the backbone", "faster than LeRobot", "at our width"],
        rows,
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--lerobot", metavar="PYTHON", help="without it, only ours are timed")
    parser.add_argument("--threads", type=int, nargs="+", default=[2, 1])
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--device", default="cpu", help="for our policies under PyTorch")
    parser.add_argument("--photo", action="store_true", help="time the photo policies instead")
    options = parser.parse_args()
    if options.lerobot and options.device != "cpu":
        parser.error("LeRobot's policies are timed on the CPU; leave out --lerobot or --device")
    about, rounds = f"Ours on torch {torch.__version__}, {options.device}", WARM_UP + options.rounds
    if lerobot := options.lerobot and LeRobot(options.lerobot, "plan"):
        about += f"; {lerobot.about}"

    with tempfile.TemporaryDirectory() as folder:
        for threads in options.threads:
            torch.set_num_threads(threads)
            contenders = [
                Contender(name, count, partial(lerobot.seconds, threads, name))
                for name, count in (lerobot.weights.items() if lerobot else ())
            ]
            if options.photo:
                contenders += photo_policies(rounds, options.device)
            else:
                contenders += ours(Path(folder), threads, rounds, options.device)
            result = table(f"Threads: {threads}", contenders, race(contenders, rounds))
            print_table(replace(result, notes=[about]), "markdown")


if __name__ == "__main__":
    main()
