"""What training and evaluation both start from."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from tuwen_training.datasets import Dataset
    from tuwen_training.features import FeatureCache
    from tuwen_training.progress import Reporter
    from tuwen_training.regions import RegionCache

DatasetPath = Annotated[
    Path,
    typer.Argument(
        help="A folder, a table, or anything else that `tuwen import` reads.",
        show_default=False,
    ),
]


def open_inputs(path: Path) -> tuple[Dataset, FeatureCache, RegionCache, Reporter]:
    from tuwen_training import team
    from tuwen_training.progress import Reporter
    from tuwen_training.readers import read_dataset, reading_warnings

    dataset, reporter = read_dataset(path), Reporter(quiet=not team.leads())
    for problem in dataset.problems:
        reporter.note(f"Left out {problem}")
    for warning in reading_warnings(dataset):
        reporter.note(warning)
    return dataset, *open_caches(), reporter


def open_caches() -> tuple[FeatureCache, RegionCache]:
    from tuwen.settings import read_settings
    from tuwen_training.features import FeatureCache
    from tuwen_training.regions import RegionCache

    settings = read_settings()
    regions = RegionCache(settings.region_cache, settings.region_cache_bytes)
    return FeatureCache(settings.feature_cache), regions
