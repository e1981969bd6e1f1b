"""Whether a candidate is better than the live model, on photos that neither has seen."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from pydantic import BaseModel, Field

from tuwen_models.answering import AnyAnswerer
from tuwen_models.bundle import TaskName
from tuwen_models.encoders import Features
from tuwen_models.spaces import SharedSpace
from tuwen_models.trained import Model
from tuwen_training.datasets import Dataset
from tuwen_training.evaluation import (
    Embedded,
    Outcomes,
    class_names,
    class_precisions,
    embed,
    mean_of,
    pair_ranks,
    reciprocal,
)
from tuwen_training.features import FeatureCache, Sample, distinct_samples
from tuwen_training.progress import Reporter
from tuwen_training.regions import RegionCache
from tuwen_training.vqa_accuracy import credit
from tuwen_training.vqa_evaluation import predict

MIN_PHOTOS = 10
MAX_PHOTOS = {"retrieval": 2000, "vqa": 500}
RESAMPLES = 2000
CONFIDENCE = 0.95
R1_ALLOWANCE = 0.02
LEAST_GAIN = 0.005  # Less comes from a few photos, on which a bootstrap is too sure.

# Each figure is the mean of its directions. The main figure comes first.
Measures = dict[str, Sequence[Outcomes]]


class Comparison(BaseModel):
    live: float
    candidate: float
    low: float = Field(description="The 95% interval of `candidate` - `live` starts here.")
    high: float


class Verdict(BaseModel):
    passed: bool
    reason: str
    live_model: str
    photos: int = Field(description="Held-out photos that neither model has seen.")
    main_figure: str | None = None
    figures: dict[str, Comparison] = {}


def held_out_photos(dataset: Dataset, seen: Collection[str]) -> list[Sample]:
    """The `test` photos with something to score, in an order that does not depend on the others."""
    samples = distinct_samples(dataset.photos, Reporter(quiet=True))
    held = [s for s in samples if s.split == "test" and s.hash not in seen]
    return sorted((s for s in held if s.texts or s.questions), key=lambda sample: sample.hash)


def shortage(task: TaskName, samples: list[Sample]) -> str | None:
    """What is missing for a comparison, if anything is."""
    needs = f"To compare two models, {MIN_PHOTOS} held-out photos that neither has seen need"
    if task == "vqa":
        count = sum(bool(sample.questions) for sample in samples)
        return None if count >= MIN_PHOTOS else f"{needs} a question, and {count} have one."
    if _enough_captions(samples) or _enough_labels(samples):
        return None
    captioned = sum(bool(sample.captions) for sample in samples)
    return (
        f"{needs} a caption, or a label with 2 different ones among them. {captioned} have a "
        f"caption, and {sum(bool(s.labels) for s in samples)} a label, with "
        f"{len(class_names(samples))} different ones."
    )


def judge(
    live: Model,
    candidate: Model,
    dataset: Dataset,
    features: FeatureCache,
    regions: RegionCache,
    reporter: Reporter,
) -> Verdict:
    models = (live, candidate)
    task: TaskName = "retrieval" if isinstance(live, SharedSpace) else "vqa"
    seen = frozenset().union(*(model.trained_on | model.validated_on for model in models))
    samples = [s for s in held_out_photos(dataset, seen) if s.questions or task == "retrieval"]
    samples = samples[: MAX_PHOTOS[task]]
    found: dict[str, Features] = {}  # Kept, because a photo may be deleted meanwhile.
    for model in models:  # Both are scored on the photos that both can read.
        if isinstance(model, SharedSpace):
            samples, found[model.id] = features.of_photos(model.images, samples, reporter)
        else:
            samples = regions.fill(model.images, samples, reporter)
    if reason := shortage(task, samples):
        return Verdict(passed=False, reason=reason, live_model=live.id, photos=len(samples))
    before, after = (
        _searching(embed(model, samples, found[model.id], features, reporter))
        if isinstance(model, SharedSpace)
        else _answering(model, samples, regions, reporter)
        for model in models
    )
    return decide(before, after, len(samples), live.id)


def decide(live: Measures, candidate: Measures, photos: int, live_model: str) -> Verdict:
    figures = {name: compare(live[name], candidate[name], photos) for name in live}
    main = next(iter(figures))

    def told(name: str) -> str:
        each = figures[name]
        return (
            f"{name} goes from {each.live:.3f} to {each.candidate:.3f} "
            f"(95% interval of the change: {each.low:+.3f} to {each.high:+.3f})"
        )

    better = figures[main].low > 0 and figures[main].candidate - figures[main].live >= LEAST_GAIN
    fallen = [n for n, each in figures.items() if n.endswith("_r1") and each.high < -R1_ALLOWANCE]
    sentences = [
        f"The candidate is {'better' if better else 'not clearly better'} than {live_model} "
        f"on {photos} held-out photos: {told(main)}.",
        *(f"It is worse at exact pairs by more than 2 points: {told(name)}." for name in fallen),
    ]
    return Verdict(
        passed=better and not fallen,
        reason=" ".join(sentences),
        live_model=live_model,
        photos=photos,
        main_figure=main,
        figures=figures,
    )


def compare(live: Sequence[Outcomes], candidate: Sequence[Outcomes], photos: int) -> Comparison:
    """A paired bootstrap. It draws photos, as one photo's queries go right or wrong together.

    Queries of one label share a ranking, so the gallery's luck counts too. Ranking it anew for each
    draw would take minutes, so its effect is taken to first order.
    """
    asked = np.unique(np.concatenate([each.photos for each in live]))
    evenly = np.full(len(asked), 1 / len(asked))
    draws = np.random.default_rng(0).multinomial(len(asked), evenly, RESAMPLES)
    changes = []
    for before, after in zip(live, candidate, strict=True):
        gains = np.bincount(before.photos, after.values - before.values, photos)[asked]
        queries = np.bincount(before.photos, minlength=photos)[asked]
        sway = np.broadcast_to(np.subtract(after.sway, before.sway), photos)[asked]
        changes.append(draws @ gains / (draws @ queries) + (draws - 1) @ sway)
    low, high = np.quantile(np.mean(changes, 0), [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Comparison(live=mean_of(live), candidate=mean_of(candidate), low=low, high=high)


def _enough_labels(samples: list[Sample]) -> bool:
    return sum(bool(s.labels) for s in samples) >= MIN_PHOTOS and len(class_names(samples)) > 1


def _enough_captions(samples: list[Sample]) -> bool:
    return sum(bool(sample.captions) for sample in samples) >= MIN_PHOTOS


def _searching(vectors: Embedded) -> Measures:
    measures: Measures = {}
    if _enough_labels(vectors.samples):
        precisions = class_precisions(vectors, single_captions=True, with_sway=True)
        measures["single_caption_map"] = list(precisions.values())
    if _enough_captions(vectors.samples):
        ranks = pair_ranks(vectors)
        measures["mrr"] = reciprocal(ranks.values())
        for direction, each in ranks.items():
            measures[f"{direction}_r1"] = [replace(each, values=(each.values == 1).astype(float))]
    return measures


def _answering(
    model: AnyAnswerer, samples: list[Sample], regions: RegionCache, reporter: Reporter
) -> Measures:
    predictions = predict(model, samples, regions, reporter, with_baseline=False)
    credits = np.array([credit(each.answer, each.question) for each in predictions])
    photos = np.repeat(np.arange(len(samples)), [len(sample.questions) for sample in samples])
    return {"accuracy": [Outcomes(credits, photos)]}
