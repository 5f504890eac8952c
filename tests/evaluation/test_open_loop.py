import json
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from drivepolicy.data.dataset import claim_folder, open_dataset
from drivepolicy.data.generate import _box_log
from drivepolicy.data.store import write_scene
from drivepolicy.evaluation.provenance import caveats
from drivepolicy.metrics.lidar_frame import LidarFrame
from drivepolicy.metrics.protocols import PROTOCOLS
from drivepolicy.world.planner import TrainedOn

from builders import box, logged_scene, moment


@pytest.fixture
def evaluate(cli, tmp_path):
    def run(planner, dataset, *options):
        files = tmp_path / "result.json", tmp_path / "plans.json"
        output = cli(
            "eval",
            planner,
            "--data",
            dataset,
            "--json",
            files[0],
            "--plans-out",
            files[1],
            *options,
        )
        return *(json.loads(file.read_text()) for file in files), output

    return run


def dataset_at_2_m_s(folder, times):
    claim_folder(folder, "test")
    write_scene(folder / "a.h5", logged_scene(times, [[0, 2 * t, np.pi / 2] for t in times]), {})
    return folder


def test_the_two_protocols_on_a_drive_that_can_be_scored_by_hand(evaluate, tmp_path):
    result, *_ = evaluate("stand-still", dataset_at_2_m_s(tmp_path / "d", np.arange(10) / 2))
    vad, uniad = result["protocols"]["vad"], result["protocols"]["uniad"]
    assert (vad["samples"], uniad["samples"]) == (4, 10)
    assert vad["collision_percent"] is None
    assert vad["l2"] == pytest.approx([1.5, 2.5, 3.5])
    assert uniad["l2"] == pytest.approx([2 * 0.8, 4 * 0.6, 6 * 0.4])  # missing steps count as zero


def test_plans_are_read_at_the_keyframes_true_times(evaluate, tmp_path):
    times = np.cumsum([0, 0.4, 0.6, 0.6, 0.45, 0.55, 0.6])
    result, plans, _ = evaluate("constant-velocity", dataset_at_2_m_s(tmp_path / "d", times))
    assert result["protocols"]["vad"]["l2"] == pytest.approx([0, 0, 0], abs=1e-9)
    assert plans["frame"] == "ego"
    assert_allclose(plans["plans"]["drive-0"], [[2 * t, 0] for t in times[1:]])
    assert "command leaks" in result["notes"][0]


def test_the_log_planner_gives_the_published_logged_paths(evaluate, nuscenes, real_data):
    result, plans, output = evaluate("log", nuscenes)
    logged = json.loads((real_data / "nuscenes-val-plans/logged.json").read_text())["plans"]
    errors = [
        np.subtract(plan, logged[token])
        for token, plan in plans["plans"].items()
        if token in logged
    ]
    assert (plans["frame"], len(errors)) == ("lidar", 69)
    assert np.linalg.norm(errors, axis=-1).mean() < 0.05
    assert result["protocols"]["vad"]["samples"] == 69
    assert max(result["protocols"]["vad"]["l2"]) < 0.05
    assert "privileged" in output


@pytest.mark.parametrize("name", PROTOCOLS)
@pytest.mark.parametrize("planner", ["swerving", "vad_base"])
def test_figures_equal_those_of_the_papers_own_code(nuscenes, real_data, name, planner):
    folder, protocol = real_data / "nuscenes-val-plans", PROTOCOLS[name]
    plans = json.loads((folder / f"{planner}.json").read_text())["plans"]
    expected = json.loads((folder / "expected.json").read_text())[planner][name]
    errors, hits = [], {}
    for sample in open_dataset(nuscenes).samples("val"):
        if sample.token in plans:
            frame, path = LidarFrame(sample.scene, sample.keyframe), np.array(plans[sample.token])
            errors.append(protocol.errors(frame, path))
            hits[sample.token] = protocol.hits(frame, path).tolist()
    assert protocol.at_horizons(errors) == pytest.approx(expected["l2"], abs=2e-4)
    assert hits == expected["hits"]
    rates = protocol.at_horizons(100 * np.array(list(hits.values())))
    assert rates == pytest.approx(expected["collision_percent"], abs=1e-3)


@pytest.mark.parametrize("name", PROTOCOLS)
def test_a_step_at_which_the_log_itself_collides_is_no_collision(name):
    """The log drives through a car at x = 19; the plan stands in it from the start."""
    times = np.arange(7) / 2
    parked = _box_log([moment(box(19, 0), time=time) for time in times])
    scene = logged_scene(times, [[10 * time, 0, 0] for time in times], boxes=parked)
    hits = PROTOCOLS[name].hits(LidarFrame(scene, 0), np.tile([0.0, 18.0], (6, 1)))
    assert hits.tolist() == [True, True, False, False, True, True]


def test_photos_are_never_replaced_in_silence(evaluate, nuscenes, trained):
    result, _, output = evaluate(trained / "policy.safetensors", nuscenes)
    vad = result["protocols"]["vad"]
    assert (result["images"], vad["samples"], vad["partial"]) == ("photos", 3, True)
    for words in ("3 of 69, partial", "3 of 81 samples have photos", "of the kind 'rendered'"):
        assert words in output
    result, *_ = evaluate(trained / "policy.safetensors", nuscenes, "--images", "rendered")
    assert (result["images"], result["protocols"]["vad"]["samples"]) == ("rendered", 69)


def test_a_planner_that_does_not_look_needs_no_photos_even_if_it_does_not_say_so(
    evaluate, nuscenes, tmp_path, monkeypatch
):
    (tmp_path / "undeclared.py").write_text(
        "from drivepolicy.planners.baselines import ConstantVelocity\n"
        "class Cruise:\n"
        "    reset, plan = ConstantVelocity.reset, ConstantVelocity.plan\n"
    )
    monkeypatch.chdir(tmp_path)
    own, built_in = (
        evaluate(name, nuscenes)[0] for name in ("undeclared:Cruise", "constant-velocity")
    )
    assert own["protocols"] == built_in["protocols"]


def test_scoring_on_training_scenes_is_said(evaluate, generated, trained):
    result, *_ = evaluate(trained / "last.ckpt", generated, "--split", "all")
    assert result["notes"] == ["Trained on 8 of these 9 scenes."]


def test_speeds_beyond_those_of_training_are_said():
    planner = SimpleNamespace(trained_on=TrainedOn("photos", (), top_speed=14.0))
    assert caveats(planner, "photos", ["a"], 0, top_speed=14.5) == []
    assert "up to 20.0 m/s" in caveats(planner, "photos", ["a"], 0, top_speed=20.0)[0]
