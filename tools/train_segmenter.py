"""Trains the segmenter from nothing, or goes on with that: python -m tools.train_segmenter OUT

It leaves OUT/segmenter.safetensors, which takes the place of the one in drivepolicy/models.
"""

from argparse import ArgumentParser
from pathlib import Path

import cv2
import safetensors.torch
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, cross_entropy, one_hot
from torch.utils.data import DataLoader

from drivepolicy.base.files import atomic_path, write_bytes
from drivepolicy.base.parallel import Workers
from drivepolicy.base.progress import progress
from drivepolicy.data.dataset import hold_scenes, open_dataset
from drivepolicy.data.generate import generate
from drivepolicy.models.precision import has_bf16_instructions
from drivepolicy.models.segmenter import STRIDE, Segmenter
from drivepolicy.render.textured.palette import Label
from drivepolicy.sim.suite import mixture
from drivepolicy.training.optimizer import Recipe
from drivepolicy.training.processes import worker_context
from drivepolicy.training.schedule import Schedule
from drivepolicy.training.segmenter_views import SegmenterViews

_SCENARIOS = "basic", "hard", "town", "traffic-light", "tight-town"
_DRIVES, _BATCH_SIZE, _SAVE_EVERY = 300, 32, 100
_SIGNALS = (
    Label.GREEN_LIGHT,
    Label.AMBER_LIGHT,
    Label.RED_LIGHT,
    Label.GIVE_WAY_SIGN,
    Label.STOP_SIGN,
)
# Small things would otherwise be outvoted by what surrounds them.
_WEIGHTS = {
    Label.MARKING: 2.0,
    **dict.fromkeys([Label.CYCLIST, Label.PEDESTRIAN, Label.OBSTACLE], 3.0),
    **dict.fromkeys(_SIGNALS, 8.0),
}


def loss_of(logits: Tensor, labels: Tensor) -> Tensor:
    """Each cell's target is the share of its pixels that each class has."""
    shares = avg_pool2d(one_hot(labels.long(), len(Label)).movedim(-1, 1).float(), STRIDE)
    weights = shares.new_tensor([_WEIGHTS.get(label, 1.0) for label in Label])
    return cross_entropy(logits.float(), shares, weights)


def train(out: Path, steps: int, workers: int) -> None:
    generate(out / "drives", mixture(_SCENARIOS, range(_DRIVES), "train"), Workers())
    hold_scenes(_DRIVES)
    cv2.setNumThreads(1)
    views = SegmenterViews(open_dataset(out / "drives").samples("train"), _BATCH_SIZE)
    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    segmenter, halved = Segmenter().to(device), has_bf16_instructions(device)
    optimizer, schedule = Recipe(4e-3, None, 0.1, True).build(segmenter, Schedule(steps))
    parts = {"segmenter": segmenter, "optimizer": optimizer, "schedule": schedule}
    if (checkpoint := out / "last.pt").exists():
        for name, state in torch.load(checkpoint, device).items():
            parts[name].load_state_dict(state)

    left = range(schedule.last_epoch, steps)
    batches = DataLoader(
        views,
        None,
        sampler=left,
        num_workers=workers,
        multiprocessing_context=worker_context(workers),
    )
    for images, labels in progress(batches, "training"):
        with torch.autocast(device.type, torch.bfloat16, halved):
            logits = segmenter(images.to(device))
        optimizer.zero_grad()
        (loss := loss_of(logits, labels.to(device))).backward()
        optimizer.step()
        schedule.step()
        if schedule.last_epoch % _SAVE_EVERY == 0:
            print(f"step {schedule.last_epoch}: loss {loss.item():.3f}")
            with atomic_path(checkpoint) as partial:
                torch.save({name: part.state_dict() for name, part in parts.items()}, partial)
    weights = {name: value.contiguous() for name, value in segmenter.state_dict().items()}
    write_bytes(out / "segmenter.safetensors", safetensors.torch.save(weights))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--workers", type=int, default=0, help="that render, beside a GPU")
    train(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
