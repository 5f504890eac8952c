"""Fixed-time traffic lights."""

from dataclasses import dataclass, field

import numpy as np
from numba import njit
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from drivepolicy.world.roadmap import Signal

AMBER_TIME = 4.0  # s
ALL_RED_TIME = 2.0  # s
_JUNCTION_SIZE = 55.0  # m between two poles, at most


@dataclass(frozen=True, eq=False)
class LightPlan:
    """Two streets take turns, with green for equally long."""

    # [light]: the share of the period at which each turns green, so that any green time is safe.
    phases: np.ndarray = field(default_factory=lambda: np.empty(0))
    green_time: float = 8.0

    @property
    def period(self) -> float:
        return 2 * (self.green_time + AMBER_TIME + ALL_RED_TIME)

    def at(self, time: float) -> np.ndarray:
        return _signals(self.phases, self.period, self.green_time, time)

    def turning_green(self, light: int, time: float) -> "LightPlan":
        """The same plan, shifted so that `light` turns green at `time`."""
        return LightPlan(self.phases - self.phases[light] + time / self.period, self.green_time)


@njit(cache=True)
def _signals(phases: np.ndarray, period: float, green_time: float, time: float) -> np.ndarray:
    signals = np.empty(len(phases), np.int64)
    for i in range(len(phases)):
        since = (time - phases[i] * period) % period
        # GREEN, AMBER and RED are consecutive numbers.
        signals[i] = Signal.GREEN.value + (since >= green_time) + (since >= green_time + AMBER_TIME)
    return signals


def plan_for(poles: np.ndarray, rng: np.random.Generator) -> LightPlan:
    """For the lights [light, 3] of a real map. Those of a junction take turns by their street."""
    count, junctions = connected_components(cdist(poles[:, :2], poles[:, :2]) < _JUNCTION_SIZE)
    firsts = np.unique(junctions, return_index=True)[1]
    across = np.abs(np.sin(poles[:, 2] - poles[firsts[junctions], 2])) > np.sqrt(0.5)
    return LightPlan(rng.random(count)[junctions] + across / 2, rng.uniform(8.0, 12.0))
