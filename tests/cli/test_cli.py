import base64
import json
import re
import subprocess
import sys
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest

from drivepolicy.data.dataset import load_scene, open_dataset
from drivepolicy.data.store import write_scene
from drivepolicy.metrics.protocols import PROTOCOLS
from drivepolicy.viz import drawing

from builders import mark_as_dataset


def modules_after(*arguments):
    script = (
        "import sys; from drivepolicy.cli import main\n"
        f"try: sys.exit(main({list(map(str, arguments))}))\n"
        "finally: print(*sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return done.stdout.split()


def share_of(picture, colour):
    return (np.abs(picture.astype(int) - colour).max(axis=-1) < 40).mean()


def test_help_imports_nothing_heavy_and_scoring_needs_no_torch(generated, tmp_path):
    data, plans = ("--data", generated), tmp_path / "plans.json"
    assert "numpy" not in modules_after("--help")
    assert "torch" not in modules_after("eval", "log", *data, "--plans-out", plans)
    assert "torch" not in modules_after("score", plans, *data, "--out", tmp_path)
    assert not {"torch", "h5py", "matplotlib"} & {*modules_after("score", plans, "--truth", plans)}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("eval log --data nowhere", "nowhere does not exist"),
        ("eval nonsense --data DATA", "'nonsense' is no planner"),
        ("eval gone.safetensors --data DATA", "gone.safetensors does not exist"),
        ("eval no_such_module:Thing --data DATA", "cannot load no_such_module:Thing"),
        ("eval builtins:dict --data DATA", "with the methods"),
        ("eval log --data DATA --json .", "is a folder"),
        ("eval log --data DATA --json a --plans-out a", "its own file"),
        ("score gone.json --data DATA", "gone.json"),
        ("score a.json", "one of --data and --truth"),
        ("score a.json --truth b.json --json a.json", "its own file"),
        ("audit expert --data DATA", "is privileged"),
        ("drive log", "give --data"),
        ("drive expert --scenario moon", "choose from curves"),
        ("drive expert --episodes 0", "at least 1"),
        ("drive expert --latency -1", "--latency is -1"),
        ("drive expert --images photos --out out", "choose from 'rendered'"),
        ("drive expert --traffic reactive", "name them with --data"),
        ("drive expert --data DATA --scenes moon", "has no scene 'moon'"),
        ("drive expert nonsense --out out", "'nonsense' is no planner"),
        ("drive expert --sampler ddpm", "expert has no setting --sampler"),
        ("show DATA --policy expert --out a.png", "is no trained policy"),
        ("show DATA --plans 4 --out a.png", "name one with --policy"),
        ("generate new --temperature 1", "name one with --driver"),
        ("export act-tiny a.txt", "end its name in .onnx"),
        ("export expert a.onnx", "is no trained policy"),
        ("eval gone.onnx --data DATA", "gone.onnx does not exist"),
        ("show DATA --sample zzz --out a.png", "matches 0 samples"),
        ("show DATA --out a.txt", "end its name in .png"),
        ("convert nuscenes . out", "has no nuScenes tables"),
        ("generate out --scenario moon", "choose from curves"),
        ("fit --data.path DATA", "--trainer.default_root_dir"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(
    cli, generated, tmp_path, monkeypatch, command, message
):
    monkeypatch.chdir(tmp_path)
    assert message in cli(*[generated if w == "DATA" else w for w in command.split()], status=2)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("command", "option", "choices"),
    [
        ("eval log --data d", "--protocol", (*PROTOCOLS, "pdms", "epdms")),
        ("audit log --data d", "--protocol", PROTOCOLS),
        ("eval log --data d", "--images", ("classes", "photos", "rendered", "textured", "blank")),
        ("drive log", "--images", ("classes", "rendered", "textured", "reprojected", "blank")),
    ],
)
def test_an_option_offers_just_what_its_command_can_do(cli, command, option, choices):
    refusal = cli(*command.split(), option, "?", status=2)
    assert sorted(re.findall(r"[\w-]+", refusal.rpartition("choose from")[2])) == sorted(choices)


def test_a_users_own_error_comes_with_its_place(cli, generated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "faulty.py").write_text(
        "class Raises:\n"
        "    def reset(self, seed): ...\n"
        "    def plan(self, observation): return {}['speed']\n"
        "class Needy(Raises):\n"
        "    needs = {}\n"
    )
    place = "KeyError: 'speed' (faulty.py, line 3)"
    assert place in cli("eval", "faulty:Raises", "--data", generated, status=2)
    assert place in cli("drive", "faulty:Raises", "--episodes", 1)
    assert "must be a drivepolicy.Needs" in cli("drive", "faulty:Needy", status=2)


def test_sampling_options_reach_the_policy_and_its_name_but_not_the_baselines(
    cli, trained, tmp_path
):
    policy, result = trained / "policy.safetensors", tmp_path / "r.json"
    options = "--episodes=1", "--workers=1", "--json", result
    errors = []
    for sampler in ("ddim", "ddpm"):
        cli("drive", policy, "stand-still", f"--sampler={sampler}", "--sampling-steps=3", *options)
        ours, baseline = json.loads(result.read_text())["planners"]
        assert ours["planner"] == f"{policy}, sampler={sampler}, sampling_steps=3"
        assert baseline["planner"] == "stand-still"
        errors.append(ours["tracking_error"])
    assert errors[0] != errors[1]


def test_scenes_are_chosen_by_name(cli, generated, tmp_path):
    names = [header.name for header in open_dataset(generated).headers[1:3]]
    cli("drive", "log", "--data", generated, "--json", tmp_path / "r.json", "--scenes", *names)
    episodes = json.loads((tmp_path / "r.json").read_text())["episodes"]
    assert [episode["scenario"] for episode in episodes] == names


def test_plans_that_expire_on_the_way_are_said(cli):
    assert "ran out before they arrived" in cli(
        "drive", "expert", "--episodes", 1, "--latency", 200
    )


def test_a_missing_extra_names_its_install_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    output = cli("drive", "expert", "--scheduler", "tcp://127.0.0.1:1", status=2)
    assert 'pip install ".[cluster]"' in output


def test_output_goes_through_a_link_and_leaves_it_a_link(cli, generated, tmp_path):
    (tmp_path / "link.json").symlink_to(tmp_path / "real.json")
    cli("eval", "log", "--data", generated, "--json", tmp_path / "link.json")
    assert (tmp_path / "link.json").is_symlink()
    assert json.loads((tmp_path / "real.json").read_text())["planner"] == "log"


def test_generate_adds_only_what_is_missing(cli, tmp_path):
    options = "--scenario", "recovery", "--workers", 1
    cli("generate", tmp_path, "--episodes", 1, *options)
    assert "1 drives added" in cli("generate", tmp_path, "--episodes", 2, *options)
    assert [header.split for header in open_dataset(tmp_path).headers] == ["val", "train"]


def test_show_draws_photos_with_their_boxes_beside_the_rendered_views(cli, nuscenes, tmp_path):
    pictures = []
    for sample in ("3950bd41", "scene-0103:2"):
        cli("show", nuscenes, "--sample", sample, "--out", tmp_path / "a.png")
        pictures.append(cv2.imread(str(tmp_path / "a.png"))[..., ::-1])
    photographed, rendered = pictures
    assert (len(photographed), len(rendered)) == (4 * 270, 2 * 270)
    assert share_of(photographed[:270, 480:960], drawing.BOX) > 0.002
    assert share_of(rendered[:270, 480:960], drawing.LOGGED) > 0.001


def test_drive_writes_a_self_contained_report_with_the_worst_videos(cli, tmp_path):
    options = "--episodes", 3, "--pool", "dev", "--videos", 2, "--workers", 1, "--out", tmp_path
    cli("drive", "constant-velocity", *options)
    result, page = (
        json.loads((tmp_path / "results.json").read_text()),
        (tmp_path / "report.html").read_text(),
    )
    assert {"images", "success_rate", "score", "plan_ms"} < set(result)
    worst = min(
        result["episodes"], key=lambda episode: (episode["success"], episode["nuplan_score"])
    )
    video = tmp_path / "videos" / f"1-{worst['scenario']}-{worst['seed']}.mp4"
    sources = re.findall(r'"data:video/mp4;base64,([^"]*)"', page)
    assert len(sources) == 2
    assert not re.search(r'(?:src|href)="[^#]', page)
    assert video.read_bytes() in map(base64.b64decode, sources)
    with av.open(video) as file:
        frames = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
        assert (file.streams.video[0].average_rate, len(frames)) == (10, worst["steps"] + 10)
    assert share_of(frames[3][:, -320:], drawing.PLAN) > 0.001
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == [
        "report.html",
        "results.json",
        "videos",
    ]


def test_names_stay_text(cli, generated, tmp_path):
    name = "../<script>[bold]:smile:"
    mark_as_dataset(tmp_path / "d")
    scene = load_scene(open_dataset(generated).headers[-2])
    write_scene(tmp_path / "d/a.h5", replace(scene, name=name), {})
    assert name in cli(
        "drive", "constant-velocity", "--data", tmp_path / "d", "--out", tmp_path / "out"
    )
    assert "<script>" not in (tmp_path / "out/report.html").read_text()
    assert len(list((tmp_path / "out/videos").iterdir())) == 1


def test_the_demo_runs_from_nothing_to_a_report(cli, tmp_path):
    cli("demo", "--out", tmp_path, "--drives", 3, "--steps", 2, "--episodes", 1)
    page = (tmp_path / "report.html").read_text()
    assert page.count("data:video/mp4") == 5
    for words in (
        "Open loop",
        "Closed loop",
        "act-tiny",
        "diffusion-tiny",
        "fresh",
        "constant-velocity",
    ):
        assert words in page
