"""Class mAP and exact-pair recall of a shared space."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tuwen_models.encoders import Features, Vectors
from tuwen_models.errors import InputError
from tuwen_models.scoring import COSINE, Scoring
from tuwen_models.spaces import SharedSpace
from tuwen_models.words import plain_text
from tuwen_training.datasets import Dataset
from tuwen_training.features import FeatureCache, Sample, texts_of
from tuwen_training.metrics import PerQuery, average_precisions, first_ranks
from tuwen_training.progress import Reporter
from tuwen_training.splits import held_out

Figures = dict[str, float | int | None]

RECALL_AT = (1, 5, 10)
TO_IMAGE, TO_TEXT = "text_to_image", "image_to_text"


class Embedded(NamedTuple):
    samples: list[Sample]
    images: Vectors  # one for each sample
    texts: Vectors  # one for each of their `texts`
    scoring: Scoring = COSINE


@dataclass(frozen=True)
class Outcomes:
    values: PerQuery
    photos: NDArray[np.int64]  # for each query, the number of the sample that it belongs to
    sway: ArrayLike = 0  # of each sample over the mean of `values`, as part of the gallery


def evaluate(
    space: SharedSpace,
    dataset: Dataset,
    cache: FeatureCache,
    reporter: Reporter,
    split: Literal["test", "val"] = "test",
) -> Figures:
    """Score a split, or everything where there is none, without the photos that `space` saw."""
    entries = [entry for entry in dataset.photos if entry.captions]
    entries = entries or [entry for entry in dataset.photos if entry.labels]
    unseen, seen = held_out(entries, "caption", space, split, reporter)
    scored, features = cache.of_photos(space.images, unseen, reporter)
    if not scored:
        raise InputError("nothing_to_score", "None of the photos could be read.")
    return {
        **score(embed(space, scored, features, cache, reporter)),
        "photos": len(scored),
        "captions": sum(len(sample.captions) for sample in scored),
        "photos_seen_in_training": seen,
    }


def embed(
    space: SharedSpace,
    samples: list[Sample],
    features: Features,
    cache: FeatureCache,
    reporter: Reporter,
) -> Embedded:
    """`features` holds those of the photos."""
    images = space.embed_images(np.array([features[sample.hash] for sample in samples]))
    texts = space.embed_texts(cache.of_texts(space.texts, texts_of(samples), reporter))
    return Embedded(samples, images, texts, space.scoring)


def score(vectors: Embedded) -> Figures:
    figures: Figures = {}
    for prefix, single in (("", False), ("single_caption_", True)):
        both = class_precisions(vectors, single)
        figures[f"{prefix}map"] = mean_of(both.values()) if both else None
        for direction in (TO_TEXT, TO_IMAGE):
            figures[f"{prefix}{direction}_map"] = mean_of([both[direction]]) if both else None
    ranks = pair_ranks(vectors)
    for direction in (TO_IMAGE, TO_TEXT):
        for k in RECALL_AT:
            found = float(np.mean(ranks[direction].values <= k)) if ranks else None
            figures[f"{direction}_r{k}"] = found
    return figures


def class_precisions(
    vectors: Embedded, single_captions: bool = False, with_sway: bool = False
) -> dict[str, Outcomes]:
    """Average precision in both directions among the labelled photos, if there are any.

    Relevant means a shared label. As in the papers, a photo's one text is the mean of its
    captions, unless `single_captions`.
    """
    samples, images, texts, scoring = vectors
    classes = class_names(samples)
    if not classes:
        return {}
    labels, owners = multi_hot([s.labels for s in samples], classes), text_owners(samples)
    if single_captions:
        own = multi_hot(text_labels(samples), classes)
    else:
        sums = np.zeros_like(images)
        np.add.at(sums, owners, np.nan_to_num(texts))
        texts = scoring.normalised((sums / np.bincount(owners)[:, None]).astype(images.dtype))
        owners, own = np.arange(len(samples)), labels
    photos, kept = np.flatnonzero(labels.any(1)), own.any(1)
    images, labels, texts, own = images[photos], labels[photos], texts[kept], own[kept]
    to_text, text_sway = average_precisions(
        images, texts, lambda rows: labels[rows] @ own.T > 0, scoring, with_sway
    )
    to_image, image_sway = average_precisions(
        texts, images, lambda rows: own[rows] @ labels.T > 0, scoring, with_sway
    )
    return {
        TO_TEXT: Outcomes(to_text, photos, np.bincount(owners[kept], text_sway, len(samples))),
        TO_IMAGE: Outcomes(to_image, owners[kept], np.bincount(photos, image_sway, len(samples))),
    }


def pair_ranks(vectors: Embedded) -> dict[str, Outcomes]:
    """Where each caption ranks its own photo, and each photo the first of its own captions."""
    samples, images, texts, scoring = vectors
    captioned = np.array([bool(sample.captions) for sample in samples])
    if not captioned.any():
        return {}
    owners, photos = text_owners(samples), np.flatnonzero(captioned)
    texts, owners = texts[captioned[owners]], owners[captioned[owners]]
    to_image = first_ranks(
        texts, images, lambda rows: owners[rows, None] == np.arange(len(images)), scoring
    )

    # Caption results repeat no text, and a text is right for every photo that has it.
    captions = [plain_text(caption) for sample in samples for caption in sample.captions]
    _, first, text_ids = np.unique(
        np.array(captions, object), return_index=True, return_inverse=True
    )

    def has_text(rows: slice) -> NDArray[np.bool_]:
        chosen = photos[rows]
        right = np.zeros((len(chosen), len(first)), bool)
        theirs = np.isin(owners, chosen)
        right[np.searchsorted(chosen, owners[theirs]), text_ids[theirs]] = True
        return right[:, np.argsort(first)]

    to_text = first_ranks(images[photos], texts[np.sort(first)], has_text, scoring)
    return {TO_IMAGE: Outcomes(to_image, owners), TO_TEXT: Outcomes(to_text, photos)}


def reciprocal(ranks: Iterable[Outcomes]) -> list[Outcomes]:
    return [Outcomes(1 / each.values, each.photos) for each in ranks]


def mean_of(directions: Iterable[Outcomes]) -> float:
    return float(np.mean([outcomes.values.mean() for outcomes in directions]))


def text_owners(samples: list[Sample]) -> NDArray[np.int64]:
    """For each text in turn, the number of its sample."""
    return np.repeat(np.arange(len(samples)), [len(sample.texts) for sample in samples])


def text_labels(samples: list[Sample]) -> list[list[str]]:
    """A caption has all of its photo's labels, and a label's name only that one."""
    return [s.labels if s.captions else [text] for s in samples for text in s.texts]


def class_names(samples: list[Sample]) -> list[str]:
    return sorted({label for sample in samples for label in sample.labels})


def multi_hot(labelled: list[list[str]], classes: list[str]) -> Vectors:
    columns = {name: column for column, name in enumerate(classes)}
    labels = np.zeros((len(labelled), len(classes)), np.float32)
    for row, names in enumerate(labelled):
        labels[row, [columns[name] for name in names]] = 1
    return labels
