"""Converts and loads 10, 100 and 1,000 scenes: python -m tools.benchmark_data NUSCENES

They are copies of one nuScenes scene, with its map and boxes. To keep the run short, one keyframe's
six photos are converted for each, and then stand for all of its keyframes.
"""

import multiprocessing
import tempfile
import time
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import h5py

from drivepolicy.data.converting import Draft, Gaps, Source, convert


def first_photographed(root: Path) -> Draft:
    from drivepolicy.data.nuscenes.convert import open_nuscenes

    for _, drafts in open_nuscenes(root, None, Gaps(list)).drives:
        for draft in drafts:
            photos = {key: path for key, path in draft.photos.items() if key[0] == 0}
            if len(photos) == 6 and draft.scene.road_map is not None:
                return replace(draft, photos=photos)
    raise SystemExit(f"{root} has no mapped scene whose first keyframe has all its photos")


def convert_copies(draft: Draft, count: int, folder: Path) -> float:
    """CPU seconds for each."""
    names = [f"copy-{i}" for i in range(count)]
    drives = ((x, [replace(draft, scene=replace(draft.scene, name=x))]) for x in names)
    started = time.process_time()
    convert(Source("copies", count, drives), folder, 704, 1, Gaps(list))
    seconds = (time.process_time() - started) / count
    for path in folder.glob("*.h5"):
        with h5py.File(path, "r+") as file:
            file["keyframes/has_photo"][...] = True
            for keyframe in range(1, len(file["keyframes/frames"])):
                file[f"photos/{keyframe}"] = file["photos/0"]
    return seconds


def load(folder: Path) -> tuple[float, float]:
    """Samples in a CPU second, and peak megabytes, of a process that loads as training does."""
    import torch

    from drivepolicy.data.dataset import open_dataset
    from drivepolicy.models.bev import BevEncoder
    from drivepolicy.models.policy import Policy
    from drivepolicy.models.regression import RegressionHead
    from drivepolicy.training.choosing import usable
    from drivepolicy.training.samples import Samples
    from drivepolicy.world.planner import Needs

    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    policy = Policy(BevEncoder(), RegressionHead(), Needs(image_size=(128, 352)), 0.5)
    samples = Samples(usable(open_dataset(folder), "all", policy, "photos"), policy)
    timed = 10 * len(samples.samples[0].sample.header.tokens) - 10  # ten scenes, read from disk too
    firsts = [i for i, shown in enumerate(samples.samples) if shown.sample.keyframe == 0]
    for index in firsts[10:] or firsts[:1]:  # so that every scene has passed through memory
        samples[index]
    started = time.process_time()
    for index in range(timed):
        samples[index]
    rate, status = timed / (time.process_time() - started), Path("/proc/self/status").read_text()
    return rate, int(status.partition("VmHWM:")[2].split()[0]) / 1000


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("nuscenes", type=Path, help="a download")
    parser.add_argument("--scenes", type=int, nargs="+", default=[10, 100, 1000])
    options = parser.parse_args()
    draft = first_photographed(options.nuscenes)
    print("| scenes | converting one, s | samples a second | peak memory, MB |\n|---|---|---|---|")
    for count in options.scenes:
        fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with tempfile.TemporaryDirectory() as folder, fresh:
            seconds = convert_copies(draft, count, Path(folder))
            rate, megabytes = fresh.submit(load, Path(folder)).result()
        print(f"| {count:,} | {seconds:.3f} | {rate:.0f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
