"""The one transformer that all heads are built from."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from drivepolicy.base.errors import InputError

KeysAndValues = tuple[Tensor, Tensor]


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        if width % heads:
            raise InputError(f"a head's width ({width}) must be a multiple of its heads ({heads})")
        self.heads = heads
        self.query = nn.Linear(width, width)
        # Softmax ignores a bias on the keys, and one on the values would repeat that of `out`.
        self.key_value = nn.Linear(width, 2 * width, bias=False)
        self.out = nn.Linear(width, width)

    def read(self, source: Tensor) -> KeysAndValues:
        keys, values = self.key_value(source).chunk(2, dim=-1)
        return self._split(keys), self._split(values)

    def forward(self, x: Tensor, source: KeysAndValues, valid: Tensor | None = None) -> Tensor:
        """Several neighbours in the batch of `x` may share one source, which is not copied."""
        mask = None if valid is None else valid[:, None, None]
        queries = self._split(self.query(x).view(len(source[0]), -1, x.shape[-1]))
        mixed = _attend(queries, *source, mask)
        return self.out(mixed.transpose(1, 2).reshape(x.shape))

    def _split(self, x: Tensor) -> Tensor:
        """To [batch, head, token, d]. torch.compile would take a minute to trace einops here."""
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)


def _attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
    if queries.device.type != "cpu" or queries.dtype == torch.float:
        return scaled_dot_product_attention(queries, keys, values, mask)
    with torch.autocast("cpu", enabled=False):  # its backward pass is far slower in half precision
        return scaled_dot_product_attention(queries.float(), keys.float(), values.float(), mask)


class Layer(nn.Module):
    def __init__(
        self, width: int, heads: int, feed_forward: int, cross: bool, dropout: float
    ) -> None:
        super().__init__()
        self.drop = nn.Dropout(dropout)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2 + cross))
        self.self_attention = Attention(width, heads)
        self.cross_attention = Attention(width, heads) if cross else None
        self.mlp = nn.Sequential(
            nn.Linear(width, feed_forward), nn.GELU(), nn.Linear(feed_forward, width)
        )

    def forward(
        self,
        x: Tensor,
        positions: Tensor | float,
        memory: KeysAndValues | None,
        valid: Tensor | None,
    ) -> Tensor:
        normed = self.norms[0](x + positions)
        x = x + self.drop(self.self_attention(normed, self.self_attention.read(normed), valid))
        if self.cross_attention is not None:
            x = x + self.drop(self.cross_attention(self.norms[2](x + positions), memory))
        return x + self.drop(self.mlp(self.norms[1](x)))


class Transformer(nn.Module):
    """Pre-norm layers over [batch, token, width]; with `cross`, they also attend to a memory."""

    def __init__(
        self,
        width: int,
        heads: int,
        feed_forward: int,
        layers: int,
        cross: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            Layer(width, heads, feed_forward, cross, dropout) for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)

    def read(self, memory: Tensor) -> list[KeysAndValues]:
        """Apart from `forward`, so that a sampler pays for it once and not at every step."""
        return [layer.cross_attention.read(memory) for layer in self.layers]  # type: ignore[union-attr, operator]

    def forward(
        self,
        x: Tensor,
        positions: Tensor | float = 0.0,
        memory: Sequence[KeysAndValues] | None = None,
        valid: Tensor | None = None,
    ) -> Tensor:
        """`positions` enter every attention. Tokens that are not `valid` are not attended to."""
        for i, layer in enumerate(self.layers):
            x = layer(x, positions, None if memory is None else memory[i], valid)
        return self.norm(x)


def learned(*shape: int) -> nn.Parameter:
    """Embeddings large enough to tell tokens apart from the first step."""
    return nn.Parameter(0.5 * torch.randn(*shape))
