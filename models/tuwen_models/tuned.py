"""A head on SigLIP 2: a common space for the user's labels, beside SigLIP's own."""

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional as F

from tuwen_models.activations import Activation, activation
from tuwen_models.scoring import COSINE, LabelAware, Scoring
from tuwen_models.transformer import WIDTH

INPUT_NORM = 16.0
CORRECTION_GAIN = 0.025
# Confidence rises from 0 to 1 between these shares of the usual best label score.
UNSURE, SURE = 0.3, 0.7


class TunedShape(BaseModel, frozen=True, extra="forbid"):
    classes: int  # With none, there is no common space.
    hidden_width: int = 256
    common_width: int = 128
    correction_width: int = 64
    activation: Activation = "relu"


class LabelSpace(nn.Module):
    """The paper's layers. Photos and texts share all of them, as SigLIP has aligned the two."""

    usual_score: Tensor  # These three are fitted after training.
    weight: Tensor
    strong: Tensor

    def __init__(self, shape: TunedShape, dropout: float) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Dropout(dropout),
            nn.Linear(WIDTH, shape.hidden_width),
            activation(shape.activation),
            nn.Linear(shape.hidden_width, shape.common_width),
        )
        self.classifier = nn.Linear(shape.common_width, shape.classes)
        for name in ("usual_score", "weight", "strong"):
            self.register_buffer(name, torch.ones(()))

    def forward(self, centred: Tensor) -> Tensor:
        """The common vector, then how surely the input speaks of a label at all."""
        common = self.layers(centred)
        best = self.classifier(common).amax(1, keepdim=True) / self.usual_score
        return torch.cat([common, ((best - UNSURE) / (SURE - UNSURE)).clamp(0, 1)], 1)


class TunedNet(nn.Module):
    image_mean: Tensor
    text_mean: Tensor
    correction_share: Tensor

    def __init__(self, shape: TunedShape, dropout: float = 0.0) -> None:
        super().__init__()
        self.labels = LabelSpace(shape, dropout) if shape.classes else None
        self.width = WIDTH + (shape.common_width + 1 if shape.classes else 0)
        # Texts alone are corrected. Moving the photos spoils queries unlike the captions.
        last = nn.Linear(shape.correction_width, WIDTH, bias=False)
        nn.init.zeros_(last.weight)
        first = nn.Linear(WIDTH, shape.correction_width)
        self.correction = nn.Sequential(first, activation(shape.activation), last)
        self.register_buffer("image_mean", torch.zeros(WIDTH))
        self.register_buffer("text_mean", torch.zeros(WIDTH))
        self.register_buffer("correction_share", torch.ones(()))

    def scoring(self) -> Scoring:
        if self.labels is None:
            return COSINE
        return LabelAware(WIDTH, self.labels.weight.item(), self.labels.strong.item())

    def embed_images(self, features: Tensor) -> Tensor:
        return self._beside(F.normalize(features), centred(features, self.image_mean))

    def embed_texts(self, features: Tensor) -> Tensor:
        return self._beside(self.corrected(features), centred(features, self.text_mean))

    def corrected(self, texts: Tensor) -> Tensor:
        """A residual path that starts as the identity."""
        change = self.correction(centred(texts, self.text_mean))
        return F.normalize(F.normalize(texts) + CORRECTION_GAIN * self.correction_share * change)

    def _beside(self, exact: Tensor, inputs: Tensor) -> Tensor:
        return exact if self.labels is None else torch.cat([exact, self.labels(inputs)], 1)


def centred(features: Tensor, mean: Tensor) -> Tensor:
    """Without what all photos, or all texts, have in common, and at one length."""
    return F.normalize(F.normalize(features) - mean) * INPUT_NORM
