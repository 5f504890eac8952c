"""A BEV encoder without a backbone: it takes the pixels themselves to the grid."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from einops import rearrange
from scipy.optimize import brentq
from timm.layers import ConvNormAct
from torch import Tensor, nn
from torch.nn.functional import grid_sample

from drivepolicy.base.errors import InputError
from drivepolicy.geometry.cameras import Size
from drivepolicy.geometry.grid import Grid
from drivepolicy.models.part import Encoder, Inputs, Tokens
from drivepolicy.models.state import StateTokens
from drivepolicy.models.transformer import Transformer, learned
from drivepolicy.render.masks import MASKS

_FOCUS = 8.0  # m ahead of the rear axle, where cells are smallest and cameras first see the road
_HEADS = 4
_CHUNK = 8  # samples at a time, so that their pixels stay in the processor's cache
# Metres. A cell of the screen is about a pixel of a 70° camera that is 128 wide.
_SCREEN_AHEAD, _SCREEN_ASIDE, _SCREEN_HEIGHTS, _SCREEN_FINEST = 52.0, 30.0, (-5.5, 11.5), 0.6
_SCREEN_ROWS, _SCREEN_COLUMNS = 32, 64


class IpmEncoder(Encoder):
    """Inverse perspective mapping, for any rig. Its cost hardly grows with cameras or pixels.

    On flat ground this hands the network the road's exact shape, which a backbone has to learn.
    An upright thing becomes a streak that begins at its foot.

    Args:
        width: The size of every token.
        channels: The width of each stage but the last, which has that of the tokens.
        layers: How many layers of attention there are among all tokens, at the end.
        cells: Rows and columns of the grid. Each stage halves them.
        ahead: Metres of grid in front of the rear axle.
        behind: Metres of grid behind it.
        aside: Metres of grid to either side.
        finest: Length and width of the smallest cell. Cells grow with distance, as pixels do.
        heights: Metres above the ground at which each cell looks into the cameras.
        past_heights: The same, for the frames before the present one.
        frames: The present frame, and those before it.
        mask_weight: The weight of a loss on BEV masks of road and objects. Zero leaves it out.
        image_size: Any size will do. `fit` sets it.
        view_ahead: Also look straight ahead, where the grid has few pixels for lights and traffic.
        route_mask: Add the route ahead to those masks. It follows from the images and the command.
        standstill: At low speed, also take whether the car is stopping or pulling away.
    """

    ground: Tensor
    heights: Tensor
    past_heights: Tensor
    mask_cells: Tensor

    def __init__(
        self,
        width: int = 128,
        channels: tuple[int, ...] = (40, 80),
        layers: int = 1,
        cells: tuple[int, int] = (48, 48),
        ahead: float = 52.0,
        behind: float = 16.0,
        aside: float = 24.0,
        finest: tuple[float, float] = (0.8, 0.33),
        heights: tuple[float, ...] = (0.0, 0.9, 2.7),
        past_heights: tuple[float, ...] = (0.9,),
        frames: int = 2,
        mask_weight: float = 0.0,
        image_size: Size | None = None,
        view_ahead: bool = False,
        route_mask: bool = False,
        standstill: bool = False,
    ) -> None:
        super().__init__()
        self.check_counts("width", "frames", "layers")
        self.width, self.frames, self.cells = width, frames, cells
        if min(ahead - _FOCUS, behind + _FOCUS, aside, *finest, *cells) <= 0:
            raise InputError(f"the grid must have cells, and reach more than {_FOCUS:g} m ahead")
        if not heights or not past_heights:
            raise InputError("the grid needs at least one of heights, and of past_heights")
        patch = 2 ** (len(channels) + 1)  # cells along a token's side
        if not channels or cells[0] % patch or cells[1] % patch:
            raise InputError(f"give at least one of channels, and cells in multiples of {patch}")
        x = _FOCUS + stretched(-behind - _FOCUS, ahead - _FOCUS, finest[0], cells[0])
        y = stretched(-aside, aside, finest[1], cells[1])
        ground = torch.cartesian_prod(x, y, torch.ones(1)).T.contiguous()
        self.register_buffer("ground", ground, persistent=False)
        self.register_buffer("heights", torch.tensor(heights), persistent=False)
        self.register_buffer("past_heights", torch.tensor(past_heights), persistent=False)

        widths = (3 * (len(heights) + (frames - 1) * len(past_heights)), *channels, width)
        self.stem = ConvNormAct(widths[0], widths[1], 3, stride=2)
        self.detail = ConvNormAct(widths[1], widths[1], 3)
        self.state = StateTokens(width, standstill)
        shapes = [[side // 2 ** (i + 2) for side in cells] for i in range(len(channels))]
        self.stages = nn.ModuleList(
            _Stage(*pair, shape, width)
            for pair, shape in zip(pairwise(widths[1:]), shapes, strict=True)
        )
        self.token_shape = shapes[-1]
        self.positions = learned(math.prod(self.token_shape), width)
        self.attention = Transformer(width, _HEADS, 2 * width, layers)
        self.view_ahead = _ViewAhead(frames, width) if view_ahead else None
        if self.learns_masks(mask_weight):
            masks = len(MASKS) if route_mask else MASKS.index("route")
            self.mask_grid = Grid(behind, aside, 1.0, (round(ahead + behind), round(2 * aside)))
            self.mask_decoder = nn.Sequential(
                nn.Conv2d(width, width, 1),
                nn.ReLU(),
                nn.Conv2d(width, masks * patch**2, 1),
                nn.PixelShuffle(patch),
            )
            rows, columns = map(_share_along, self.mask_grid.centres(), (x, y))
            where = torch.cartesian_prod(rows, columns).flip(1).view(*self.mask_grid.shape, 2)
            self.register_buffer("mask_cells", where, persistent=False)

    def forward(self, inputs: Inputs) -> Tokens:
        x = self.stem(_in_chunks(self.bev, inputs))
        x, state = x + self.detail(x), self.state(inputs)
        for stage in self.stages:
            x = stage(x, state.flatten(1))
        scene = rearrange(x, "batch width x y -> batch (x y) width") + self.positions
        if self.view_ahead is not None:
            scene = torch.cat([scene, self.view_ahead(inputs)], dim=1)
        tokens = self.attention(torch.cat([state, scene], dim=1))
        return Tokens(state, tokens[:, state.shape[1] :])

    def masks(self, tokens: Tokens) -> Tensor:
        cells = tokens.scene[:, : len(self.positions)]
        bev = rearrange(cells, "batch (x y) width -> batch width x y", x=self.token_shape[0])
        logits = self.mask_decoder(bev)
        where = self.mask_cells.expand(len(logits), -1, -1, -1)
        return grid_sample(logits.float(), where, "bilinear", "border", align_corners=False)

    def mask_loss(self, tokens: Tokens, masks: Tensor, emphasis: Tensor | float = 1.0) -> Tensor:
        """Each of the encoder's own cells counts alike, so the road just ahead counts most."""
        [rows], [columns] = map(
            torch.gradient, (self.mask_cells[:, 0, 1], self.mask_cells[0, :, 0])
        )
        density = rows.outer(columns)
        return super().mask_loss(tokens, masks, emphasis * density / density.mean())

    def bev(self, images: Tensor, projections: Tensor) -> Tensor:
        """Colours [batch, channel, row, column] of the cells. Rows run from the rear to the front.

        All frames are read at the same places, so only what moves differs between them.
        """
        planes = [
            unproject(images[:, age], projections[:, age], self.ground, heights)
            for age, heights in enumerate([self.heights] + [self.past_heights] * (self.frames - 1))
        ]
        pattern = "batch colour z (x y) -> batch (colour z) x y"
        return torch.cat([rearrange(each, pattern, x=self.cells[0]) for each in planes], dim=1)


class _Stage(nn.Module):
    def __init__(self, inputs: int, outputs: int, shape: list[int], state_width: int) -> None:
        super().__init__()
        self.down = ConvNormAct(inputs, outputs, 3, stride=2, apply_act=False)
        # Cells differ in size, and what matters in one depends on the speed and the command.
        self.places = nn.Parameter(torch.zeros(*shape, outputs))
        self.state = nn.Linear(3 * state_width, outputs)
        self.mix = ConvNormAct(outputs, outputs, 3)

    def forward(self, x: Tensor, state: Tensor) -> Tensor:
        bias = self.places + self.state(state)[:, None, None]
        x = (self.down(x) + rearrange(bias, "batch x y channel -> batch channel x y")).relu_()
        return x + self.mix(x)


class _ViewAhead(nn.Module):
    """The colours on an upright screen far ahead, which are alike for any rig, as tokens."""

    foot: Tensor
    heights: Tensor

    def __init__(self, frames: int, width: int) -> None:
        super().__init__()
        y = stretched(-_SCREEN_ASIDE, _SCREEN_ASIDE, _SCREEN_FINEST, _SCREEN_COLUMNS)
        foot = torch.stack([torch.full_like(y, _SCREEN_AHEAD), y, torch.ones_like(y)])
        self.register_buffer("foot", foot, persistent=False)
        heights = torch.linspace(*_SCREEN_HEIGHTS, _SCREEN_ROWS)
        self.register_buffer("heights", heights, persistent=False)
        strip = _SCREEN_ROWS // 4, 2  # each token has a strip of the screen's whole height
        self.layers = nn.Sequential(
            ConvNormAct(3 * frames, 32, 3, stride=2),
            ConvNormAct(32, 64, 3, stride=2),
            ConvNormAct(64, 64, 3),
            ConvNormAct(64, width, strip, stride=strip, padding=0),  # type: ignore[arg-type]
        )
        self.positions = learned(_SCREEN_COLUMNS // 8, width)

    def forward(self, inputs: Inputs) -> Tensor:
        x = self.layers(_in_chunks(self.colours, inputs))
        return rearrange(x, "batch width 1 y -> batch y width") + self.positions

    def colours(self, images: Tensor, projections: Tensor) -> Tensor:
        """[batch, channel, row, column], from the bottom up and from right to left."""
        frames = zip(images.unbind(1), projections.unbind(1), strict=True)
        return torch.cat([unproject(*frame, self.foot, self.heights) for frame in frames], dim=1)


def _in_chunks(colours: Callable[[Tensor, Tensor], Tensor], inputs: Inputs) -> Tensor:
    # An export would copy the pixels to split them, and a GPU would wait for each chunk's launch.
    if len(inputs.images) <= _CHUNK or not inputs.images.is_cpu:
        found = colours(inputs.images, inputs.projections)
    else:
        chunks = zip(inputs.images.split(_CHUNK), inputs.projections.split(_CHUNK), strict=True)
        found = torch.cat([colours(*chunk) for chunk in chunks])
    return found.contiguous(memory_format=torch.channels_last)


def stretched(low: float, high: float, finest: float, count: int) -> Tensor:
    """Middles of `count` cells from `low` to `high`, growing from `finest` at zero."""

    def spare_cells(scale: float) -> float:
        return count - scale * (math.asinh(high / scale) - math.asinh(low / scale)) / finest

    if spare_cells(1e4) >= 0:
        raise InputError(f"{count} cells of {finest} m overfill the grid; lower finest or cells")
    scale = brentq(spare_cells, 1e-6, 1e4)
    steps = math.asinh(low / scale) + (torch.arange(count) + 0.5) * finest / scale
    return scale * steps.sinh()


def _share_along(places: np.ndarray, middles: Tensor) -> Tensor:
    """Where `places` lie among cells with these middles, from -1 to 1."""
    shares = (np.arange(len(middles)) + 0.5) / len(middles) * 2 - 1
    return torch.from_numpy(np.interp(places, middles.numpy(), shares)).float()


@torch.no_grad()
def unproject(images: Tensor, projections: Tensor, ground: Tensor, heights: Tensor) -> Tensor:
    """Colours [frame, 3, height, cell] of images [frame, camera, 3, row, column].

    Each cell of `ground` [3, cell] takes the camera that has it nearest its middle. Colours lie
    around zero, and are zero where that camera does not see the point.
    """
    _, cameras, _, rows, columns = images.shape
    with torch.autocast(images.device.type, enabled=False):  # half precision would move points
        seen = projections[..., [0, 1, 3]] @ ground  # [frame, camera, 3, cell]
        off_centre = (seen[:, :, 0] / seen[:, :, 2].clamp(min=1e-3) - (columns - 1) / 2).abs_()
        off_centre.masked_fill_(seen[:, :, 2] < 1e-3, math.inf)
        camera = off_centre.min(1, keepdim=True).indices[:, :, None].expand(-1, 1, 3, -1)
        rise = projections[..., 2:3].expand_as(seen).gather(1, camera)
        u, v, depth = torch.addcmul(seen.gather(1, camera), heights[:, None, None], rise).unbind(2)
        inverse = depth.clamp(min=1e-3).reciprocal_()
        u, v = u * inverse, v * inverse
        inside = (depth > 1e-3) & (u > -0.5) & (u < columns - 0.5) & (v > -0.5) & (v < rows - 0.5)
        # The cameras' images lie one below the other, and no point may read across a seam.
        v = v.clamp_(0, rows - 1) + camera[:, :, 0] * rows
        where = torch.stack([(2 * u + 1) / columns - 1, (2 * v + 1) / (cameras * rows) - 1], -1)
        sheet = images.transpose(1, 2).to(torch.float, memory_format=torch.contiguous_format)
        colours = grid_sample(sheet.flatten(2, 3), where, "bilinear", "border", False)
    return colours.div_(64).sub_(1.5).mul_(inside[:, None])
