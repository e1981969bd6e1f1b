"""The activation of a trained network's hidden layers."""

from typing import Literal

from torch import nn

Activation = Literal["relu", "leaky-relu", "tanh", "gelu"]

LEAK = 0.15  # as Wang, Duan and Niu chose it


def activation(name: Activation) -> nn.Module:
    if name == "leaky-relu":
        return nn.LeakyReLU(LEAK)
    return {"relu": nn.ReLU(), "tanh": nn.Tanh(), "gelu": nn.GELU()}[name]
