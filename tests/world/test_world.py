from dataclasses import fields, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from drivepolicy import Command, Observation, Trajectory
from drivepolicy.base.errors import InputError
from drivepolicy.geometry.poses import matrix_from_pose
from drivepolicy.world.boxes import BoxLog
from drivepolicy.world.route import route_through
from drivepolicy.world.trained_on import TrainedOn


def test_an_observation_holds_nothing_privileged():
    names = {field.name for field in fields(Observation)}
    own_motion = {"speed", "acceleration", "yaw_rate", "extras"}
    images = {"rig", "pixels", "past", "of_classes"}  # the last says which kind they are
    assert names == {"speed_limit", "command", "time", *own_motion, *images}


def test_a_plan_starts_at_the_car_and_goes_on_past_its_end():
    plan = Trajectory([1.0, 2.0], [[2, 0, 0], [6, 1, 0]])
    assert_allclose(plan.at([0.5, 1.5, 2.25])[:, :2], [[1, 0], [4, 0.5], [7, 1.25]])


@pytest.mark.parametrize(
    ("times", "poses", "cause"),
    [
        ([1, 2], np.zeros((2, 2)), "poses"),
        ([1, 2], [[0, 0, 0], [np.nan, 0, 0]], "finite"),
        ([2, 1], np.zeros((2, 3)), "rise"),
        ([0], np.zeros((1, 3)), "rise"),
        ([], np.zeros((0, 3)), "rise"),
    ],
)
def test_a_bad_plan_is_refused(times, poses, cause):
    with pytest.raises(InputError, match=cause):
        Trajectory(times, poses)


@pytest.mark.parametrize(("side", "turn"), [(1, Command.LEFT), (-1, Command.RIGHT)])
def test_the_command_announces_a_turn_by_distance(side, turn):
    points = [(-x, 0) for x in range(101)] + [(-100, -side * y) for y in range(1, 110)]
    route = route_through(np.array(points, float))
    commands = [route.command_at(station, None) for station in (50, 75, 95, 115)]
    assert commands == [Command.STRAIGHT, turn, turn, Command.STRAIGHT]


def test_logged_boxes_move_between_labels_and_come_and_go_with_them():
    poses = np.array([[0, 0, 3.0], [50, 0, 0], [4, 2, -3.0], [70, 0, 0]])
    log = BoxLog(
        times=np.array([0.0, 0.4]),
        track_ids=("stays", "leaves", "arrives"),
        track_categories=("car",) * 3,
        track_kinds=np.zeros(3, int),
        step=np.array([0, 0, 1, 1]),
        track=np.array([0, 1, 0, 2]),
        world_from_box=matrix_from_pose(poses),
        sizes=np.ones((4, 3)),
        lidar_points=np.ones(4, int),
        radar_points=np.ones(4, int),
        braking=np.zeros(4, bool),
    )
    between = log.at(0.1)
    assert between.tracks.tolist() == [0, 1]
    assert_allclose(between.rectangles[0, :3], [1, 0.5, 3 + (2 * np.pi - 6) / 4])
    assert_allclose(between.velocities, [[10, 5], [0, 0]])
    assert log.at(0.4).tracks.tolist() == [0, 2]
    assert_allclose(log.at(0.4).velocities[0], [10, 5])
    # A track that ends must not stop dead, or touching it would count as hitting a parked car.
    ended = replace(log, times=np.array([0.0, 0.4, 0.8])).at(0.6)
    assert_allclose([ended.rectangles[0, :2], ended.velocities[0]], [[6, 3], [10, 5]])


def test_a_policy_has_seen_only_the_stretch_of_a_drive_that_it_trained_on():
    trained = TrainedOn("photos", ("a",), 9.0, stretches=(("3f", 10.0, 20.0),))
    seen = [trained.has_seen("b", ["3f"], span) for span in ((0, 10), (19, 30), (20, 30))]
    assert seen == [False, True, False]
