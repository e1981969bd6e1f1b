"""The retrieval network of Jiao, Xu and Cheng, after DSCMR (Zhen et al., CVPR 2019)."""

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional as F

from tuwen_models.activations import Activation, activation
from tuwen_models.vgg import VggName, VggPlain
from tuwen_models.words import PADDING


class CommonSpaceShape(BaseModel, frozen=True, extra="forbid"):
    words: int
    classes: int
    word_width: int = 300
    filter_widths: tuple[int, ...] = (3, 4, 5)
    filters: int = 100
    image_width: int = 4096
    hidden_width: int = 2048
    common_width: int = 1024
    activation: Activation = "relu"
    backbone: VggName | None = None  # if it was trained too


class SentenceCNN(nn.Module):
    """Convolutions over frozen word vectors, then the maximum over time (Kim 2014)."""

    def __init__(self, shape: CommonSpaceShape) -> None:
        super().__init__()
        self.words = nn.Embedding(shape.words + 1, shape.word_width, padding_idx=PADDING)
        self.words.requires_grad_(False)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(shape.word_width, shape.filters, width, padding=width - 1)
            for width in shape.filter_widths
        )
        self.widths, self.activation = shape.filter_widths, activation(shape.activation)

    def forward(self, ids: Tensor) -> Tensor:
        vectors = self.words(ids).transpose(1, 2)  # batch, word_width, time
        lengths = (ids != PADDING).sum(1, keepdim=True)
        pooled = []
        for width, convolution in zip(self.widths, self.convolutions, strict=True):
            windows = convolution(vectors)  # batch, filters, time + width - 1
            # Windows over padding alone would make a vector depend on its batch.
            inside = torch.arange(windows.shape[2], device=ids.device) < lengths + width - 1
            pooled.append(windows.masked_fill(~inside[:, None], -torch.inf).amax(2))
        features: Tensor = self.activation(torch.cat(pooled, 1))
        return features


class CommonSpaceNet(nn.Module):
    """One layer for each side, then a last layer and a classifier that both sides share."""

    image_mean: Tensor

    def __init__(
        self, shape: CommonSpaceShape, image_dropout: float = 0.0, text_dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.sentence = SentenceCNN(shape)
        with torch.device("meta"):  # Its weights come from a file.
            self.backbone = VggPlain(shape.backbone) if shape.backbone else None
        sentence_width = shape.filters * len(shape.filter_widths)
        self.image_layer = _hidden(image_dropout, shape.image_width, shape)
        self.text_layer = _hidden(text_dropout, sentence_width, shape)
        self.shared = nn.Linear(shape.hidden_width, shape.common_width)
        self.classifier = nn.Linear(shape.common_width, shape.classes)
        self.register_buffer("image_mean", torch.zeros(shape.image_width))

    def embed_images(self, features: Tensor) -> Tensor:
        common: Tensor = self.shared(self.image_layer(condition(features) - self.image_mean))
        return common

    def embed_sentences(self, features: Tensor) -> Tensor:
        common: Tensor = self.shared(self.text_layer(features))
        return common


IMAGE_NORM = 16.0


def condition(features: Tensor) -> Tensor:
    """VGG's activations at one length, so that plain SGD can use one rate for both sides."""
    return F.normalize(features) * IMAGE_NORM


def _hidden(dropout: float, inputs: int, shape: CommonSpaceShape) -> nn.Module:
    layer = nn.Linear(inputs, shape.hidden_width)
    return nn.Sequential(nn.Dropout(dropout), layer, activation(shape.activation))
