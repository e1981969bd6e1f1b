"""A network's products in 8 bits, written as rounding in PyTorch for a compiler to recognise.

A range is fixed by calibration or belongs to one token, so no input affects another.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tuwen_models.transformer import Mlp

# Of a range, for what calibration has not seen. Clipping costs far more than a coarser step.
SIGNED_MARGIN, RECTIFIED_MARGIN = 2.0, 1.2
# A few of an MLP's neurons reach a hundred times the others' range, and stay out of its grid.
LOUD_NEURONS = 64
GELU_MINIMUM = -0.17


@dataclass(frozen=True)
class Seen:
    """What a layer was given, by channel."""

    low: Tensor
    high: Tensor
    mean: Tensor
    variance: Tensor


def quantise(network: nn.Module, calibrate: Callable[[], object], weight_limit: int) -> None:
    """Replace layers in place. `calibrate` runs the network, one input at a time."""
    seen = _observe(network, calibrate)

    def replace(parent: nn.Module) -> None:
        for name, child in parent.named_children():
            if isinstance(child, Mlp) and child.fc1 in seen:
                setattr(parent, name, _Mlp(child, seen[child.fc1], seen[child.fc2], weight_limit))
            elif isinstance(child, nn.Linear | nn.Conv2d) and child in seen:
                grid = _grid(child, seen[child])
                product = _Product(child, grid, seen[child].mean, weight_limit)
                setattr(parent, name, nn.Sequential(grid, product))
            else:
                replace(child)

    with torch.no_grad():
        replace(network)


def quantise_weights(network: nn.Module) -> None:
    """Replace layers in place. It needs no calibration: the runtime rounds each token's values."""
    for name, child in network.named_children():
        if isinstance(child, nn.Linear):
            setattr(network, name, _RoundedWeights(child))
        else:
            quantise_weights(child)


class _RoundedWeights(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        levels, self.scale = _rounded(layer.weight.detach(), 127)
        self.levels, self.bias = levels.to(torch.int8), layer.bias

    def forward(self, values: Tensor) -> Tensor:
        return F.linear(values, self.levels.float() * self.scale, self.bias)


def _rounded(weights: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """Whole numbers, and a scale for each output."""
    largest = weights.abs().amax(tuple(range(1, weights.dim())), keepdim=True)
    scale = largest.clamp(min=1e-12) / limit
    return (weights / scale).round_(), scale


def _observe(network: nn.Module, calibrate: Callable[[], object]) -> dict[nn.Module, Seen]:
    """Leaves out the layers that read pixels or a single token. They cost little."""
    passes: dict[nn.Module, list[Tensor]] = defaultdict(list)

    def note(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        given = inputs[0].movedim(1, -1) if isinstance(layer, nn.Conv2d) else inputs[0]
        rows = given.flatten(0, -2)
        if len(rows) > 1 and rows.shape[1] > 3:
            moments = [rows.amin(0), rows.amax(0), rows.mean(0), rows.square().mean(0)]
            passes[layer].append(torch.stack(moments))

    layers = [each for each in network.modules() if isinstance(each, nn.Linear | nn.Conv2d)]
    hooks = [layer.register_forward_pre_hook(note) for layer in layers]
    calibrate()
    for hook in hooks:
        hook.remove()
    seen = {}
    for layer, own in passes.items():
        low, high, mean, square = torch.stack(own, 1)
        variance = (square.mean(0) - mean.mean(0).square()).clamp(min=0)
        seen[layer] = Seen(low.amin(0), high.amax(0), mean.mean(0), variance)
    return seen


class _Grid(nn.Module):
    """Gives the level from 0 to 255 at which `low + level · step` is nearest."""

    def __init__(self, low: Tensor, step: Tensor) -> None:
        super().__init__()
        self.low, self.step = low, step
        self._scale, self._shift = 1 / step, -low / step

    def forward(self, values: Tensor) -> Tensor:
        levels = values * self._scale + self._shift
        return torch.fake_quantize_per_tensor_affine(levels, 1.0, 0, 0, 255)


def _grid(layer: nn.Linear | nn.Conv2d, seen: Seen) -> _Grid:
    if seen.low.min() >= 0:  # After a ReLU. Level 0 must be 0, as a convolution's padding is.
        return _Grid(torch.zeros(()), seen.high.max() * RECTIFIED_MARGIN / 255)
    # A step for each channel suits the inputs, and one for all suits the weights, into which the
    # steps are folded (Xiao et al. 2023). Take the compromise with the least expected error.
    own = (seen.high - seen.low) * SIGNED_MARGIN / 255
    floors = own.quantile(torch.tensor([0.5, 0.9, 0.99, 1]))

    def error(step: Tensor) -> float:
        weights = layer.weight * step
        of_weights = (weights.abs().amax(1) / 127).square().sum() * (seen.variance / step**2).sum()
        return float(weights.square().sum() + of_weights)

    step = min((own.clamp(min=floor) for floor in [floors[0] / 4, *floors]), key=error)
    return _Grid((seen.low + seen.high) / 2 - 127.5 * step, step)


class _Product(nn.Module):
    """Takes a grid's levels. Its bias makes it exact for the mean input."""

    def __init__(self, layer: nn.Linear | nn.Conv2d, grid: _Grid, mean: Tensor, limit: int) -> None:
        super().__init__()
        assert layer.bias is not None
        exact = layer.weight.movedim(1, -1)  # outputs, (rows, columns,) inputs
        levels, scale = _rounded(exact * grid.step, limit)
        at_mean = levels @ ((mean - grid.low) / grid.step) * scale[..., 0]
        self.bias = layer.bias + (exact @ mean - at_mean).reshape(len(exact), -1).sum(1)
        self.levels, self.scale = levels.movedim(-1, 1).to(torch.int8).contiguous(), scale
        self._multiply: Callable[[Tensor, Tensor, Tensor], Tensor] = F.linear
        if isinstance(layer, nn.Conv2d):
            self._multiply = partial(F.conv2d, stride=layer.stride, padding=layer.padding)
        elif limit < 127:
            self._multiply = _as_convolution

    def forward(self, levels: Tensor) -> Tensor:
        return self._multiply(levels, self.levels.float() * self.scale, self.bias)


def _as_convolution(values: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    """`F.linear`. Without VNNI, OpenVINO's int8 beats fp32 only in its convolutions."""
    row = values.reshape(1, -1, values.shape[-1]).transpose(1, 2)[:, :, None]
    products = F.conv2d(row, weights[:, :, None, None], bias)
    return products[:, :, 0].transpose(1, 2).reshape(*values.shape[:-1], -1)


class _Mlp(nn.Module):
    def __init__(self, mlp: Mlp, given: Seen, inner: Seen, limit: int) -> None:
        super().__init__()
        order = inner.high.argsort(descending=True)
        loud, quiet = order[:LOUD_NEURONS], order[LOUD_NEURONS:]
        self.grid = _grid(mlp.fc1, given)
        step = (inner.high[quiet].max() * RECTIFIED_MARGIN - GELU_MINIMUM) / 254
        between = _Grid((GELU_MINIMUM / step).floor() * step, step)

        def first(neurons: Tensor) -> nn.Module:
            part = _linear(mlp.fc1.weight[neurons], mlp.fc1.bias[neurons])
            # The exact GELU is quicker here than its approximation, and within a rounding of it.
            return nn.Sequential(_Product(part, self.grid, given.mean, limit), nn.GELU())

        second = _linear(mlp.fc2.weight[:, quiet], mlp.fc2.bias)
        self.quiet = nn.Sequential(
            first(quiet), between, _Product(second, between, inner.mean[quiet], limit)
        )
        self.loud = nn.Sequential(first(loud), _linear(mlp.fc2.weight[:, loud], None))

    def forward(self, states: Tensor) -> Tensor:
        levels = self.grid(states)
        output: Tensor = self.quiet(levels) + self.loud(levels)
        return output


def _linear(weight: Tensor, bias: Tensor | None) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight), bias is not None, device="meta")
    weights = {"weight": weight} | ({} if bias is None else {"bias": bias})
    layer.load_state_dict(weights, assign=True)
    return layer
