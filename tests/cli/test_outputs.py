"""What commands write is whole, has one writer, and shows it when it is damaged."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import onnx
import pytest

import drivepolicy
from drivepolicy.data.dataset import open_dataset
from drivepolicy.sim import families, suite

from logs import RIG, circle, write_log

COMMAND = sys.executable, "-m", "drivepolicy"
WAITS = """
import pathlib, time
def planner():
    pathlib.Path("began").touch()
    time.sleep(100)
"""


def test_a_second_writer_is_refused_at_once_and_a_killed_one_blocks_nothing(
    cli, generated, tmp_path
):
    (tmp_path / "waits.py").write_text(WAITS)
    out, log = tmp_path / "out", write_log(tmp_path / "log")
    commands = (
        ("drive", "stand-still", "--episodes=1", "--videos=0", "--out", out),
        ("generate", out, "--episodes=1"),
        ("convert", "folder", log, out),
        (
            "fit",
            "--config=blind",
            f"--data.path={generated}",
            f"--trainer.default_root_dir={out}",
            "--trainer.max_steps=1",
        ),
    )
    first = [*COMMAND, "drive", "waits:planner", "--out", out]
    with subprocess.Popen(
        first, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(Path.cwd())}
    ) as process:
        try:
            while not (tmp_path / "began").exists():
                assert process.poll() is None
                time.sleep(0.05)
            for command in commands:
                assert f"another command is writing to {out}" in cli(*command, status=2)
        finally:
            process.kill()
    cli(*commands[0])


def test_what_a_killed_command_left_is_cleared_away(cli, generated, tmp_path):
    left = "d/.partial-7-dataset.json", "out/videos/.partial-7-a.mp4", ".partial-7-r.json"
    for path in (tmp_path / name for name in left):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    cli("generate", tmp_path / "d", "--episodes=1")
    options = "--episodes=1", "--videos=0", "--out", tmp_path / "out", "--json", tmp_path / "r.json"
    cli("drive", "stand-still", *options)
    assert not list(tmp_path.rglob(".partial-*"))


@pytest.mark.parametrize(
    "arguments",
    [
        ("generate", "--episodes=1"),
        ("drive", "constant-velocity", "--episodes=1", "--pool=dev", "--out"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_full_disk_gives_a_message_and_only_whole_files(arguments, cli, tmp_path):
    cli(*arguments, tmp_path / "warm")  # so that numba has nothing to save

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    command = [*COMMAND, *arguments, tmp_path / "full"]
    result = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True, timeout=120)
    assert result.returncode == 2
    assert "make room" in result.stderr
    assert not [x for x in tmp_path.glob("full/**/*") if x.suffix in (".h5", ".mp4", ".html")]


def _zero(path, start, end):
    content = bytearray(path.read_bytes())
    first, last = int(start * len(content)), int(end * len(content))
    content[first:last] = bytes(last - first)
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "part"), [("policy.safetensors", (0.75, 1)), ("last.ckpt", (0.5, 0.51))]
)
def test_a_damaged_policy_is_named(name, part, cli, trained, generated, tmp_path):
    _zero(path := Path(shutil.copy(trained / name, tmp_path)), *part)
    output = cli("eval", path, "--data", generated, status=2)
    assert f"{path}: it" in output
    assert "damaged" in output


@pytest.mark.parametrize("part", ["ego/speeds", "photos/3/0", "tail"])
def test_a_damaged_scene_is_named(part, cli, tmp_path):
    cli("convert", "folder", write_log(tmp_path / "log"), tmp_path / "d")
    if part == "tail":
        _zero(tmp_path / "d/log.h5", 0.4, 1)
    else:
        with h5py.File(tmp_path / "d/log.h5", "r+") as file:
            file[part][-40:] = 0
    output = cli("eval", "act-tiny", "--data", tmp_path / "d", "--split=all", status=2)
    assert "log.h5 is not a readable scene file" in output
    assert ("checksum" in output) == (part != "tail")


def test_a_damaged_export_is_named(cli, generated, tmp_path):
    cli(
        "export",
        Path(__file__).parents[1] / "format_1/act.safetensors",
        path := tmp_path / "a.onnx",
    )
    weights = max((x.raw_data for x in onnx.load(path).graph.initializer), key=len)
    path.write_bytes(path.read_bytes().replace(weights, bytes(len(weights))))
    assert "checksum fails" in cli("eval", path, "--data", generated, status=2)


def test_a_scene_file_that_was_copied_is_named(cli, generated, tmp_path):
    copy = shutil.copytree(generated, tmp_path / "d")
    shutil.copy(copy / "curves-000000.h5", copy / "curves-000000 (1).h5")
    assert "curves-000000 (1).h5" in cli("eval", "stand-still", "--data", copy, status=2)


def test_a_generated_drives_split_follows_from_its_episode(cli, tmp_path):
    for seed in (9, 10, 11):
        cli("generate", tmp_path / "d", "--episodes=1", f"--seed={seed}")
    assert [x.name[-2:] for x in open_dataset(tmp_path / "d").scenes("val")] == ["10"]


@pytest.mark.parametrize("file", ["rig.yaml", "poses.csv"])
def test_input_that_could_grow_without_bound_is_dealt_with_under_a_cap(file, tmp_path):
    log = write_log(tmp_path / "log")
    if file == "rig.yaml":
        levels = (f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(10))
        (log / file).write_text(f"a0: &a0 [x]\n{''.join(levels)}? *a10\n: 1\n{RIG}")
    else:
        (log / file).write_text((log / file).read_text().replace("\n1", f"\n{' ' * 100_000}1", 3))

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    command = [*COMMAND, "convert", "folder", log, tmp_path / "d"]
    result = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True)
    assert result.returncode == (2 if file == "rig.yaml" else 0), result.stderr


def test_it_runs_where_neither_the_package_nor_the_home_can_be_written(tmp_path):
    """Files in place of the cache folders stop root too."""
    ignore = shutil.ignore_patterns("__pycache__", "*.onnx", "*.safetensors")
    package = shutil.copytree(
        Path(drivepolicy.__file__).parent, tmp_path / "drivepolicy", ignore=ignore
    )
    for folder in (package, *filter(Path.is_dir, package.rglob("*"))):
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    script = "from drivepolicy.geometry.poses import *; print(to_local([3, 0], [1, 0, 0]).tolist())"
    environment = {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert np.array_equal(json.loads(printed), [2, 0])


@pytest.mark.parametrize("name", ["fit", "generate", "convert"])
def test_each_writer_keeps_a_second_of_its_kind_out(name, cli, generated, tmp_path):
    out, log = tmp_path / "out", tmp_path / "log"
    write_log(log, circle(np.arange(601) / 10), np.arange(0, 60, 0.5))
    fit = "fit", "--config=blind", f"--data.path={generated}", f"--trainer.default_root_dir={out}"
    command, longer, first_file = {
        "fit": ((*fit, "--trainer.max_steps=1"), ["--trainer.max_steps=100000"], "logs"),
        "generate": (
            ("generate", out, "--episodes=1", "--workers=1"),
            ["--episodes=1000"],
            "dataset.json",
        ),
        "convert": (("convert", "folder", log, out), [], "dataset.json"),
    }[name]
    with subprocess.Popen([*COMMAND, *command, *longer], start_new_session=True) as process:
        try:
            while not (out / first_file).exists():
                assert process.poll() is None
                time.sleep(0.002)
            process.send_signal(signal.SIGSTOP)
            assert f"another command is writing to {out}" in cli(*command, status=2)
        finally:
            os.killpg(process.pid, signal.SIGKILL)  # with its workers


def test_a_tenth_family_does_not_put_all_of_one_family_into_val(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(families.FAMILIES, "tenth", families.curves)
    monkeypatch.setitem(suite.SCENARIOS, "tenth", families.curves)
    cli("generate", tmp_path / "d", "--episodes=11", "--workers=1")
    headers = open_dataset(tmp_path / "d").headers
    assert {x.split for x in headers if x.name.startswith("curves")} == {"train", "val"}


def test_nested_anchors_are_never_written_out(tmp_path):
    """A message about a duplicate key would quote its value, of 9 to the 10th items."""
    log = write_log(tmp_path / "log")
    levels = (f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(10))
    (log / "rig.yaml").write_text(f"a0: &a0 [x]\n{''.join(levels)}b: *a10\nb: *a10\n{RIG}")

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    command = [*COMMAND, "convert", "folder", log, tmp_path / "d"]
    result = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True)
    assert result.returncode == 2, result.stderr[-200:]
