"""Converts and loads 10, 100 and 1,000 scenes: python -m tools.benchmark_data NUSCENES

They are copies of one nuScenes scene, with its map and boxes. To keep the run short, one keyframe's
six photos are converted for each, and then stand for all of its keyframes.
"""

import multiprocessing
import os
import re
import tempfile
import time
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import h5py

from drivepolicy.base.parallel import Workers
from drivepolicy.data.converting import convert
from drivepolicy.data.drafts import Draft, Drive, Gaps, Source
from drivepolicy.training.module import PolicyModule


def first_photographed(root: Path) -> Draft:
    from drivepolicy.data.nuscenes.convert import open_nuscenes

    for drive in open_nuscenes(root, None, Gaps(list)).drives:
        for draft in (make(Gaps(list)) for make in drive.scenes):
            photos = {key: path for key, path in draft.photos.items() if key[0] == 0}
            if len(photos) == 6 and draft.scene.road_map is not None:
                return replace(draft, photos=photos)
    raise SystemExit(f"{root} has no mapped scene whose first keyframe has all its photos")


def _copy(draft: Draft, name: str, number: int) -> Draft:
    """A millimetre further on, or it would be left out as a duplicate."""
    ego = draft.scene.ego
    poses = ego.world_from_ego.copy()
    poses[:, 0, 3] += number / 1000
    return replace(
        draft, scene=replace(draft.scene, name=name, ego=replace(ego, world_from_ego=poses))
    )


def convert_copies(draft: Draft, count: int, folder: Path) -> float:
    """CPU seconds for each."""
    names = [f"copy-{i}" for i in range(count)]
    drives = (Drive.of(name, [_copy(draft, name, i)]) for i, name in enumerate(names))
    started = time.process_time()
    convert(Source("copies", count, drives), folder, 704, Workers(1), Gaps(list))
    seconds = (time.process_time() - started) / count
    for path in folder.glob("*.h5"):
        with h5py.File(path, "r+") as file:
            del file.attrs["checksum"], file["photo_checksums"]
            file["keyframes/has_photo"][...] = True
            for keyframe in range(1, len(file["keyframes/frames"])):
                file[f"photos/{keyframe}"] = file["photos/0"]
    return seconds


def load(folder: Path) -> tuple[float, float, float]:
    """One epoch of `fit`'s own loader, with one worker, on one core.

    Returns samples a second, and the worker's megabytes: resident at its peak, and private.
    """
    import drivepolicy.training.fit  # noqa: F401  (a worker inherits all that `fit` imports)
    from drivepolicy.models.bev import BevEncoder
    from drivepolicy.models.regression import RegressionHead
    from drivepolicy.training.data import DrivingData

    multiprocessing.set_start_method("fork", force=True)  # Linux's default, which spawning changed
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    data = DrivingData(folder, batch_size=16, workers=1, train_split="all", val_split=None)
    PolicyModule(BevEncoder(), RegressionHead(), image_size=(128, 352)).prepare(data)
    batches = iter(data.train_dataloader())
    next(batches)
    started = time.perf_counter()
    rate = sum(len(batch.poses) for batch in batches) / (time.perf_counter() - started)
    [worker] = multiprocessing.active_children()
    return rate, megabytes(worker.pid, "VmHWM"), megabytes(worker.pid, "Private_(?:Clean|Dirty)")


def megabytes(process: int, field: str) -> float:
    text = "".join(Path(f"/proc/{process}/{x}").read_text() for x in ("status", "smaps_rollup"))
    return sum(map(int, re.findall(rf"{field}:\s+(\d+)", text))) * 1024 / 1e6


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("nuscenes", type=Path, help="a download")
    parser.add_argument("--scenes", type=int, nargs="+", default=[10, 100, 1000])
    options = parser.parse_args()
    draft = first_photographed(options.nuscenes)
    print("| scenes | converting one, s | samples a second | resident, MB | private, MB |")
    print("|---" * 5 + "|")
    for count in options.scenes:
        fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with tempfile.TemporaryDirectory() as folder, fresh:
            seconds = convert_copies(draft, count, Path(folder))
            rate, resident, private = fresh.submit(load, Path(folder)).result()
        print(f"| {count:,} | {seconds:.3f} | {rate:.0f} | {resident:.0f} | {private:.0f} |")


if __name__ == "__main__":
    main()
