"""The BEV encoder: camera features, taken to a grid on the ground by calibration alone."""

import math

import torch
from einops import rearrange
from timm.layers import ConvNormAct
from torch import Tensor, nn

from drivepolicy.base.errors import InputError
from drivepolicy.geometry.cameras import Size
from drivepolicy.geometry.grid import Grid
from drivepolicy.models.backbone import Backbone
from drivepolicy.models.part import Encoder, Inputs, Tokens
from drivepolicy.models.state import StateTokens
from drivepolicy.models.transformer import learned

_CELLS_PER_TOKEN = 4  # each way: two convolutions of stride two
_MASKS = 2  # the road, and objects


class BevEncoder(Encoder):
    """Takes a backbone's features to a BEV grid, from any number of calibrated cameras.

    Args:
        backbone: A timm model, shared by all cameras.
        pretrained: Start from timm's weights for it.
        frozen: Leave the backbone as it is.
        stride: That of the backbone's feature map that is used.
        width: The size of every token.
        channels: The number of features that each point of the grid reads.
        ahead: Metres of grid in front of the rear axle.
        behind: Metres of grid behind it.
        aside: Metres of grid to either side.
        cell: Metres along a cell's side. A token covers four by four cells.
        heights: Metres above the ground at which each cell looks into the cameras.
        ego_state: Add tokens for speed, speed limit and command. Without them, images alone count.
        frames: The present frame, and those before it.
        mask_weight: The weight of a loss on BEV masks of road and objects. Zero leaves it out.
        image_size: For backbones that are built for one size. `fit` sets it.
    """

    points: Tensor

    def __init__(
        self,
        backbone: str = "resnet18.a1_in1k",
        pretrained: bool = False,
        frozen: bool = False,
        stride: int = 16,
        width: int = 256,
        channels: int = 64,
        ahead: float = 48.0,
        behind: float = 16.0,
        aside: float = 24.0,
        cell: float = 2.0,
        heights: tuple[float, ...] = (0.0, 1.5),
        ego_state: bool = True,
        frames: int = 1,
        mask_weight: float = 0.0,
        image_size: Size | None = None,
    ) -> None:
        super().__init__()
        self.check_counts("width", "frames")
        self.width, self.frames = width, frames
        self.backbone = Backbone(backbone, stride, pretrained, frozen, image_size)
        self.reduce = nn.Conv2d(self.backbone.channels, channels, 1)

        if cell <= 0 or min(ahead + behind, aside) < cell or not heights:
            raise InputError("the grid is empty; check cell, ahead, behind, aside and heights")
        rows, columns = (math.ceil(span / cell - 0.5) for span in (ahead + behind, 2 * aside))
        self.grid = Grid(behind, aside, cell, (rows, columns))
        axes = (torch.tensor(axis).float() for axis in (*self.grid.centres(), heights, [1]))
        self.register_buffer("points", torch.cartesian_prod(*axes).T.contiguous(), persistent=False)
        self.top_view = nn.Sequential(  # policy files store its weights under this name
            ConvNormAct(frames * len(heights) * channels, width // 2, 3, stride=2),
            ConvNormAct(width // 2, width, 3, stride=2),
        )
        self.token_shape = [-(-cells // _CELLS_PER_TOKEN) for cells in self.grid.shape]
        self.positions = learned(math.prod(self.token_shape), width)
        if self.learns_masks(mask_weight):
            self.mask_grid = self.grid.refined(2)
            self.mask_decoder = nn.Sequential(
                nn.ConvTranspose2d(width, width // 2, 3, 2, padding=1, output_padding=1),
                nn.GELU(),
                nn.Conv2d(width // 2, _MASKS * 4**2, 3, padding=1),
                nn.PixelShuffle(4),
            )
        self.uses_ego_state = ego_state
        self.state = StateTokens(width) if ego_state else None

    def features(self, images: Tensor) -> Tensor:
        return self.backbone.map_images(images, self.reduce)

    def tokens(self, features: Tensor, inputs: Inputs) -> Tokens:
        lifted = view_transform(
            rearrange(features, "batch frame ... -> (batch frame) ..."),
            rearrange(inputs.projections, "batch frame ... -> (batch frame) ..."),
            self.points,
            (inputs.images.shape[-2], inputs.images.shape[-1]),
            self.backbone.stride,
            self.backbone.first_pixel,
        )
        # All frames are read at the same places on the ground, so only what moves differs.
        bev = rearrange(
            lifted,
            "(batch frame) (x y z) channel -> batch x y (frame z channel)",
            frame=self.frames,
            x=self.grid.shape[0],
            y=self.grid.shape[1],
        )
        bev = self.top_view(rearrange(bev, "batch x y channel -> batch channel x y"))
        scene = rearrange(bev, "batch width x y -> batch (x y) width") + self.positions
        return Tokens(scene[:, :0] if self.state is None else self.state(inputs), scene)

    def masks(self, tokens: Tokens) -> Tensor:
        assert self.mask_grid is not None
        rows, columns = self.mask_grid.shape
        bev = rearrange(
            tokens.scene - self.positions,
            "batch (x y) width -> batch width x y",
            x=self.token_shape[0],
        )
        return self.mask_decoder(bev)[..., :rows, :columns]


def view_transform(
    features: Tensor,
    projections: Tensor,
    points: Tensor,
    image_size: Size,
    stride: int,
    first_pixel: float,
) -> Tensor:
    """Read features [batch, camera, channel, row, column] at ego points [4, point].

    Feature i is centred on the pixel `first_pixel + i * stride`.

    Each point is interpolated in the camera that sees it nearest its middle, so the cost does not
    grow with the number of cameras. The result is [batch, point, channel], zero where none sees it.
    """
    batch, cameras, _, rows, columns = features.shape
    # Half precision would move points by whole pixels.
    with torch.no_grad(), torch.autocast(features.device.type, enabled=False):
        u, v, depth = (projections @ points).unbind(2)
        u, v = u / depth.clamp(min=1e-3), v / depth.clamp(min=1e-3)
        across, down = (u + 0.5) / image_size[1] - 0.5, (v + 0.5) / image_size[0] - 0.5
        seen = (depth > 1e-3) & (across.abs() < 0.5) & (down.abs() < 0.5)
        camera = across.abs().where(seen, 1.0).min(dim=1, keepdim=True).indices
        u, v, seen = (x.gather(1, camera)[:, 0] for x in (u, v, seen))
        u = ((u - first_pixel) / stride).clamp(0, columns - 1)
        v = ((v - first_pixel) / stride).clamp(0, rows - 1)
        image = camera[:, 0] + cameras * torch.arange(batch, device=u.device)[:, None]
        taps = [
            ((image * rows + row.long()) * columns + column.long(), row_share * column_share * seen)
            for row, row_share in ((v.floor(), 1 - v.frac()), (v.ceil(), v.frac()))
            for column, column_share in ((u.floor(), 1 - u.frac()), (u.ceil(), u.frac()))
        ]
        index, weight = (torch.stack(x, dim=-1).flatten(0, 1) for x in zip(*taps, strict=True))
    table = rearrange(features, "batch camera channel v u -> (batch camera v u) channel").float()
    if torch.compiler.is_exporting():  # ONNX would loop over the bags, one at a time
        lifted = weight[:, None] @ nn.functional.embedding(index, table)
    else:
        lifted = nn.functional.embedding_bag(index, table, per_sample_weights=weight, mode="sum")
    return rearrange(lifted, "(batch point) ... -> batch point (...)", batch=batch)
