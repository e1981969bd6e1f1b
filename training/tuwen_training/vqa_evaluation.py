"""A model's answers to a data set's questions, scored beside the question-only baseline."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from tuwen_models.answering import AnyAnswerer
from tuwen_models.errors import InputError
from tuwen_training.datasets import Dataset, Question
from tuwen_training.features import Sample
from tuwen_training.progress import Reporter
from tuwen_training.regions import RegionCache
from tuwen_training.splits import held_out
from tuwen_training.vqa_accuracy import credit

BANDS = 5  # of confidence, equally wide
ASKED_AT_ONCE = 32


@dataclass(frozen=True)
class Prediction:
    photo: str
    question: Question
    answer: str  # empty if the model cannot read the question
    confidence: float
    question_only: str


def evaluate_answers(
    model: AnyAnswerer,
    dataset: Dataset,
    cache: RegionCache,
    reporter: Reporter,
    split: Literal["test", "val"] = "test",
    shuffle_photos: bool = False,
) -> tuple[dict[str, Any], list[Prediction]]:
    """Score a split, or everything where there is none, without the photos that `model` saw."""
    entries = [entry for entry in dataset.photos if entry.questions]
    unseen, seen = held_out(entries, "question", model, split, reporter)
    if lists := sum(q.lists_several for sample in unseen for q in sample.questions):
        reporter.note(f"Left out {lists} questions with several answers, as DAQUAR's figures do.")
    singles = single_answers(unseen)
    samples = cache.fill(model.images, singles, reporter)
    if not samples:
        raise InputError("nothing_to_score", "None of the photos could be read.")
    if shuffle_photos and len(samples) < 2:
        raise InputError("nothing_to_score", "Shuffling needs at least 2 photos.")
    if left_out := seen + len(singles) - len(samples):
        reporter.note(f"Left out {left_out} photos, seen in training or unreadable.")
    predictions = predict(model, samples, cache, reporter, shuffle_photos)
    figures = score_answers(predictions) | {"photos": len(samples), "photos_seen_in_training": seen}
    return figures | {"calibration": calibration(predictions)}, predictions


def single_answers(samples: list[Sample]) -> list[Sample]:
    """Without DAQUAR's questions that have several answers, which are learnt but never scored."""
    kept = ([q for q in sample.questions if not q.lists_several] for sample in samples)
    return [replace(s, questions=own) for s, own in zip(samples, kept, strict=True) if own]


def predict(
    model: AnyAnswerer,
    samples: list[Sample],
    cache: RegionCache,
    reporter: Reporter,
    shuffle_photos: bool = False,
    with_baseline: bool = True,
) -> list[Prediction]:
    """With `shuffle_photos`, each photo's questions are asked about another photo."""
    order = random.Random(0).sample([sample.hash for sample in samples], len(samples))
    shown = dict(zip(order, order[1:] + order[:1] if shuffle_photos else order, strict=True))
    texts = dict.fromkeys(q.text for sample in samples for q in sample.questions)
    readable = [text for text in texts if is_readable(model, text)]
    guesses = dict.fromkeys(readable, "")
    if with_baseline:
        with reporter.bar("Answering without photos", len(readable)) as advance:
            for batch in in_batches(readable):
                guesses |= zip(batch, model.guess(batch), strict=True)
                advance(len(batch), "")

    predictions = []
    with reporter.bar("Answering", sum(len(sample.questions) for sample in samples)) as advance:
        for sample in samples:
            seen = model.look(cache.read(model.images, shown[sample.hash]))
            best: dict[str, tuple[str, float]] = {}
            for batch in in_batches([q.text for q in sample.questions if q.text in guesses]):
                best |= zip(batch, (r.answers[0] for r in model.ask(seen, batch)), strict=True)
            predictions += [
                Prediction(
                    sample.entry.name, q, *best.get(q.text, ("", 0.0)), guesses.get(q.text, "")
                )
                for q in sample.questions
            ]
            advance(len(sample.questions), "")
    return predictions


def score_answers(predictions: list[Prediction]) -> dict[str, Any]:
    """Accuracies are None where the data set holds no answers."""
    scored = [each for each in predictions if each.question.answer is not None]
    types = sorted({each.question.answer_type or "" for each in scored} - {""})
    groups = {"": scored} | {
        f"_{name.replace('/', '_')}": [p for p in scored if p.question.answer_type == name]
        for name in types
    }
    figures: dict[str, Any] = {}
    for suffix, group in groups.items():
        figures[f"accuracy{suffix}"] = _mean([credit(p.answer, p.question) for p in group])
        blind = [credit(p.question_only, p.question) for p in group]
        figures[f"question_only_accuracy{suffix}"] = _mean(blind)
    unreadable = sum(not each.answer for each in predictions)
    return figures | {"questions": len(predictions), "unreadable_questions": unreadable}


def calibration(predictions: list[Prediction]) -> list[dict[str, Any]]:
    """For each band of the best answer's confidence, how often that answer was right."""
    bands: list[list[Prediction]] = [[] for _ in range(BANDS)]
    for each in predictions:
        if each.answer and each.question.answer is not None:
            bands[min(int(each.confidence * BANDS), BANDS - 1)].append(each)
    return [
        {
            "from": number / BANDS,
            "to": (number + 1) / BANDS,
            "questions": len(band),
            "confidence": _mean([each.confidence for each in band]),
            "accuracy": _mean([credit(each.answer, each.question) for each in band]),
        }
        for number, band in enumerate(bands)
    ]


def official_results(predictions: list[Prediction]) -> list[dict[str, Any]]:
    """What VQA's evaluation server takes. A question without an id is given in full instead."""
    return [
        (
            {"image": each.photo, "question": each.question.text}
            if each.question.id is None
            else {"question_id": each.question.id}
        )
        | {"answer": each.answer}
        for each in predictions
    ]


def is_readable(model: AnyAnswerer, question: str) -> bool:
    try:
        model.review(question)
    except InputError:
        return False
    return True


def in_batches(questions: Sequence[str]) -> Iterator[Sequence[str]]:
    return (questions[at : at + ASKED_AT_ONCE] for at in range(0, len(questions), ASKED_AT_ONCE))


def _mean(values: list[float]) -> float | None:
    return float(np.mean(values)) if values else None
