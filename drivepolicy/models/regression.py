"""The baseline that both methods claim to beat: one plan, as near as can be to all the targets."""

from typing import Literal

import torch
from torch import Tensor, nn

from drivepolicy.models.part import Head, Tokens, masked_mean
from drivepolicy.models.transformer import Transformer, learned


class RegressionHead(Head):
    """Position queries attend to the tokens, through the same layers as in the other heads.

    Args:
        waypoints: Length of the plan.
        width: The size of every token. It must equal the encoder's.
        heads: Attention heads.
        feed_forward: Hidden width of each layer's MLP.
        layers: The number in the decoder.
        error: To minimise. `mse` learns the targets' mean, and `l1` their median.
    """

    def __init__(
        self,
        waypoints: int = 8,
        width: int = 256,
        heads: int = 8,
        feed_forward: int = 1024,
        layers: int = 4,
        error: Literal["mse", "l1"] = "mse",
    ) -> None:
        super().__init__()
        self.check_counts("waypoints", "width", "heads", "layers")
        self.waypoints, self.width, self.power = waypoints, width, {"mse": 2, "l1": 1}[error]
        self.queries = learned(waypoints, width)
        self.memory_norm = nn.LayerNorm(width)
        self.decoder = Transformer(width, heads, feed_forward, layers, cross=True)
        self.out = nn.Linear(width, 4)

    def loss(self, tokens: Tokens, target: Tensor, valid: Tensor) -> dict[str, Tensor]:
        return {"loss": masked_mean((self._decode(tokens) - target).abs() ** self.power, valid)}

    def plan(self, tokens: Tokens, noise: Tensor) -> Tensor:
        return self._decode(tokens)[:, None]

    def _decode(self, tokens: Tokens) -> Tensor:
        memory = self.decoder.read(self.memory_norm(torch.cat(tokens, dim=1)))
        return self.out(self.decoder(self.queries.expand(len(tokens.scene), -1, -1), memory=memory))
