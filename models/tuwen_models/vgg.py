"""VGG (Simonyan and Zisserman 2015), as a backbone for whole photos and for their regions."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tuwen_models.encoders import ImageEncoder, RegionEncoder, fingerprint
from tuwen_models.hub import VGG16, VGG19, Pretrained

WIDTH = 4096
TRAINED_SIDE = 224
WINDOW = 7  # The cells of the last pooling layer that the first dense layer reads, on each side.
REGION_WIDTH = 512
CELLS = 14 * 14

VggName = Literal["vgg16", "vgg19"]


class VggImages(ImageEncoder):
    """The second fully connected layer."""

    weights = VGG16
    side = 416
    mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    view = f"whole at {TRAINED_SIDE}, plus the maximum over 16 windows"

    def build(self) -> nn.Module:
        return _pretrained(VggFeatures)


class VggRegions(RegionEncoder):
    """The last pooling layer: 14 by 14 cells."""

    weights, mean, std = VGG16, VggImages.mean, VggImages.std
    side = 448
    view = "last pooling layer"

    def build(self) -> nn.Module:
        return _pretrained(VggCells)


class VggPlainImages(ImageEncoder):
    """The second fully connected layer at the trained size, where end-to-end training starts."""

    mean, std, side = VggImages.mean, VggImages.std, TRAINED_SIDE

    def __init__(self, name: VggName) -> None:
        self.name, self.weights = name, {"vgg16": VGG16, "vgg19": VGG19}[name]
        super().__init__()

    def build(self) -> VggPlain:
        return _pretrained(partial(VggPlain, self.name), self.weights)


class TrainedVggImages(VggPlainImages):
    """A bundle's own backbone, whose features no other model shares."""

    def __init__(self, name: VggName, model_id: str, network: VggPlain) -> None:
        super().__init__(name)
        self.identity = trained_identity(model_id, self.identity)
        self.fingerprint, self._network = fingerprint(self.identity), network

    def fetch(self) -> None:
        """The bundle holds its weights."""

    def build(self) -> VggPlain:
        return copy.deepcopy(self._network)  # Converting it uses it up.


def trained_identity(model_id: str, started_from: str) -> str:
    return f"{model_id} from {started_from}"


class VggCells(nn.Module):
    def __init__(self, name: VggName = "vgg16") -> None:
        from torchvision.models import get_model  # Takes a second, and few commands need it.

        super().__init__()
        self.features = get_model(name).features

    def forward(self, pixels: Tensor) -> Tensor:
        return self.pooled(pixels).flatten(2).transpose(1, 2)

    def pooled(self, pixels: Tensor) -> Tensor:
        pooled: Tensor = self.features(pixels.contiguous(memory_format=torch.channels_last))
        return pooled


class VggPlain(VggCells):
    def __init__(self, name: VggName = "vgg16") -> None:
        super().__init__(name)
        self.fc1 = nn.Linear(REGION_WIDTH * WINDOW**2, WIDTH)
        self.fc2 = nn.Linear(WIDTH, WIDTH)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.dense(self.pooled(pixels).flatten(1))

    def dense(self, windows: Tensor) -> Tensor:
        activations: Tensor = self.fc2(self.fc1(windows).relu()).relu().float()
        return activations


class VggFeatures(VggPlain):
    """The whole photo's activations, plus the strongest in any window of a larger copy.

    VGG was trained on objects that fill the frame, and the windows show it smaller ones at that
    size. Its authors, too, apply the dense layers over several scales for new data sets.
    """

    def forward(self, pixels: Tensor) -> Tensor:
        small = F.interpolate(pixels.float(), TRAINED_SIDE, mode="bilinear", antialias=True)
        views = (small.to(pixels.dtype), pixels)
        windows = torch.cat([self._windows(view) for view in views], 1)  # batch, 1 + 16, 25088
        activations = self.dense(windows)
        return F.normalize(activations[:, 0]) + F.normalize(activations[:, 1:].amax(1))

    def _windows(self, pixels: Tensor) -> Tensor:
        return F.unfold(self.pooled(pixels), WINDOW, stride=2).transpose(1, 2)


def _pretrained[V: VggCells](architecture: Callable[[], V], weights: Pretrained = VGG16) -> V:
    # timm stores the dense layers as convolutions, under `pre_logits`.
    network = weights.network(architecture, {"^fc": "pre_logits.fc"})
    network.features.to(memory_format=torch.channels_last)
    return network
