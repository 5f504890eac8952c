"""Times `score` on a dataset copied up to size: python -m tools.benchmark_scoring DATASET"""

import argparse
import math
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import count, cycle
from pathlib import Path

import numpy as np

from drivepolicy.data.dataset import load_scene, open_dataset, writing_dataset
from drivepolicy.data.store import write_scene
from drivepolicy.evaluation.plans import Plans, write_plans
from drivepolicy.metrics.lidar_frame import LidarFrame


def multiply(source: Path, folder: Path, samples: int) -> Plans:
    """Copies of the scenes that have boxes, and plans that stray far enough to hit them often."""
    scenes = [load_scene(header) for header in open_dataset(source).headers]
    rng, plans = np.random.default_rng(0), {}
    for number, scene in zip(count(), cycle(s for s in scenes if s.boxes is not None)):
        sample_ids = tuple(f"{number}-{sample_id}" for sample_id in scene.keyframes.sample_ids)
        keyframes = replace(
            scene.keyframes, sample_ids=sample_ids, has_photo=scene.keyframes.has_photo & False
        )
        copy = replace(scene, name=f"{number}", split="val", keyframes=keyframes)
        write_scene(folder / f"{number}.h5", copy, {})
        for keyframe, sample_id in enumerate(sample_ids):
            speed = scene.ego.speeds[keyframes.frames[keyframe]]
            plans[sample_id] = np.outer(LidarFrame(scene, keyframe).times, rng.normal([0.0, speed]))
        if len(plans) >= samples:
            break
    return Plans("straying", "lidar", plans)


def cpu_seconds() -> float:
    return math.fsum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="such as converted nuScenes")
    parser.add_argument("--samples", type=int, default=6000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        data, file = Path(temporary, "data"), Path(temporary, "plans.json")
        with writing_dataset(data, "copies"):
            write_plans(file, plans := multiply(options.dataset, data, options.samples))
        print(f"{len(plans.points)} samples, start-up and baselines included")
        for name, truth in (("--data", data), ("--truth", file)):
            started, used = time.perf_counter(), cpu_seconds()
            command = [sys.executable, "-m", "drivepolicy", "score", file, name, truth]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            wall, cpu = time.perf_counter() - started, cpu_seconds() - used
            print(f"score {name}: {wall:.1f} s, {cpu:.1f} s of one core")


if __name__ == "__main__":
    main()
