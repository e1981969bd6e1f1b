"""The one training loop: seeded, resumable, keeping the epoch that is best on validation."""

import math
from collections import Counter
from itertools import islice
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from tuwen_models.bundle import Curves
from tuwen_models.errors import InputError
from tuwen_training import team
from tuwen_training.checkpoints import Checkpoint
from tuwen_training.config import LoopConfig
from tuwen_training.optimizers import optimizer_for, schedule_for
from tuwen_training.progress import Reporter

# Enough for every cycle of the rate to settle. Within limits, the default epochs come to this.
DEFAULT_BATCHES = 640


class Task(Protocol):
    """What is particular to one kind of model. Its randomness must come from torch."""

    @property
    def network(self) -> nn.Module: ...

    @property
    def examples(self) -> int: ...

    def order(self) -> Tensor:
        """The example numbers for one epoch. Neighbours share a batch."""

    def loss(self, batch: Tensor) -> dict[str, Tensor]:
        """For these example numbers, the `loss` to minimise and any terms to record beside it."""

    def validate(self) -> float:
        """The figure that chooses the epoch. Higher is better."""


def fit(
    task: Task,
    config: LoopConfig,
    checkpoint: Checkpoint,
    reporter: Reporter,
    title: str = "Training",
) -> Curves:
    """Train `task.network`, and leave it with the weights of its best epoch."""
    network = task.network
    trained = {name: p for name, p in network.named_parameters() if p.requires_grad}
    optimizer = optimizer_for(config, trained)
    tensors = list(trained.values())
    clipped = [[each] for each in tensors] if config.clip_each_tensor else [tensors]
    per_epoch = math.ceil(task.examples / config.batch_size)
    fitted = min(max(math.ceil(DEFAULT_BATCHES / per_epoch), config.least_epochs), 300)
    epochs = config.epochs or fitted
    rates, curves = schedule_for(config, per_epoch * epochs)
    best: dict[str, Tensor] = {}

    team.follow_leader(network)
    if saved := checkpoint.load():
        groups, curves = saved
        network.load_state_dict(groups.pop("network"))
        best = groups.pop("best")
        state = {int(number): own for number, own in groups.items()}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        for parameter, own in optimizer.state.items():  # Fused Adam needs its weight's layout.
            alike = {name: t for name, t in own.items() if t.shape == parameter.shape}
            own.update({name: torch.empty_like(parameter).copy_(t) for name, t in alike.items()})
        rates = islice(rates, len(curves.rate), None)
        reporter.note(f"Resuming after epoch {len(curves.epochs)} of {epochs}.")
    elif checkpoint.path.exists():
        reporter.note(
            "The data or the settings have changed since the checkpoint. Starting afresh."
        )

    reporter.watch(title, curves)
    with reporter.bar(title, per_epoch * epochs, done=len(curves.rate)) as advance:
        status = ""
        for epoch in range(len(curves.epochs) + 1, epochs + 1):
            # A seed for each epoch means that resuming needs no generator state.
            torch.manual_seed(np.random.SeedSequence([config.seed, epoch]).generate_state(1)[0])
            network.train()
            sums: Counter[str] = Counter()
            for batch in task.order().tensor_split(per_epoch):
                rate = next(rates)
                for group in optimizer.param_groups:
                    group["lr"] = rate * group["share"]
                terms = task.loss(batch)
                optimizer.zero_grad()
                terms["loss"].backward()
                team.average_gradients(trained.values())
                for together in clipped:
                    nn.utils.clip_grad_norm_(together, config.max_gradient_norm)
                optimizer.step()

                values = {name: term.item() for name, term in terms.items()}
                _check_finite(values["loss"], epoch, config)
                sums.update(values)
                curves.rate.append(rate)
                curves.loss.append(values["loss"])
                advance(1, status)

            network.eval()
            with torch.no_grad():
                score = float(team.from_leader(lambda: str(task.validate()).encode()))
            _check_finite(score, epoch, config)
            # A few easy photos soon score perfectly, and the later epoch is then the surer one.
            if all(score >= earlier["validation"] for earlier in curves.epochs):
                curves.best_epoch = epoch
                best = {name: t.to("cpu", copy=True) for name, t in network.state_dict().items()}
            curves.epochs.append(
                {n: s / per_epoch for n, s in sums.items()} | {"validation": score}
            )
            status = f"loss {curves.epochs[-1]['loss']:.3f}, validation {score:.3f}"

            if checkpoint.due():
                groups = {str(n): own for n, own in optimizer.state_dict()["state"].items()}
                checkpoint.save(groups | {"network": network.state_dict(), "best": best}, curves)

    network.load_state_dict(best)
    network.eval()
    return curves


def _check_finite(value: float, epoch: int, config: LoopConfig) -> None:
    if not math.isfinite(value):
        raise InputError(
            "diverged",
            f"The loss stopped being finite in epoch {epoch}. Use a rate below {config.rate}.",
        )
