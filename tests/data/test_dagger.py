import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from drivepolicy.data.dataset import load_scene, open_dataset
from drivepolicy.data.targets import rare_keyframes, target_poses
from drivepolicy.sim.suite import suite
from drivepolicy.world.route import route_through
from drivepolicy.world.trajectory import WAYPOINT_TIMES

from builders import logged_scene

ROUND = "--driver", "stand-still", "--episodes", 1, "--scenario", "fork", "--workers", 1


def test_the_driver_drives_and_the_expert_labels(cli, tmp_path):
    assert "1 drives added with the expert's labels; the driver failed in 1" in cli(
        "generate", tmp_path, *ROUND
    )
    [header] = open_dataset(tmp_path).headers
    scene, last = load_scene(header), len(header.sample_ids) - 1
    assert (header.split, scene.ego.speeds[-1]) == ("train", 0)
    poses, valid = target_poses(scene, last, WAYPOINT_TIMES)
    assert valid.all()
    assert poses[1, 0] == pytest.approx(1.7 / 2, rel=0.05)  # a second of the expert's 1.7 m/s²
    assert rare_keyframes(scene)[last]
    for pool in ("train", "dev", "test"):
        [case] = suite(1, 0, pool, "fork")
        assert not np.allclose(case.scenario().car.pose, scene.ego.poses[0])


def test_a_round_resumes_and_another_driver_adds_its_own(cli, tmp_path):
    cli("generate", tmp_path, *ROUND)
    assert "0 drives added" in cli("generate", tmp_path, *ROUND)
    assert "1 drives added" in cli("generate", tmp_path, *ROUND, "--driver", "constant-velocity")
    assert "log fails in fork" in cli("generate", tmp_path, *ROUND, "--driver", "log", status=2)
    assert len(open_dataset(tmp_path).headers) == 2


def test_a_drivers_mistakes_are_never_the_truth_of_eval(cli, generated, tmp_path):
    def scored(data):
        cli("eval", "stand-still", "--data", data, "--split=all", "--json", tmp_path / "r.json")
        return json.loads((tmp_path / "r.json").read_text())

    cli("generate", shutil.copytree(generated, tmp_path / "both"), *ROUND)
    assert scored(tmp_path / "both")["protocols"] == scored(generated)["protocols"]
    cli("generate", tmp_path / "only", *ROUND)
    only = "--data", tmp_path / "only", "--split=all"
    assert "made with a driver" in cli("eval", "stand-still", *only, status=2)


def test_advice_is_read_at_a_policys_own_times_and_marks_where_the_driver_strayed():
    times = np.arange(10) / 2
    dagger_labels = np.tile(np.outer(WAYPOINT_TIMES, [5, 0, 0]), (10, 1, 1))
    dagger_labels[4] *= 0.75
    route = route_through(np.array([[0, 0], [99, 0]]))
    scene = replace(
        logged_scene(times, np.outer(times, [5, 0, 0])), dagger_labels=dagger_labels, route=route
    )
    poses, valid = target_poses(scene, 4, np.array([0.2, 4.0, 5.0]))
    assert_allclose(poses[:2, 0], [0.75, 15])
    assert valid.tolist() == [True, True, False]
    assert np.flatnonzero(rare_keyframes(scene)).tolist() == [4]
