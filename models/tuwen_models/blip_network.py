"""The layers of BLIP (Li et al. 2022), arranged so that questions share a photo's work.

transformers projects the photo again for every question and pads a batch. Here a photo's keys and
values are made once, and sequences are joined end to end, with a mask that keeps them apart.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tuwen_models.hub import BLIP
from tuwen_models.transformer import HEADS, LAYERS, WIDTH, Block, heads

TOKENS = 30524
SIDE, PATCH = 384, 16
MIDDLE_LAYER = 6
GRID_LAYERS = (8, 9)  # from 0. These follow the question best; earlier ones look everywhere.
ENCODER, DECODER = "text_encoder", "text_decoder.bert"

# What a text stack attends to: each layer's keys and then its values, as (1, heads, tokens, 64).
Memory = Sequence[Tensor]

_OUTPUT = "text_decoder.cls.predictions"
# Our names, in turn, into those of the published file.
_STORED_AS = {
    r"^(class_embedding|position_embedding|patch_embedding)": r"vision_model.embeddings.\1",
    r"^blocks(\.\d+)\.(qkv|projection)": r"vision_model.encoder.layers\1.self_attn.\2",
    r"^blocks": "vision_model.encoder.layers",
    r"^post_layernorm": "vision_model.post_layernorm",
    r"_memory(\.layers\.\d+)": r"\1.crossattention",
    r"^encoder": ENCODER,
    r"^decoder": DECODER,
    r"(text_encoder|bert)\.LayerNorm": r"\1.embeddings.LayerNorm",
    r"(text_encoder|bert)\.layers": r"\1.encoder.layer",
    r"\.own_memory": ".attention",
    r"attention\.(query|key|value)": r"attention.self.\1",
    r"\.intermediate": ".intermediate.dense",
    r"^transform\.0": f"{_OUTPUT}.transform.dense",
    r"^transform\.2": f"{_OUTPUT}.transform.LayerNorm",
    r"^to_tokens\.weight": f"{_OUTPUT}.decoder.weight",
    r"^to_tokens\.bias": f"{_OUTPUT}.bias",
}


def pretrained[N: nn.Module](architecture: type[N]) -> N:
    return BLIP.network(architecture, _STORED_AS)


def output_layer() -> list[Tensor]:
    """For each token, the weights and the bias that give its logit from the decoder's state."""
    return BLIP.tensors(f"{_OUTPUT}.decoder.weight", f"{_OUTPUT}.bias")


def embeddings(stack: str) -> list[Tensor]:
    """Of the tokens and of their places. Looked up outside the network, they stay on disk."""
    return BLIP.tensors(
        *(f"{stack}.embeddings.{of}_embeddings.weight" for of in ("word", "position"))
    )


class ImageTower(nn.Module):
    """ViT-B/16. Its first token stands for the whole photo, and the others for 24 by 24 cells."""

    def __init__(self) -> None:
        super().__init__()
        self.class_embedding = nn.Parameter(torch.empty(1, 1, WIDTH))
        self.position_embedding = nn.Parameter(torch.empty(1, 1 + (SIDE // PATCH) ** 2, WIDTH))
        self.patch_embedding = nn.Conv2d(3, WIDTH, PATCH, stride=PATCH)
        self.blocks = nn.Sequential(*(Block("none", eps=1e-5) for _ in range(LAYERS)))
        self.post_layernorm = nn.LayerNorm(WIDTH)

    def forward(self, pixels: Tensor) -> Tensor:
        cells = self.patch_embedding(pixels).flatten(2).transpose(1, 2)
        states = torch.cat([self.class_embedding.expand(len(cells), -1, -1), cells], 1)
        regions: Tensor = self.post_layernorm(self.blocks(states + self.position_embedding))
        return regions


class Looker(nn.Module):
    """From a photo's regions to the encoder's memory of it."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder_memory = _Memories()

    def forward(self, regions: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.encoder_memory(regions[None]))


class Reader(nn.Module):
    """Reads questions beside one photo. `owners` numbers each token's question."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.decoder_memory = _TextStack(), _Memories()

    def forward(self, embedded: Tensor, owners: Tensor, *photo: Tensor) -> tuple[Tensor, ...]:
        """For each token its last state, its middle one, and what it takes from each region in the
        GRID_LAYERS. Then the decoder's memory of the questions.

        The bare weights pile up on blank cells that pass nothing on, so each is multiplied by the
        length of its value (Kobayashi et al. 2020).
        """
        states, asking, weights = self.encoder(embedded, owners[:, None] != owners, photo, None)
        lengths = {n: photo[2 * n + 1].float().norm(dim=-1)[:, :, None] for n in GRID_LAYERS}
        taken = torch.stack([(weights[n] * lengths[n])[0].mean(0) for n in GRID_LAYERS], 1)
        return states[0], asking[MIDDLE_LAYER][0], taken, *self.decoder_memory(states)


class Speller(nn.Module):
    """Continues beginnings of answers. `owners` numbers each token's beginning, and `foreign`
    marks, for each token, the other questions' tokens in the memory."""

    def __init__(self) -> None:
        super().__init__()
        self.decoder = _TextStack()
        self.transform = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), _text_norm())
        self.to_tokens = nn.Linear(WIDTH, TOKENS)

    def forward(
        self, embedded: Tensor, owners: Tensor, foreign: Tensor, ends: Tensor, *questions: Tensor
    ) -> tuple[Tensor, ...]:
        """At each of the `ends`, the last state and the next token's logits."""
        places = torch.ones_like(owners).cumsum(0)
        hidden = (owners[:, None] != owners) | (places[:, None] < places)
        states = self.transform(self.decoder(embedded, hidden, questions, foreign)[0][0, ends])
        return states, self.to_tokens(states)


class _TextStack(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.LayerNorm = _text_norm()
        self.layers = nn.ModuleList(_TextBlock() for _ in range(LAYERS))

    def forward(
        self, embedded: Tensor, hidden: Tensor, memory: Memory, foreign: Tensor | None
    ) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        """The last states, and for each layer those that enter its cross-attention, and the weights
        of that. The masks hide tokens from one another, and the memory's from them."""
        states, inner, weights = self.LayerNorm(embedded[None]), [], []
        for n, block in enumerate(self.layers):
            states, asking, own = block(states, hidden, memory[2 * n : 2 * n + 2], foreign)
            inner.append(asking)
            weights.append(own)
        return states, inner, weights


class _TextBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.own_memory = _KeysAndValues()
        self.attention, self.crossattention = _Attention(), _Attention()
        self.intermediate, self.output = nn.Linear(WIDTH, 4 * WIDTH), _Residual(4 * WIDTH)

    def forward(
        self, states: Tensor, hidden: Tensor, memory: Memory, foreign: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        asking, _ = self.attention(states, self.own_memory(states), hidden)
        states, weights = self.crossattention(asking, memory, foreign)
        return self.output(F.gelu(self.intermediate(states)), states), asking, weights


class _Memories(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_KeysAndValues() for _ in range(LAYERS))

    def forward(self, states: Tensor) -> Memory:
        return [part for layer in self.layers for part in layer(states)]


class _KeysAndValues(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.key, self.value = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, states: Tensor) -> Memory:
        return heads(self.key(states)), heads(self.value(states))


class _Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.output = nn.Linear(WIDTH, WIDTH), _Residual(WIDTH)

    def forward(self, states: Tensor, memory: Memory, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        keys, values = memory
        scores = heads(self.query(states) * (WIDTH // HEADS) ** -0.5) @ keys.transpose(2, 3)
        weights = (scores if mask is None else scores.masked_fill(mask, -torch.inf)).softmax(-1)
        return self.output((weights @ values).transpose(1, 2).flatten(2), states), weights


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.dense, self.LayerNorm = nn.Linear(width, WIDTH), _text_norm()

    def forward(self, update: Tensor, states: Tensor) -> Tensor:
        output: Tensor = self.LayerNorm(self.dense(update) + states)
        return output


def _text_norm() -> nn.LayerNorm:
    return nn.LayerNorm(WIDTH, eps=1e-12)
