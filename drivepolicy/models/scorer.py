"""A learned choice among sampled plans, which predicts the verdict on each."""

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from drivepolicy.metrics.verdicts import TERMS, WAYPOINTS, overall
from drivepolicy.models.part import Tokens
from drivepolicy.models.transformer import Transformer, learned

_HALVES = 2  # tokens for each plan
_WIDTH, _HEADS, _LAYERS = 128, 4, 2
_UNITS = 20.0, 4.0, 5.0, 1.0  # m: of x and y, and of a step's
_WAVES = (1 / 32, 1 / 8, 1 / 2), (3 / 32, 3 / 8, 3 / 2)  # rad/m along x, and along y
_FEATURES = 18  # of a waypoint
_LEAD = 0.03  # by which another plan must be better, or errors alone would make the car dither


class Scorer(nn.Module):
    """It reads the tokens but does not train them, so the head learns as it would without it."""

    units: Tensor
    waves: Tensor

    def __init__(self, token_width: int) -> None:
        super().__init__()
        self.register_buffer("units", torch.tensor(_UNITS), persistent=False)
        self.register_buffer("waves", torch.tensor(_WAVES), persistent=False)
        self.plan_in = nn.Sequential(
            nn.Linear(_FEATURES * WAYPOINTS // _HALVES, 2 * _WIDTH),
            nn.GELU(),
            nn.Linear(2 * _WIDTH, _WIDTH),
        )
        self.positions = learned(_HALVES, _WIDTH)
        fitted = nn.Identity() if token_width == _WIDTH else nn.Linear(token_width, _WIDTH)
        self.memory_in = nn.Sequential(fitted, nn.LayerNorm(_WIDTH))
        self.decoder = Transformer(_WIDTH, _HEADS, 2 * _WIDTH, _LAYERS, cross=True)
        self.out = nn.Linear(_HALVES * _WIDTH, len(TERMS))

    def forward(self, tokens: Tokens, plans: Tensor) -> Tensor:
        """Logits [batch, plan, term] for plans [batch, plan, waypoint, 3], each judged alone."""
        pattern = "batch plan (half waypoint) value -> (batch plan) half (waypoint value)"
        queries = self.plan_in(rearrange(self._features(plans), pattern, half=_HALVES))
        memory = self.decoder.read(self.memory_in(torch.cat(tokens, dim=1).detach()))
        logits = self.out(self.decoder(queries + self.positions, memory=memory).flatten(1))
        return rearrange(logits, "(batch plan) term -> batch plan term", batch=len(plans))

    def loss(self, tokens: Tokens, plans: Tensor, verdicts: Tensor) -> Tensor:
        """A verdict that is unknown is NaN."""
        logits, known = self(tokens, plans).float(), ~verdicts.isnan()
        errors = binary_cross_entropy_with_logits(logits, verdicts.nan_to_num(), reduction="none")
        return errors.where(known, 0.0).sum() / known.sum().clamp(min=1)

    def choose(self, tokens: Tokens, plans: Tensor, favourite: Tensor) -> Tensor:
        """The `favourite` [batch, waypoint, 3], unless one of `plans` is clearly better."""
        options = torch.cat([favourite[:, None], plans], dim=1)
        scores = overall(self(tokens, options).float().sigmoid())
        best = torch.cat([scores[:, :1] + _LEAD, scores[:, 1:]], dim=1).argmax(-1)
        return options[torch.arange(len(options), device=options.device), best]

    def _features(self, plans: Tensor) -> Tensor:
        """Waves let a small network tell places apart that lie a car's width from each other."""
        points, yaws = plans[:, :, :WAYPOINTS, :2], plans[:, :, :WAYPOINTS, 2:]
        steps = points - pad(points[:, :, :-1], (0, 0, 1, 0))
        phases = (points[..., None] * self.waves).flatten(-2)
        lengths = torch.cat([points, steps], dim=-1) / self.units
        return torch.cat([lengths, yaws.cos(), 3 * yaws.sin(), phases.sin(), phases.cos()], dim=-1)
