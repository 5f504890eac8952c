"""How much the textured look teaches about real streets: python -m tools.camvid_probe CAMVID

A small decoder learns on the features that a frozen DINOv2 gives for our renders alone, and is
scored on CamVid's photos. CAMVID has `images` of 480 x 360, and `labels` with its eleven classes.
"""

from argparse import ArgumentParser
from dataclasses import astuple, replace
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from einops import rearrange
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, interpolate

from drivepolicy.base.progress import progress
from drivepolicy.data.generate import expert_drive
from drivepolicy.geometry.cameras import Rig, mount
from drivepolicy.geometry.poses import to_world
from drivepolicy.render.textured.look import look_of
from drivepolicy.render.textured.palette import Label
from drivepolicy.render.textured.views import render_textured
from drivepolicy.sim.suite import suite
from drivepolicy.sim.traffic.actors import random_body
from drivepolicy.world.boxes import Boxes, Kind
from drivepolicy.world.scene import WorldState

SIZE = 168, 336
ROWS = slice(80, 320)  # of CamVid's photos, which then have the same shape
CLASSES = {  # ours, and CamVid's
    "other": ((), (1, 2, 5, 6, 7)),
    "road": ((Label.ROAD, Label.MARKING), (3,)),
    "road users": ((Label.VEHICLE, Label.CYCLIST, Label.PEDESTRIAN), (8, 9, 10)),
    "pavement": ((Label.PAVEMENT,), (4,)),
    "sky": ((Label.SKY,), (0,)),
}
_UNLABELLED = 255
_BLOCKS, _CELLS = (5, 8, 11), 4  # counted from 0; cells along the side of a patch
_VIEWS_PER_DRIVE, _BATCH, _STEPS = 7, 16, 600


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("camvid", type=Path)
    parser.add_argument("--renders", type=int, default=700)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.manual_seed(arguments.seed)
    backbone = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=SIZE)
    images, labels = renders(arguments.renders, arguments.seed)
    decoder = train(features_of(backbone.eval(), images), torch.from_numpy(labels))
    photos, truth = camvid(arguments.camvid)
    with torch.no_grad():
        found = [
            logits(decoder, x, truth.shape[1:]) for x in features_of(backbone, photos).split(8)
        ]
    predicted = torch.cat([each.argmax(1) for each in found]).numpy()
    for index, name in enumerate(CLASSES):
        said, real = (predicted == index) & (truth != _UNLABELLED), truth == index
        print(f"{name:12} IoU {(said & real).sum() / (said | real).sum():.3f}")


def renders(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Random moments of the expert's drives, each in a new look and through a new camera."""
    rng, drives, views = np.random.default_rng(seed), count // _VIEWS_PER_DRIVE + 1, []
    share = drives // 3 + 1
    cases = suite(share, seed * share, "train") + suite(share, seed * share, "train", "town")
    for case in progress(cases + suite(share, seed * share, "train", name="hard"), "rendering"):
        states = expert_drive(case).states
        for i in rng.integers(len(states), size=_VIEWS_PER_DRIVE):
            state = _crowded(states[i], rng)
            views.append(render_textured(state, _camera(rng), look_of(int(rng.integers(2**31)))))
    classes = _table([ours for ours, _ in CLASSES.values()], 0)
    images, labels, _ = (np.concatenate(part)[:count] for part in zip(*views, strict=True))
    return images, classes[labels]


def _crowded(state: WorldState, rng: np.random.Generator) -> WorldState:
    """From another place in the lane, with more people and cyclists than a drive comes close to."""
    count = rng.poisson(3) * rng.integers(2)
    bodies = [random_body(rng, rng.choice([Kind.PEDESTRIAN, Kind.CYCLIST])) for _ in range(count)]
    kinds, lengths, widths, heights = np.reshape([astuple(x) for x in bodies], (-1, 4)).T
    poses = to_world(rng.uniform((6, -8, -np.pi), (30, 8, np.pi), (count, 3)), state.pose)
    rectangles, walking = np.column_stack([poses, lengths, widths]), np.ones((count, 2))
    more = Boxes(
        np.arange(count), kinds.astype(int), rectangles, heights, walking, np.zeros(count, bool)
    )
    boxes = Boxes(*map(np.concatenate, zip(astuple(state.boxes), astuple(more), strict=True)))
    return replace(state, boxes=boxes, pose=to_world(rng.normal(0, (0, 0.5, 0.1)), state.pose))


def _camera(rng: np.random.Generator) -> Rig:
    focal = SIZE[1] / 2 / np.tan(np.radians(rng.uniform(45.0, 85.0)) / 2)
    intrinsics = [[focal, 0, SIZE[1] / 2], [0, focal, SIZE[0] / 2], [0, 0, 1]]
    place = mount((1.7, 0.0, rng.uniform(1.1, 1.8)), rng.uniform((-5, -4, -2), (5, 4, 2)).tolist())
    return Rig(("front",), np.array([SIZE]), np.array([intrinsics]), place[None])


def camvid(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    photos, labels = [], []
    for path in sorted((folder / "images").iterdir()):
        photo = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)[ROWS]
        photos.append(cv2.resize(photo, SIZE[::-1], interpolation=cv2.INTER_AREA))
        labels.append(cv2.imread(str(folder / "labels" / f"{path.stem}.png"), 0)[ROWS])
    classes = _table([theirs for _, theirs in CLASSES.values()], _UNLABELLED)
    return rearrange(photos, "n h w c -> n c h w"), classes[np.array(labels)]


def _table(members: list[tuple[int, ...]], default: int) -> np.ndarray:
    table = np.full(256, default, np.uint8)
    for index, own in enumerate(members):
        table[list(own)] = index
    return table


@torch.no_grad()
def features_of(backbone: nn.Module, images: np.ndarray) -> Tensor:
    mean, std = (
        255 * torch.tensor(x)[:, None, None] for x in (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
    )
    features = []
    for batch in progress(torch.from_numpy(images).split(8), "features"):
        maps = backbone.forward_intermediates(
            (batch - mean) / std, list(_BLOCKS), norm=True, intermediates_only=True
        )
        features.append(torch.cat(maps, dim=1).half())
    return torch.cat(features)


def train(features: Tensor, labels: Tensor) -> nn.Module:
    decoder = nn.Sequential(
        nn.Dropout2d(0.2),
        nn.Conv2d(features.shape[1], 96, 1),
        nn.GELU(),
        nn.Conv2d(96, 96, 3, padding=1, padding_mode="replicate"),
        nn.GELU(),
        nn.Conv2d(96, len(CLASSES) * _CELLS**2, 1),
        nn.PixelShuffle(_CELLS),
    )
    optimizer = torch.optim.AdamW(decoder.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, total_steps=_STEPS)
    for _ in progress(range(_STEPS), "training"):
        chosen = torch.randint(len(features), (_BATCH,))
        targets = labels[chosen, 1::3, 1::3].long()
        optimizer.zero_grad()
        cross_entropy(logits(decoder, features[chosen], targets.shape[1:]), targets).backward()
        optimizer.step()
        schedule.step()
    return decoder.eval()


def logits(decoder: nn.Module, features: Tensor, size: tuple[int, ...]) -> Tensor:
    return interpolate(decoder(features.float()), size, mode="bilinear")


if __name__ == "__main__":
    main()
