"""Chooses one of several plans. Their mean would go between left and right, into the obstacle."""

import torch
from torch import Tensor

_ALONG, _ACROSS = 2.0, 0.6  # m: plans about this near on average count as the same manoeuvre
_LOYALTY = 5.0


def choose(plans: Tensor, committed: Tensor | None = None) -> Tensor:
    """Of [batch, plan, waypoint, 3], the plan that most of the others are near.

    `committed` [batch, fewer waypoints, 3] is what is left of the plan before. Another side then
    needs six times the plans to win. Braking needs no such lead, as only y is compared.
    """
    x, y, _ = (plans[:, :, None] - plans[:, None]).unbind(-1)
    votes = _nearness((x / _ALONG) ** 2 + (y / _ACROSS) ** 2).sum(-1)
    if committed is not None:
        aside = plans[:, :, : committed.shape[1], 1] - committed[:, None, :, 1]
        votes = votes * (1 + _LOYALTY * _nearness((aside / _ACROSS) ** 2))
    return plans[torch.arange(len(plans), device=plans.device), votes.argmax(-1)]


def _nearness(squares: Tensor) -> Tensor:
    return (squares.mean(-1) / -2).exp()
