"""`Pilot` in a loop of the caller's own."""

import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import drivepolicy as dp
from drivepolicy.control.bicycle import CarState, advance
from drivepolicy.geometry.cameras import surround_rig
from drivepolicy.render.views import render_cameras
from drivepolicy.sim.suite import Generated
from drivepolicy.world.camera_choice import fit_rig

from builders import Fixed, one_camera, run

IMAGE = np.zeros((100, 200, 3), np.uint8)
RIG = """
vehicle: {length: 2.4, width: 1.2, wheelbase: 1.65, rear_overhang: 0.35}
pose_origin: {position: [1.0, 0.0, 1.4]}
cameras:
  front:
    intrinsics: {fx: 620.0, fy: 620.0, cx: 640.0, cy: 360.0}
    position: [1.2, 0.0, 1.5]
    yaw_pitch_roll_deg: [0.0, 0.0, 0.0]
    distortion_model: equidistant
    distortion: [-0.03, 0.02, -0.03, 0.02]
"""


class Looking(Fixed):
    needs = dp.Needs(image_size=(90, 160), frames=2)


@pytest.mark.parametrize(
    ("family", "execution", "replan"), [("lead-brakes", "receding", 0.5), ("fork", "ensemble", 0.3)]
)
def test_it_drives_exactly_as_the_simulator_scores(family, execution, replan):
    planner, scenario = dp.load_planner("diffusion-tiny"), Generated(family, 1, "dev").scenario()
    states = run(scenario, planner, seed=4, mode=execution, period=replan).states
    rig = fit_rig(planner.needs, surround_rig())
    pilot, car = (
        dp.Pilot("diffusion-tiny", rig, execution=execution, replan=replan, seed=4),
        scenario.car,
    )
    for now, then in pairwise(states):
        images = dict(zip(rig.names, render_cameras(now, rig).transpose(0, 2, 3, 1), strict=True))
        control = pilot.step(
            1.7e9 + now.time, images, now.pose, now.speed, now.command, now.speed_limit
        )
        car = advance(replace(car, pose=now.pose, speed=now.speed), control)
        assert_allclose([*car.pose, car.speed], [*then.pose, then.speed], atol=1e-5)


def test_it_undoes_the_lens_and_gives_the_calibration_of_what_is_left(tmp_path):
    (tmp_path / "rig.yaml").write_text(RIG)
    point = np.array([9.0, 5.0, 0.0])
    in_camera = np.array([[[-5.0, 1.5, 7.8]]])
    lens = (
        np.array([[620.0, 0, 640], [0, 620, 360], [0, 0, 1]]),
        np.array([-0.03, 0.02, -0.03, 0.02]),
    )
    pixel = cv2.fisheye.projectPoints(in_camera, np.zeros(3), np.zeros(3), *lens)[0][0, 0]
    image = cv2.circle(
        np.zeros((720, 1280, 3), np.uint8), pixel.round().astype(int), 9, (255, 0, 0), -1
    )
    pilot = dp.Pilot(Looking(5.0), tmp_path / "rig.yaml")
    pilot.step(0.0, {"front": image}, (0, 0, 0), 5.0)
    red, (u, v, depth) = (
        pilot.observation.images[0, 0],
        pilot.observation.rig.projections()[0] @ [*point, 1],
    )
    moments = cv2.moments(np.ascontiguousarray(red))
    found = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    assert_allclose(found, (u / depth, v / depth), atol=0.2)
    assert pilot.vehicle.wheelbase == 1.65

    # The antenna stays put while the vehicle swings round it, so the axle moves.
    pilot.step(0.5, {"front": image}, (0, 0, np.pi / 2), 5.0)
    assert_allclose(pilot.observation.past[0].rig.ego_from_camera[0, :2, 3], (1.0, -0.2), atol=1e-9)


@given(st.sampled_from([10, 20, 50, 100]), st.sampled_from([1, 2, 5]))
def test_past_frames_are_half_a_second_old_at_any_rate(rate, every):
    pilot, buffer, every = (
        dp.Pilot(Looking(10.0), one_camera()),
        IMAGE.copy(),
        every if rate > 20 else 1,
    )
    for step in range(2 * rate + 1):
        buffer[:] = 100 * step // rate  # hundredths of a second, in a buffer that is used again
        images = {"front": buffer} if step % every == 0 else {}
        pilot.step(step / rate, images, (10 * step / rate, 0, 0), 10.0)
    [past], now = pilot.observation.past, pilot.observation
    age = (int(now.images.max()) - int(past.images.max())) / 100
    assert age == pytest.approx(0.5, abs=0.06)
    assert past.rig.ego_from_camera[0, 0, 3] == pytest.approx(-10 * age)


@pytest.mark.parametrize("rate", [10, 100])
def test_it_follows_a_circle_at_any_rate(rate):
    class Circling(Fixed):
        def plan(self, observation):
            yaws = 0.25 * (times := np.arange(1, 9) * 0.5)
            return dp.Trajectory(
                times, np.column_stack([20 * np.sin(yaws), 20 - 20 * np.cos(yaws), yaws])
            )

    pilot, (x, y, yaw, speed) = dp.Pilot(Circling(0), one_camera()), (0.0, 0.0, 0.0, 3.0)
    for step in range(10 * rate):
        control = pilot.step(step / rate, None, (x, y, yaw), speed)
        x, y = x + speed * np.cos(yaw) / rate, y + speed * np.sin(yaw) / rate
        yaw += speed * np.tan(control.steering_angle) / pilot.vehicle.wheelbase / rate
        speed += control.acceleration / rate
    assert speed == pytest.approx(5.0, abs=0.1)
    assert control.steering_angle == pytest.approx(np.arctan(2.588 / 20), abs=0.02)


def test_it_brakes_while_images_stay_away_and_drives_on_when_they_return():
    pilot, car, speeds = dp.Pilot(Looking(8.0), one_camera()), CarState(np.zeros(3), 8.0), []
    for step in range(120):
        images = {"front": None if 10 < step < 60 else IMAGE}
        car = advance(car, pilot.step(step / 10, images, car.pose, car.speed))
        speeds.append(car.speed)
        assert pilot.is_blind == (15 < step < 60)
    assert_array_equal(np.round([speeds[15], speeds[59], speeds[-1]]), [8, 0, 8])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"time": 0.5}, "`time` went back"),
        ({"pose": (0, np.nan, 0)}, "`pose` is"),
        ({"speed": np.inf}, "must be finite"),
        ({"command": "left"}, "give Command.LEFT"),
        ({"images": {"frnt": IMAGE}}, "keys among front"),
        ({"images": {"front": IMAGE / 255}}, "give RGB uint8"),
        ({"images": {"front": IMAGE[::2, ::2]}}, "keep one size"),
    ],
)
def test_a_wrong_step_is_refused(changes, message):
    pilot = dp.Pilot(Looking(8.0), one_camera())
    pilot.step(
        **(step := {"time": 1.0, "images": {"front": IMAGE}, "pose": (0, 0, 0), "speed": 1.0})
    )
    with pytest.raises(dp.InputError, match=message):
        pilot.step(**step | changes)


def test_an_onnx_file_runs_without_torch_and_another_vehicle_is_told(tmp_path):
    (tmp_path / "rig.yaml").write_text(RIG)
    code = """
import sys, numpy, drivepolicy as dp
from drivepolicy.planners.loading import SHIPPED
pilot = dp.Pilot(SHIPPED["act-tiny"].with_suffix(".onnx"), rig="rig.yaml")
pilot.step(0.0, {"front": numpy.zeros((720, 1280, 3), "uint8")}, (0.0, 0.0, 0.0), 5.0)
assert pilot.plan.poses.shape == (8, 3) and "torch" not in sys.modules
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "but given one of 2.4 x 1.2 m" in done.stderr
