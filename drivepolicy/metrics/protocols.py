"""What each paper means by L2. docs/open-loop.md sets the definitions side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from drivepolicy.metrics.lidar_frame import STEPS, LidarFrame

HORIZONS = [1, 3, 5]  # the steps at 1, 2 and 3 s


@dataclass(frozen=True)
class Protocol:
    name: str
    whole_futures_only: bool  # else every sample counts, with zero for steps past the scene's end
    running_mean: bool  # of the steps up to a horizon, else the value at it
    lowered: float = 0.0  # m below the lidar's origin: the point whose path is the truth

    def covers(self, keyframes_left: int) -> bool:
        return keyframes_left >= STEPS or not self.whole_futures_only

    def errors(self, frame: LidarFrame, path: np.ndarray) -> np.ndarray:
        """[6] metres, for a planned path [6, 2] in the lidar frame."""
        logged = frame.logged_path(self.lowered)[:, :2]
        errors = np.zeros(STEPS)
        errors[: len(logged)] = np.linalg.norm(path[: len(logged)] - logged, axis=1)
        return errors

    def at_horizons(self, errors: Sequence[np.ndarray]) -> list[float]:
        """The three published values, from each sample's `errors`."""
        by_step = np.mean(errors, axis=0)
        if self.running_mean:
            by_step = np.cumsum(by_step) / np.arange(1, STEPS + 1)
        return list(by_step[HORIZONS].tolist())


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("vad", whole_futures_only=True, running_mean=True),
        Protocol("uniad", whole_futures_only=False, running_mean=False, lowered=0.78),
    )
}
