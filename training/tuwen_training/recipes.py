"""Every recipe behind one call. The class of a configuration says which one it is for."""

from pathlib import Path

from tuwen_models.bundle import Bundle, RecipeName, TaskName
from tuwen_models.english import review_english
from tuwen_models.errors import InputError
from tuwen_training.config import LoopConfig
from tuwen_training.datasets import Dataset
from tuwen_training.features import FeatureCache
from tuwen_training.progress import Reporter
from tuwen_training.regions import RegionCache
from tuwen_training.retrieval import PaperConfig, split_for_paper, train_paper
from tuwen_training.retrieval_adapt import TuningConfig, split_for_tuning, train_tuned
from tuwen_training.splits import outside_test
from tuwen_training.vqa import VqaConfig, readable, split_questions
from tuwen_training.vqa_adapt import AdaptConfig, train_adapt
from tuwen_training.vqa_paper import AttentionConfig, train_attention

CONFIGS: dict[tuple[TaskName, RecipeName], type[LoopConfig]] = {
    ("retrieval", "adapt"): TuningConfig,
    ("retrieval", "paper"): PaperConfig,
    ("vqa", "adapt"): AdaptConfig,
    ("vqa", "paper"): AttentionConfig,
}


def shortages(config: LoopConfig, dataset: Dataset) -> list[str]:
    """What the recipe would miss in the data set. It needs no model to tell."""
    quiet, hint = Reporter(quiet=True), ""
    samples = outside_test(dataset, quiet)
    if isinstance(config, AdaptConfig):
        samples = readable(samples, review_english, quiet)
        hint = " This recipe counts only questions in English."
    try:
        if isinstance(config, VqaConfig):
            split_questions(samples, config.answers)
        else:
            (split_for_paper if isinstance(config, PaperConfig) else split_for_tuning)(samples)
    except InputError as error:
        return [f"{error}{hint}"]
    return []


def train(
    config: LoopConfig,
    dataset: Dataset,
    out: Path,
    features: FeatureCache,
    regions: RegionCache,
    reporter: Reporter,
    word_vectors: Path | None = None,
) -> Bundle:
    match config:
        case TuningConfig():
            return train_tuned(dataset, out, config, features, reporter)
        case PaperConfig():
            return train_paper(dataset, out, config, features, reporter, word_vectors)
        case AdaptConfig():
            return train_adapt(dataset, out, config, regions, features, reporter)
        case AttentionConfig():
            return train_attention(dataset, out, config, regions, reporter)
    raise TypeError(config)
