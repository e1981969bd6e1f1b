from typing import get_args

import pytest
import torch
from torch import nn

from tuwen_models.errors import InputError
from tuwen_training.checkpoints import Checkpoint
from tuwen_training.config import LoopConfig, ScheduleName
from tuwen_training.loop import fit

CONFIG = LoopConfig(epochs=12, batch_size=8, rate=0.05, max_gradient_norm=1e30)


class Line:
    """Fits a line, with dropout so that randomness matters. It can stop as if killed."""

    examples = 30

    def __init__(self, stop_after=None, scores=None):
        torch.manual_seed(0)
        self.network = nn.Sequential(nn.Dropout(0.1), nn.Linear(3, 1))
        self.x = torch.randn(self.examples, 3)
        self.batches, self.stop_after, self.scores, self.weights = 0, stop_after, scores, []

    def order(self):
        return torch.randperm(self.examples)

    def loss(self, batch):
        if self.batches == self.stop_after:
            raise KeyboardInterrupt
        self.batches += 1
        return {"loss": (self.network(self.x[batch])[:, 0] - self.x[batch].sum(1)).square().mean()}

    def validate(self):
        self.weights.append(self.network[1].weight.clone())
        if self.scores:
            return self.scores[len(self.weights) - 1]
        return -(self.network(self.x)[:, 0] - self.x.sum(1)).square().mean().item()


@pytest.fixture
def checkpoint(tmp_path):
    return lambda name, run="run": Checkpoint(tmp_path / name, run, interval_seconds=0)


@pytest.mark.parametrize(
    "choice",
    [
        *({"schedule": name} for name in get_args(ScheduleName)),
        *({"optimizer": name, "schedule": "cosine"} for name in ("rmsprop", "adam")),
        {"optimizer": "adadelta", "rate": 10, "schedule": "constant"},
    ],
    ids=str,
)
def test_a_resumed_run_matches_an_unbroken_one(checkpoint, quiet, choice):
    unbroken, resumed, config = Line(), Line(), CONFIG.model_copy(update=choice)
    expected = fit(unbroken, config, checkpoint("a"), quiet)
    with pytest.raises(KeyboardInterrupt):
        fit(Line(stop_after=22), config, checkpoint("b"), quiet)
    assert fit(resumed, config, checkpoint("b"), quiet) == expected
    assert resumed.batches == 48 - 20
    assert torch.equal(resumed.network[1].weight, unbroken.network[1].weight)
    assert expected.epochs[-1]["loss"] < expected.epochs[0]["loss"] / 3


def test_another_runs_checkpoint_is_not_resumed(checkpoint, quiet):
    first = fit(Line(), CONFIG, checkpoint("a"), quiet)
    task = Line()
    second = fit(task, CONFIG.model_copy(update={"seed": 1}), checkpoint("a", "other"), quiet)
    assert task.batches == 48
    assert second.loss != first.loss


def test_the_best_epoch_on_validation_is_kept(checkpoint, quiet):
    task = Line(scores=[0.1, 0.2, 0.9] + [0.5] * 9)
    assert fit(task, CONFIG, checkpoint("a"), quiet).best_epoch == 3
    assert torch.equal(task.network[1].weight, task.weights[2])


def test_divergence_names_the_rate(checkpoint, quiet):
    with pytest.raises(InputError, match="rate below"):
        fit(Line(), CONFIG.model_copy(update={"rate": 1e6}), checkpoint("a"), quiet)
