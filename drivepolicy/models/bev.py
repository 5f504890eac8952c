"""The top-view encoder: camera features, lifted to a ground grid by calibration alone."""

import torch
from timm.layers import ConvNormAct
from torch import Tensor, nn

from drivepolicy.base.errors import InputError
from drivepolicy.models.backbone import Backbone
from drivepolicy.models.part import Encoder, Inputs, Tokens
from drivepolicy.models.transformer import learned
from drivepolicy.world.route import Command

_CELLS_PER_TOKEN = 4  # each way: two convolutions of stride two


class BevEncoder(Encoder):
    """Takes any number of cameras, in any order.

    Args:
        backbone: A timm model, shared by all cameras.
        pretrained: Start from timm's weights for it.
        stride: Of the backbone's feature map that is lifted.
        width: Of every token.
        channels: Of each lifted point.
        ahead: Metres of grid in front of the rear axle.
        behind: Metres of grid behind it.
        aside: Metres of grid to either side.
        cell: Metres along a cell's side. A token covers four by four cells.
        heights: Metres above the ground at which each cell looks into the cameras.
        ego_state: Add tokens for speed, speed limit and command. Without them, images alone count.
    """

    points: Tensor

    def __init__(
        self,
        backbone: str = "resnet18.a1_in1k",
        pretrained: bool = False,
        stride: int = 16,
        width: int = 256,
        channels: int = 64,
        ahead: float = 48.0,
        behind: float = 16.0,
        aside: float = 24.0,
        cell: float = 2.0,
        heights: tuple[float, ...] = (0.0, 1.5),
        ego_state: bool = True,
    ) -> None:
        super().__init__()
        self.width, self.stride = width, stride
        self.backbone = Backbone(backbone, stride, pretrained)
        self.reduce = nn.Conv2d(self.backbone.channels, channels, 1)

        if cell <= 0 or min(ahead + behind, aside) < cell or not heights:
            raise InputError("the grid is empty; check cell, ahead, behind, aside and heights")
        x = torch.arange(cell / 2 - behind, ahead, cell)
        y = torch.arange(cell / 2 - aside, aside, cell)
        self.grid = (len(x), len(y))
        points = torch.cartesian_prod(x, y, torch.tensor(heights).float(), torch.ones(1))
        self.register_buffer("points", points.T.contiguous(), persistent=False)
        self.top_view = nn.Sequential(
            ConvNormAct(channels * len(heights), width // 2, 3, stride=2),
            ConvNormAct(width // 2, width, 3, stride=2),
        )
        rows, columns = (-(-cells // _CELLS_PER_TOKEN) for cells in self.grid)
        self.positions = learned(rows * columns, width)
        self.state = StateTokens(width) if ego_state else None

    def forward(self, inputs: Inputs) -> Tokens:
        batch, cameras, _, height, width = inputs.images.shape
        features = self.reduce(self.backbone(inputs.images.flatten(0, 1)))
        features = features.unflatten(0, (batch, cameras))
        lifted = lift(features, inputs.projections, self.points, (height, width), self.stride)
        grid = lifted.reshape(batch, *self.grid, -1).permute(0, 3, 1, 2)
        scene = self.top_view(grid).flatten(2).transpose(1, 2) + self.positions
        return Tokens(scene[:, :0] if self.state is None else self.state(inputs), scene)


class StateTokens(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.speed, self.speed_limit = nn.Linear(1, width), nn.Linear(1, width)
        self.command = nn.Embedding(len(Command), width)

    def forward(self, inputs: Inputs) -> Tensor:
        speed = self.speed(inputs.speed[:, None] / 5 - 1.5)  # about -1.5 to 1.5 in town
        limit = self.speed_limit(inputs.speed_limit[:, None] / 5 - 1.5)
        return torch.stack([speed, limit, self.command(inputs.command)], dim=1)


def lift(
    features: Tensor, projections: Tensor, points: Tensor, image_size: tuple[int, int], stride: int
) -> Tensor:
    """Read features [batch, camera, channel, row, column] at ego points [4, point].

    Each point is interpolated in the camera that sees it nearest its middle, so the cost does not
    grow with the number of cameras. The result is [batch, point, channel], zero where none sees it.
    """
    batch, cameras, channels, rows, columns = features.shape
    # Half precision would move points by whole pixels.
    with torch.no_grad(), torch.autocast(features.device.type, enabled=False):
        u, v, depth = (projections @ points).unbind(2)
        u, v = u / depth.clamp(min=1e-3), v / depth.clamp(min=1e-3)
        across, down = (u + 0.5) / image_size[1] - 0.5, (v + 0.5) / image_size[0] - 0.5
        seen = (depth > 1e-3) & (across.abs() < 0.5) & (down.abs() < 0.5)
        camera = across.abs().where(seen, 1.0).min(dim=1, keepdim=True).indices
        u, v, seen = (x.gather(1, camera)[:, 0] for x in (u, v, seen))
        # Padded convolutions centre feature i on pixel i * stride.
        u, v = (u / stride).clamp(0, columns - 1), (v / stride).clamp(0, rows - 1)
        image = camera[:, 0] + cameras * torch.arange(batch, device=u.device)[:, None]
        taps = [
            ((image * rows + row.long()) * columns + column.long(), row_share * column_share * seen)
            for row, row_share in ((v.floor(), 1 - v.frac()), (v.ceil(), v.frac()))
            for column, column_share in ((u.floor(), 1 - u.frac()), (u.ceil(), u.frac()))
        ]
        index, weight = (torch.stack(x, dim=-1).flatten(0, 1) for x in zip(*taps, strict=True))
    table = features.permute(0, 1, 3, 4, 2).reshape(-1, channels).float()
    lifted = nn.functional.embedding_bag(index, table, per_sample_weights=weight, mode="sum")
    return lifted.view(batch, -1, channels)
