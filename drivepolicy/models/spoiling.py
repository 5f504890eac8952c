"""Spoils class images as a segmenter does on photos unlike its training: a dropout for drivers."""

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, interpolate

from drivepolicy.render.textured.palette import Label

_MISTAKES = (  # what there is, and what it is taken for. Those listed twice are twice as common
    *[(Label.MARKING, Label.ROAD)] * 4,
    *[(Label.PAVEMENT, Label.ROAD), (Label.ROAD, Label.PAVEMENT)] * 2,
    (Label.ROAD, Label.GROUND),
    (Label.GROUND, Label.ROAD),
    (Label.GROUND, Label.PAVEMENT),
    (Label.PAVEMENT, Label.GROUND),
    (Label.GROUND, Label.VEGETATION),
    (Label.VEGETATION, Label.GROUND),
    (Label.SKY, Label.STRUCTURE),
    (Label.SKY, Label.VEGETATION),
)
_SPECKS = (
    *(Label.VEHICLE, Label.MARKING, Label.PAVEMENT) * 2,
    *(Label.PEDESTRIAN, Label.OBSTACLE, Label.STRUCTURE, Label.GROUND, Label.BONNET),
)
_CHUNK = 8  # images at a time, so that they stay in the processor's cache
_WOBBLE = 1.0  # pixels by which edges move, at most, as a standard deviation
_SAME_COLOUR = 40.0  # levels, summed over the channels
# Ranges of the height above which noise of deviation one counts. At their upper ends, little does.
_MISTAKEN_ABOVE, _SPECKS_ABOVE = (-0.2, 2.0), (1.5, 3.2)
_EDGE_SIZE, _REGION_SIZE, _SPECK_SIZE = 6, 28, 4  # pixels between independent values of the noise


@torch.no_grad()
def spoil(images: Tensor, colours: Tensor) -> Tensor:
    """Class images [image, 3, row, column] with wavy edges, mistaken regions and specks, in uint8.

    `colours` [label, 3] are those that they are painted in. Each image draws how much is spoilt.
    """
    chunks = images.split(_CHUNK if images.is_cpu else len(images))
    return torch.cat([_spoil(chunk, colours) for chunk in chunks])


def _spoil(images: Tensor, colours: Tensor) -> Tensor:
    count, _, rows, columns = images.shape

    def noise(size: int, channels: int = 1) -> Tensor:
        coarse = colours.new_empty(count, channels, rows // size + 1, columns // size + 1)
        return interpolate(coarse.normal_(), (rows, columns), mode="bilinear")

    def between(low: float, high: float) -> Tensor:
        return colours.new_empty(count, 1, 1, 1).uniform_(low, high)

    def colours_among(choices: tuple) -> Tensor:
        table = colours[torch.tensor(choices, device=colours.device)]
        return table[torch.randint(len(table), (count,), device=colours.device), ..., None, None]

    with torch.autocast(images.device.type, enabled=False):
        ripples = noise(_EDGE_SIZE, 2)
        shifts = (ripples * between(0, _WOBBLE)).movedim(1, -1)
        in_place = affine_grid(torch.eye(2, 3).to(colours)[None], [1, 1, rows, columns], False)
        where = torch.addcmul(in_place, shifts, 2 / colours.new_tensor([columns, rows]))
        spoilt = grid_sample(images.float(), where, "bilinear", "border", align_corners=False)

        true, taken = colours_among(_MISTAKES).unbind(1)
        is_true = (1 - (spoilt - true).abs_().sum(1, keepdim=True) / _SAME_COLOUR).clamp_(min=0)
        regions = noise(_REGION_SIZE).add_(ripples[:, :1], alpha=0.4) - between(*_MISTAKEN_ABOVE)
        spoilt.addcmul_(is_true * regions.mul_(3).clamp_(0, 1), taken - true)

        specks = (noise(_SPECK_SIZE) - between(*_SPECKS_ABOVE)).mul_(2).clamp_(0, 1)
        return spoilt.lerp_(colours_among(_SPECKS), specks).round_().clamp_(0, 255).to(torch.uint8)
