"""Chooses one of several plans. Their mean would go between left and right, into the obstacle."""

import torch
from torch import Tensor

_ALONG, _ACROSS = 2.0, 0.6  # m: plans about this near on average count as the same manoeuvre
_LOYALTY = 5.0
_PATH_STEP = 0.25  # s


def choose(
    plans: Tensor,
    committed: Tensor | None = None,
    holds: Tensor | None = None,
    probabilities: Tensor | None = None,
) -> Tensor:
    """Of [batch, plan, waypoint, 3], the plan that most of the others are near.

    Plans count alike, as samples do, or else by their `probabilities` [batch, plan].
    `committed` [batch, pose, 3] is what is left of the plan before, where that `holds` [batch].
    Another way then needs six times the plans to win. Another speed along the same way, such as
    braking, needs no lead.
    """
    x, y, _ = (plans[:, :, None] - plans[:, None]).unbind(-1)
    near = _nearness((x / _ALONG) ** 2 + (y / _ACROSS) ** 2)  # [batch, plan, plan]
    votes = (near if probabilities is None else near * probabilities[:, None]).sum(-1)
    if committed is not None:
        loyalty = _LOYALTY if holds is None else _LOYALTY * holds[:, None]
        votes = votes * (1 + loyalty * _nearness((_beside(plans, committed) / _ACROSS) ** 2))
    return plans[torch.arange(len(plans), device=plans.device), votes.argmax(-1)]


def remaining_path(plan: Tensor, spacing: float, elapsed: Tensor) -> Tensor:
    """What is left of [batch, waypoint, 3], as seen from where it has taken the car by now.

    The last pose repeats, so that the shape does not depend on `elapsed` [batch].
    """
    horizon, device = spacing * plan.shape[1], plan.device
    left = ((horizon - elapsed[:, None]) / _PATH_STEP + 1e-4).floor()
    counts = torch.arange(horizon // _PATH_STEP + 1, device=device).minimum(left)
    reached = (elapsed[:, None] + _PATH_STEP * counts) / spacing
    shares = (reached[..., None] - torch.arange(plan.shape[1], device=device)).clamp(0, 1)
    steps = plan - torch.nn.functional.pad(plan[:, :-1], (0, 0, 1, 0))
    turns = torch.atan2(steps[..., 2:].sin(), steps[..., 2:].cos())  # the short way round
    rest = shares @ torch.cat([steps[..., :2], turns], dim=-1)
    x, y, yaw = (rest - rest[:, :1]).unbind(-1)
    cos, sin = rest[:, :1, 2].cos(), rest[:, :1, 2].sin()
    return torch.stack([cos * x + sin * y, cos * y - sin * x, yaw], dim=-1)


def _beside(plans: Tensor, path: Tensor) -> Tensor:
    """Each waypoint's offset from the nearest pose of `path`; zero where the path has ended."""
    x, y, yaw = path[:, None, None].unbind(-1)
    dx, dy = plans[..., :1] - x, plans[..., 1:2] - y
    distances = (dx**2 + dy**2).sqrt()
    least, nearest = distances.min(-1, keepdim=True)
    ahead, aside = dx * yaw.cos() + dy * yaw.sin(), dy * yaw.cos() - dx * yaw.sin()
    ended = (distances[..., -1] < least[..., 0] + _ACROSS) & (ahead[..., -1] > _ALONG)
    return aside.gather(-1, nearest)[..., 0].where(~ended, 0.0)


def _nearness(squares: Tensor) -> Tensor:
    return (squares.mean(-1) / -2).exp()
