"""MetaDrive under its default rules, in our frames and units."""

import atexit
import os
import sys
from contextlib import redirect_stdout
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from panda3d.core import TexturePool, load_prc_file_data

import drivepolicy as dp
from drivepolicy.world.navigation import EXTENSION
from drivepolicy.world.route import Route, route_through
from tools.metadrive_bridge.cameras import Cameras
from tools.metadrive_bridge.conversions import Actuators, action_for, our_points, rear_axle_pose

os.environ.setdefault("LP_NUM_THREADS", "0")  # Mesa then renders in this thread, on one core
os.environ["PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"] = "python"  # no other takes MetaDrive's files
with redirect_stdout(sys.stderr):  # it prints a list of its environments
    from metadrive import MetaDriveEnv
    from metadrive.constants import CamMask
    from metadrive.policy.idm_policy import IDMPolicy
    from metadrive.utils.coordinates_shift import panda_position

STEP = 0.1  # s
SPEED_LIMIT = IDMPolicy.NORMAL_SPEED / 3.6  # m/s. MetaDrive enforces none; this is its traffic's
_TRAFFIC_DENSITY = 0.1  # MetaDrive's default
_HORIZON = 1500  # steps. MetaDrive has no limit by default
SEEDS = 10_000
# MetaDrive's flags and our words for them. It counts an arrival whatever else that step brought.
_ENDINGS = {
    "arrive_dest": "arrived",
    "crash": "crashed",
    "out_of_road": "left the road",
    "max_step": "timed out",
}


class World:
    """A process can have only one. Without `rendering`, it needs no display and starts faster."""

    def __init__(self, rendering: bool) -> None:
        # `disable_model_compression` would start faster, but it bleaches the asphalt and its lines.
        self._env = MetaDriveEnv(
            {
                "environment_num": SEEDS,
                "horizon": _HORIZON,
                "multi_thread_render": False,  # its images would be a frame late
                "show_interface": False,
                "show_fps": False,
            }
        )
        atexit.register(self._env.close)  # or Panda3D crashes as Python ends
        self._has_car = False
        if rendering:
            self._start_renderer()
        self._env.lazy_init()
        os.environ.pop("PYTHONUTF8", None)  # MetaDrive sets a value with which no Python can start

    def _start_renderer(self) -> None:
        load_prc_file_data("", "framebuffer-multisample 0\nmultisamples 0")
        # The flag is on just long enough to load the scenery, so that no car gets a stock camera.
        self._env.config["image_observation"] = True
        self._env.lazy_init()
        self._env.config["image_observation"] = False
        for window in self.engine.graphicsEngine.windows:
            window.set_active(False)

    def reset(self, seed: int, traffic: bool) -> None:
        self._env.config["traffic_density"] = _TRAFFIC_DENSITY if traffic else 0.0
        if self._has_car:
            self.car.origin.show(CamMask.RgbCam)  # MetaDrive may reuse it as traffic
        self._env.reset(force_seed=seed)
        self.car.origin.hide(CamMask.RgbCam)  # a rig made for another car may lie inside this one
        self._has_car = True
        for texture in TexturePool.find_all_textures():
            texture.set_anisotropic_degree(1)  # it is very slow without a GPU
        config = self.car.config
        self._actuators = Actuators(
            config["max_steering"],
            config["max_engine_force"],
            config["max_brake_force"],
            self.car.body.get_mass(),
        )
        self.route, self.time = _route_of(self.car), 0.0
        self.station, self.offset = self.route.path.project(self.pose, reach=10.0)

    def step(self, action: ArrayLike) -> str | None:
        """Returns how the episode ended, if it did."""
        *_, flags = self._env.step(action)
        self.time = round(self.time + STEP, 6)
        self.station, self.offset = self.route.path.project(self.pose, self.station, reach=10.0)
        return next((word for flag, word in _ENDINGS.items() if flags[flag]), None)

    def action_for(self, control: dp.Control) -> np.ndarray:
        return action_for(control, self._actuators)

    def mount(self, rig: dp.Rig, for_people: bool = False) -> Cameras:
        """Only people get to see the car itself, and the marks of its route."""
        return Cameras(self.engine, rig, CamMask.MainCam if for_people else CamMask.RgbCam)

    def own_driver(self, seed: int) -> IDMPolicy:
        """The policy that drives MetaDrive's traffic, at the wheel of our car."""
        return IDMPolicy(self.car, seed)

    def scene_point(self, place: ArrayLike, height: float) -> Any:
        """Where MetaDrive draws a point of its own world."""
        return panda_position(place, height)

    @property
    def engine(self) -> Any:
        return self._env.engine

    @property
    def car(self) -> Any:
        return self._env.vehicle

    @property
    def pose(self) -> np.ndarray:
        return rear_axle_pose(self.car.position, self.car.heading_theta)

    @property
    def speed(self) -> float:
        return float(self.car.speed)

    @property
    def command(self) -> dp.Command:
        """By the rule that gives a log without a map its commands."""
        return self.route.command_at(self.station, road_map=None)

    @property
    def route_length(self) -> float:
        return self.route.path.length - EXTENSION


def _route_of(car: Any) -> Route:
    """The middle of the lanes that lead from the car's own to its destination."""
    roads, nodes = car.navigation.map.road_network.graph, car.navigation.checkpoints
    lanes = [car.lane]
    for start, end in pairwise(nodes[1:]):
        joint = np.array(lanes[-1].position(lanes[-1].length, 0))
        lanes.append(min(roads[start][end], key=lambda x: np.linalg.norm(joint - x.position(0, 0))))
    points = [lane.position(s, 0) for lane in lanes for s in np.arange(0, lane.length - 0.5)]
    last = lanes[-1]  # it is straight, and commands need a route that goes on beyond its end
    return route_through(our_points([*points, last.position(last.length + EXTENSION, 0)]))
