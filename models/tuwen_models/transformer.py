"""The transformer block that SigLIP 2's two towers and BLIP's image tower have in common."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

WIDTH, HEADS, LAYERS = 768, 12, 12

Gelu = Literal["none", "tanh"]  # its approximation


class Mlp(nn.Module):
    def __init__(self, gelu: Gelu) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.gelu = nn.GELU(gelu)

    def forward(self, states: Tensor) -> Tensor:
        output: Tensor = self.fc2(self.gelu(self.fc1(states)))
        return output


class Block(nn.Module):
    def __init__(self, gelu: Gelu, eps: float) -> None:
        super().__init__()
        self.layer_norm1, self.layer_norm2 = nn.LayerNorm(WIDTH, eps), nn.LayerNorm(WIDTH, eps)
        self.qkv, self.projection = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = Mlp(gelu)

    def forward(self, states: Tensor, wanted: slice = slice(None)) -> Tensor:
        """The next states of the `wanted` tokens."""
        queries, keys, values = heads(self.qkv(self.layer_norm1(states))).chunk(3, 1)
        mixed = attend(queries[:, :, wanted], keys, values)
        states = states[:, wanted] + self.projection(mixed)
        output: Tensor = states + self.mlp(self.layer_norm2(states))
        return output


def heads(states: Tensor) -> Tensor:
    """Sequences, tokens, width → sequences, heads, tokens, 64."""
    return torch.unflatten(states, -1, (-1, WIDTH // HEADS)).transpose(1, 2)


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Takes heads, and gives sequences, tokens, width."""
    return F.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)
