"""The layers of BLIP (Li et al. 2022), arranged so that questions share a photo's work.

transformers projects the photo again for every question and pads a batch. Here a photo's keys
and values are made once, and sequences are joined without padding, so none affects another.
"""

from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tuwen_models.hub import BLIP
from tuwen_models.transformer import LAYERS, WIDTH, Block, heads

TOKENS, POSITIONS = 30524, 512
SIDE, PATCH = 384, 16

# What a text stack attends to: for each layer, keys and values of shape (1, heads, tokens, 64).
Memory = list[tuple[Tensor, Tensor]]
N = TypeVar("N", bound=nn.Module)

_OUTPUT = "text_decoder.cls.predictions"
# Our names, in turn, into those of the published file.
_STORED_AS = {
    r"^(class_embedding|position_embedding|patch_embedding)": r"vision_model.embeddings.\1",
    r"^blocks(\.\d+)\.(qkv|projection)": r"vision_model.encoder.layers\1.self_attn.\2",
    r"^blocks": "vision_model.encoder.layers",
    r"^post_layernorm": "vision_model.post_layernorm",
    r"^encoder": "text_encoder",
    r"^decoder": "text_decoder.bert",
    r"(text_encoder|bert)\.(word_embeddings|position_embeddings|LayerNorm)": r"\1.embeddings.\2",
    r"(text_encoder|bert)\.layers": r"\1.encoder.layer",
    r"attention\.(query|key|value)": r"attention.self.\1",
    r"\.intermediate": ".intermediate.dense",
    r"^transform\.0": f"{_OUTPUT}.transform.dense",
    r"^transform\.2": f"{_OUTPUT}.transform.LayerNorm",
    r"^to_tokens\.weight": f"{_OUTPUT}.decoder.weight",
    r"^to_tokens\.bias": f"{_OUTPUT}.bias",
}


def pretrained(architecture: type[N]) -> N:
    return BLIP.network(architecture, _STORED_AS)


def output_layer() -> list[Tensor]:
    """For each token, the weights and the bias that give its logit from the decoder's state."""
    return BLIP.tensors(f"{_OUTPUT}.decoder.weight", f"{_OUTPUT}.bias")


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


class TextTowers(nn.Module):
    """The encoder reads a question beside a photo, and the decoder spells the answer from that."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.decoder = TextStack(causal=False), TextStack(causal=True)
        self.transform = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), _text_norm())
        self.to_tokens = nn.Linear(WIDTH, TOKENS)


class TextStack(nn.Module):
    def __init__(self, causal: bool) -> None:
        super().__init__()
        self.word_embeddings = nn.Embedding(TOKENS, WIDTH)
        self.position_embeddings = nn.Embedding(POSITIONS, WIDTH)
        self.LayerNorm = _text_norm()
        self._blocks = [_TextBlock(causal) for _ in range(LAYERS)]
        self.layers = nn.ModuleList(self._blocks)

    def remember(self, sources: Sequence[Tensor]) -> list[Memory]:
        """A memory for each source of shape (tokens, width)."""
        joined, shapes = torch.cat(list(sources)), [(1, len(source)) for source in sources]
        layers = [block.crossattention.keys_and_values(joined, shapes) for block in self._blocks]
        return [list(memory) for memory in zip(*layers, strict=True)]

    def forward(self, groups: Sequence[Tensor], memories: Sequence[Memory]) -> list[Tensor]:
        """A group is the ids of sequences of one length that share a memory.

        Gives the states before each layer's cross-attention and, last, those that leave the stack.
        In each, the groups' tokens stand one after another.
        """
        shapes = [(len(group), group.shape[1]) for group in groups]
        places = torch.cat([torch.arange(length).repeat(count) for count, length in shapes])
        ids = torch.cat([group.flatten() for group in groups])
        device = self.word_embeddings.weight.device
        ids, places = ids.to(device), places.to(device)
        embedded = self.word_embeddings(ids) + self.position_embeddings(places)
        states, inner = self.LayerNorm(embedded), []
        for layer, block in enumerate(self._blocks):
            asking, states = block(states, shapes, [memory[layer] for memory in memories])
            inner.append(asking)
        return [*inner, states]

    def cross_attention(self, layer: int, asking: Tensor, memory: Memory) -> Tensor:
        """How much one sequence takes from each of the memory's tokens.

        The bare weights pile up on blank cells that pass nothing on, so each is multiplied by the
        length of its value (Kobayashi et al. 2020).
        """
        keys, values = (part.float() for part in memory[layer])
        queries = heads(self._blocks[layer].crossattention.query(asking)[None])
        weights = (queries.float() @ keys.mT / queries.shape[-1] ** 0.5).softmax(-1)
        taken: Tensor = (weights.mean(2) * values.norm(dim=-1)).mean((0, 1))
        return taken


class _TextBlock(nn.Module):
    def __init__(self, causal: bool) -> None:
        super().__init__()
        self.attention, self.crossattention = _Attention(causal), _Attention(causal=False)
        self.intermediate, self.output = nn.Linear(WIDTH, 4 * WIDTH), _Residual(4 * WIDTH)

    def forward(
        self, states: Tensor, shapes: list[tuple[int, int]], memories: Memory
    ) -> tuple[Tensor, Tensor]:
        asking = self.attention(states, shapes, self.attention.keys_and_values(states, shapes))
        states = self.crossattention(asking, [(1, n * length) for n, length in shapes], memories)
        return asking, self.output(F.gelu(self.intermediate(states)), states)


class _Attention(nn.Module):
    def __init__(self, causal: bool) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.output, self._causal = _Residual(WIDTH), causal

    def keys_and_values(self, states: Tensor, shapes: list[tuple[int, int]]) -> Memory:
        keys, values = _apart(self.key(states), shapes), _apart(self.value(states), shapes)
        return list(zip(keys, values, strict=True))

    def forward(self, states: Tensor, shapes: list[tuple[int, int]], memories: Memory) -> Tensor:
        mixed = [
            F.scaled_dot_product_attention(queries, *memory, is_causal=self._causal)
            for queries, memory in zip(_apart(self.query(states), shapes), memories, strict=True)
        ]
        joined = torch.cat([part.transpose(1, 2).reshape(-1, WIDTH) for part in mixed])
        output: Tensor = self.output(joined, states)
        return output


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.dense, self.LayerNorm = nn.Linear(width, WIDTH), _text_norm()

    def forward(self, update: Tensor, states: Tensor) -> Tensor:
        output: Tensor = self.LayerNorm(self.dense(update) + states)
        return output


def _text_norm() -> nn.LayerNorm:
    return nn.LayerNorm(WIDTH, eps=1e-12)


def _apart(joined: Tensor, shapes: list[tuple[int, int]]) -> list[Tensor]:
    parts = joined.split([count * length for count, length in shapes])
    return [heads(part.view(*shape, WIDTH)) for part, shape in zip(parts, shapes, strict=True)]
