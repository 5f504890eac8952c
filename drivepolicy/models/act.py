"""The head of ACT (Zhao et al., 2023): a conditional VAE that gives a whole chunk at once."""

from functools import partial

import torch
from einops import rearrange
from torch import Tensor, nn

from drivepolicy.models.part import Head, Tokens, masked_mean
from drivepolicy.models.transformer import Transformer, learned

_ACTIVE_VARIANCE = 0.01  # of a latent's mean over the batch, as in Burda et al. (2016)


class ActHead(Head):
    """ACT's head: a conditional VAE whose transformer decoder gives the whole plan at once.

    Unlike the original code, it reads the last decoder layer and leaves padding out of the loss.
    The last two settings play no part in training, and can be changed when planning.

    Args:
        waypoints: Length of the chunk.
        width: The size of every token. It must equal the encoder's.
        heads: Attention heads.
        feed_forward: Hidden width of each layer's MLP.
        encoder_layers: Over the latent, state and scene tokens.
        decoder_layers: From position queries to waypoints.
        posterior_layers: The number in the CVAE encoder, which only training uses.
        latent: Width of z.
        beta: Weight of the KL term.
        dropout: On the result of each attention and MLP.
        temperature: Scales z when planning: 0 is the paper's z = 0, and 1 samples the prior.
        plans: How many z to sample from one encoder pass. One of the plans is chosen.
    """

    def __init__(
        self,
        waypoints: int = 8,
        width: int = 256,
        heads: int = 8,
        feed_forward: int = 1024,
        encoder_layers: int = 2,
        decoder_layers: int = 3,
        posterior_layers: int = 2,
        latent: int = 32,
        beta: float = 10.0,
        dropout: float = 0.0,
        temperature: float = 0.0,
        plans: int = 1,
    ) -> None:
        super().__init__()
        self.check_counts(
            "waypoints", "width", "heads", "decoder_layers", "posterior_layers", "latent", "plans"
        )
        self.waypoints, self.width, self.beta = waypoints, width, beta
        self.samples(plans, latent, temperature)
        transformer = partial(Transformer, width, heads, feed_forward, dropout=dropout)
        self.summary_token = learned(1, width)
        self.chunk_in = nn.Linear(4, width)
        self.chunk_positions = learned(waypoints, width)
        self.posterior_encoder = transformer(posterior_layers)
        self.posterior_out = nn.Linear(width, 2 * latent)
        # Starting at the prior keeps the KL term from swamping the first steps.
        nn.init.normal_(self.posterior_out.weight, std=1e-3)
        nn.init.zeros_(self.posterior_out.bias)

        self.latent_in = nn.Linear(latent, width)
        self.encoder = transformer(encoder_layers)
        self.queries = learned(waypoints, width)
        self.decoder = transformer(decoder_layers, cross=True)
        self.out = nn.Linear(width, 4)

    def posterior(self, state: Tensor, target: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        """Mean and log-variance of z, each [batch, latent]."""
        context = torch.cat([self.summary_token.expand(len(target), -1, -1), state], dim=1)
        chunk = self.chunk_in(target) + self.chunk_positions
        attended = torch.cat([valid.new_ones(context.shape[:2]), valid], dim=1)
        encoded = self.posterior_encoder(torch.cat([context, chunk], dim=1), valid=attended)
        mean, log_variance = self.posterior_out(encoded[:, 0]).chunk(2, dim=-1)
        return mean, log_variance

    def decode(self, tokens: Tokens, z: Tensor) -> Tensor:
        memory = self.encoder(torch.cat([self.latent_in(z)[:, None], *tokens], dim=1))
        content = memory.new_zeros(len(z), self.waypoints, self.width)
        return self.out(self.decoder(content, self.queries, self.decoder.read(memory)))

    def loss(self, tokens: Tokens, target: Tensor, valid: Tensor) -> dict[str, Tensor]:
        mean, log_variance = self.posterior(tokens.state, target, valid)
        z = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        l1 = masked_mean((self.decode(tokens, z) - target).abs(), valid)
        kl = (mean**2 + log_variance.expm1() - log_variance).sum(-1).mean() / 2
        active = (mean.var(0, correction=0) > _ACTIVE_VARIANCE).sum().float()
        return {"loss": l1 + self.beta * kl, "l1": l1, "kl": kl, "active_latents": active}

    def plan(self, tokens: Tokens, noise: Tensor) -> Tensor:
        copies = Tokens(*(x.repeat_interleave(noise.shape[1], dim=0) for x in tokens))
        z = self.temperature * rearrange(noise, "batch plan latent -> (batch plan) latent")
        return rearrange(
            self.decode(copies, z), "(batch plan) ... -> batch plan ...", batch=len(noise)
        )
