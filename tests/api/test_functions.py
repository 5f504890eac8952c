"""The functions as a script calls them."""

import json
import subprocess
import sys
import threading
from functools import partial

import cv2
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import drivepolicy as dp
from drivepolicy.sim.places import any_section, on_open_road

from builders import Fixed
from logs import circle, write_log
from networks import observations


def test_a_script_trains_scores_drives_and_exports(generated, tmp_path):
    data, threads = dp.open_dataset(str(generated)), torch.get_num_threads()
    settings = {"trainer.max_steps": 2, "data.batch_size": 4, "data.val_split": None}
    planner = dp.fit("quick_act", data, out=str(tmp_path / "a"), overrides=settings)

    scored = dp.evaluate(planner, data, plans_out=tmp_path / "plans.json")
    frame = scored.to_frame()
    assert frame["token"].tolist() == [sample.id for sample in data.samples("val")]
    assert frame["l2_vad"].mean() == pytest.approx(scored.l2["vad"])
    assert frame["error"].isna().sum() == 6  # the scene's last samples lack a future
    assert dp.score(tmp_path / "plans.json", data).l2 == pytest.approx(scored.l2, abs=1e-3)

    torch.set_num_threads(2)
    driven = dp.drive(planner, episodes=2, seed=3, workers=1).to_frame()
    assert torch.get_num_threads() == 2
    torch.set_num_threads(threads)
    assert driven[["scenario", "seed"]].values.tolist() == [["blocked-lane", 3], ["cut-in", 4]]
    assert {"success", "outcome", "score"} < set(driven)

    exported = dp.load_planner(dp.export(planner, tmp_path / "a.onnx").path)
    [seen] = observations(planner.needs, 1)
    assert_allclose(exported.plan(seen).poses, planner.plan(seen).poses, atol=1e-3)

    with pytest.raises(dp.InputError, match="already holds a run"):
        dp.fit("quick_act", data, tmp_path / "a", settings)
    dp.fit("quick_act", data, tmp_path / "a", {**settings, "trainer.max_steps": 3}, resume=True)
    assert torch.load(tmp_path / "a/last.ckpt")["global_step"] == 3


def test_a_name_a_loaded_planner_and_the_command_give_the_same_episodes(cli, tmp_path):
    cli("drive", "act-tiny", "--episodes=2", "--workers=1", "--json", tmp_path / "r.json")
    loaded = dp.drive(dp.load_planner("act-tiny"), episodes=2, workers=2).to_dict()
    assert loaded["planner"] == "act-tiny"
    assert loaded["episodes"] == json.loads((tmp_path / "r.json").read_text())["episodes"]


def test_an_object_of_ones_own_stays_in_the_process_unless_it_is_sent():
    class Watched(Fixed):
        def reset(self, seed):
            seeds.append(seed)

    seeds, planner = [], Watched(5.0)
    planner.lock = threading.Lock()
    dp.drive(planner, "stand-still", episodes=2, seed=7, workers=None)
    assert seeds == [7, 8]
    with pytest.raises(dp.InputError, match="cannot be copied to other processes"):
        dp.drive(planner, episodes=2, workers=2)


def test_results_show_as_tables_in_which_names_stay_text():
    planner = Fixed(5.0)
    planner.name = "<b>mine</b>"
    results = dp.drive(planner, episodes=1)
    assert results.success_rate == results.to_frame()["success"].mean()
    assert "<b>mine</b>" in repr(results)
    assert "&lt;b&gt;mine" in results._repr_html_()
    assert r"\toprule" in results.to_text("latex")


@pytest.mark.parametrize(
    ("keywords", "in_python", "on_the_command_line"),
    [
        ({"replan": 0.25}, "`replan` is 0.25", "--replan is 0.25"),
        ({"scenario": "nope"}, "`scenario='nope'` is unknown", "--scenario nope is unknown"),
        ({"episodes": 0}, "`episodes` is 0", "--episodes is 0"),
        ({"sampling_steps": 2}, "no setting `sampling_steps`", "no setting --sampling-steps"),
        ({"vehicle": "no.yaml"}, "`vehicle=no.yaml` does not", "--vehicle no.yaml does not"),
    ],
)
def test_an_error_names_what_the_caller_used(keywords, in_python, on_the_command_line, cli):
    with pytest.raises(dp.InputError, match=in_python) as raised:
        dp.drive("expert", **keywords)
    assert "--" not in str(raised.value)
    options = (f"--{name.replace('_', '-')}={value}" for name, value in keywords.items())
    assert on_the_command_line in cli("drive", "expert", *options, status=2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: dp.drive("expert", episode=2), "no keyword `episode`"),
        (lambda _: dp.drive("expert", execution="chunks"), "choose from receding"),
        (lambda _: dp.drive(Fixed), "a planner is an object"),
        (lambda _: dp.drive(dp.load_planner("act-tiny"), plans=2), "already loaded"),
        (lambda data: dp.export(Fixed(1.0), data.path / "x.onnx"), "no trained policy"),
        (lambda data: dp.fit("blind", data.only(["curves-000000"]), "x"), "not a selection"),
    ],
)
def test_mistakes_are_refused(call, message, generated):
    with pytest.raises(dp.InputError, match=message):
        call(dp.open_dataset(generated))


def empty_road(rng):
    return on_open_road(rng, any_section(rng), length=40.0, oncoming=False)[0]


def test_a_family_of_ones_own_drives_and_generates(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own_family.py").write_text(
        "from drivepolicy.sim.places import any_section, on_open_road\n"
        "def short(rng): return on_open_road(rng, any_section(rng), length=40.0)[0]\n"
        "def forgetful(rng): on_open_road(rng, any_section(rng))\n"
    )
    options = "--episodes=2", "--workers=1", "--scenario"
    assert "2 drives added" in cli("generate", "d", *options, "own_family:short")
    assert dp.open_dataset("d").headers[1].name == "own_family-short-000001"
    assert "must return a Stage" in cli(
        "drive", "expert", *options, "own_family:forgetful", status=2
    )
    assert dp.drive("expert", scenario=empty_road, episodes=2, workers=1).success_rate == 1


def test_a_reader_of_ones_own_gives_the_dataset_of_the_same_log_as_a_folder(tmp_path):
    def read(source):
        rows, files = circle(np.arange(161) / 20).round(5), sorted(source.glob("front/*.png"))
        intrinsics = [[50, 0, 32], [0, 50, 18], [0, 0, 1]]
        front = dp.CameraLog([float(x.stem) for x in files], files, intrinsics, (1.7, 0.0, 1.5))
        yield dp.DriveLog("log", rows[:, 0], rows[:, 1:], {"front": front})

    log = write_log(tmp_path / "log")
    own, folder = (
        dp.open_dataset(dp.convert(kind, log, tmp_path / name, workers=1)).samples("all")
        for name, kind in (("own", read), ("folder", "folder"))
    )
    assert [sample.id for sample in own] == [sample.id for sample in folder]
    assert_allclose(own[0].scene.ego.poses, folder[0].scene.ego.poses, atol=1e-4)
    assert cv2.norm(own[5].whole_photos(["front"])[0], folder[5].whole_photos(["front"])[0]) == 0
    with pytest.raises(dp.InputError, match=r"has times \[3\] and poses \[2, 3\]"):
        dp.convert(
            lambda _: [dp.DriveLog("a", [0, 1, 2], np.zeros((2, 3)), {})], log, tmp_path / "x"
        )


def test_help_loads_no_numerical_library():
    code = "import sys, drivepolicy.cli as c; c._parser(); assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_families_and_planners_that_share_a_name_are_told_apart(tmp_path):
    def road(rng, length):
        return on_open_road(rng, any_section(rng), length=length)[0]

    said = [
        dp.generate(tmp_path, scenario=partial(road, length=x), episodes=1, workers=1).summary
        for x in (20.0, 30.0, 30.0)
    ]
    assert [text[0] for text in said] == ["1", "1", "0"]
    assert said[2].endswith("1 were already there")
    frame = dp.drive(Fixed(1.0), Fixed(2.0), episodes=1).to_frame()
    assert frame["planner"].tolist() == ["Fixed (1)", "Fixed (2)"]
