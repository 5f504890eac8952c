"""The decoder learns on the backbone's features, which are computed once."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from drivepolicy.base.progress import progress
from drivepolicy.base.seeds import derive_rng
from drivepolicy.models.precision import has_bf16_instructions
from drivepolicy.models.segmenter import Segmenter
from drivepolicy.render.textured.palette import Label
from drivepolicy.training.optimizer import Recipe
from drivepolicy.training.schedule import Schedule

_WEIGHT_DECAY = 0.1


class Lesson(NamedTuple):
    """A batch of images, on the segmenter's device."""

    images: Tensor  # RGB uint8 [image, 3, height, width]
    features: Tensor  # as `Segmenter.features` gives them, in half precision
    shares: Tensor  # [image, class, row, column]: of each cell, in half precision


def learn(
    segmenter: Segmenter,
    lessons: Sequence[Lesson],
    epochs: int,
    learning_rate: float,
    emphasis: dict[Label, float],
) -> None:
    """It stays in the mode that it is in. Classes with an `emphasis` count so many times."""
    rng, device = derive_rng("lessons"), segmenter.colours.device
    order = [i for _ in range(epochs) for i in rng.permutation(len(lessons))]
    recipe = Recipe(learning_rate, None, _WEIGHT_DECAY, muon=True)
    optimizer, schedule = recipe.build(segmenter, Schedule(len(order)))
    weights = torch.tensor([emphasis.get(label, 1.0) for label in Label], device=device)
    for index in progress(order, "training the segmenter"):
        images, features, shares = lessons[index]
        with torch.autocast(device.type, torch.bfloat16, has_bf16_instructions(device)):
            logits = segmenter.decode(images, features)
        cross_entropy(logits.float(), shares.float(), weights).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
