"""The experiments on MNIST and CIFAR: Li and Lü's restarts, and Wang, Duan and Niu's four arms."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision import datasets

from tuwen_models.disk import content_hash
from tuwen_models.errors import InputError
from tuwen_training.checkpoints import Checkpoint
from tuwen_training.loop import fit
from tuwen_training.progress import Reporter
from tuwen_training.studies.classifiers import SIDE, ClassifierConfig, ClassifierTask, Pictures
from tuwen_training.studies.plan import Arm, Comparison, Inputs, Outcome, Settings, trying

LOADERS = {"mnist": datasets.MNIST, "cifar10": datasets.CIFAR10, "cifar100": datasets.CIFAR100}
TITLES = {"mnist": "MNIST", "cifar10": "CIFAR-10", "cifar100": "CIFAR-100"}
REDUCED_TO = {"train": 5000, "test": 2000}
VALIDATION_ONE_IN = 5


class _Classification:
    sets: tuple[str, ...]

    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._full = inputs, inputs.preset == "full"
        self._parts = {name: self._load(name) for name in self.sets}
        parts = [part for own in self._parts.values() for part in own]
        tensors = [tensor for part in parts for tensor in (part.pixels, part.labels)]
        self.data_hash = content_hash(b"".join(each.numpy().tobytes() for each in tensors))

    def run(self, settings: Settings, scratch: Path) -> Outcome:
        settings = dict(settings)
        parts, config = self._parts[settings.pop("data")], ClassifierConfig(**settings)
        torch.manual_seed(config.seed)
        classes = max(int(part.labels.max()) for part in parts) + 1
        task = ClassifierTask(config, classes, *parts[:2])
        curves = fit(task, config, Checkpoint(scratch / "checkpoint", ""), Reporter(quiet=True))
        return Outcome.of(curves, task.accuracy(parts[2]))

    def _load(self, name: str) -> tuple[Pictures, Pictures, Pictures]:
        """To train, validate and test on. Every seed has the same."""
        self._inputs.reporter.note(f"Reading {TITLES[name]}.")
        sources = {split: _source(self._inputs.data, name, split) for split in REDUCED_TO}
        if sources["train"].classes != sources["test"].classes:
            raise InputError("bad_table", f"{name}/train and {name}/test have different classes.")
        rest, test = (
            _drawn(source, len(source) if self._full else REDUCED_TO[split])
            for split, source in sources.items()
        )
        held = min(math.ceil(len(rest.labels) / VALIDATION_ONE_IN), 5000)
        train, validation = (
            Pictures(rest.pixels[rows], rest.labels[rows])
            for rows in (slice(held, None), slice(held))
        )
        return train, validation, test


def _source(data: Path, name: str, split: str) -> Any:
    try:
        if (data / name / "train").is_dir():
            return datasets.ImageFolder(data / name / split)
        return LOADERS[name](data, train=split == "train", download=True)
    except (OSError, RuntimeError) as error:
        raise InputError(
            "no_dataset",
            f"{TITLES[name]} could not be read or downloaded ({error}). Put its pictures in "
            f"{data / name}, as train/CLASS/*.png and test/CLASS/*.png.",
        ) from None


def _drawn(source: Any, most: int) -> Pictures:
    drawn = [source[n] for n in np.random.default_rng(0).permutation(len(source))[:most].tolist()]
    pixels = np.array([picture.convert("RGB").resize((SIDE, SIDE)) for picture, _ in drawn])
    labels = torch.tensor([label for _, label in drawn])
    return Pictures(torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous(), labels)


class CifarRestart(_Classification):
    sets = ("cifar10",)

    @property
    def seeds(self) -> int:
        return 10 if self._full else 3

    def comparisons(self) -> list[Comparison]:
        per_epoch = math.ceil(len(self._parts["cifar10"][0].labels) / 100)
        base = {"data": "cifar10", "epochs": self._inputs.epochs or 16, "weight_decay": 0.0002}
        base["blocks"] = 5 if self._full else 1
        schedules: dict[str, Settings] = {
            "momentum": {"schedule": "constant"},
            "the paper's settings, which never restart": {"period": 3 * per_epoch, "decay": 0.69},
            "decay only": {"schedule": "decay"},
            "static restart, twice": {"schedule": "restart"},
            "cosine restart, twice": {"schedule": "cosine"},
        }
        # A rate that never falls has to start lower.
        arms = [
            Arm(
                name, base | own, trying("rate", *(0.03, 0.1) if name == "momentum" else (0.1, 0.3))
            )
            for name, own in schedules.items()
        ]
        return [
            Comparison("Against a constant rate", "Accuracy", arms),
            Comparison("Against the decay-only control", "Accuracy", arms[2:]),
        ]


class LeakyRelu(_Classification):
    sets = tuple(LOADERS)

    @property
    def seeds(self) -> int:
        return 20 if self._full else 3

    def comparisons(self) -> list[Comparison]:
        size = {"epochs": 150, "width": 32} if self._full else {"epochs": 15, "width": 16}
        size["epochs"] = self._inputs.epochs or size["epochs"]
        arms = {
            f"{name}, {rate}": size | {"activation": activation, "schedule": schedule}
            for rate, schedule in (("fixed rate", "constant"), ("stepped rate", "stepped"))
            for name, activation in (("ReLU", "relu"), ("Leaky ReLU", "leaky-relu"))
        }
        rates = trying("rate", 0.01, 0.03)
        return [
            Comparison(
                TITLES[data],
                "Accuracy",
                [Arm(n, a | {"data": data}, rates) for n, a in arms.items()],
            )
            for data in self.sets
        ]
