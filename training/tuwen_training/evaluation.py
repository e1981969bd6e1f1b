"""Class mAP and exact-pair recall of a shared space."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tuwen_models.encoders import Vectors
from tuwen_models.errors import InputError
from tuwen_models.spaces import SharedSpace, unit_length
from tuwen_models.words import plain_text
from tuwen_training.datasets import Dataset
from tuwen_training.features import FeatureCache, Sample
from tuwen_training.metrics import mean_average_precision, recall_at
from tuwen_training.progress import Reporter
from tuwen_training.splits import held_out

Figures = dict[str, float | int | None]

RECALL_AT = (1, 5, 10)


def evaluate(
    space: SharedSpace,
    dataset: Dataset,
    cache: FeatureCache,
    reporter: Reporter,
    split: Literal["test", "val"] = "test",
) -> Figures:
    """Score a split, or everything where there is none, without the photos that `space` saw."""
    entries = [entry for entry in dataset.photos if entry.captions]
    unseen, seen = held_out(entries, "caption", space, split, reporter)
    scored, features = cache.of_photos(space.images, unseen, reporter)
    if not scored:
        raise InputError("nothing_to_score", "None of the photos could be read.")
    captions = [caption for sample in scored for caption in sample.captions]
    texts = space.embed_texts(cache.of_texts(space.texts, captions, reporter))
    return {
        **score(scored, space.embed_images(features), texts),
        "photos": len(scored),
        "captions": len(captions),
        "photos_seen_in_training": seen,
    }


def score(samples: list[Sample], images: Vectors, texts: Vectors) -> Figures:
    """`images` has a unit vector for each sample, and `texts` one for each of their captions."""
    owners = caption_owners(samples)
    photos = np.arange(len(samples))
    figures: Figures = {}
    for prefix, single in (("", False), ("single_caption_", True)):
        both = class_map(samples, images, texts, single)
        figures[f"{prefix}map"] = float(np.mean(both)) if both else None
        figures[f"{prefix}image_to_text_map"] = both[0] if both else None
        figures[f"{prefix}text_to_image_map"] = both[1] if both else None

    to_images = recall_at(RECALL_AT, texts, images, lambda rows: owners[rows, None] == photos)
    # Caption results repeat no text, and a text is right for every photo that has it.
    captions = [plain_text(caption) for sample in samples for caption in sample.captions]
    _, first, text_ids = np.unique(
        np.array(captions, object), return_index=True, return_inverse=True
    )

    def has_text(rows: slice) -> NDArray[np.bool_]:
        chosen = photos[rows]
        right = np.zeros((len(chosen), len(first)), bool)
        theirs = np.isin(owners, chosen)
        right[owners[theirs] - chosen[0], text_ids[theirs]] = True
        return right[:, np.argsort(first)]

    to_texts = recall_at(RECALL_AT, images, texts[np.sort(first)], has_text)
    figures |= {f"text_to_image_r{k}": value for k, value in to_images.items()}
    return figures | {f"image_to_text_r{k}": value for k, value in to_texts.items()}


def class_map(
    samples: list[Sample], images: Vectors, texts: Vectors, single_captions: bool = False
) -> tuple[float, float] | None:
    """Image→text and text→image mAP among the labelled photos; relevant means a shared label.

    As in the papers, a photo's one text is the mean of its captions, unless `single_captions`.
    """
    labels = multi_hot(samples, class_names(samples))
    labelled = labels.sum(1) > 0
    if not labelled.any():
        return None
    owners = caption_owners(samples)
    if not single_captions:
        sums = np.zeros_like(images)
        np.add.at(sums, owners, np.nan_to_num(texts))
        texts, owners = unit_length(sums), np.arange(len(samples))
    images, image_labels = images[labelled], labels[labelled]
    texts, text_labels = texts[labelled[owners]], labels[owners][labelled[owners]]
    return (
        mean_average_precision(images, texts, lambda rows: image_labels[rows] @ text_labels.T > 0),
        mean_average_precision(texts, images, lambda rows: text_labels[rows] @ image_labels.T > 0),
    )


def caption_owners(samples: list[Sample]) -> NDArray[np.int64]:
    """For each caption in turn, the number of its sample."""
    return np.repeat(np.arange(len(samples)), [len(sample.captions) for sample in samples])


def class_names(samples: list[Sample]) -> list[str]:
    return sorted({label for sample in samples for label in sample.labels})


def multi_hot(samples: list[Sample], classes: list[str]) -> Vectors:
    columns = {name: column for column, name in enumerate(classes)}
    labels = np.zeros((len(samples), len(classes)), np.float32)
    for row, sample in enumerate(samples):
        labels[row, [columns[label] for label in sample.labels]] = 1
    return labels
