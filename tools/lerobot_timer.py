"""LeRobot's policies, for the benchmarks. This runs in LeRobot's environment, not in ours.

It prints one JSON line about them. Then for each line "THREADS NAME" it prints the seconds
of a plan, or of a training step if its argument is "train".
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import lerobot
import torch
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.policies.diffusion.configuration_diffusion import DiffusionConfig
from lerobot.policies.diffusion.modeling_diffusion import DiffusionPolicy

IMAGES = [f"observation.images.camera{i}" for i in range(6)]
SHAPES = {"observation.state": (3,), **dict.fromkeys(IMAGES, (3, 128, 352))}
COMMON = {
    "input_features": {
        key: PolicyFeature(FeatureType.VISUAL if key in IMAGES else FeatureType.STATE, shape)
        for key, shape in SHAPES.items()
    },
    "output_features": {"action": PolicyFeature(FeatureType.ACTION, (4,))},
    "pretrained_backbone_weights": None,
    "device": "cpu",
    "n_action_steps": 1,  # so that every call makes a whole new plan
}
ACT = {**COMMON, "chunk_size": 8}
DIFFUSION = {**COMMON, "horizon": 8, "noise_scheduler_type": "DDIM", "num_inference_steps": 10}
NARROW_ACT = {"dim_model": 256, "dim_feedforward": 1024, "n_encoder_layers": 2}


_BATCH = 2  # in training


def planner(policy: Any) -> Callable[[], None]:
    batch = {key: torch.randn(1, *shape) for key, shape in SHAPES.items()}
    return partial(torch.inference_mode(policy.eval().select_action), batch)


def trainer(policy: Any) -> Callable[[], None]:
    frames = (policy.config.n_obs_steps,) if isinstance(policy, DiffusionPolicy) else ()
    batch = {key: torch.randn(_BATCH, *frames, *shape) for key, shape in SHAPES.items()}
    batch |= {"action": torch.randn(_BATCH, 8, 4), "action_is_pad": torch.zeros(_BATCH, 8).bool()}
    optimizer = policy.config.get_optimizer_preset().build(policy.get_optim_params())

    def step() -> None:
        policy.train()(batch)[0].backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def main() -> None:
    policies = {
        "LeRobot ACT": ACTPolicy(ACTConfig(**ACT)),
        "LeRobot ACT, our width": ACTPolicy(ACTConfig(**ACT, **NARROW_ACT)),
        "LeRobot Diffusion": DiffusionPolicy(DiffusionConfig(**DIFFUSION)),
        "LeRobot Diffusion, our width": DiffusionPolicy(
            DiffusionConfig(**DIFFUSION, down_dims=(256, 512, 1024))
        ),
    }
    weights = {name: sum(p.numel() for p in x.parameters()) for name, x in policies.items()}
    about = f"LeRobot {lerobot.__version__} on torch {torch.__version__}"
    print(json.dumps([about, weights]), flush=True)
    prepare = {"plan": planner, "train": trainer}[sys.argv[1]]
    work = {name: prepare(policy) for name, policy in policies.items()}
    for line in sys.stdin:
        threads, name = line.strip().split(" ", 1)
        torch.set_num_threads(int(threads))
        started = time.perf_counter()
        work[name]()
        print(time.perf_counter() - started, flush=True)


if __name__ == "__main__":
    main()
