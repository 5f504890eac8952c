"""Generates drives, trains ACT on them, and scores it open and closed loop.

python examples/train_and_drive.py OUT [DRIVES STEPS EPISODES]
"""

import sys
from pathlib import Path

import drivepolicy as dp


def main(out: str, drives: int = 200, steps: int = 1000, episodes: int = 20) -> None:
    data = dp.open_dataset(dp.generate(Path(out, "data"), scenario="curves", episodes=drives))
    planner = dp.fit("quick_act", data, Path(out, "run"), {"trainer.max_steps": steps}, resume=True)

    samples = dp.evaluate(planner, data, protocol="vad").to_frame()
    print(samples.groupby("manoeuvre")["l2_vad"].mean())

    results = dp.drive(planner, "constant-velocity", scenario="curves", episodes=episodes)
    print(results.to_frame().groupby("planner")["outcome"].value_counts())


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
