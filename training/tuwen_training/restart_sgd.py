"""Static restart SGD (Li and Lü): the rate schedule, and momentum as the paper writes it."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.optim.optimizer import ParamsT


@dataclass(frozen=True)
class StaticRestart:
    """After every `period` batches, a rate of at least `floor` is multiplied by `decay`, and a
    lower one restarts at `peak * restart_share`. The defaults are the paper's."""

    peak: float = 0.1
    floor: float = 0.0005
    decay: float = 0.9
    restart_share: float = 0.5
    period: int = 1000

    def rate(self, batches_done: int) -> float:
        periods = batches_done // self.period
        first, later = self._cycles()
        if periods < first:
            return self.peak * self.decay**periods
        return self.peak * self.restart_share * self.decay ** ((periods - first) % later)

    def restarts(self, batches: int) -> list[int]:
        """The batch counts at which the rate restarts, in a run of `batches`."""
        first, later = self._cycles()
        return list(range(first * self.period, batches, later * self.period))

    def fitted(self, batches: int, restarts: int) -> StaticRestart:
        """This schedule, rescaled so that a run of `batches` ends just before a further restart.

        The period takes up the scale, and the decay what a whole-number period leaves over.
        """
        first, later = self._cycles()
        wanted = first + restarts * later
        period = max(1, round(batches / wanted))
        periods = math.ceil(batches / period)
        fitted = replace(self, period=period, decay=self.decay ** (wanted / periods))
        # Cycles are whole numbers of periods too, so the count can be off either way.
        while len(fitted.restarts(batches)) < restarts and fitted.decay > self.floor / self.peak:
            fitted = replace(fitted, decay=fitted.decay**1.01)
        while len(fitted.restarts(batches)) > restarts:
            fitted = replace(fitted, decay=fitted.decay**0.999)
        return fitted

    def _cycles(self) -> tuple[int, int]:
        """The periods in the first cycle and in each later one."""

        def periods_from(start: float) -> int:
            return max(1, math.floor(math.log(self.floor / start, self.decay)) + 2)

        return periods_from(self.peak), periods_from(self.peak * self.restart_share)


class MomentumSGD(torch.optim.Optimizer):
    """v ← momentum·v - rate·g, x ← x + v.

    `torch.optim.SGD` applies the current rate to the whole history, so at a restart it would
    multiply the old gradients' step a hundredfold too.
    """

    def __init__(
        self, parameters: ParamsT, lr: float, momentum: float, weight_decay: float = 0.0
    ) -> None:
        super().__init__(parameters, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                state = self.state[weight]
                if not state:
                    state["velocity"] = torch.zeros_like(weight)
                velocity = state["velocity"].mul_(group["momentum"])
                velocity.sub_(weight.grad, alpha=group["lr"])
                if group["weight_decay"]:
                    velocity.sub_(weight, alpha=group["lr"] * group["weight_decay"])
                weight.add_(velocity)
