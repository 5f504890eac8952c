"""The photo policies on real photos: python -m tools.photo_policies DATA OUT

DATA is the folder of test data. With --tune, each is fine-tuned on the training stretches of
`tools.real_photos` instead, and judged on the stretches that those leave out.
"""

from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import drivepolicy as dp
from drivepolicy.data.dataset import writing_dataset
from drivepolicy.planners.loading import PHOTO
from drivepolicy.planners.on_torch import TorchPlanner
from drivepolicy.training.segmenter.adapting import labelled_photos
from drivepolicy.viz.tables import Table, print_table
from tools.real_photos import BASELINES, HELD_OUT, prepare, write_stretch

_STRETCH, _STRETCH_EVERY = 31, 14  # keyframes: 15 s, from every 7 s on
_BLOCK = 10  # samples, which are resampled together since neighbours are alike


def with_interval(values: pd.Series) -> str:
    """The mean, and its 95% interval from a bootstrap over blocks of 5 s."""
    values, rng = values.dropna().to_numpy(), np.random.default_rng(0)
    starts = rng.integers(len(values), size=(2000, -(-len(values) // _BLOCK), 1))
    means = values[(starts + np.arange(_BLOCK)) % len(values)].mean((1, 2))
    interval = " ({:.2f} to {:.2f})".format(*np.quantile(means, [0.025, 0.975]))
    return f"{values.mean():.2f}" + interval * (len(values) > 2 * _BLOCK)


def open_loop(title: str, runs: dict[str, tuple], columns: list[str], **options: object) -> None:
    """Each run is a planner and its images."""
    rows = []
    for name, (planner, images) in runs.items():
        frame = dp.evaluate(planner, images=images, **options).to_frame()
        rows.append([name, *(with_interval(frame[column]) for column in columns)])
    print_table(Table(title, ["", *columns], rows), "markdown")


def out_of_the_box(planners: list[str], out: Path) -> None:
    on_photos = {name: (name, "photos") for name in (*planners, *BASELINES)}
    kitti = {"data": out / "kitti-09", "split": "all", "command": "none", "protocol": "vad"}
    open_loop("KITTI 09", on_photos, ["path_error", "distance_percent", "l2_vad"], **kitti)
    on_labels = {f"{name}, true labels": (name, "classes") for name in planners}
    scene = dp.open_dataset(out / "mini").only(["scene-0916"])
    options = {"data": scene, "split": "all", "protocol": "pdms"}
    open_loop("scene-0916", on_photos | on_labels, ["l2_vad", "pdms"], **options)

    headers = dp.open_dataset(out / "kitti-09").headers
    with writing_dataset(stretches := out / "kitti-09-stretches", "stretches of KITTI 09"):
        for header in headers:
            for first in range(0, len(header.sample_ids) - _STRETCH + 1, _STRETCH_EVERY):
                rows = slice(first, first + _STRETCH)
                write_stretch(header, rows, f"{header.name}-{first:03d}", "val", stretches)
    print(dp.drive(*planners, *BASELINES, "log", data=stretches, command="none"))


def tuned(planners: list[str], out: Path) -> None:
    runs = {name: (name, "photos") for name in (*planners, *BASELINES)}
    settings = {"data.weights": [5, 1], "data.val_split": None, "model.use_command": False}
    for name in planners:
        data = out / "kitti-09", out / "nuscenes-0916"
        runs[f"{name}, tuned"] = dp.fit(name, data, out / name, settings, True), "photos"
    for name, split in HELD_OUT:
        options = {"data": out / name, "split": split, "command": "none", "protocol": "vad"}
        open_loop(name, runs, ["l2_vad", "path_error"], **options)
    for name in planners:
        planner = runs[f"{name}, tuned"][0]
        print(dp.drive(name, planner, scenario="recovery", images="classes", episodes=40))
        before, after = (ruled_out(x, out / "mini") for x in (dp.load_planner(name), planner))
        print(f"{name}: pixels that scene-0103's labels rule out: {before:.1%}, tuned {after:.1%}")


@torch.inference_mode()
def ruled_out(planner: TorchPlanner, data: Path) -> float:
    """The share of pixels whose class the map and the boxes contradict, in all six cameras."""
    scene = dp.open_dataset(data).only(["scene-0103"])
    needs = replace(planner.needs, cameras=scene.headers[0].cameras, own_rig=())
    samples, wrong = [x for x in scene.samples("all") if x.has_photos_for(needs)], []
    for photos, allowed in labelled_photos(samples, needs):
        classes = planner.policy.encoder.segmenter(torch.from_numpy(photos)).argmax(1).numpy()
        wrong.append(~np.take_along_axis(allowed, classes[..., None], -1))
    return float(np.mean(wrong))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--planners", nargs="+", default=list(PHOTO))
    parser.add_argument("--tune", action="store_true")
    options = parser.parse_args()
    prepare(options.data, options.out)
    (tuned if options.tune else out_of_the_box)(options.planners, options.out)


if __name__ == "__main__":
    main()
