"""Chooses one of several plans. Their mean would go between left and right, into the obstacle."""

import torch
from torch import Tensor

_ALONG, _ACROSS = 2.0, 0.6  # m: plans about this near on average count as the same manoeuvre
_LOYALTY = 5.0


def choose(plans: Tensor, committed: Tensor | None = None) -> Tensor:
    """Of [batch, plan, waypoint, 3], the plan that most of the others are near.

    `committed` [batch, pose, 3] is what is left of the plan before. Another way then needs six
    times the plans to win. Another speed along the same way, such as braking, needs no lead.
    """
    x, y, _ = (plans[:, :, None] - plans[:, None]).unbind(-1)
    votes = _nearness((x / _ALONG) ** 2 + (y / _ACROSS) ** 2).sum(-1)
    if committed is not None:
        votes = votes * (1 + _LOYALTY * _nearness((_beside(plans, committed) / _ACROSS) ** 2))
    return plans[torch.arange(len(plans), device=plans.device), votes.argmax(-1)]


def _beside(plans: Tensor, path: Tensor) -> Tensor:
    """Each waypoint's offset from the nearest pose of `path`; zero where the path has ended."""
    x, y, yaw = path[:, None, None].unbind(-1)
    dx, dy = plans[..., :1] - x, plans[..., 1:2] - y
    distances = torch.hypot(dx, dy)
    least, nearest = distances.min(-1, keepdim=True)
    ahead, aside = dx * yaw.cos() + dy * yaw.sin(), dy * yaw.cos() - dx * yaw.sin()
    ended = (distances[..., -1] < least[..., 0] + _ACROSS) & (ahead[..., -1] > _ALONG)
    return aside.gather(-1, nearest)[..., 0].where(~ended, 0.0)


def _nearness(squares: Tensor) -> Tensor:
    return (squares.mean(-1) / -2).exp()
