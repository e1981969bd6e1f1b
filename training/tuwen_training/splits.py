"""Which photos to train on, to validate on, and to score."""

from collections import Counter, defaultdict
from typing import Literal

from tuwen_models.answering import answer_key
from tuwen_models.errors import InputError
from tuwen_models.trained import Model
from tuwen_training.datasets import Dataset, Entry
from tuwen_training.features import Sample, distinct_samples
from tuwen_training.progress import Reporter

VALIDATION_ONE_IN = 10
MAX_VALIDATION_PHOTOS = 2000  # They are scored after every epoch.


def outside_test(dataset: Dataset, reporter: Reporter) -> list[Sample]:
    """Test photos are hashed too, so that a copy of one under another name stays out."""
    return [s for s in distinct_samples(dataset.photos, reporter) if s.split != "test"]


def train_and_validation(samples: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Follow the `split` column. Where it names no validation photos, carve a tenth out of the
    training photos, evenly over the labels and by content hash, so that every seed agrees."""
    train = [sample for sample in samples if sample.split in ("train", None)]
    if validation := [sample for sample in samples if sample.split == "val"]:
        kept = set(sorted(sample.hash for sample in validation)[:MAX_VALIDATION_PHOTOS])
        return train, [sample for sample in validation if sample.hash in kept]
    by_label: dict[str, list[str]] = defaultdict(list)
    for sample in train:
        by_label[min(sample.labels, default="")].append(sample.hash)
    held = {
        key
        for hashes in by_label.values()
        if len(hashes) > 1  # A label's only photo is needed for training.
        for key in sorted(hashes)[: max(1, round(len(hashes) / VALIDATION_ONE_IN))]
    }
    held = set(sorted(held)[:MAX_VALIDATION_PHOTOS])
    return (
        [sample for sample in train if sample.hash not in held],
        [sample for sample in train if sample.hash in held],
    )


def train_and_validation_questions(samples: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Likewise, but a photo is held out only if others teach its answers, or if none is such."""
    by_hash = sorted(samples, key=lambda sample: sample.hash)
    train = [sample for sample in samples if sample.split in ("train", None)]
    if validation := [sample for sample in by_hash if sample.split == "val"]:
        return train, validation[:MAX_VALIDATION_PHOTOS]
    answers = {
        sample.hash: {answer_key(each) for q in sample.questions for each in q.right_answers}
        for sample in train
    }
    teachers = Counter(answer for own in answers.values() for answer in own)
    wanted = min(max(1, round(len(train) / VALIDATION_ONE_IN)), MAX_VALIDATION_PHOTOS)
    held: set[str] = set()
    for key in sorted(answers):
        if len(held) < wanted and all(teachers[answer] > 1 for answer in answers[key]):
            held.add(key)
            teachers.subtract(answers[key])
    held = held or set(sorted(answers)[:wanted])
    return [s for s in train if s.hash not in held], [s for s in train if s.hash in held]


def held_out(
    entries: list[Entry],
    text: Literal["caption", "question"],
    model: Model,
    split: Literal["test", "val"],
    reporter: Reporter,
) -> tuple[list[Sample], int]:
    """The photos to score `model` on, and how many more are left out because it has seen them."""
    if not entries:
        raise InputError(
            "nothing_to_score", f"No photo has a {text}. Give a table with `image` and `{text}`."
        )
    carved = split == "val" and model.validated_on and all(e.split != "val" for e in entries)
    if any(entry.split for entry in entries) and not carved:
        found = sorted({entry.split for entry in entries if entry.split})
        entries = [entry for entry in entries if entry.split == split]
        if not entries:
            raise InputError(
                "nothing_to_score",
                f"No photo with a {text} has the split `{split}`, only {' and '.join(found)}. "
                "Choose with --split.",
            )
    samples = distinct_samples(entries, reporter)
    if carved:
        samples = [sample for sample in samples if sample.hash in model.validated_on]
    seen = model.trained_on | model.validated_on if split == "test" else model.trained_on
    unseen = [sample for sample in samples if sample.hash not in seen]
    if samples and not unseen:
        raise InputError(
            "nothing_to_score",
            "The model was trained or validated on every one of these photos. Score other photos, "
            "or mark some as `test` in a `split` column and train again.",
        )
    return unseen, len(samples) - len(unseen)
