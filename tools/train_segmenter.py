"""Trains the segmenter from nothing: python -m tools.train_segmenter OUT

It leaves OUT/segmenter.safetensors, to take the place of the one in drivepolicy/models. Run
again, it keeps the views that it has rendered and encoded, which are most of the work.
"""

from argparse import ArgumentParser
from pathlib import Path

import cv2
import safetensors.torch
import torch
from torch.nn.functional import avg_pool2d, one_hot
from torch.utils.data import DataLoader

from drivepolicy.base.files import write_bytes
from drivepolicy.base.parallel import Workers
from drivepolicy.base.progress import progress
from drivepolicy.data.dataset import hold_scenes, open_dataset
from drivepolicy.data.generate import generate
from drivepolicy.models.segmenter import STRIDE, Segmenter
from drivepolicy.render.textured.palette import Label
from drivepolicy.sim.suite import mixture
from drivepolicy.training.processes import worker_context
from drivepolicy.training.segmenter.learning import Lesson, learn
from drivepolicy.training.segmenter.views import SegmenterViews

_SCENARIOS = "basic", "hard", "town", "traffic-light", "tight-town"
_DRIVES, _BATCH_SIZE, _LEARNING_RATE = 200, 12, 4e-3
_EMPHASIS = {  # small things would otherwise be outvoted by what surrounds them
    Label.MARKING: 2.0,
    **dict.fromkeys([Label.CYCLIST, Label.PEDESTRIAN, Label.OBSTACLE], 3.0),
    **dict.fromkeys([Label.GREEN_LIGHT, Label.AMBER_LIGHT, Label.RED_LIGHT], 8.0),
    **dict.fromkeys([Label.GIVE_WAY_SIGN, Label.STOP_SIGN], 8.0),
}


def train(out: Path, views: int, epochs: int, workers: int) -> None:
    generate(out / "drives", mixture(_SCENARIOS, range(_DRIVES), "train"), Workers())
    hold_scenes(_DRIVES)
    cv2.setNumThreads(1)
    files = [out / f"lessons/{number}.safetensors" for number in range(views // _BATCH_SIZE)]
    missing = [number for number, file in enumerate(files) if not file.exists()]
    batches = DataLoader(
        SegmenterViews(open_dataset(out / "drives").samples("train"), _BATCH_SIZE),
        batch_size=None,
        sampler=missing,
        num_workers=workers,
        multiprocessing_context=worker_context(workers),
    )
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    segmenter = Segmenter().to(device)
    for number, batch in zip(missing, progress(batches, "rendering"), strict=True):
        images, labels = (x.to(device, copy=True) for x in batch)
        shares = avg_pool2d(one_hot(labels.long(), len(Label)).movedim(-1, 1).float(), STRIDE)
        save(
            Lesson(images, segmenter.features(images).half(), shares.half())._asdict(),
            files[number],
        )
    lessons = [Lesson(**safetensors.torch.load_file(file, device)) for file in files]
    learn(segmenter, lessons, epochs, _LEARNING_RATE, _EMPHASIS)
    save(segmenter.state_dict(), out / "segmenter.safetensors")


def save(tensors: dict[str, torch.Tensor], file: Path) -> None:
    write_bytes(file, safetensors.torch.save({key: x.contiguous() for key, x in tensors.items()}))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--views", type=int, default=4800, help="each takes 1.3 MB on disk")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--workers", type=int, default=0, help="that render, beside a GPU")
    train(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
