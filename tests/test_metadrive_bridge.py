"""The conversions alone. `tools.metadrive_bridge.check` tests the rest, and needs MetaDrive."""

import math

import numpy as np
import pytest

from drivepolicy import Control
from drivepolicy.geometry.cameras import mount
from tools.metadrive_bridge import conversions

ACTUATORS = conversions.Actuators(40.0, engine_force=800.0, brake_impulse=110.0, mass=1100.0)


def test_a_car_that_has_turned_right_has_its_rear_axle_to_the_left_of_its_middle():
    pose = conversions.rear_axle_pose((10.0, 5.0), heading=math.pi / 2)
    assert pose == pytest.approx([10.0, -5.0 + 1.4166, -math.pi / 2])


@pytest.mark.parametrize(
    ("acceleration", "degrees", "action"),
    [(16 / 11, 10.0, [0.25, 0.5]), (-2.0, -20.0, [-0.5, -0.1]), (4.0, 60.0, [1.0, 1.0])],
)
def test_a_control_becomes_shares_of_the_steering_engine_and_brakes(acceleration, degrees, action):
    control = Control(acceleration, math.radians(degrees))
    assert conversions.action_for(control, ACTUATORS) == pytest.approx(action)


def test_a_camera_that_looks_left_does_so_in_panda3d():
    matrix = conversions.chassis_from_camera(mount((2.0, 0.5, 1.5), (90.0, 0.0, 0.0)))
    right, forward, up, position = matrix[:3].T
    axes = np.array([right, forward, up])
    assert axes == pytest.approx(np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]]), abs=0.01)
    assert position == pytest.approx([-0.5, 2.0 - 1.4166, 1.5 - 0.537], abs=0.01)


def test_the_film_lies_opposite_the_principal_point():
    left_of_and_above_the_middle = np.array([[100, 0, 60.5], [0, 100, 21.5], [0, 0, 1]])
    assert conversions.film_offset(left_of_and_above_the_middle, (48, 128)) == (3.0, -2.0)
