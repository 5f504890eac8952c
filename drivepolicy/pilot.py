"""A planner in someone else's control loop."""

import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drivepolicy.base.choices import Mode
from drivepolicy.base.errors import InputError
from drivepolicy.control.bicycle import CarState, Control
from drivepolicy.control.controller import Controller
from drivepolicy.control.execution import Execution
from drivepolicy.data.live_cameras import LiveCameras, sensors_of
from drivepolicy.data.logs.rig_file import read_vehicle
from drivepolicy.geometry.cameras import Rig
from drivepolicy.geometry.poses import matrix_from_pose, pose_from_matrix
from drivepolicy.planners.restricted import Restriction
from drivepolicy.planners.sources import planner_sources
from drivepolicy.world.extras import checked_extras, extra_shapes
from drivepolicy.world.guard import checked
from drivepolicy.world.observation import DEFAULT_SPEED_LIMIT, Observation
from drivepolicy.world.planner import (
    Planner,
    PrivilegedPlanner,
    horizon_of,
    needs_of,
)
from drivepolicy.world.route import Command
from drivepolicy.world.trajectory import Trajectory
from drivepolicy.world.vehicle import Vehicle


class Pilot:
    """Turns camera images, pose and speed into steering and acceleration.

    It undistorts, scales and crops the images, keeps past frames, replans when a plan is due, and
    tracks the plan with the controller that `drive` uses. It has no safety check, and is not for
    use on a road.

    Args:
        planner: A name, a file or an object. A tiny policy or an ONNX file needs no torch.
        rig: A rig.yaml, or a `Rig` of cameras without distortion.
        vehicle: A `Vehicle`, or a YAML file with one. By default it is that of rig.yaml.
        execution: How plans are followed, as in `drive`.
        replan: Seconds between plans.
        image_timeout: It brakes while any camera's latest image is older than this many seconds.
        seed: For a planner that samples.
        cameras: Gives the planner only these. By default it gets its own, or else all of the rig's.
        **settings: As for `load_planner`.

    Attributes:
        plan: The latest `Trajectory`, in the ego frame of when it was made.
        observation: What the planner was given for it.
        is_blind: Whether the latest step braked for lack of images.
    """

    def __init__(
        self,
        planner: str | Path | Planner,
        rig: str | Path | Rig,
        vehicle: Vehicle | str | Path | None = None,
        execution: Mode = "receding",
        replan: float = Execution.period,
        image_timeout: float = 0.5,
        seed: int = 0,
        cameras: Sequence[str] | None = None,
        **settings: Any,
    ) -> None:
        if not image_timeout > 0:
            raise InputError(f"`image_timeout` is {image_timeout}; choose more than zero seconds")
        cameras = [cameras] if isinstance(cameras, str) else cameras
        threads = settings.pop("threads", None)
        [source] = planner_sources([planner], settings, Restriction(tuple(cameras or ())))
        loaded = source.load(threads)
        if isinstance(loaded, PrivilegedPlanner):
            raise InputError(
                f"{source.label} needs a simulator's world state; name another planner"
            )
        self.planner, self._needs = loaded, needs_of(loaded)
        # An export knows them, so a vehicle needs no module that reads them from a simulator.
        self._extra_shapes = getattr(loaded, "extra_shapes", {}) or extra_shapes(self._needs.extras)
        self._execution = Execution(execution, replan)
        self._execution.check_covered_by(horizon_of(loaded), source.label)
        sensors = sensors_of(rig)
        self.vehicle = read_vehicle(vehicle) or sensors.vehicle
        self._cameras = LiveCameras(sensors.cameras, self._needs, image_timeout)
        self._origin_from_ego = np.linalg.inv(sensors.ego_from_origin)
        if trained_on := getattr(loaded, "trained_on", None):
            for note in trained_on.vehicle_notes([self.vehicle]):
                warnings.warn(f"{source.label}: {note}", stacklevel=2)
        if self._needs.command == "leaky":
            warnings.warn(f"{source.label} needs a command made from the future", stacklevel=2)
        self.reset(seed)

    def reset(self, seed: int = 0) -> None:
        """Forgets all images and plans. Call it before a new drive, or if the odometry jumps."""
        self.planner.reset(seed)
        self._cameras.clear()
        self._controller: Controller | None = None
        self.plan: Trajectory | None = None
        self.observation: Observation | None = None
        self.is_blind = False

    def step(
        self,
        time: float,
        images: Mapping[str, np.ndarray | None] | None,
        pose: ArrayLike,
        speed: float,
        command: Command = Command.STRAIGHT,
        speed_limit: float = DEFAULT_SPEED_LIMIT,
        extras: Mapping[str, ArrayLike] | None = None,
    ) -> Control:
        """Returns the control to apply until the next step. Call it at 10 Hz or more.

        Args:
            time: Seconds, on any clock that rises.
            images: Those that are new since the last step, by camera name, as RGB uint8
                [height, width, 3] at the calibration's size. They are copied.
            pose: x, y and yaw in any fixed frame, in metres and radians. They are those of the
                middle of the rear axle, unless rig.yaml has a `pose_origin`.
            speed: Forwards, in m/s.
            command: The turn to take at the next junction.
            speed_limit: In m/s.
            extras: The extra inputs that the planner needs, by the names that it was trained with,
                such as `{"my_inputs:RADAR": [42.0]}`.
        """
        car = CarState(self._ego_pose(pose), float(speed), vehicle=self.vehicle)
        if not all(map(math.isfinite, (time, speed, speed_limit))):
            raise InputError(
                f"`time`, `speed` and `speed_limit` must be finite, not {time}, {speed} and "
                f"{speed_limit}"
            )
        if command not in list(Command):
            raise InputError(f"`command` is {command!r}; give Command.LEFT, STRAIGHT or RIGHT")
        controller = self._update(time, car)
        self._cameras.add(controller.time, car.pose, {} if images is None else images)
        self.is_blind = not self._cameras.are_fresh(controller.time)
        if self.is_blind:
            return controller.brake()
        if controller.wants_plan:
            given = checked_extras(extras or {}, self._extra_shapes)
            self.observation = self._cameras.observe(
                controller.time,
                car.pose,
                car.speed,
                controller.motion,
                Command(command),
                speed_limit,
                given,
            )
            self.plan = checked(self.planner.plan(self.observation))
            controller.submit(self.plan)
        return controller.control()

    def _ego_pose(self, pose: ArrayLike) -> np.ndarray:
        given = np.array(pose, float)
        if given.shape != (3,) or not np.isfinite(given).all():
            raise InputError(f"`pose` is {pose!r}; give x, y and yaw as finite numbers")
        return pose_from_matrix(matrix_from_pose(given) @ self._origin_from_ego)

    def _update(self, time: float, car: CarState) -> Controller:
        if self._controller is None:
            self._start, self._controller = time, Controller(self._execution, car)
        elif (elapsed := round(time - self._start, 6)) >= self._controller.time:
            self._controller.update(elapsed, car)
        else:
            latest = self._start + self._controller.time
            raise InputError(
                f"`time` went back from {latest} to {time}; call `reset` for a new drive"
            )
        return self._controller
