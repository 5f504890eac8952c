"""`convert folder`, on poses.csv and folders of images."""

import json
import re
import shutil
from contextlib import suppress

import cv2
import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from drivepolicy import Needs
from drivepolicy.base.errors import InputError
from drivepolicy.data.dataset import open_dataset
from drivepolicy.data.drafts import Gaps
from drivepolicy.data.folder.poses import READERS, read_csv
from drivepolicy.data.logs.keyframes import keyframe_times
from drivepolicy.data.logs.poses import Poses
from drivepolicy.geometry.poses import matrix_from_pose
from drivepolicy.sim.expert.planner import Expert
from drivepolicy.sim.suite import Generated
from tools import own_cameras

from builders import run
from logs import RIG, START, as_text, circle, scenes, write_log


def test_a_circle_in_the_millions_is_read_to_the_millimetre(log, convert, cli, tmp_path):
    assert "1 scenes, 16 keyframes, 16 of them with all photos" in convert(log)
    [scene], samples = scenes(tmp_path), open_dataset(tmp_path / "d").samples("all")
    assert_allclose(
        scene.ego.poses[:, :2], circle(scene.ego.times + 0.03)[:, 1:3], rtol=0, atol=1e-3
    )
    assert_allclose(scene.ego.speeds, 4.0, atol=0.01)
    shown = [s.observe(Needs(image_size=(9, 16)), "photos").images.mean() for s in samples]
    assert_allclose(shown, 5 * np.arange(16), atol=1)
    result = tmp_path / "r.json"
    cli("eval", "constant-turn", "--data", tmp_path / "d", "--split=all", "--json", result)
    turning = json.loads(result.read_text())
    assert turning["error_by_step"][-1] < 0.2 < 1.7 < turning["baselines"][0]["error_by_step"][-1]
    assert "completed" in cli("drive", "log", "--data", tmp_path / "d")


def test_photos_land_where_they_were_taken_and_lenses_are_undone(convert, cli, tmp_path):
    case = Generated("curves", 0, "dev")
    own_cameras.write_rig(tmp_path / "log")
    own_cameras.write_drive(tmp_path / "log", case)
    convert(tmp_path / "log")
    sample = open_dataset(tmp_path / "d").samples("train")[4]
    assert sample.scene.rig.sizes.tolist() == [[180, 320], [120, 160], [160, 120]]
    # The right camera fires every 0.3 s, so its photo at 2 s is from 1.8 s.
    poses = sample.scene.ego.world_from_ego
    wanted = np.linalg.inv(poses[20]) @ poses[18] @ own_cameras.pinhole("right").ego_from_camera[0]
    assert_allclose(sample.scene.photo_rig(sample.keyframe).ego_from_camera[2], wanted, atol=1e-3)

    state = run(case.scenario(), Expert()).states[20]
    straight = own_cameras.photograph(state, own_cameras.pinhole("front"), np.random.default_rng(0))
    saved = cv2.imread(str(tmp_path / f"log/drive-000/front/{START + 2:.3f}.jpg"))
    stored = sample.whole_photos(["front"])[0][..., ::-1]
    before, after = (
        cv2.absdiff(cv2.blur(x, (5, 5)), cv2.blur(straight, (5, 5))) for x in (saved, stored)
    )
    assert (after > 20).mean() < (before > 20).mean() / 5
    output = " ".join(cli("eval", "act-tiny", "--data", tmp_path / "d", "--split=all").split())
    assert "not those of its training: front, left, right" in output


CLEAN = as_text(circle(np.arange(30) / 10))
HEADER, *ROWS = CLEAN.splitlines()
SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas but for the time": re.sub(r"(;-?\d+)\.", r"\1,", CLEAN.replace(",", ";")),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
    "capitals": CLEAN.upper(),
    "numpy's header": "# " + CLEAN,
    "a mark, and Windows lines": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "a title": 'Drive of Monday, "wet\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "order of columns": "\n".join(",".join(x.split(",")[::-1]) for x in CLEAN.splitlines()),
    "spare columns": "\n".join([f",{HEADER},note", *(f'7,{row},"a, é"' for row in ROWS)]),
    "a separator after each row": "\n".join([HEADER, *(f"{row}," for row in ROWS)]),
    "order of rows": "\n".join([HEADER, *ROWS[::-1]]),
    "joined twice": CLEAN + CLEAN,
}


@pytest.mark.parametrize("way", SAVED)
def test_poses_as_people_save_them(way, tmp_path):
    (tmp_path / "poses.csv").write_bytes(SAVED[way].encode())
    gaps = Gaps(list)
    wanted = np.loadtxt(ROWS, delimiter=",")
    track = read_csv(tmp_path / "poses.csv", gaps).track
    assert_array_equal(np.c_[track.times, track.positions[:, :2], track.angles[:, 0]], wanted)
    assert not gaps


TRUE = circle(np.arange(161) / 20)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (as_text(TRUE * (1, 1, 1, 180 / np.pi)), "yaw is in degrees;"),
        (as_text(TRUE * (1, 1, 1, -1)), "yaw turns clockwise"),
        (as_text(TRUE * (1, 1, 1, -180 / np.pi) + (0, 0, 0, 90)), "compass bearing in degrees"),
        (as_text(TRUE + np.array([0, 0, 0, 0.8])), "46 degrees off"),
        (as_text(TRUE + np.array([0, 0, 0, np.pi])), "points backwards"),
        (as_text(TRUE * (1e3, 1, 1, 1)), "looks like milliseconds"),
        (as_text(TRUE * (1, 100, 100, 1)), "would drive at 400 m/s"),
        (as_text(TRUE * (1, 1e-5, 1e-5, 1)), "not in metres"),
        (as_text(TRUE, "t,x,y,heading"), "has no header with the columns"),
        (as_text(np.column_stack([TRUE, TRUE[:, 1]]), "time,x,y,yaw,X"), "'x' exactly once"),
        (
            as_text(np.vstack([TRUE, TRUE[:1] + np.array([0, 1, 0, 0])])),
            "lines 2 and 163 have the same",
        ),
        (as_text(np.vstack([TRUE, TRUE[:1] * (0, 1, 1, 1)])), "the limit is 24"),
        (CLEAN + '1,"691,020",3,4\n', "line 32: x is '691,020'"),
        ("title\n" + CLEAN + "total,,,\n", "line 33: time is 'total'"),
        (CLEAN + "1,2,3,4,5\n", "line 32"),
        ("", "has no header"),
    ],
    ids=lambda value: value[:30],
)
def test_poses_that_cannot_be_right_are_refused(log, convert, tmp_path, text, message):
    (log / "poses.csv").write_text(text)
    assert message in convert(log, status=2)
    assert not (tmp_path / "d").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("cx: 32.0", "cx: 64.0", "its images are 64 x 36"),
        ("fx: 50.0", "fx: 0.8", "give them in pixels"),
        ("fx: 50.0, ", "", "'fx' is missing"),
        ("position", "postion", "'postion' is unknown"),
        ("1.7, 0.0, 1.5", "170, 0, 150", "give metres"),
        ("0.0, 0.0, 0.0]", "0, 0]", "give 3 plain numbers"),
        ("0.0, 0.0, 0.0]", "0, 0, 0]\n    distortion: [1, 2]", "give 4 or 5"),
        ("  front:", "  ../front:", "plain name of a folder"),
        ("  front:", "  front: {}\n  front:", "duplicate key"),
        ("cameras:", "camera:", "'camera' is unknown"),
        ("cameras:", "cameras:" + "".join(f"\n  c{i}: {{}}" for i in range(32)), "1 to 32"),
        ("    position", "\tposition", "not valid YAML"),
    ],
    ids=lambda value: value[:20],
)
def test_a_rig_that_cannot_be_right_is_refused(log, convert, old, new, message):
    (log / "rig.yaml").write_text(RIG.replace(old, new))
    assert message in convert(log, status=2)


def test_images_on_another_clock_or_named_by_count_are_refused(convert, tmp_path):
    log = write_log(tmp_path / "log", TRUE - (START, 0, 0, 0))
    assert f"on the clock of {log / 'poses.csv'}" in convert(log, status=2)
    for count, path in enumerate(sorted((log / "front").iterdir())):
        path.rename(path.with_stem(f"{count:04d}"))
    assert f"on the clock of {log / 'poses.csv'}" in convert(log, status=2)


def test_what_is_damaged_is_named_and_left_out_and_gaps_cut_the_drive(convert, tmp_path):
    rows = np.delete(TRUE, range(80, 100), axis=0)
    rows[10, 1] = np.nan
    log = write_log(tmp_path / "log", rows)
    cut, small = (log / f"front/{START + time:.3f}.png" for time in (1.03, 1.53))
    cut.write_bytes(cut.read_bytes()[:60])
    cv2.imwrite(str(small), np.zeros((18, 32, 3), np.uint8))
    (log / "front/thumbnail.jpg").touch()
    output = convert(log)
    for words in ("poses.csv, line 12", "log at 4.0 s", cut.name, small.name, "thumbnail.jpg"):
        assert words in output
    assert "2 scenes, 14 keyframes, 12 of them" in output
    assert max(scene.ego.speeds.max() for scene in scenes(tmp_path)) < 4.01

    (log / "poses.csv").write_text(as_text(TRUE))
    convert(log)
    assert [scene.name for scene in scenes(tmp_path)] == ["log"]  # no piece stays behind


def test_converting_again_does_only_what_has_changed_and_never_another_source(convert, tmp_path):
    names = "A <b>", "a <b>", "c"
    for i, name in enumerate(names):
        write_log(tmp_path / "all" / name, TRUE + np.array([0, i, 0, 0]), [0.0, 0.5])
    convert(tmp_path / "all")
    assert {scene.split for scene in scenes(tmp_path)} == {"train", "val"}
    assert {scene.name for scene in scenes(tmp_path)} == set(names)
    shutil.copy(*(tmp_path / f"all/c/front/{START + time:.3f}.png" for time in (0.5, 1.0)))
    assert "7 of them with all photos; 2 scenes were already there" in convert(tmp_path / "all")
    other = shutil.copytree(tmp_path / "all", tmp_path / "tuesday/all")
    assert "choose another folder" in convert(other, status=2)


def test_converting_again_loses_nothing_doubles_nothing_and_moves_no_drive(convert, tmp_path):
    def write(name, shift):
        return write_log(tmp_path / "all" / name, TRUE + np.array([0, shift, 0, 0]), [0.0])

    def found():
        headers = open_dataset(tmp_path / "d").headers
        return {header.name: (header.split, header.has_photo.sum()) for header in headers}

    drives = [write(name, 100 * i) for i, name in enumerate("bcde")]
    convert(tmp_path / "all")
    before = found()
    write("a", 999)
    shutil.rmtree(drives[0] / "front")
    shutil.rmtree(drives[1])
    drives[2].rename(tmp_path / "all/z")
    output = convert(tmp_path / "all")
    assert "gone from the source: the stored ones stay (1: b)" in output
    assert "no longer gives: kept (1: c.h5)" in output
    after = found()
    assert after.pop("a")[1] == 1
    before["z"] = before.pop("d")
    assert after == before

    with h5py.File(tmp_path / "d/e.h5", "r+") as file:
        file.attrs["format_version"] = 2
    assert "upgrade drivepolicy" in convert(tmp_path / "all", status=2)


def test_a_held_fix_a_noisy_wait_and_some_reversing_are_sound_logs(convert, tmp_path):
    times, noise = np.arange(600) / 50, np.random.default_rng(0).normal(0, 0.2, (600, 2))
    held, waits = circle(np.floor(times)), circle((times - 7).clip(0))
    waits[:, 1:3] += noise
    shunts = circle(np.abs(times - 7))
    for name, rows in (("held", held), ("waits", waits), ("shunts", shunts)):
        write_log(tmp_path / "all" / name, np.column_stack([START + times, rows[:, 1:]]), [0.0])
    assert "reversing: left out (1: shunts from 0.0 to 7.0 s)" in convert(tmp_path / "all")
    by_name = {scene.name: scene for scene in scenes(tmp_path)}
    assert by_name.keys() == {"held", "waits", "shunts"}
    assert_allclose(by_name["held"].ego.speeds, 4.0, atol=0.06)  # filtered, from a fix a second
    assert np.ptp(by_name["waits"].ego.poses[:45], axis=0).max() < 0.05


def test_one_long_drive_is_cut_and_its_end_held_out(convert, tmp_path):
    convert(write_log(tmp_path / "log", circle(np.arange(1000) / 5), fired=[0.0]))
    pieces = sorted((s.name, s.split, len(s.keyframes.frames)) for s in scenes(tmp_path))
    assert pieces == [("log", "train", 160), ("log/2", "train", 160), ("log/3", "val", 80)]


@given(st.lists(st.floats(2.0, 30.0), min_size=1, max_size=3), st.integers(0, 10**6))
def test_keyframes_stay_half_a_second_apart_at_any_rates(rates, seed):
    rng = np.random.default_rng(seed)
    fired = [np.arange(rng.uniform(0, 1), 20, 1 / rate) for rate in rates]
    streams = [times + rng.uniform(0, 0.004, len(times)) for times in fired]
    steps = np.diff(keyframe_times(np.array([0.0, 20.0]), streams))
    assert ((steps > 0.38 - 1e-9) & (steps < 0.62 + 1e-9)).all()
    assert steps.mean() == pytest.approx(0.5, abs=0.1)


def test_speed_never_looks_ahead():
    times = np.arange(100) / 20
    matrices = matrix_from_pose(np.outer(times**2, [1.0, 0, 0]))
    at = np.array([1.0, 2.02])
    whole, cut = (Poses(times[:n], matrices[:n]).speeds_at(at) for n in (100, 41))
    assert_allclose([whole, cut], [[1.8, 3.8]] * 2)


@given(
    arrays(float, (6, 3), elements=st.floats(-1e7, 1e7)),
    st.sampled_from([",", ";", "\t", "|", "  "]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.permutations(range(4)),
    st.permutations(range(6)),
    st.booleans(),
)
def test_any_table_is_read_back_exactly(
    tmp_path_factory, values, separator, end, columns, rows, commas
):
    table = np.column_stack([START + np.arange(6) / 8, values])
    cells = [["time", "x", "y", "yaw"], *([f"{x:.17g}" for x in table[row]] for row in rows)]
    text = end.join(separator.join(row[i] for i in columns) for row in cells)
    path = tmp_path_factory.getbasetemp() / "poses.csv"
    path.write_bytes((text.replace(".", ",") if commas and separator != "," else text).encode())
    track = read_csv(path, Gaps(list)).track
    assert_array_equal(np.c_[track.times, track.positions[:, :2], track.angles[:, 0]], table)


@given(st.binary(max_size=200), st.sampled_from(list(READERS)), st.integers(0, 300))
def test_any_bytes_are_read_or_refused_with_a_message(tmp_path_factory, junk, name, at):
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(CLEAN[:at].encode() + junk + CLEAN[at:].encode())
    with suppress(InputError):
        assert (np.diff(READERS[name](path, Gaps(list)).track.times) > 0).all()
