"""`--protocol pdms` and `epdms`, as users call them."""

import json
from pathlib import Path

import numpy as np
import pytest

import drivepolicy as dp
from drivepolicy.world.trajectory import WAYPOINT_TIMES

OWN_LOG = Path(__file__).parents[1] / "format_1/own"


@pytest.mark.parametrize("protocol", ["pdms", "epdms"])
def test_a_file_scores_as_its_planner_did(protocol, cli, generated, tmp_path):
    plans, first, second = (tmp_path / f"{name}.json" for name in ("plans", "first", "second"))
    options = "--data", generated, "--protocol", protocol
    printed = cli("eval", "log", *options, "--plans-out", plans, "--json", first, "--out", tmp_path)
    assert "Not comparable with NAVSIM's leaderboard" in printed
    assert protocol.upper() in (tmp_path / "report.html").read_text()
    result = json.loads(first.read_text())
    own, still = (x["protocols"][protocol] for x in (result, result["baselines"][-1]))
    assert own["samples"] == result["samples"] - 8
    assert own["score"] > 0.9 > still["score"]
    assert own["terms"]["ego_progress"] > 0.9 > 0.5 > still["terms"]["ego_progress"]
    assert own["absent_terms"] == (["traffic_light_compliance"] if protocol == "epdms" else [])

    eight_poses = {"frame": "ego", "plans": json.loads(plans.read_text())["poses"]}
    (tmp_path / "eight.json").write_text(json.dumps(eight_poses))
    for file in (plans, tmp_path / "eight.json"):
        cli("score", file, *options, "--json", second)
        again = json.loads(second.read_text())["protocols"]
        assert again[protocol]["score"] == pytest.approx(own["score"], abs=1e-4)
        assert again["vad"]["mean_l2"]["value"] < 1e-3


def test_each_samples_terms_are_in_the_frame(generated):
    results = dp.evaluate("expert", generated, protocol="pdms")
    frame = results.to_frame()
    assert frame["pdms"].mean() == pytest.approx(results.score)
    assert frame["pdms"].isna().tolist() == [False] * (len(frame) - 8) + [True] * 8
    assert frame["ego_progress"].min() == pytest.approx(1)  # it is its own reference


def test_what_cannot_be_scored_is_refused_with_the_cause(cli, generated, tmp_path):
    class Short:
        needs = dp.Needs(cameras=())

        def reset(self, seed): ...

        def plan(self, observation):
            return dp.Trajectory(WAYPOINT_TIMES[:6], np.zeros((6, 3)))

    with pytest.raises(dp.InputError, match="up to 4 s, which Short does not give"):
        dp.evaluate(Short(), generated, protocol="pdms")
    with pytest.raises(dp.InputError, match="needs a map, boxes"):
        dp.evaluate("log", OWN_LOG, split="all", protocol="pdms")

    token, file = dp.open_dataset(generated).samples("val")[0].id, tmp_path / "plans.json"
    six, eight = [[0, 0]] * 6, [[0, 0, 0]] * 8
    for content, options, message in (
        ({"frame": "ego", "plans": {token: six}}, ("--data", generated), "eight of (x, y, yaw)"),
        ({"frame": "lidar", "plans": {token: eight}}, ("--data", generated), "take the 'frame'"),
        ({"frame": "ego", "plans": {token: eight, "b": six}}, ("--data", generated), "not [8, 3]"),
        ({"frame": "ego", "plans": {token: [[np.nan] * 3] * 8}}, ("--data", generated), "finite"),
        ({"frame": "ego", "plans": {token: eight}}, ("--truth", file), "needs a map and boxes"),
    ):
        file.write_text(json.dumps(content))
        assert message in cli("score", file, *options, "--protocol", "pdms", status=2)
