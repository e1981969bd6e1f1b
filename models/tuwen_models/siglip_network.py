"""The layers of SigLIP 2 (Tschannen et al. 2025), without the work that no output depends on."""

import torch
from torch import Tensor, nn

from tuwen_models.hub import SIGLIP2
from tuwen_models.transformer import HEADS, LAYERS, WIDTH, Block, Mlp

SIDE, PATCH = 224, 16
# The text tower reads its last position and was trained on this length, so padding is required.
TOKENS = 64
_EPS = 1e-6

# Our names, in turn, into those of the published file.
_STORED_AS = {
    r"^position_embedding": "embeddings.position_embedding.weight",
    r"^patch_embedding": "embeddings.patch_embedding",
    r"^blocks": "encoder.layers",
    r"\.qkv": ".self_attn.[qkv]_proj",
    r"\.projection": ".self_attn.out_proj",
    r"^head\.(in_proj|out_proj)": r"head.attention.\1",
}


def image_tower() -> nn.Module:
    return SIGLIP2.network(ImageTower, _STORED_AS | {"^": "vision_model."})


def text_tower() -> nn.Module:
    return SIGLIP2.network(TextTower, _STORED_AS | {"^": "text_model."})


def token_embeddings() -> Tensor:
    return SIGLIP2.tensors("text_model.embeddings.token_embedding.weight")[0]


class ImageTower(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patch_embedding = nn.Conv2d(3, WIDTH, PATCH, stride=PATCH)
        self.position_embedding = nn.Parameter(torch.empty((SIDE // PATCH) ** 2, WIDTH))
        self.blocks = nn.Sequential(*(Block("tanh", _EPS) for _ in range(LAYERS)))
        self.post_layernorm, self.head = nn.LayerNorm(WIDTH, _EPS), _AttentionPool()

    def forward(self, pixels: Tensor) -> Tensor:
        cells = self.patch_embedding(pixels).flatten(2).transpose(1, 2) + self.position_embedding
        pooled: Tensor = self.head(self.post_layernorm(self.blocks(cells)))
        return pooled


class TextTower(nn.Module):
    """Takes the tokens' embeddings."""

    def __init__(self) -> None:
        super().__init__()
        self.position_embedding = nn.Parameter(torch.empty(TOKENS, WIDTH))
        self.blocks = nn.ModuleList(Block("tanh", _EPS) for _ in range(LAYERS))
        self.final_layer_norm, self.head = nn.LayerNorm(WIDTH, _EPS), nn.Linear(WIDTH, WIDTH)

    def forward(self, tokens: Tensor) -> Tensor:
        states = tokens + self.position_embedding
        *inner, last = self.blocks
        for block in inner:
            states = block(states)
        pooled: Tensor = self.head(self.final_layer_norm(last(states, slice(-1, None))[:, 0]))
        return pooled


class _AttentionPool(nn.Module):
    """There is one query, so the key and value weights apply to it, and not to every cell."""

    def __init__(self) -> None:
        super().__init__()
        self.probe = nn.Parameter(torch.empty(WIDTH))
        self.in_proj_weight = nn.Parameter(torch.empty(3, HEADS, WIDTH // HEADS, WIDTH))
        self.in_proj_bias = nn.Parameter(torch.empty(3, HEADS, WIDTH // HEADS))
        self.out_proj, self.layernorm = nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH, _EPS)
        self.mlp = Mlp("tanh")

    def forward(self, cells: Tensor) -> Tensor:
        weights, biases = self.in_proj_weight, self.in_proj_bias
        query = ((weights[0] * self.probe).sum(-1) + biases[0]) * (WIDTH // HEADS) ** -0.5
        attention = (cells @ (query[..., None] * weights[1]).sum(1).T).transpose(1, 2).softmax(-1)
        values = (weights[2] @ (attention @ cells)[..., None])[..., 0] + biases[2]
        states = self.out_proj(values.flatten(1))
        pooled: Tensor = states + self.mlp(self.layernorm(states))
        return pooled
