"""What a study is: arms to compare, and a way to run one of them once."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from pydantic import BaseModel

from tuwen_models.bundle import Curves
from tuwen_training.features import FeatureCache
from tuwen_training.progress import Reporter
from tuwen_training.regions import RegionCache

Preset = Literal["reduced", "full"]
Settings = dict[str, Any]

RATES_KEPT = 400  # of a run, for its plot


@dataclass(frozen=True)
class Inputs:
    data: Path
    preset: Preset
    epochs: int | None  # in place of the preset's
    features: FeatureCache
    regions: RegionCache
    reporter: Reporter


@dataclass(frozen=True)
class Arm:
    """One of its `candidates` is chosen on validation, and added to its `settings`."""

    name: str
    settings: Settings
    candidates: Sequence[Settings] = ()


@dataclass(frozen=True)
class Comparison:
    """Each arm is tested against the first."""

    title: str
    figure: str
    arms: Sequence[Arm]

    def __post_init__(self) -> None:
        if len({len(arm.candidates) for arm in self.arms}) > 1:
            raise ValueError(f"The arms of {self.title!r} must have the same tuning budget.")


class Outcome(BaseModel):
    """A run that diverged has no figures."""

    validation: float | None = None
    test: float | None = None
    by_epoch: list[float] = []  # on validation
    rates: list[float] = []
    restarts: list[int] = []

    @classmethod
    def of(cls, curves: Curves, test: float) -> Outcome:
        scores = [epoch["validation"] for epoch in curves.epochs]
        rates = curves.rate[:: max(1, len(curves.rate) // RATES_KEPT)]
        return cls(
            validation=max(scores),
            test=test,
            by_epoch=scores,
            rates=rates,
            restarts=curves.restarts,
        )


class Study(Protocol):
    @property
    def seeds(self) -> int: ...

    @property
    def data_hash(self) -> str:
        """Stored runs are used again only on the same data."""

    def comparisons(self) -> list[Comparison]: ...

    def run(self, settings: Settings, scratch: Path) -> Outcome:
        """`settings` holds the seed. An interrupted run finds `scratch` as it left it."""


def trying(name: str, *values: Any) -> list[Settings]:
    return [{name: value} for value in values]


def rates_around(usual: float) -> list[Settings]:
    return trying("rate", *(float(f"{usual * factor:.2g}") for factor in (1 / 3, 1, 3)))
