"""One drive, and the summary of many."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from drivepolicy.metrics.intervals import wilson_interval
from tools.metadrive_bridge.drivers import Driver
from tools.metadrive_bridge.world import World

# The only rule that is ours. It saves rendering a parked car until the time limit.
_PATIENCE = 20.0  # s
_PROGRESS = 1.0  # m in that time


@dataclass(frozen=True)
class Episode:
    seed: int
    outcome: str
    seconds: float
    metres: float  # along the route
    completion: float  # the share of the route; 1 on arrival


def drive(
    world: World, driver: Driver, seed: int, traffic: bool, watch: Callable[[], None] | None = None
) -> Episode:
    """`watch` is called in each step, once the driver has acted."""
    world.reset(seed, traffic)
    driver.reset(seed)
    start = furthest = world.station
    moved_at, outcome = 0.0, None
    while outcome is None:
        action = driver.act()
        if watch:
            watch()
        outcome = world.step(action)
        if world.station > furthest + _PROGRESS:
            furthest, moved_at = world.station, world.time
        if outcome is None and world.time - moved_at >= _PATIENCE:
            outcome = "stood still"
    metres = max(world.station - start, 0.0)
    completion = 1.0 if outcome == "arrived" else min(metres / (world.route_length - start), 1.0)
    return Episode(seed, outcome, world.time, round(metres, 1), round(completion, 3))


def summary(episodes: Sequence[Episode]) -> dict[str, Any]:
    outcomes = Counter(episode.outcome for episode in episodes)
    return {
        "success": outcomes["arrived"] / len(episodes),
        "interval": wilson_interval(outcomes["arrived"], len(episodes)),
        "completion": fmean(episode.completion for episode in episodes),
        "outcomes": dict(outcomes.most_common()),
    }
