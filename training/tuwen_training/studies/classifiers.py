"""Two small networks for 32-pixel pictures, and classification as a task on the loop."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from tuwen_models.activations import activation
from tuwen_models.runtime import best_device, mixed_precision
from tuwen_training.config import LoopConfig

SIDE = 32
SHIFT = 4
_AT_ONCE = 250


class ClassifierConfig(LoopConfig, frozen=True):
    max_gradient_norm: float = 100.0  # Neither paper clips.
    blocks: int = Field(0, description="In each stage of a ResNet. With none, a plain network.")
    width: int = Field(16, description="Of the first convolution.")


@dataclass
class Pictures:
    pixels: Tensor  # picture, channel, row, column; in bytes
    labels: Tensor


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, config: ClassifierConfig) -> None:
        super().__init__()
        self.stride, self.added = outputs // inputs, outputs - inputs
        self.activation = activation(config.activation)
        self.path = nn.Sequential(
            _normalised(inputs, outputs, self.stride),
            self.activation,
            _normalised(outputs, outputs),
        )

    def forward(self, x: Tensor) -> Tensor:
        short = F.pad(x[:, :, :: self.stride, :: self.stride], (0, 0, 0, 0, 0, self.added))
        out: Tensor = self.activation(self.path(x) + short)
        return out


def _normalised(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def residual_network(config: ClassifierConfig, classes: int) -> nn.Module:
    """He et al. (2016), with 6 * blocks + 2 layers."""
    widths = [config.width * factor for factor in (1, 2, 4) for _ in range(config.blocks)]
    return nn.Sequential(
        _normalised(3, config.width),
        activation(config.activation),
        *(_Residual(a, b, config) for a, b in pairwise([config.width, *widths])),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(widths[-1], classes),
    )


def plain_network(config: ClassifierConfig, classes: int) -> nn.Module:
    """As Wang, Duan and Niu describe it. Their table of sizes is lost."""
    widths, act = [3, *(config.width * factor for factor in (1, 2, 4))], config.activation
    network = nn.Sequential()
    for a, b in pairwise(widths):
        network += nn.Sequential(nn.Conv2d(a, b, 3, padding=1), activation(act), nn.MaxPool2d(2))
    dense = nn.Linear(widths[-1] * (SIDE // 8) ** 2, 4 * widths[-1])
    last = nn.Linear(dense.out_features, classes)
    network += nn.Sequential(nn.Flatten(), dense, activation(act), nn.Dropout(0.5), last)
    for layer in network[:-1]:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight)
    return network


class ClassifierTask:
    def __init__(
        self, config: ClassifierConfig, classes: int, train: Pictures, validation: Pictures
    ) -> None:
        build = residual_network if config.blocks else plain_network
        self.network = build(config, classes).to(best_device())
        self.examples = len(train.labels)
        self._config, self._train, self._validation = config, train, validation

    def order(self) -> Tensor:
        return torch.randperm(self.examples)

    def loss(self, batch: Tensor) -> dict[str, Tensor]:
        pixels = self._train.pixels[batch]
        logits = self._logits(_moved(pixels) if self._config.blocks else pixels)
        return {"loss": F.cross_entropy(logits, self._train.labels[batch].to(logits.device))}

    def validate(self) -> float:
        return self.accuracy(self._validation)

    @torch.no_grad()
    def accuracy(self, part: Pictures) -> float:
        guesses = [self._logits(each).argmax(1).cpu() for each in part.pixels.split(_AT_ONCE)]
        return float((torch.cat(guesses) == part.labels).double().mean())

    def _logits(self, pixels: Tensor) -> Tensor:
        scaled = pixels.to(best_device(), memory_format=torch.channels_last) / 64 - 2
        with mixed_precision(self._config.mixed_precision):
            logits: Tensor = self.network(scaled)
        return logits.float()


def _moved(pixels: Tensor) -> Tensor:
    """Each shifted and perhaps mirrored, as ResNets are trained on CIFAR."""
    crops = F.pad(pixels, [SHIFT] * 4, value=128).unfold(2, SIDE, 1).unfold(3, SIDE, 1)
    rows, columns = torch.randint(2 * SHIFT + 1, (2, len(pixels)))
    shifted = crops[torch.arange(len(pixels)), :, rows, columns]
    return torch.where(torch.rand(len(pixels), 1, 1, 1) < 0.5, shifted, shifted.flip(3))
