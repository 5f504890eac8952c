"""What the report holds of an episode is what happened in the scored one."""

import base64
import itertools
import json
import re
import shlex

import cv2
import numpy as np
import pytest

import drivepolicy as dp
from drivepolicy.base.parallel import Workers
from drivepolicy.control.execution import Execution
from drivepolicy.evaluation.closed_loop import drive
from drivepolicy.metrics.collisions import times_to_collision
from drivepolicy.planners.sources import NamedPlanner
from drivepolicy.sim.families import FAMILIES
from drivepolicy.sim.suite import suite
from drivepolicy.viz.clips import Clip
from drivepolicy.viz.viewer import viewer_data

from builders import Fixed, box, state


class Spy(Fixed):
    """It keeps what it is given, never plans the same twice, and fails at its fourth plan."""

    def __init__(self, cameras=("CAM_BACK", "CAM_FRONT")):
        self.needs, self.seen, self.offered = dp.Needs(cameras, (24, 64), frames=2), [], []

    def plan(self, observation):
        self.seen.append(observation.images.copy())
        if len(self.seen) == 4:
            raise ValueError("enough")
        self.candidates = [Fixed(len(self.seen) + i).plan(observation) for i in (3, 5)]
        self.offered.append([each.anchored()[1][:, :2].tolist() for each in self.candidates])
        return self.candidates[1]


def episodes_in(report):
    """[planner][episode]"""
    text = re.search(r'id="data">(.*?)</script>', report.read_text("utf-8"))[1]
    return [planner["episodes"] for planner in json.loads(text)["planners"]]


def pixels_of(url):
    content = np.frombuffer(base64.b64decode(url.partition(",")[2]), np.uint8)
    return cv2.imdecode(content, cv2.IMREAD_COLOR_RGB)


def assert_shows_what_it_saw(moments, spy):
    shown = [[pixels_of(camera["image"]) for camera in x["cameras"]] for x in moments]
    assert np.array_equal(np.moveaxis(shown, -1, 2), spy.seen)
    assert [x["candidates"] for x in moments] == [*spy.offered, []]
    assert [x["chosen"]["points"] for x in moments[:3]] == [x[1] for x in spy.offered]


@pytest.mark.parametrize("options", [{}, {"images": "blank", "replan": 0.3, "latency": 0.2}])
def test_images_and_plans_are_those_of_the_scored_episode(options, tmp_path):
    results = dp.drive(spy := Spy(), episodes=1, pool="dev", out=tmp_path, videos=0, **options)
    [[episode]] = episodes_in(results.report)
    assert_shows_what_it_saw(episode["moments"], spy)


def test_so_are_reprojected_photos(nuscenes, tmp_path):
    options = {"data": nuscenes, "scenes": ["scene-0103"], "images": "reprojected", "videos": 0}
    [[episode]] = episodes_in(dp.drive(spy := Spy(("CAM_FRONT",)), out=tmp_path, **options).report)
    assert_shows_what_it_saw(episode["moments"], spy)


def test_the_expert_agrees_with_itself_and_its_command_replays_it(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {"seed": 2, "episodes": 2, "pool": "dev", "latency": 0.1, "videos": 0, "workers": 1}
    episodes = episodes_in(dp.drive("expert", out="first", **options).report)[0]
    [shown], [bare] = ([x for x in episodes if bool(x["moments"]) == has] for has in (True, False))
    assert all(x["chosen"] == x["expert"] and not x["cameras"] for x in shown["moments"])
    cli(*shlex.split(bare["command"])[1:], "--videos=0")
    [[again]] = episodes_in(tmp_path / "replay/report.html")
    assert (again["speed"], again["steering"]) == (bare["speed"], bare["steering"])


def test_a_shipped_policys_masks_show_the_road_under_the_car(tmp_path, monkeypatch):
    monkeypatch.setattr("drivepolicy.sim.loop.Simulation._ending", lambda _: "timeout")  # one step
    options = {"episodes": 1, "pool": "dev", "workers": 1}
    [[episode]] = episodes_in(dp.drive("diffusion-tiny", out=tmp_path, **options).report)
    [moment] = episode["moments"]
    assert moment["chosen"]["points"] in moment["candidates"]
    assert len(moment["candidates"]) == 8
    masks, (left, ahead, width, _) = pixels_of(moment["masks"]["image"]), moment["masks"]["extent"]
    row, column = (round(metres * masks.shape[1] / width) for metres in (ahead, left))
    assert masks[row, column].min() > 100 > np.percentile(masks, 20)


def test_unsound_candidates_change_no_result(tmp_path):
    planner, options = Fixed(5, 5), {"episodes": 1, "pool": "dev", "videos": 0}
    planner.candidates = ["no trajectory"]
    plain, reported = dp.drive(planner, **options), dp.drive(planner, out=tmp_path, **options)
    assert reported.to_dict()["episodes"] == plain.to_dict()["episodes"]
    assert plain.runs[0].episodes[0].trace is None


def test_a_scenario_that_does_not_repeat_gets_no_pictures(tmp_path):
    seeds = itertools.count()

    def fickle(rng):
        return FAMILIES["fork"](np.random.default_rng(next(seeds)))

    [[episode]] = episodes_in(dp.drive(Spy(), scenario=fickle, episodes=1, out=tmp_path).report)
    assert (episode["video"], episode["moments"], len(episode["speed"])) == (None, [], 16)
    assert "does not repeat" in episode["note"]


def test_large_images_are_compressed_and_the_last_plans_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("drivepolicy.viz.clips._ROOM_UNFILMED", 1)
    [[episode]] = episodes_in(dp.drive(Spy(), episodes=1, videos=0, out=tmp_path).report)
    assert [(x["number"], x["lossy"]) for x in episode["moments"]] == [(4, True)]


def test_a_resumed_run_gives_the_same_page_and_clips_stop_at_its_limit(tmp_path):
    cases, source = suite(2, 1, "dev"), NamedPlanner("constant-velocity")
    runs = [drive(source, cases, None, Execution(), Workers(1), tmp_path, True) for _ in range(2)]
    first, resumed = (viewer_data([run], {}, lambda *_: "") for run in runs)
    assert first == resumed

    (video := tmp_path / "a.mp4").write_bytes(bytes(12_000_000))
    data = viewer_data(runs[:1], {(0, i): Clip(video, []) for i in (1, 0)}, lambda *_: "")
    left_out, kept = data["planners"][0]["episodes"]
    assert ("video" in left_out, "video" in kept) == (False, True)
    assert "videos/a.mp4" in left_out["note"]


def test_time_to_collision_counts_what_is_ahead_and_not_what_is_behind():
    gap = 20 - 2 - state().vehicle.axle_to_front
    states = [state(box(20, 0, vx=4), speed=10), state(box(-12, 0, vx=20), speed=10, time=0.1)]
    assert times_to_collision(states, [], 5.0) == pytest.approx([gap / 6, np.inf])
