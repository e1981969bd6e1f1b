"""The one training loop: seeded, resumable, keeping the epoch that is best on validation."""

import json
import math
import time
from collections import Counter
from pathlib import Path
from typing import Annotated, ClassVar, Protocol

import numpy as np
import safetensors.torch
import torch
from pydantic import BaseModel, Field
from safetensors import safe_open
from torch import Tensor, nn

from tuwen_models.bundle import Curves
from tuwen_models.disk import write_atomically
from tuwen_models.errors import InputError
from tuwen_training.progress import Reporter
from tuwen_training.restart_sgd import MomentumSGD, StaticRestart

# The paper's schedule runs from 0.1 down to 0.0005.
FLOOR_SHARE = StaticRestart.floor / StaticRestart.peak
# Enough for every cycle of the rate to settle. Within limits, the default epochs come to this.
DEFAULT_BATCHES = 640
SAVING_SHARE = 0.02  # of the time, at most, goes into checkpoints


Rate = Annotated[float, Field(ge=1e-6, le=100, description="The first and highest learning rate.")]
Weight = Annotated[float, Field(ge=0, le=1000)]


class LoopConfig(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    least_epochs: ClassVar[int] = 8  # where `epochs` is left to be fitted

    seed: int = Field(0, ge=0, lt=2**32)
    epochs: int | None = Field(
        None, gt=0, le=100_000, description="By default, fitted to the data."
    )
    batch_size: int = Field(100, gt=1, le=10_000)
    rate: Rate
    momentum: float = Field(0.9, ge=0, lt=1)
    weight_decay: Weight = 0.0
    max_gradient_norm: float = Field(gt=0)
    restarts: int = Field(2, ge=0, le=100)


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


class Checkpoint:
    """A file that lets a run go on after a kill. `run` names its data and settings."""

    def __init__(self, path: Path, run: str, interval_seconds: float = 2) -> None:
        self.path, self._run, self._interval = path, run, interval_seconds
        self._due_at = time.monotonic() + interval_seconds

    def due(self) -> bool:
        return not self._interval or time.monotonic() >= self._due_at

    def save(self, groups: dict[str, dict[str, Tensor]], curves: Curves) -> None:
        began = time.monotonic()
        tensors = {
            json.dumps([group, name]): tensor.contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        header = {"run": self._run, "curves": curves.model_dump_json()}
        write_atomically(self.path, safetensors.torch.save(tensors, header))
        ended = time.monotonic()
        self._due_at = ended + max(self._interval, (ended - began) / SAVING_SHARE)

    def load(self) -> tuple[dict[str, dict[str, Tensor]], Curves] | None:
        """None unless the file is from this very run."""
        if not self.path.exists():
            return None
        with safe_open(self.path, "pt") as file:
            if file.metadata()["run"] != self._run:
                return None
            groups: dict[str, dict[str, Tensor]] = {}
            for key in file.keys():  # noqa: SIM118 - not a dictionary
                group, name = json.loads(key)
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
            return groups, Curves.model_validate_json(file.metadata()["curves"])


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
    optimizer = MomentumSGD(trained.values(), config.rate, config.momentum, config.weight_decay)
    per_epoch = math.ceil(task.examples / config.batch_size)
    fitted = min(max(math.ceil(DEFAULT_BATCHES / per_epoch), config.least_epochs), 300)
    epochs = config.epochs or fitted
    total = per_epoch * epochs
    schedule = StaticRestart(config.rate, config.rate * FLOOR_SHARE).fitted(total, config.restarts)
    curves = Curves(period=schedule.period, decay=schedule.decay, restarts=schedule.restarts(total))
    best: dict[str, Tensor] = {}

    if saved := checkpoint.load():
        groups, curves = saved
        network.load_state_dict(groups["network"])
        best = groups["best"]
        for name, velocity in groups["velocity"].items():
            optimizer.state[trained[name]]["velocity"] = velocity.to(trained[name].device)
        reporter.note(f"Resuming after epoch {len(curves.epochs)} of {epochs}.")
    elif checkpoint.path.exists():
        reporter.note(
            "The data or the settings have changed since the checkpoint. Starting afresh."
        )

    reporter.watch(title, curves)
    with reporter.bar(title, total, done=len(curves.rate)) as advance:
        status = ""
        for epoch in range(len(curves.epochs) + 1, epochs + 1):
            # A seed for each epoch means that resuming needs no generator state.
            torch.manual_seed(np.random.SeedSequence([config.seed, epoch]).generate_state(1)[0])
            network.train()
            sums: Counter[str] = Counter()
            for batch in task.order().tensor_split(per_epoch):
                rate = optimizer.param_groups[0]["lr"] = schedule.rate(len(curves.rate))
                terms = task.loss(batch)
                optimizer.zero_grad()
                terms["loss"].backward()
                nn.utils.clip_grad_norm_(trained.values(), config.max_gradient_norm)
                optimizer.step()

                values = {name: term.item() for name, term in terms.items()}
                if not math.isfinite(values["loss"]):
                    raise InputError(
                        "diverged",
                        f"The loss stopped being finite in epoch {epoch}. "
                        f"Use a rate below {config.rate}.",
                    )
                sums.update(values)
                curves.rate.append(rate)
                curves.loss.append(values["loss"])
                advance(1, status)

            network.eval()
            with torch.no_grad():
                score = task.validate()
            # A few easy photos soon score perfectly, and the later epoch is then the surer one.
            if all(score >= earlier["validation"] for earlier in curves.epochs):
                curves.best_epoch = epoch
                best = {name: t.to("cpu", copy=True) for name, t in network.state_dict().items()}
            curves.epochs.append(
                {n: s / per_epoch for n, s in sums.items()} | {"validation": score}
            )
            status = f"loss {curves.epochs[-1]['loss']:.3f}, validation {score:.3f}"

            if checkpoint.due():
                velocities = {
                    name: optimizer.state[p]["velocity"]
                    for name, p in trained.items()
                    if p in optimizer.state
                }
                groups = {"network": network.state_dict(), "best": best, "velocity": velocities}
                checkpoint.save(groups, curves)

    network.load_state_dict(best)
    network.eval()
    return curves
