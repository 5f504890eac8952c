"""Drives planners in MetaDrive, with and without traffic. See docs/metadrive.md.

xvfb-run -a python -m tools.metadrive_bridge.benchmark act-tiny lane-follower --out results.json
"""

import argparse
import re
from collections.abc import Iterator
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import drivepolicy as dp
from drivepolicy.base.files import write_json
from drivepolicy.base.progress import progress
from drivepolicy.world.planner import needs_of
from tools.metadrive_bridge.drivers import BASELINES, Driver, PilotDriver
from tools.metadrive_bridge.episodes import drive, summary
from tools.metadrive_bridge.video import Film
from tools.metadrive_bridge.world import SEEDS, World

_TRAFFIC = {"off": [False], "on": [True], "both": [False, True]}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("planners", nargs="+", help=f"any that Pilot takes, or {', '.join(BASELINES)}")
    add("--first-seed", type=int, default=0, help="under 100 for study, and 100 for figures")
    add("--episodes", type=int, default=20, help="one for each seed")
    add("--traffic", choices=_TRAFFIC, default="both")
    add("--cameras", nargs="+", default=(), help="give the planners only these of their own")
    add("--allow-module", action="append", default=[], help="that a policy file may import from")
    add("--threads", type=int, default=1, help="of one plan")
    add("--out", type=Path, help="a JSON file, written again after each row")
    add("--videos", type=Path, help="a folder for a video of each row's first episode")
    options = parser.parse_args()
    options.seeds = range(options.first_seed, options.first_seed + options.episodes)
    if not options.seeds or options.seeds.start < 0 or options.seeds.stop > SEEDS:
        parser.error(f"choose at least one episode, with seeds from 0 to {SEEDS - 1}")
    return options


def rows(
    world: World, name: str, driver: Driver, options: argparse.Namespace
) -> Iterator[dict[str, Any]]:
    """The results of one driver: a row without traffic, one with it, or both."""
    film = Film(world, driver) if options.videos else None
    for traffic in _TRAFFIC[options.traffic]:
        label, episodes = f"{name}, {'traffic' if traffic else 'no traffic'}", []
        for seed in progress(options.seeds, label):
            if film and not episodes:
                episodes.append(drive(world, driver, seed, traffic, film.watch))
                film.save(options.videos / (re.sub(r"\W+", "-", f"{label} {seed}") + ".mp4"))
            else:
                episodes.append(drive(world, driver, seed, traffic))
        row = {"planner": name, "traffic": traffic, **summary(episodes)}
        print(f"{label}: {describe(row)}", flush=True)
        yield {**row, "episodes": [asdict(episode) for episode in episodes]}


def describe(row: dict[str, Any]) -> str:
    interval = " ({:.0%} to {:.0%})".format(*row["interval"]) if row["interval"] else ""
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in row["outcomes"].items())
    return f"success {row['success']:.0%}{interval}, completion {row['completion']:.0%}; {outcomes}"


def main() -> None:
    options = parse_options()
    planners = {
        name: dp.load_planner(name, options.allow_module, options.threads)
        for name in options.planners
        if name not in BASELINES
    }
    any_looks = any(needs_of(planner).cameras != () for planner in planners.values())
    world = World(rendering=any_looks or options.videos is not None)
    drivers = {  # all at once, so that a mistake shows before the long work
        name: PilotDriver(world, planners[name], options.cameras)
        if name in planners
        else BASELINES[name](world)
        for name in options.planners
    }
    results = {"metadrive": version("metadrive-simulator"), "cameras": options.cameras, "rows": []}
    for name, driver in drivers.items():
        for row in rows(world, name, driver, options):
            results["rows"].append(row)
            if options.out:
                write_json(options.out, results)


if __name__ == "__main__":
    try:
        main()
    except dp.InputError as error:
        raise SystemExit(f"error: {error}") from None
