"""Named manoeuvres. Each gives the tracker one fixed plan and measures how it is followed."""

import numpy as np
import pytest

from drivepolicy.control.bicycle import STEP, CarState, Control, advance
from drivepolicy.control.reference import Reference
from drivepolicy.control.tracker import Tracker
from drivepolicy.world.vehicle import DEFAULT_VEHICLE, Vehicle

TIMES = np.arange(0.0, 22.01, 0.5)


def plan(x, y=0.0):
    """Yaw is left at zero on purpose: only positions may matter."""
    return Reference(TIMES, np.column_stack(np.broadcast_arrays(x, y, 0.0)).astype(float))


def follow(reference, speed, pose=(0, 0, 0), seconds=20.0, disturb=lambda time, control: control):
    """Positions, speeds and distances from the plan, at each step."""
    car, tracker, rows = CarState(np.array(pose, float), speed), Tracker(), []
    for time in np.arange(0, seconds, STEP):
        car = advance(car, disturb(time, tracker.control(reference, car, time)))
        wanted = car.pose if reference is None else reference.poses_at(time + STEP)
        rows.append([*car.pose[:2], car.speed, np.linalg.norm(wanted[:2] - car.pose[:2])])
    return np.array(rows).T


@pytest.mark.parametrize("vehicle", [DEFAULT_VEHICLE, Vehicle(12.0, 2.55, 6.0, 3.3)])
def test_the_bicycle_drives_the_circle_that_its_wheelbase_gives(vehicle):
    steering, radius = np.arctan(vehicle.wheelbase / 20), 20.0
    car = CarState(np.zeros(3), 8.0, steering_angle=steering, vehicle=vehicle)
    for _ in range(200):
        car = advance(car, Control(0.0, steering))
        assert np.hypot(car.pose[0], car.pose[1] - radius) == pytest.approx(radius, abs=1e-4)


def test_the_actuators_lag_as_nuplans_do():
    car = advance(CarState(np.zeros(3), 5.0), Control(3.0, 0.3))
    assert (car.acceleration, car.steering_angle) == pytest.approx((1.0, 0.2))


@pytest.mark.parametrize("speed", [0.3, 1, 5, 15, 30])
def test_cruise(speed):
    assert follow(plan(speed * TIMES), speed)[3].max() < 0.01


@pytest.mark.parametrize("acceleration", [0.5, 1.5])
def test_pull_away_to_as_much_as_30_m_s(acceleration):
    *_, speeds, errors = follow(plan(acceleration * TIMES**2 / 2), 0.0)
    assert errors.max() < 0.3
    assert speeds[-1] == pytest.approx(20 * acceleration, abs=0.1)


@pytest.mark.parametrize(("speed", "braking"), [(3, 1), (10, 3), (15, 6), (30, 4)])
def test_stop_on_the_spot_and_do_not_creep(speed, braking):
    t = np.minimum(TIMES, speed / braking)
    x, _, speeds, _ = follow(plan(speed * t - braking * t**2 / 2), speed)
    assert x[-1] == pytest.approx(speed**2 / (2 * braking), abs=0.4)
    assert (speeds[-100:] == 0).all()


def test_wait_through_a_jittering_plan():
    jitter = np.random.default_rng(0).normal(0, 0.03, (2, len(TIMES)))
    assert follow(plan(*jitter), 0.0)[0].max() == 0


def test_a_plan_to_reverse_holds_the_car():
    assert follow(plan(-2 * TIMES), 0.0)[0].max() == 0


def test_stop_and_go_without_windup():
    x = np.where(TIMES < 12, 0, (TIMES - 12) ** 2 / 2)
    # It has overshot the stop by a metre, and stands beyond its plan for twelve seconds.
    assert follow(plan(x), 0.0, pose=(1, 0, 0))[3][150:].max() < 0.2


def test_saturation_does_not_wind_up():
    x, *_ = follow(plan(15 * TIMES), 0.0)
    assert (x - 15 * (np.arange(len(x)) + 1) * STEP)[-50:] == pytest.approx(0, abs=0.5)


@pytest.mark.parametrize(("speed", "radius"), [(2, 6), (4, 8), (8, 25), (15, 80), (30, 300)])
def test_circle(speed, radius):
    angle = speed * TIMES / radius
    x, y, *_ = follow(plan(radius * np.sin(angle), radius * (1 - np.cos(angle))), speed)
    assert np.abs(np.hypot(x, y - radius) - radius).max() < 0.25


@pytest.mark.parametrize("speed", [5, 15, 30])
def test_lane_change(speed):
    share = np.clip((TIMES - 2) / 4, 0, 1)
    _, y, _, errors = follow(plan(speed * TIMES, 3.5 * share**2 * (3 - 2 * share)), speed)
    assert errors.max() < 0.25
    assert y[-1] == pytest.approx(3.5, abs=0.02)


@pytest.mark.parametrize("speed", [2, 10, 30])
def test_regain_the_line(speed):
    y = follow(plan(speed * TIMES), speed, pose=(0, 1.5, 0.05))[1]
    assert y.min() > -0.2
    assert abs(y[-1]) < 0.1


def test_integrals_remove_a_slope_and_a_bent_wheel():
    def disturb(time, control):
        return Control(control.acceleration - 0.3, control.steering_angle + 0.01)

    errors = follow(plan(10 * TIMES), 10.0, disturb=disturb)[3]
    assert errors[-1] < errors.max() / 3


def test_without_a_plan_the_car_stops():
    assert follow(None, 14.0, seconds=6)[2][-1] == 0
