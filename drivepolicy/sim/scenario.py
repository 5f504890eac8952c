"""What an episode starts from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from drivepolicy.control.bicycle import CarState
from drivepolicy.geometry.cameras import Rig
from drivepolicy.render.reproject import PhotoStore
from drivepolicy.world.boxes import Boxes
from drivepolicy.world.roadmap import RoadMap
from drivepolicy.world.route import Route
from drivepolicy.world.scene import EgoLog, WorldState


class Others(Protocol):
    """Everything that changes but the ego."""

    @property
    def boxes(self) -> Boxes: ...

    @property
    def signals(self) -> np.ndarray: ...

    def step(self, state: WorldState) -> None: ...


@dataclass(frozen=True, eq=False)
class Scenario:
    road_map: RoadMap | None
    route: Route
    rig: Rig
    car: CarState
    station: float  # of the car
    goal: float  # the station to reach
    time_limit: float
    others: Callable[[], Others]
    log: EgoLog | None = None  # with a log, the gentler rules for replays decide success
    photo_store: PhotoStore | None = None  # the log's photos
    corridor: float = 6.0  # m that the vehicle may stray from its route
