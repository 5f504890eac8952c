"""Prints how many frames MetaDrive renders in a CPU second, as JSON. A frame is all six cameras.

    xvfb-run -a python -m tools.metadrive_bridge.time_cameras

MetaDrive's own policy drives in traffic, with a frame in each step. `frames_per_cpu_second` counts
the rendering alone, and `steps_per_cpu_second` the simulation too. Resets are not timed, and nor is
the first frame after one, which loads the map. Each figure is the median of the rounds.
"""

import argparse
import json
import time
from statistics import median

from drivepolicy.geometry.cameras import surround_rig
from tools.metadrive_bridge.cameras import Cameras
from tools.metadrive_bridge.world import World


def rates(world: World, cameras: Cameras, seed: int, steps: int) -> tuple[float, float]:
    world.reset(seed, traffic=True)
    policy = world.own_driver(seed)
    cameras.capture(world.car)
    rendering, frames, outcome, started = 0.0, 0, None, time.process_time()
    while outcome is None and frames < steps:
        outcome = world.step(policy.act())
        before = time.process_time()
        cameras.capture(world.car)
        rendering, frames = rendering + time.process_time() - before, frames + 1
    return frames / rendering, frames / (time.process_time() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, nargs=2, default=(48, 128), help="height and width")
    parser.add_argument("--rounds", type=int, default=5, help="each on its own map")
    parser.add_argument("--steps", type=int, default=60, help="of each round")
    options = parser.parse_args()

    world, rig = World(rendering=True), surround_rig().fitted(options.size)
    cameras = world.mount(rig)
    rounds = [rates(world, cameras, seed, options.steps) for seed in range(options.rounds)]
    frames, steps = zip(*rounds, strict=True)
    result = {
        "frames_per_cpu_second": round(median(frames), 1),
        "steps_per_cpu_second": round(median(steps), 1),
        "rounds": [round(rate, 1) for rate in frames],
        "cameras": len(rig.names),
        "size": options.size,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
