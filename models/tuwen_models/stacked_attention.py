"""Stacked attention networks (Yang et al. 2016), as Li and Lü train them."""

from typing import Literal, NamedTuple

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn
from torch.nn import functional as F

from tuwen_models.activations import Activation, activation
from tuwen_models.vgg import REGION_WIDTH
from tuwen_models.words import PADDING

QuestionModel = Literal["cnn", "lstm"]


class AttentionShape(BaseModel, frozen=True, extra="forbid"):
    words: int
    answers: int
    question_model: QuestionModel = "cnn"
    layers: int = Field(2, ge=0, description="With none, the network never sees the photo.")
    word_width: int = 500
    filters: tuple[int, ...] = (128, 256, 256)  # of width 1, 2, 3. Their sum is the query's width.
    attention_width: int = 512
    activation: Activation = "tanh"  # of the regions and the convolutions


class Scene(NamedTuple):
    """All the work on some photos that does not depend on the question."""

    regions: Tensor  # photos, cells, query width
    keys: list[Tensor]  # for each layer: photos, cells, attention width


class StackedAttentionNet(nn.Module):
    region_mean: Tensor
    region_scale: Tensor

    def __init__(self, shape: AttentionShape, dropout: float = 0.0) -> None:
        super().__init__()
        width = sum(shape.filters)
        self.words = nn.Embedding(shape.words + 1, shape.word_width, padding_idx=PADDING)
        self.question = (_Cnn if shape.question_model == "cnn" else _Lstm)(shape)
        self.regions = nn.Linear(REGION_WIDTH, width) if shape.layers else nn.Identity()
        self._layers = [_AttentionLayer(width, shape.attention_width) for _ in range(shape.layers)]
        self.layers = nn.ModuleList(self._layers)
        self.classifier = nn.Linear(width, shape.answers)
        self.dropout, self.activation = nn.Dropout(dropout), activation(shape.activation)
        self.register_buffer("region_mean", torch.zeros(REGION_WIDTH))
        self.register_buffer("region_scale", torch.ones(REGION_WIDTH))

    def standardised(self, regions: Tensor) -> Tensor:
        """`regions` is VGG's: photos, cells, 512."""
        return condition(regions).sub_(self.region_mean).mul_(self.region_scale)

    @torch.no_grad()
    def centre_questions(self, ids: Tensor) -> None:
        """Before training. A maximum is mostly positive, and that shared part slows SGD down."""
        if isinstance(self.question, _Cnn):
            self.question.bias[:] = -self.question.strongest(self.words, ids).mean(0)

    def look(self, features: Tensor) -> Scene:
        regions = self.activation(self.regions(features))
        return Scene(regions, [layer.keys(regions) for layer in self._layers])

    def forward(
        self, ids: Tensor, scene: Scene | None = None, photos: Tensor | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """The answers' logits, and each layer's attention (questions, cells).

        `photos` numbers each question's photo in the scene. By default it is the first.
        """
        query = self.question(self.words, ids)
        attention = []
        if scene:
            photos = torch.zeros_like(ids[:, 0]) if photos is None else photos
            # As products, choosing a photo is quicker than indexing, above all on the way back.
            own = F.one_hot(photos, len(scene.regions)).float()
            for layer, keys in zip(self._layers, scene.keys, strict=True):
                weights = layer(torch.tensordot(own.to(keys.dtype), keys, 1), query)
                spread = (own[:, :, None] * weights[:, None]).flatten(1)
                query = query + spread @ scene.regions.flatten(0, 1)
                attention.append(weights)
        return self.classifier(self.dropout(query)), attention


def condition(features: Tensor) -> Tensor:
    """VGG's activations vary widely among cells, and the strongest would saturate the tanh."""
    return F.normalize(features.float().sqrt(), dim=-1)


class _AttentionLayer(nn.Module):
    """p = softmax(w·tanh(W_I·regions + W_Q·query))."""

    def __init__(self, width: int, attention_width: int) -> None:
        super().__init__()
        self.keys = nn.Linear(width, attention_width, bias=False)
        self.query = nn.Linear(width, attention_width)
        self.score = nn.Linear(attention_width, 1, bias=False)
        # Near 0 the tanh is linear and the query cancels in the softmax. From torch's usual small
        # weights, attention would therefore start blind to the question, and stay so.
        with torch.no_grad():
            for layer, gain in ((self.keys, 8), (self.query, 5), (self.score, 3)):
                layer.weight.mul_(gain)

    def forward(self, keys: Tensor, query: Tensor) -> Tensor:
        hidden = (keys + self.query(query)[:, None]).tanh_()
        weights: Tensor = self.score(hidden)[..., 0].float().softmax(-1)
        return weights


class _Cnn(nn.Module):
    """Convolutions of each width, the activation, and the maximum over time.

    A batch repeats its words, so each distinct word is multiplied by each filter column once.
    """

    def __init__(self, shape: AttentionShape) -> None:
        super().__init__()
        self._widths = range(1, len(shape.filters) + 1)
        self._sizes = [shape.filters[width - 1] for width in self._widths for _ in range(width)]
        self.filters = nn.Linear(shape.word_width, sum(self._sizes), bias=False)
        self.bias = nn.Parameter(torch.zeros(sum(shape.filters)))
        self.activation = activation(shape.activation)

    def forward(self, words: nn.Embedding, ids: Tensor) -> Tensor:
        features: Tensor = self.activation(self.strongest(words, ids) + self.bias)
        return features

    def strongest(self, words: nn.Embedding, ids: Tensor) -> Tensor:
        distinct, places = ids.unique(return_inverse=True)
        columns = iter(self.filters(words(distinct)).float().split(self._sizes, 1))
        windows = []
        for width in self._widths:
            window = F.embedding(places, next(columns))
            for back in range(1, width):  # A window ends at each word.
                window[:, back:] += F.embedding(places[:, :-back], next(columns))
            windows.append(window)
        past_end = torch.arange(ids.shape[1], device=ids.device) >= _lengths(ids)[:, None]
        return torch.cat(windows, -1).masked_fill(past_end[..., None], -torch.inf).max(1).values


class _Lstm(nn.Module):
    def __init__(self, shape: AttentionShape) -> None:
        super().__init__()
        self.lstm = nn.LSTM(shape.word_width, sum(shape.filters), batch_first=True)

    def forward(self, words: nn.Embedding, ids: Tensor) -> Tensor:
        last: Tensor = self.lstm(words(ids))[0][torch.arange(len(ids)), _lengths(ids) - 1]
        return last


def _lengths(ids: Tensor) -> Tensor:
    return (ids != PADDING).sum(1).clamp(min=1)
