import base64
import json
import re
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import drivepolicy as dp
from drivepolicy import Command, Needs
from drivepolicy.data.dataset import load_scene, open_dataset
from drivepolicy.data.generate import as_scene
from drivepolicy.data.store import write_scene
from drivepolicy.evaluation.provenance import caveats
from drivepolicy.planners.baselines import ConstantTurn
from drivepolicy.render.observe import observe
from drivepolicy.render.sources import BLANK, PHOTOS, CameraFrame
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.sim.suite import Generated
from drivepolicy.viz import drawing
from drivepolicy.world.planner import BLIND
from drivepolicy.world.trained_on import TrainedOn

from builders import logged_scene, mark_as_dataset, run


@pytest.fixture
def evaluate(cli, tmp_path):
    def evaluated(planner, dataset, *options):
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

    return evaluated


def dataset_at_2_m_s(folder, times):
    mark_as_dataset(folder)
    write_scene(folder / "a.h5", logged_scene(times, [[0, 2 * t, np.pi / 2] for t in times]), {})
    return folder


def test_the_protocols_on_a_drive_that_can_be_scored_by_hand(evaluate, tmp_path):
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


def test_results_say_what_each_planner_was_given(evaluate, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "told.py").write_text(
        "from drivepolicy import Needs\n"
        "from drivepolicy.planners.baselines import ConstantVelocity\n"
        "class Routed(ConstantVelocity):\n"
        "    needs = Needs(cameras=())\n"
        "class Stateless(ConstantVelocity):\n"
        "    needs = Needs(cameras=(), ego_state=False, command='leaky')\n"
    )
    dataset = dataset_at_2_m_s(tmp_path / "d", np.arange(10) / 2)
    routed, *_ = evaluate("told:Routed", dataset)
    given = [(x["planner"], x["ego_state"], x["leaky_command"]) for x in routed["baselines"]]
    assert (routed["ego_state"], routed["leaky_command"]) == (True, False)
    assert given == [
        ("constant-turn", True, False),
        ("constant-velocity", True, False),
        ("stand-still", False, False),
    ]
    stateless, plans, _ = evaluate("told:Stateless", dataset)
    assert plans["inputs"] == {"images": "none", "ego_state": False, "leaky_command": True}
    assert stateless["protocols"] == routed["baselines"][-1]["protocols"]  # speed was withheld


def test_constant_turn_is_exact_on_a_circle_and_stays_where_it_stops():
    times = np.arange(12) / 2
    yaws = 0.2 * times + 2.9  # across 180 degrees
    scene = logged_scene(times, np.column_stack([20 * np.sin(yaws), -20 * np.cos(yaws), yaws]))
    seen = observe([CameraFrame(scene.state(3), scene.rig)], BLANK)
    assert (seen.acceleration, seen.yaw_rate) == pytest.approx((0.0, 0.2), abs=1e-9)
    end = ConstantTurn().plan(seen).at(3.0)
    assert_allclose(end, [20 * np.sin(0.6), 20 * (1 - np.cos(0.6)), 0.6], atol=0.01)
    braking = ConstantTurn().plan(replace(seen, speed=6.0, acceleration=-3.0, yaw_rate=0.0))
    assert_allclose(braking.at([1.0, 2.0, 4.0])[:, 0], [4.5, 6.0, 6.0])


def test_own_motion_is_the_same_in_the_loop_and_in_its_recording():
    drive = run(Generated("curves", 0, "dev").scenario(), Expert())
    scene = as_scene(drive, "a", "val")
    recorded = [scene.state(k) for k in range(len(scene.keyframes.frames))]
    live, stored = ([(m.acceleration, m.yaw_rate) for m in x] for x in (drive.states, recorded))
    assert_allclose(stored, live[::5], atol=1e-9)
    assert np.abs(stored).max(axis=0).min() > 0.05


@pytest.mark.parametrize(
    ("left", "command"), [(2.1, Command.LEFT), (1.9, Command.STRAIGHT), (-2.1, Command.RIGHT)]
)
def test_the_leaky_command_tells_where_the_car_will_be_in_three_seconds(tmp_path, left, command):
    mark_as_dataset(tmp_path)
    poses = [[5 * k, left * k / 6, 0] for k in range(8)]
    write_scene(tmp_path / "a.h5", logged_scene(np.arange(8) / 2, poses), {})
    first, *_, last = open_dataset(tmp_path).samples("val")
    needs = Needs(cameras=(), command="leaky")
    assert first.observe(needs, "blank").command == command
    assert first.observe(BLIND, "blank").command == last.observe(needs, "blank").command == 1


def test_the_logs_plans_serve_as_truth_but_for_those_past_the_end(cli, evaluate, tmp_path):
    evaluate("log", dataset_at_2_m_s(tmp_path / "d", np.arange(10) / 2))
    output = cli("score", tmp_path / "plans.json", "--truth", tmp_path / "plans.json")
    assert "vad: 4 samples" in output
    assert "uniad: 4 of 10 samples, partial" in output


def test_the_expert_finds_its_own_drives_where_they_begin(evaluate, generated):
    """They begin well along their routes."""
    result, *_ = evaluate("expert", generated, "--split", "all")
    assert max(result["worst"].values()) < 8
    for header in open_dataset(generated).headers:
        family, _, seed = header.name.rpartition("-")
        start = Generated(family, int(seed), "train").scenario().station
        assert load_scene(header).stations[0] == pytest.approx(start, abs=0.05)


def test_figures_of_fewer_samples_than_the_table_says_are_noted(evaluate, generated, tmp_path):
    mark_as_dataset(tmp_path / "d")
    whole, bare = map(load_scene, open_dataset(generated).headers[:2])
    write_scene(tmp_path / "d/a.h5", whole, {})
    write_scene(tmp_path / "d/b.h5", replace(bare, boxes=None, road_map=None), {})
    *_, output = evaluate("stand-still", tmp_path / "d", "--split", "all", "--protocol", "vad")
    for what in ("boxes", "a map"):
        assert f"the {len(whole.keyframes.sample_ids) - 6} samples that have {what}" in output


def test_score_gives_for_evals_plans_what_eval_gave(cli, evaluate, generated, trained, tmp_path):
    result, plans, _ = evaluate(trained / "policy.safetensors", generated, "--plans", 3)
    assert np.shape(next(iter(plans["candidates"].values()))) == (3, 6, 2)
    cli("score", tmp_path / "plans.json", "--data", generated, "--json", tmp_path / "again.json")
    again = json.loads((tmp_path / "again.json").read_text())
    assert again["images"] == "rendered"
    for name, figure in result["slices"]["all"]["figures"].items():
        value = again["slices"]["all"]["figures"][name]["value"]
        assert value == pytest.approx(figure["value"], rel=1e-3, abs=1e-3), name
    assert result["slices"]["all"]["figures"]["diversity"]["value"] > 0


def test_the_report_shows_tables_the_curve_and_the_worst_samples_first(
    evaluate, nuscenes, tmp_path
):
    result, *_ = evaluate("constant-velocity", nuscenes, "--out", tmp_path)
    page, worst = (tmp_path / "report.html").read_text(), list(result["worst"].values())
    assert re.findall(r"<h2>Worst sample.*?([\d.]+) m off", page) == [f"{x:.2f}" for x in worst]
    assert worst == sorted(worst, reverse=True)
    curve, first, *_ = re.findall(r'src="data:image/\w+;base64,([^"]*)"', page)
    assert base64.b64decode(curve).startswith(b"\x89PNG")
    picture = cv2.imdecode(np.frombuffer(base64.b64decode(first), np.uint8), cv2.IMREAD_COLOR_RGB)
    planned = np.abs(picture.astype(int) - drawing.PLAN).max(axis=-1) < 60
    assert planned[:270, 480:960].any()  # in the front camera
    assert page.count("<h2>Open loop under") == 4


def test_the_log_planner_gives_the_published_logged_paths(evaluate, nuscenes, real_data):
    result, plans, output = evaluate("log", nuscenes)
    logged = json.loads((real_data / "nuscenes-val-plans/logged.json").read_text())["plans"]
    errors = [
        np.subtract(plan, logged[sample_id])
        for sample_id, plan in plans["plans"].items()
        if sample_id in logged
    ]
    assert (plans["frame"], len(errors)) == ("lidar", 69)
    assert np.linalg.norm(errors, axis=-1).mean() < 0.05
    assert result["protocols"]["vad"]["samples"] == 69
    assert max(result["protocols"]["vad"]["l2"]) < 0.05
    assert "privileged" in output


def test_photos_are_never_replaced_in_silence(evaluate, nuscenes, trained):
    result, _, output = evaluate(trained / "policy.safetensors", nuscenes)
    vad = result["protocols"]["vad"]
    assert (result["images"], vad["samples"], vad["partial"]) == ("photos", 3, True)
    for words in (
        "3 of 69 samples, partial",
        "3 of 81 samples have photos",
        "of the kind 'rendered'",
    ):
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
    assert "did not look at its images in 78 samples" in str(own["notes"])


def test_scoring_on_training_scenes_is_said(evaluate, generated, trained):
    result, *_ = evaluate(trained / "last.ckpt", generated, "--split", "all")
    assert result["notes"][0] == "Trained on 8 of these 9 scenes."


def test_speeds_beyond_those_of_training_are_said():
    planner = SimpleNamespace(trained_on=TrainedOn("photos", (), top_speed=14.0))
    assert caveats(planner, PHOTOS, [], top_speed=14.5, unfamiliar=[], vehicles=[]) == []
    assert (
        "up to 20.0 m/s"
        in caveats(planner, PHOTOS, [], top_speed=20.0, unfamiliar=[], vehicles=[])[0]
    )


def test_warnings_travel_with_the_plans(cli, trained, generated, tmp_path):
    options, plans = ("--data", generated, "--split=train"), tmp_path / "plans.json"
    cli("eval", trained / "policy.safetensors", *options, "--plans-out", plans)
    assert "Trained on 8 of these 8 scenes" in cli("score", plans, *options)


def test_workers_give_the_plans_of_one_process(generated):
    data = dp.open_dataset(generated)
    data = data.only([header.name for header in data.headers[:2]])
    alone, shared = (dp.evaluate("diffusion-tiny", data, split="all", workers=n) for n in (1, 2))
    assert len(alone.to_frame()) > 20  # so more than one job
    assert_frame_equal(alone.to_frame(), shared.to_frame(), atol=1e-3)
    assert alone.to_dict()["notes"] == shared.to_dict()["notes"]
