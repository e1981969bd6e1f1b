"""Training and validation photos."""

from collections import defaultdict

from tuwen_training.features import Sample

VALIDATION_ONE_IN = 10


def train_and_validation(samples: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Follow the `split` column. Where it names no validation photos, carve a tenth out of the
    training photos, evenly over the labels and by content hash, so that every seed agrees."""
    train = [sample for sample in samples if sample.split in ("train", None)]
    if validation := [sample for sample in samples if sample.split == "val"]:
        return train, validation
    by_label: dict[str, list[str]] = defaultdict(list)
    for sample in train:
        by_label[min(sample.labels, default="")].append(sample.hash)
    held = {
        key
        for hashes in by_label.values()
        if len(hashes) > 1  # A label's only photo is needed for training.
        for key in sorted(hashes)[: max(1, round(len(hashes) / VALIDATION_ONE_IN))]
    }
    return (
        [sample for sample in train if sample.hash not in held],
        [sample for sample in train if sample.hash in held],
    )
