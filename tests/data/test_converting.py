"""Converting again, on many cores, and opening what came of it."""

import shutil

import h5py
import numpy as np
import pytest
from distributed import LocalCluster

from drivepolicy.data import index
from drivepolicy.data.dataset import open_dataset
from drivepolicy.data.store import write_scene

from builders import logged_scene
from logs import RIG, as_text, circle, write_log


def stored(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.h5")}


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


@pytest.mark.parametrize(
    "spoil", [_remove_a_camera, _remove_all_but_one, _empty_them, _cut_the_poses, _move_on]
)
def test_converting_again_never_loses_what_is_stored(spoil, convert, tmp_path):
    log = write_log(tmp_path / "log", circle(np.arange(300) / 10), np.arange(0, 30, 0.5))
    shutil.copytree(log / "front", log / "rear")
    (log / "rig.yaml").write_text(RIG + RIG.replace("front", "rear").removeprefix("cameras:\n"))
    convert(log)
    before = stored(tmp_path / "d")
    assert len(before) == 2
    spoil(log)
    assert "the drive stays as it was" in convert(log)
    assert stored(tmp_path / "d") == before
    assert sorted(x.name for x in (tmp_path / "d").iterdir() if x.suffix != ".h5") == [
        "dataset.json",
        "gaps.json",
    ]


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
