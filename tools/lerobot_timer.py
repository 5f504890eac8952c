"""LeRobot's policies, for `benchmark_speed`. This runs in LeRobot's environment, not in ours.

It prints one JSON line about them. Then for each line "THREADS NAME" it prints a plan's seconds.
"""

import json
import sys
import time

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


def main() -> None:
    policies = {
        "LeRobot ACT": ACTPolicy(ACTConfig(**ACT)),
        "LeRobot ACT, our width": ACTPolicy(ACTConfig(**ACT, **NARROW_ACT)),
        "LeRobot Diffusion": DiffusionPolicy(DiffusionConfig(**DIFFUSION)),
        "LeRobot Diffusion, our width": DiffusionPolicy(
            DiffusionConfig(**DIFFUSION, down_dims=(256, 512, 1024))
        ),
    }
    weights = {name: sum(p.numel() for p in x.eval().parameters()) for name, x in policies.items()}
    about = f"LeRobot {lerobot.__version__} on torch {torch.__version__}"
    print(json.dumps([about, weights]), flush=True)
    batch = {key: torch.randn(1, *shape) for key, shape in SHAPES.items()}
    for line in sys.stdin:
        threads, name = line.strip().split(" ", 1)
        torch.set_num_threads(int(threads))
        started = time.perf_counter()
        with torch.inference_mode():
            policies[name].select_action(batch)
        print(time.perf_counter() - started, flush=True)


if __name__ == "__main__":
    main()
