import json

import numpy as np
import pytest

from drivepolicy.data.dataset import open_dataset
from drivepolicy.metrics.lidar_frame import LidarFrame
from drivepolicy.metrics.paths import ego_axes, steps_of
from drivepolicy.metrics.protocols import PROTOCOLS
from drivepolicy.viz.tables import Table, as_latex, as_markdown

PATH = np.outer(np.arange(1, 7), [0.0, 2.0])


@pytest.fixture
def published(real_data):
    return real_data / "nuscenes-val-plans"


@pytest.fixture
def score(cli, tmp_path):
    def scored(plans, *options):
        output = cli("score", plans, *options, "--json", tmp_path / "result.json")
        return json.loads((tmp_path / "result.json").read_text()), output

    return scored


def write(path, plans, frame="lidar", **more):
    plans = {sample_id: np.asarray(plan).tolist() for sample_id, plan in plans.items()}
    path.write_text(json.dumps({"frame": frame, "plans": plans, **more}))
    return path


def test_vads_plans_give_its_published_figures_and_uniads_are_marked(score, published):
    result, output = score(published / "vad_base.json", "--truth", published / "logged.json")
    vad, uniad = result["protocols"]["vad"], result["protocols"]["uniad"]
    assert vad["l2"] == pytest.approx([0.408, 0.698, 1.051], abs=5e-4)
    assert uniad["l2"] == pytest.approx([0.538, 1.151, 1.982], abs=5e-4)
    assert (vad["samples"], vad["partial"], vad["collision_percent"]) == (5119, False, None)
    assert (uniad["samples"], uniad["expected_samples"], uniad["partial"]) == (5119, 6019, True)
    assert "5119 of 6019 samples, partial" in output
    assert "look wrong" not in output


@pytest.mark.parametrize(("planner", "unmatched"), [("swerving", 0), ("vad_base", 5050)])
def test_figures_equal_those_of_the_papers_own_code(score, published, nuscenes, planner, unmatched):
    result, output = score(published / f"{planner}.json", "--data", nuscenes)
    expected = json.loads((published / "expected.json").read_text())[planner]
    for name in PROTOCOLS:
        found = result["protocols"][name]
        assert (found["samples"], found["partial"]) == (69, name == "uniad")
        assert found["l2"] == pytest.approx(expected[name]["l2"], abs=2e-4)
        wanted = expected[name]["collision_percent"]
        assert found["collision_percent"] == pytest.approx(wanted, abs=1e-3)
    assert (result["missing_plans"], result["unmatched_plans"]) == (12, unmatched)
    assert ("5050 of 5119 plans match no sample" in output) == bool(unmatched)
    assert "do not compare" in output
    assert [x["protocols"]["uniad"]["samples"] for x in result["baselines"]] == [69] * 3
    sizes = {name: each["samples"] for name, each in result["slices"].items()}
    assert sum(sizes.values()) == 3 * sizes["all"] == 3 * 69


def test_plans_in_the_ego_frame_reach_the_lidar(score, published, nuscenes, tmp_path):
    plans = {}
    for sample in open_dataset(nuscenes).samples("val"):
        now, *later = LidarFrame(sample.scene, sample.keyframe).world_from_ego
        if len(later) == 6:
            plans[sample.id] = (np.linalg.inv(now) @ later)[:, :2, 3]
    file = write(tmp_path / "ego.json", plans, "ego")
    for truth in (("--data", nuscenes), ("--truth", published / "logged.json")):
        assert max(score(file, *truth)[0]["protocols"]["vad"]["l2"]) < 0.07


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (steps_of, "steps from point to point"),
        (ego_axes, "x and y are swapped"),
        (lambda plan: plan[:, ::-1], "x and y are swapped"),
        (lambda plan: steps_of(plan)[:, ::-1], "not positions; and their x and y are swapped"),
        (lambda plan: plan * (-1, 1), "look wrong: left and right are swapped."),
        (lambda plan: np.vstack([[0, 0], plan[:-1]]), "all begin at (0, 0)"),
        (lambda plan: plan * (1, -1), "look wrong: they run backwards."),
    ],
)
def test_plans_that_were_written_another_way_are_said(score, published, tmp_path, spoil, words):
    plans = list(json.loads((published / "vad_base.json").read_text())["plans"].items())
    file = write(
        tmp_path / "p.json", {sample_id: spoil(np.array(plan)) for sample_id, plan in plans}
    )
    result, output = score(file, "--truth", published / "logged.json", "--protocol", "vad")
    assert words in output
    assert result["protocols"]["vad"]["l2"][-1] > 1.3  # and they are not mended in silence


def test_missing_and_unknown_plans_are_counted(score, tmp_path):
    truth = write(tmp_path / "t.json", dict.fromkeys("abc", PATH))
    plans = write(tmp_path / "p.json", {"a": PATH, "b": PATH + np.array([0.6, 0.8]), "z": PATH})
    result, output = score(plans, "--truth", truth)
    assert result["protocols"]["vad"]["l2"] == pytest.approx([0.5] * 3)
    for words in (
        "2 of 3 samples, partial",
        "1 of 3 samples have no plan",
        "1 of 3 plans match no",
    ):
        assert words in output
    assert "2 of an unknown number of samples, partial" in output  # UniAD's


GOOD = json.dumps(PATH.tolist())


@pytest.mark.parametrize(
    ("plans", "message"),
    [
        (f'{{"a": {GOOD}, "b": {PATH[:5].tolist()}}}', "1 of its 2 plans cannot be scored"),
        (f'{{"a": {PATH.T.tolist()}}}', "a, has the shape [2, 6], not [6, 2]"),
        (f'{{"a": {GOOD.replace("4.0", "NaN")}}}', "a, is not finite"),
        (f'{{"a": {GOOD.replace("4.0", "1e999")}}}', "a, is not finite"),
        (f'{{"a": {GOOD.replace("4.0", "null")}}}', "other than numbers"),
        (f'{{"a": {GOOD.replace(", 4.0", "")}}}', "rows of different lengths"),
        (f'{{"a": {GOOD}, "a": {GOOD}}}', "'a' stands in it 2 times"),
        (f'{{"z": {GOOD}}}', "tokens such as 'z', not 'a'"),
        (f"[{GOOD}]", "must map sample tokens"),
        (f'{{"a": {GOOD}}}, "inputs": {{"ego_state": "yes"}}', "its 'inputs' must be like"),
        (f'{{"a": {GOOD}}}, "candidates": {{"b": [{GOOD}]}}', "in only one of"),
        ("{}", "has no 'plans'"),
        ("{", "is not JSON"),
    ],
)
def test_a_bad_file_is_refused_by_name(cli, tmp_path, plans, message):
    truth = write(tmp_path / "t.json", {"a": PATH})
    (tmp_path / "p.json").write_text(f'{{"frame": "lidar", "plans": {plans}}}')
    output = cli("score", tmp_path / "p.json", "--truth", truth, status=2)
    assert message in output
    assert "p.json" in output


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_scores_the_same(score, tmp_path, encoding):
    truth = write(tmp_path / "t.json", {"é": PATH})
    text = json.dumps(
        {"plans": {"é": PATH.tolist()}, "frame": "lidar"}, ensure_ascii=False, indent=1
    )
    (tmp_path / "p.json").write_text(text, encoding, newline="\r\n")
    assert score(tmp_path / "p.json", "--truth", truth)[0]["protocols"]["vad"]["l2"] == [0, 0, 0]


def test_a_table_that_travels_alone_keeps_its_caveats(score, tmp_path):
    truth = write(tmp_path / "t.json", dict.fromkeys("ab", PATH))
    inputs = {"images": "photos", "ego_state": False}
    plans = write(tmp_path / "p.json", {"a": PATH}, inputs=inputs)
    tables = score(plans, "--truth", truth, "--format", "latex")[1].split(r"\end{table*}")
    assert all("partial" in table and "photos" in table for table in tables[:-1])
    assert all("samples have no plan" in table for table in tables[:-1])
    assert "p.json & photos & no & not stated & 0.000" in tables[3]


def test_names_stay_text_in_markdown_and_latex():
    table = Table("a_b", ["x", "50%"], [["[a|b]\n<i>*", r"\input{$&#}"]])
    assert as_markdown(table).splitlines() == [
        r"**a\_b**",
        "",
        "| x | 50% |",
        "| --- | ---: |",
        r"| \[a\|b\] \<i\>\* | \\input{\$\&#} |",
    ]
    row = r"{[}a\textbar{}b] \textless{}i\textgreater{}{*} & \textbackslash{}input\{\$\&\#\} \\"
    assert {row, r"x & 50\% \\", r"\caption{a\_b.}"} < set(as_latex(table).splitlines())
