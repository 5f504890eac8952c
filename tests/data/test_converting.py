"""Converting again, on many cores, and opening what came of it."""

import os
import shutil
from dataclasses import replace

import cv2
import h5py
import numpy as np
import pytest
from distributed import LocalCluster

from drivepolicy.data import index
from drivepolicy.data.dataset import load_scene, open_dataset
from drivepolicy.data.store import fingerprint, read_jpegs, write_scene

from builders import logged_scene
from logs import RIG, as_text, circle, write_log


def stored(folder):
    """Each scene's split, poses and photos."""
    return {
        header.name: (
            header.split,
            load_scene(header).ego.world_from_ego.tobytes(),
            {
                (k, camera): read_jpegs(header.path, k, [camera])[0].tobytes()
                for k, camera in np.argwhere(header.has_photo).tolist()
            },
        )
        for header in open_dataset(folder).headers
    }


def _remove_a_camera(log):
    shutil.rmtree(log / "rear")


def _remove_all_but_one(log):
    for path in sorted((log / "front").iterdir())[1:]:
        path.unlink()


def _empty_them(log):
    for path in (log / "front").iterdir():
        path.write_bytes(b"")


def _cut_the_poses(log):
    (log / "poses.csv").write_text(as_text(circle(np.arange(100) / 10)))


def _move_on(log):
    """As a logger does that keeps its last half minute."""
    shutil.rmtree(log)
    write_log(log, circle(np.arange(100, 400) / 10), np.arange(10, 40, 0.5))


def _use_it_again(log):
    """Another drive, on a clock that began anew."""
    (log / "poses.csv").write_text(
        as_text(circle(np.arange(300) / 10) * (1, -1, -1, 1) + (0, 0, 0, np.pi))
    )
    for path in log.glob("*/*.png"):
        cv2.imwrite(str(path), np.full((36, 64), 222, np.uint8))


@pytest.mark.parametrize(
    "spoil",
    [_remove_a_camera, _remove_all_but_one, _empty_them, _cut_the_poses, _move_on, _use_it_again],
)
def test_converting_again_never_loses_what_is_stored(spoil, convert, tmp_path):
    log = write_log(tmp_path / "log", circle(np.arange(300) / 10), np.arange(0, 30, 0.5))
    shutil.copytree(log / "front", log / "rear")
    (log / "rig.yaml").write_text(RIG + RIG.replace("front", "rear").removeprefix("cameras:\n"))
    convert(log)
    before = stored(tmp_path / "d")
    assert len(before) == 2
    spoil(log)
    assert "gone from the source" in convert(log)
    assert stored(tmp_path / "d") == before
    assert not (tmp_path / "d/.staged").exists()


def test_photos_that_come_in_batches_add_up(convert, tmp_path):
    log = write_log(tmp_path / "log", fired=np.arange(0, 4, 0.5))
    convert(log)
    shutil.rmtree(log)
    convert(write_log(log, fired=np.arange(4, 8.1, 0.5)))
    assert open_dataset(tmp_path / "d").headers[0].has_photo.all()


def _drive(folder, i, seconds=8):
    rows = circle(np.arange(10 * seconds + 1) / 10) + np.array([0, 100 * i, 0, 0])
    return write_log(folder, rows, np.arange(0, seconds, 0.5))


def _splits_by_place(folder):
    scenes = map(load_scene, open_dataset(folder).headers)
    return sorted((round(scene.ego.poses[0, 0]), scene.split) for scene in scenes)


def test_splits_follow_content_and_not_names_order_or_calls(cli, tmp_path):
    for i in range(12):
        _drive(tmp_path / "one" / f"{i:02d}", i)
    cli("convert", "folder", tmp_path / "one", tmp_path / "a", "--workers=1")
    for batch in (range(4, 12), range(4)):
        for i in batch:
            _drive(tmp_path / "other" / f"{99 - i}", i)
        cli("convert", "folder", tmp_path / "other", tmp_path / "b", "--workers=1")
    assert _splits_by_place(tmp_path / "a") == _splits_by_place(tmp_path / "b")
    assert {split for _, split in _splits_by_place(tmp_path / "a")} == {"train", "val"}


def test_a_renamed_drive_keeps_its_split_and_its_note_and_a_copy_counts_once(
    convert, cli, tmp_path
):
    for i in range(5):
        _drive(tmp_path / "all" / f"drive-{i}", i)
    convert(tmp_path / "all")
    before, data = _splits_by_place(tmp_path / "d"), f"--data.path={tmp_path / 'd'}"
    cli(
        "fit",
        "--config=blind",
        data,
        f"--trainer.default_root_dir={tmp_path}/run",
        "--trainer.max_steps=1",
    )
    trained = [header.name for header in open_dataset(tmp_path / "d").scenes("train")]
    (tmp_path / "all" / trained[0]).rename(tmp_path / "all/a")
    shutil.copytree(tmp_path / "all" / trained[1], tmp_path / "all/copy")
    output = convert(tmp_path / "all")
    assert _splits_by_place(tmp_path / "d") == before
    assert f"copy, as {trained[1]}" in output
    output = cli(
        "eval", tmp_path / "run/policy.safetensors", "--data", tmp_path / "d", "--split=all"
    )
    assert f"Trained on {len(trained)} of these 5 scenes" in " ".join(output.split())


def test_what_was_held_out_of_a_drive_stays_so_when_it_grows_or_gets_company(convert, tmp_path):
    def held_out():
        return [x.span for x in open_dataset(tmp_path / "d").scenes("val") if "first" in x.name]

    convert(_drive(tmp_path / "all/first", 0, 30).parent)
    before = held_out()
    shutil.rmtree(tmp_path / "all/first")
    _drive(tmp_path / "all/first", 0, 50)
    _drive(tmp_path / "all/second", 1)
    assert "4 scenes, 118 keyframes" in convert(tmp_path / "all")
    assert held_out() == before


def test_names_that_differ_only_in_bytes_that_are_no_text_are_two_drives(convert, tmp_path):
    for i, name in enumerate((b"caf\xe9", b"caf\xe8")):
        _drive(tmp_path / "drive", i)
        (tmp_path / "all").mkdir(exist_ok=True)
        (tmp_path / "drive").rename(tmp_path / "all" / os.fsdecode(name))
    convert(tmp_path / "all")
    assert len(open_dataset(tmp_path / "d").headers) == 2


def test_the_same_way_with_other_photos_is_another_drive_in_the_same_split(convert, tmp_path):
    convert(_drive(tmp_path / "all/sun", 0).parent)
    rain = (tmp_path / "all/sun").rename(tmp_path / "all/rain")
    for path in (rain / "front").iterdir():
        cv2.imwrite(str(path), np.full((36, 64), 222, np.uint8))
    convert(tmp_path / "all")
    assert [x.name for x in open_dataset(tmp_path / "d").scenes("train")] == ["rain", "sun"]


def test_an_unreadable_scene_is_written_anew_and_set_aside(log, convert, tmp_path):
    convert(log)
    (tmp_path / "d/log.h5").write_bytes(b"what is left")
    assert "set aside" in convert(log)
    assert (tmp_path / "d/log.damaged").read_bytes() == b"what is left"
    assert open_dataset(tmp_path / "d").headers[0].has_photo.all()


def test_a_mended_rig_takes_effect(log, convert, tmp_path):
    convert(log)
    (log / "rig.yaml").write_text(RIG.replace("1.5]", "1.2]"))
    convert(log)
    [sample, *_] = open_dataset(tmp_path / "d").samples("all")
    assert sample.scene.rig.ego_from_camera[0, 2, 3] == 1.2


def test_a_cluster_converts_as_one_core_does(cli, tmp_path):
    for i, name in enumerate("abc"):
        write_log(tmp_path / "all" / name, circle(i + np.arange(50) / 10), i + np.arange(9) / 2)
    cli("convert", "folder", tmp_path / "all", tmp_path / "one", "--workers=1")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster:
        address = cluster.scheduler_address
        cli("convert", "folder", tmp_path / "all", tmp_path / "many", "--scheduler", address)
    one, many = (open_dataset(tmp_path / x).headers for x in ("one", "many"))
    assert [(x.stamp, x.has_photo.sum()) for x in one] == [(x.stamp, 9) for x in many]


def test_a_large_dataset_opens_without_reading_its_files_but_notices_changes(tmp_path, monkeypatch):
    (tmp_path / "dataset.json").write_text('{"source": "test"}')
    for i in range(60):
        scene = logged_scene([0, 0.5, 1.1], np.outer(range(3), [i + 1, 0, 0]), f"drive-{i}")
        write_scene(tmp_path / f"{i:02d}.h5", scene, {})
    first, read, read_header = open_dataset(tmp_path).headers, [], index.read_header
    monkeypatch.setattr(index, "read_header", lambda path: read.append(path) or read_header(path))
    for one, other in zip(first, open_dataset(tmp_path).headers, strict=True):
        np.testing.assert_equal(vars(one), vars(other))
    assert not read

    (tmp_path / "00.h5").unlink()
    with h5py.File(tmp_path / "07.h5", "r+") as file:
        file.attrs["split"] = "train"
    dataset = open_dataset(tmp_path)
    assert (len(dataset.headers), [x.name for x in dataset.scenes("train")]) == (59, ["drive-7"])
    assert read == [tmp_path / "07.h5"]
    next(tmp_path.glob(".index*")).write_text("[{")
    assert len(open_dataset(tmp_path).headers) == 59


def photos(folder):
    return sum(header.has_photo.sum(axis=0) for header in open_dataset(folder).headers)


@pytest.mark.parametrize("gone", ["a camera", "all but one"])
def test_no_photo_is_lost_when_those_that_are_left_would_move_the_keyframes(
    gone, convert, tmp_path
):
    """Keyframes follow the camera with the fewest photos: 61 of them from 0 s, 60 from 0.375 s."""
    rows = circle(np.arange(301) / 10)
    log = write_log(tmp_path / "log", rows, np.arange(0, 30.1, 0.125))
    if gone == "a camera":
        slow = write_log(tmp_path / "slow", rows, np.arange(0.375, 30, 0.5))
        (slow / "front").rename(log / "rear")
        (log / "rig.yaml").write_text(RIG + RIG.replace("front", "rear").removeprefix("cameras:\n"))
    convert(log)
    before = photos(tmp_path / "d")
    assert before.min() >= 60
    if gone == "a camera":
        shutil.rmtree(log / "rear")
    else:
        paths = sorted((log / "front").iterdir())
        for path in paths[:3] + paths[4:]:
            path.unlink()
    output = convert(log)
    assert photos(tmp_path / "d").tolist() == before.tolist()
    assert "gone from the source" in output


@pytest.mark.parametrize(("change", "is_same"), [(1e-15, True), (-1e-15, True), (1e-4, False)])
def test_a_scene_is_the_same_whatever_its_last_bits(change, is_same):
    times = np.arange(20) / 10
    scene = logged_scene(times, np.outer(times, [5.0, 0.0, 0.0]))
    other = replace(scene, ego=replace(scene.ego, world_from_ego=scene.ego.world_from_ego + change))
    assert (fingerprint(other) == fingerprint(scene)) == is_same
