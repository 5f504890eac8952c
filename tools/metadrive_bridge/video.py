"""Films an episode from behind the car, above the images that the planner got."""

from pathlib import Path

import cv2
import numpy as np

import drivepolicy as dp
from drivepolicy.base.video import write_video
from drivepolicy.geometry.cameras import mount
from tools.metadrive_bridge.drivers import Driver, PilotDriver
from tools.metadrive_bridge.world import STEP, World

_HEIGHT, _WIDTH = 288, 576
_RATE = 5  # pictures a second
_COLUMNS = 3  # of the planner's images
_CHASE = dp.Rig(
    ("chase",),
    np.array([[_HEIGHT, _WIDTH]]),
    np.array([[[400.0, 0.0, _WIDTH / 2], [0.0, 400.0, _HEIGHT / 2], [0.0, 0.0, 1.0]]]),
    mount((-7.0, 0.0, 3.5), (0.0, 10.0, 0.0))[None],
)


class Film:
    def __init__(self, world: World, driver: Driver) -> None:
        self._world, self._driver = world, driver
        self._camera = world.mount(_CHASE, for_people=True)
        self._pictures: list[np.ndarray] = []

    def watch(self) -> None:
        world = self._world
        if round(world.time / STEP) % round(1 / _RATE / STEP):
            return
        picture = self._camera.capture(world.car)["chase"].copy()
        text = f"{world.time:.1f} s  {world.speed:.1f} m/s  {world.command.name.lower()}"
        cv2.putText(picture, text, (8, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0), 2)
        if isinstance(self._driver, PilotDriver) and self._driver.images:
            picture = np.vstack([picture, _tiled(list(self._driver.images.values()))])
        self._pictures.append(picture)

    def save(self, path: Path) -> None:
        """Writes what it has seen since the last call."""
        write_video(path, self._pictures, _RATE)
        self._pictures = []


def _tiled(images: list[np.ndarray]) -> np.ndarray:
    columns = min(len(images), _COLUMNS)
    images = images + [np.zeros_like(images[0])] * (-len(images) % columns)
    grid = np.vstack([np.hstack(images[i : i + columns]) for i in range(0, len(images), columns)])
    height = round(_WIDTH * grid.shape[0] / grid.shape[1])
    return cv2.resize(grid, (_WIDTH, height), interpolation=cv2.INTER_AREA)
