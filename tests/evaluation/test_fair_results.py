"""No planner can spoil a run, and no figure can flatter one."""

import hashlib
import json
import sys
import threading

import gymnasium
import numpy as np
import pytest

from drivepolicy.sim import families, suite

from logs import RIG, START, write_log

PLANNERS = """
import sys, time
from pathlib import Path
import numpy as np
from drivepolicy import Needs, Trajectory
from drivepolicy.planners.baselines import ConstantVelocity

seen = []

class Exits(ConstantVelocity):
    def plan(self, observation):
        sys.exit(0)

class Hangs(ConstantVelocity):
    def plan(self, observation):
        try:
            time.sleep(20)
        except Exception:
            pass
        return super().plan(observation)

class Endless(ConstantVelocity):
    def plan(self, observation):
        return Trajectory([1.0, 1e9], [[5, 0, 0], [9, 0, 0]])

class Astronomic(ConstantVelocity):
    def plan(self, observation):
        return Trajectory([1e-300, 4.0], [[1e300, 0, 0], [9, 0, 0]])

class OutOfMemory(ConstantVelocity):
    def plan(self, observation):
        raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")

class Scales(ConstantVelocity):
    needs = Needs(("CAM_FRONT",), (8, 16), frames=2)
    def plan(self, observation):
        for rig in (observation.rig, *(frame.rig for frame in observation.past)):
            seen.append(float(rig.intrinsics[0, 0, 0]))
            rig.intrinsics[:] *= 2
        return super().plan(observation)

class Odometer(ConstantVelocity):
    "It reads no pixel, and gets its speed from where its camera was."
    needs = Needs(("CAM_FRONT",), (8, 16), frames=2, ego_state=False)
    def plan(self, observation):
        rigs = [observation.rig, *(frame.rig for frame in observation.past)]
        speed = 2 * (rigs[0].ego_from_camera - rigs[-1].ego_from_camera)[0, 0, 3]
        return Trajectory([4.0], [[4 * speed, 0, 0]])

class Weighted(ConstantVelocity):
    def __init__(self):
        self.stop_at, self.speed = map(int, Path("weights.txt").read_text().split())
    def reset(self, seed):
        seen.append(seed)
        if seed == self.stop_at:
            raise KeyboardInterrupt
    def plan(self, observation):
        return Trajectory([4.0], [[4 * self.speed, 0, 0]])

class Versioned(Weighted):
    version = "one"
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "unruly.py").write_text(PLANNERS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "unruly", raising=False)
    return __import__("unruly")


@pytest.fixture
def result_of(cli, tmp_path):
    def run(*arguments):
        alone = ["--workers=1", "--pool=dev"] * (arguments[0] == "drive")
        cli(*arguments, *alone, "--json", tmp_path / "r.json")
        return json.loads((tmp_path / "r.json").read_text())

    return run


@pytest.mark.parametrize(
    ("name", "cause"),
    [("Exits", "SystemExit"), ("Endless", "limits are"), ("Astronomic", "within")],
)
def test_an_unruly_planner_fails_its_episodes_and_no_more(
    name, cause, mine, result_of, cli, generated
):
    result = result_of("drive", f"unruly:{name}", "--episodes=2", "--out=out", "--videos=1")
    assert [x["outcome"] for x in result["episodes"]] == ["planner-error"] * 2
    assert cause in result["episodes"][0]["error"]
    assert cause in cli("eval", f"unruly:{name}", "--data", generated, status=2)


def test_a_planner_that_hangs_is_interrupted(mine, result_of, cli, monkeypatch):
    monkeypatch.setattr("drivepolicy.world.guard.PLANNING_SECONDS", 0.05)
    [episode] = result_of("drive", "unruly:Hangs", "--episodes=1")["episodes"]
    assert episode["error"] == "it did not return within 0.05 s"
    assert "hangs: in 3 episodes" in cli("drive", "unruly:Hangs", "--workers=1", status=2)


def test_the_time_limit_also_holds_outside_the_main_thread():
    from drivepolicy.base.time_limit import OutOfTime, time_limit

    def spin():
        with pytest.raises(OutOfTime) as raised, time_limit(0.05):
            for _ in range(10**9):
                pass
        caught.append(raised)

    caught, thread = [], threading.Thread(target=spin)
    thread.start()
    thread.join()
    assert caught


def test_a_lack_of_memory_is_no_bad_driving(mine, cli):
    assert "ran out of memory" in cli("drive", "unruly:OutOfMemory", "--episodes=1", status=2)


def test_what_a_planner_changes_reaches_no_other_plan(mine, result_of, generated):
    result_of("drive", "unruly:Scales", "--episodes=2")
    result_of("eval", "unruly:Scales", "--data", generated)
    assert len(mine.seen) > 40
    assert len(set(mine.seen)) == 1


def test_past_camera_poses_count_as_ego_state(mine, result_of, generated):
    assert result_of("eval", "unruly:Odometer", "--data", generated)["ego_state"] is True
    trials = result_of("audit", "unruly:Odometer", "--data", generated)["trials"]
    verdicts = {trial["change"]: trial["verdict"] for trial in trials}
    assert verdicts["speed x 0.5"] == "depends on"
    assert verdicts["images from another scene"] == "ignores"


@pytest.mark.parametrize(("name", "resumed"), [("Weighted", [0, 1, 2]), ("Versioned", [1, 2])])
def test_finished_episodes_are_kept_only_where_nothing_can_have_changed(
    name, resumed, mine, cli, tmp_path
):
    command = "drive", f"unruly:{name}", "--episodes=3", "--workers=1", "--videos=0", "--out=out"
    (tmp_path / "weights.txt").write_text("2 5")
    cli(*command, status=130)
    for entry in tmp_path.glob("out/.finished-episodes/*"):
        if json.loads(entry.read_text())["seed"] == 1:
            entry.write_text("")
    (tmp_path / "weights.txt").write_text("9 6")
    mine.seen.clear()
    cli(*command)
    assert mine.seen == resumed


def test_a_policy_that_is_replaced_during_a_run_stops_it(trained, tmp_path):
    from drivepolicy.base.errors import InputError
    from drivepolicy.planners.loading import SHIPPED
    from drivepolicy.planners.sources import NamedPlanner
    from drivepolicy.sim.drivers import Driver

    (path := tmp_path / "p.safetensors").write_bytes((trained / "policy.safetensors").read_bytes())
    driver = Driver.of(NamedPlanner(str(path)))
    Driver.of(NamedPlanner("stand-still"))  # so that the first has to load again, as a worker does
    path.write_bytes(SHIPPED["act-tiny"].read_bytes())
    with pytest.raises(InputError, match="has changed since this run began"):
        driver.planner()


def test_a_failed_episode_scores_zero_with_nuplans_figure_beside_it(result_of):
    result = result_of(
        "drive", "tools.lane_follower:LaneFollower", "--scenario=traffic-light", "--episodes=6"
    )
    ran_red = [x for x in result["episodes"] if x["outcome"] == "red-light"]
    assert {x["score"] for x in ran_red} == {0}
    assert min(x["nuplan_score"] for x in ran_red) > 0.5
    assert result["score"] <= result["success_rate"] < result["nuplan_score"]


def test_logs_that_standing_still_passes_are_no_part_of_the_headline(result_of, nuscenes):
    result = result_of("drive", "stand-still", "--data", nuscenes)
    assert result["success_rate"] == 0
    assert result["groups"]["logs under 10 m"]["success_rate"] == 1
    only_short = result_of(
        "drive", "stand-still", "log", "--data", nuscenes, "--scenes", "scene-0553"
    )
    assert [x["success_rate"] for x in only_short["planners"]] == [None, None]


def test_two_scenes_give_no_interval(result_of, nuscenes):
    few, many = (
        result_of("eval", "stand-still", "--data", nuscenes, f"--split={x}")
        for x in ("val", "train")
    )
    assert few["protocols"]["vad"]["mean_l2"]["interval"] is None
    assert many["protocols"]["vad"]["mean_l2"]["interval"] is not None


def test_the_basic_suite_is_that_of_the_first_release_whatever_is_added(monkeypatch):
    monkeypatch.setitem(families.FAMILIES, "tenth", families.curves)
    digest = hashlib.sha256()
    for scenario in (case.scenario() for case in suite.suite(450, 0, "test")):
        car, boxes = scenario.car, scenario.others().boxes
        facts = [
            *car.pose,
            car.speed,
            scenario.goal,
            scenario.time_limit,
            *boxes.rectangles.ravel(),
        ]
        digest.update(np.rint(100 * np.array(facts)).astype("<i8").tobytes())
    assert digest.hexdigest()[:16] == "89e68280ee23387c"


def test_the_environment_without_cameras_keeps_to_its_space():
    environment = gymnasium.make("drivepolicy.sim.environment:Driving-v0", cameras=())
    assert environment.reset(seed=0)[0] in environment.observation_space


def test_leaving_the_route_scores_zero(result_of, cli, tmp_path):
    """The log bends away after 20 of its 60 m, and the planner goes straight on."""
    times = np.arange(301) / 10
    yaws = 0.08 * (times - 20).clip(min=0)
    points = np.cumsum(0.4 * np.column_stack([np.cos(yaws), np.sin(yaws)]), axis=0)
    log = write_log(tmp_path / "log", np.column_stack([START + times, points, yaws])[150:], [15.0])
    cli("convert", "folder", log, tmp_path / "d")
    [episode] = result_of("drive", "constant-velocity", "--data", tmp_path / "d")["episodes"]
    assert (episode["outcome"], episode["score"]) == ("off-route", 0)
    assert episode["nuplan_score"] > 0.5


def test_no_figure_of_two_scenes_has_an_interval(result_of, nuscenes):
    def intervals(part):
        if isinstance(part, dict):
            own = [value for key, value in part.items() if key.endswith("interval")]
            return own + intervals(list(part.values()))
        return [x for item in part for x in intervals(item)] if isinstance(part, list) else []

    found = intervals(result_of("eval", "constant-turn", "--data", nuscenes, "--split=val"))
    assert len(found) >= 8
    assert [x for x in found if x is not None] == []


def test_a_blind_planner_that_circles_beside_a_model_cars_track_fails(
    result_of, cli, tmp_path, monkeypatch
):
    """The track is a circle of 4 m, and the planner's one of 5 m: at most 2 m outside it."""
    times = np.arange(281) / 20
    yaws = 0.4 * times
    rows = np.column_stack([START + times, 4 * np.sin(yaws), 4 - 4 * np.cos(yaws), yaws])
    log = write_log(tmp_path / "log", rows)
    model = "vehicle: {length: 0.5, width: 0.25, wheelbase: 0.3, rear_overhang: 0.1}\n"
    (log / "rig.yaml").write_text(RIG + model)
    cli("convert", "folder", log, tmp_path / "d")
    (tmp_path / "circling.py").write_text(CIRCLES)
    monkeypatch.syspath_prepend(tmp_path)
    result = result_of("drive", "log", "circling:Circles", "--data", tmp_path / "d")
    outcomes = [x["episodes"][0]["outcome"] for x in result["planners"]]
    assert outcomes == ["completed", "off-route"]


CIRCLES = """
import numpy as np
from drivepolicy import Trajectory
from drivepolicy.planners.baselines import ConstantVelocity

class Circles(ConstantVelocity):
    def plan(self, observation):
        times = np.arange(1, 9) / 2
        yaws = 0.4 * times
        return Trajectory(times, np.column_stack([5 * np.sin(yaws), 5 - 5 * np.cos(yaws), yaws]))
"""


def test_two_replayed_scenes_give_no_interval_either(result_of, nuscenes):
    result = result_of("drive", "log", "constant-velocity", "--data", nuscenes, "--split=val")
    [difference] = result["differences"]
    assert difference["score_interval"] is None
    assert [x["success_interval"] for x in (*result["planners"], difference)] == [None] * 3
