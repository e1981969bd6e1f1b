"""VGG-16 (Simonyan and Zisserman 2015), as a backbone for whole photos and for their regions."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tuwen_models.encoders import ImageEncoder, RegionEncoder
from tuwen_models.hub import VGG16

WIDTH = 4096
TRAINED_SIDE = 224
WINDOW = 7  # The cells of the last pooling layer that the first dense layer reads, on each side.
REGION_WIDTH = 512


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


class VggCells(nn.Module):
    def __init__(self) -> None:
        from torchvision.models import vgg16  # Takes a second, and most commands do not need it.

        super().__init__()
        self.features = vgg16().features

    def forward(self, pixels: Tensor) -> Tensor:
        return self.pooled(pixels).flatten(2).transpose(1, 2)

    def pooled(self, pixels: Tensor) -> Tensor:
        pooled: Tensor = self.features(pixels.contiguous(memory_format=torch.channels_last))
        return pooled


class VggFeatures(VggCells):
    """The whole photo's activations, plus the strongest in any window of a larger copy.

    VGG was trained on objects that fill the frame, and the windows show it smaller ones at that
    size. Its authors, too, apply the dense layers over several scales for new data sets.
    """

    def __init__(self) -> None:
        super().__init__()
        self.fc1 = nn.Linear(REGION_WIDTH * WINDOW**2, WIDTH)
        self.fc2 = nn.Linear(WIDTH, WIDTH)

    def forward(self, pixels: Tensor) -> Tensor:
        small = F.interpolate(pixels.float(), TRAINED_SIDE, mode="bilinear", antialias=True)
        views = (small.to(pixels.dtype), pixels)
        windows = torch.cat([self._windows(view) for view in views], 1)  # batch, 1 + 16, 25088
        activations = self.fc2(self.fc1(windows).relu()).relu().float()
        return F.normalize(activations[:, 0]) + F.normalize(activations[:, 1:].amax(1))

    def _windows(self, pixels: Tensor) -> Tensor:
        return F.unfold(self.pooled(pixels), WINDOW, stride=2).transpose(1, 2)


def _pretrained(architecture: type[VggCells]) -> VggCells:
    # timm stores the dense layers as convolutions, under `pre_logits`.
    network = VGG16.network(architecture, {"^fc": "pre_logits.fc"})
    network.features.to(memory_format=torch.channels_last)
    return network
