"""The segmenter on real streets: python -m tools.check_segmenter CAMVID

CAMVID has `images` of 480 x 360, and `labels` with its eleven classes.
"""

from argparse import ArgumentParser
from pathlib import Path

import cv2
import numpy as np

from drivepolicy import Label, load_segmenter
from drivepolicy.base.progress import progress
from drivepolicy.viz.tables import Table, print_table

ROWS = slice(80, 320)
CLASSES = {  # ours, and CamVid's
    "road": ((Label.ROAD, Label.MARKING), (3,)),
    "road users": ((Label.VEHICLE, Label.CYCLIST, Label.PEDESTRIAN), (8, 9, 10)),
    "pavement": ((Label.PAVEMENT,), (4,)),
    "sky": ((Label.SKY,), (0,)),
}
_UNLABELLED = 11


def segmented(folder: Path, every: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Our labels and CamVid's, each [photo, row, column]."""
    segmenter, found, truth = load_segmenter(), [], []
    for path in progress(sorted((folder / "images").iterdir())[::every], "segmenting"):
        found.append(segmenter.segment(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)[ROWS]))
        truth.append(cv2.imread(str(folder / "labels" / f"{path.stem}.png"), 0)[ROWS])
    return np.array(found), np.array(truth)


def overlaps(said: np.ndarray, truth: np.ndarray, theirs: tuple[int, ...]) -> np.ndarray:
    """[photo, 2]: the pixels of the intersection, and of the union."""
    said, real = said & (truth != _UNLABELLED), np.isin(truth, theirs)
    return np.column_stack([(said & real).sum((1, 2)), (said | real).sum((1, 2))])


def iou(counts: np.ndarray) -> float:
    return float(counts[:, 0].sum() / counts[:, 1].sum())


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("camvid", type=Path)
    (found, truth), rng, rows = segmented(parser.parse_args().camvid), np.random.default_rng(0), []
    for name, (ours, theirs) in CLASSES.items():
        counts = overlaps(np.isin(found, ours), truth, theirs)
        resampled = [iou(rng.choice(counts, len(counts))) for _ in range(2000)]
        how_often = np.isin(truth, theirs).mean(0)
        fixed = max(iou(overlaps(how_often > x, truth, theirs)) for x in np.arange(0.05, 1, 0.05))
        low, high = np.quantile(resampled, [0.025, 0.975])
        rows.append([name, f"{iou(counts):.3f} ({low:.3f} to {high:.3f})", f"{fixed:.2f}"])
    print_table(Table("IoU", ["", "segmenter", "the best fixed mask"], rows), "markdown")


if __name__ == "__main__":
    main()
