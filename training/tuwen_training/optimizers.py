"""The optimiser and the schedule of rates that a configuration names."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import count, repeat

import torch
from torch import Tensor, optim
from torch.optim.lr_scheduler import CosineAnnealingWarmRestarts, LRScheduler, StepLR

from tuwen_models.bundle import Curves
from tuwen_training.config import LoopConfig
from tuwen_training.restart_sgd import MomentumSGD, StaticRestart

STEPS, STEP_DECAY = 10, 0.6  # of the stepped schedule, by default


def optimizer_for(config: LoopConfig, parameters: Mapping[str, Tensor]) -> optim.Optimizer:
    """Each group has a `share` of the rate."""
    by_share = defaultdict(list)
    for name, parameter in parameters.items():
        by_share[config.rate_share(name)].append(parameter)
    kinds: dict[str, Callable[..., optim.Optimizer]] = {
        "sgd": partial(MomentumSGD, momentum=config.momentum),
        "rmsprop": optim.RMSprop,
        "adam": partial(optim.Adam, fused=True),
        "adadelta": optim.Adadelta,
    }
    groups = [{"params": own, "share": share} for share, own in by_share.items()]
    return kinds[config.optimizer](groups, lr=config.rate, weight_decay=config.weight_decay)


def schedule_for(config: LoopConfig, batches: int) -> tuple[Iterator[float], Curves]:
    """The rate of each batch in turn, and empty curves that say how those run."""
    peak, floor = config.rate, config.rate * config.floor_share
    restarts: list[int] = []
    match config.schedule:
        case "restart":
            if config.period:
                decay = config.decay or StaticRestart.decay
                static = StaticRestart(peak, floor, decay, period=config.period)
            else:
                static = StaticRestart(peak, floor).fitted(batches, config.restarts)
            period, decay, restarts = static.period, static.decay, static.restarts(batches)
            rates: Iterator[float] = map(static.rate, count())
        case "stepped":
            # Wang, Duan and Niu's formula is lost. This one fits all that their text says.
            period, decay = config.period or math.ceil(batches / STEPS), config.decay or STEP_DECAY
            rates = (floor + (peak - floor) * decay ** (done // period) for done in count())
        case "decay":
            decay = config.decay or StaticRestart.decay
            period = config.period or math.ceil(batches / math.log(config.floor_share, decay))
            if not config.decay and not config.period:  # End at the floor, however short the run.
                decay = config.floor_share ** (period / batches)
            rates = _from_torch(peak, partial(StepLR, step_size=period, gamma=decay))
        case "cosine":
            period, decay = config.period or math.ceil(batches / (config.restarts + 1)), 1.0
            restarts = list(range(period, batches, period))
            cosine = partial(CosineAnnealingWarmRestarts, T_0=period, eta_min=floor)
            rates = _from_torch(peak, cosine)
        case "constant":
            period, decay, rates = batches, 1.0, repeat(peak)
    return rates, Curves(period=period, decay=decay, restarts=restarts)


def _from_torch(peak: float, kind: Callable[[optim.Optimizer], LRScheduler]) -> Iterator[float]:
    """On an optimiser of its own, so that a resumed run can skip ahead."""
    idle = optim.SGD([torch.zeros(1)], peak)
    scheduler = kind(idle)
    while True:
        yield float(scheduler.get_last_lr()[0])
        idle.step()
        scheduler.step()
