"""Between MetaDrive's conventions and ours. Nothing here imports MetaDrive.

MetaDrive's y axis and heading point to the right, and ours to the left. Its renderer, Panda3D, has
the same world frame as we do.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

import drivepolicy as dp

# MetaDrive's default car. Its position is the middle of its body, between the axles.
_LENGTH, _WIDTH = 4.51, 1.852  # m
_TO_FRONT_AXLE, _TO_REAR_AXLE = 1.05234, 1.4166  # m
_RIDE_HEIGHT = 0.537  # m from the road to the chassis' origin, at rest
_RAKE = 0.43  # degrees by which its nose then points down. A rig is calibrated on a car at rest
VEHICLE = dp.Vehicle(_LENGTH, _WIDTH, _TO_FRONT_AXLE + _TO_REAR_AXLE, _LENGTH / 2 - _TO_REAR_AXLE)

_WHEELS = 4  # each one drives and brakes
_PHYSICS_STEP = 0.02  # s

# In Panda3D, a car and a camera both have x to the right, y forward and z up.
_CHASSIS_FROM_LEVEL = np.eye(4)
_CHASSIS_FROM_LEVEL[:3, :3] = Rotation.from_euler("x", _RAKE, degrees=True).as_matrix()
_LEVEL_FROM_EGO = np.array(
    [[0, -1, 0, 0], [1, 0, 0, -_TO_REAR_AXLE], [0, 0, 1, -_RIDE_HEIGHT], [0, 0, 0, 1]]
)
_OUR_CAMERA_FROM_PANDAS = np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])


@dataclass(frozen=True)
class Actuators:
    """What an action of 1 does. MetaDrive draws the engine and the brakes anew for each seed."""

    steering_angle: float  # degrees
    engine_force: float  # N at each wheel
    brake_impulse: float  # N s at each wheel in each physics step, though MetaDrive says "force"
    mass: float  # kg


def our_points(points: ArrayLike) -> np.ndarray:
    """Points [..., 2] of MetaDrive's world in ours."""
    return np.asarray(points) * (1.0, -1.0)


def rear_axle_pose(centre: ArrayLike, heading: float) -> np.ndarray:
    """Our x, y and yaw, from a MetaDrive car's position and heading."""
    (x, y), yaw = our_points(centre), -heading
    return np.array([x - _TO_REAR_AXLE * math.cos(yaw), y - _TO_REAR_AXLE * math.sin(yaw), yaw])


def action_for(control: dp.Control, actuators: Actuators) -> np.ndarray:
    """Steering and pedal, each from -1 to 1. Unlike its heading, MetaDrive steers to the left."""
    steering = math.degrees(control.steering_angle) / actuators.steering_angle
    force = control.acceleration * actuators.mass / _WHEELS
    full_force = actuators.engine_force if force >= 0 else actuators.brake_impulse / _PHYSICS_STEP
    return np.clip([steering, force / full_force], -1.0, 1.0)


def chassis_from_camera(ego_from_camera: np.ndarray) -> np.ndarray:
    """One of our mounts [4, 4], between Panda3D's frames of the car and of the camera."""
    return _CHASSIS_FROM_LEVEL @ _LEVEL_FROM_EGO @ ego_from_camera @ _OUR_CAMERA_FROM_PANDAS


def film_offset(intrinsics: np.ndarray, size: tuple[int, int]) -> tuple[float, float]:
    """Pixels right and up from the principal point to the middle of an image of that size."""
    height, width = size
    return (width - 1) / 2 - intrinsics[0, 2], intrinsics[1, 2] - (height - 1) / 2
