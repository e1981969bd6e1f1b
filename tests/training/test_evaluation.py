from statistics import mean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import shape, write_table
from tuwen_models.bundle import read_bundle
from tuwen_models.errors import InputError
from tuwen_models.scoring import unit_length
from tuwen_models.spaces import trained_space
from tuwen_training.evaluation import Embedded, evaluate, score
from tuwen_training.features import Sample
from tuwen_training.metrics import average_precisions, first_ranks
from tuwen_training.readers import read_dataset


def ranked(query, gallery):
    """What is known of each (vector, known) in the gallery, best first."""
    return [known for _, known in sorted(gallery, key=lambda item: -float(item[0] @ query))]


def naive_map(queries, gallery):
    averages = []
    for vector, labels in queries:
        ranks = [rank for rank, other in enumerate(ranked(vector, gallery), 1) if labels & other]
        averages.append(mean(found / rank for found, rank in enumerate(ranks, 1)))
    return mean(averages)


@given(seed=st.integers(0, 10_000), photos=st.integers(1, 25))
def test_every_figure_matches_a_naive_version(seed, photos):
    chance = np.random.default_rng(seed)
    words = {f"text {i}": v for i, v in enumerate(unit_length(chance.normal(size=(60, 6))))}
    images = unit_length(chance.normal(size=(photos, 6)))
    samples = [
        Sample(
            str(number),
            None,
            None,
            labels=chance.choice(list("abcd"), chance.integers(1, 3), replace=False).tolist(),
            captions=chance.choice(list(words), chance.integers(1, 4)).tolist(),
        )
        for number in range(photos)
    ]
    texts = np.array([words[c] for s in samples for c in s.captions])
    figures = score(Embedded(samples, images, texts))

    pairs = list(zip(images, samples, strict=True))
    labelled = [(image, set(s.labels)) for image, s in pairs]
    single = [(words[c], set(s.labels)) for s in samples for c in s.captions]
    sums = unit_length(np.array([sum(words[c] for c in s.captions) for s in samples]))
    averaged = [(vector, set(s.labels)) for vector, s in zip(sums, samples, strict=True)]
    for prefix, texts in (("", averaged), ("single_caption_", single)):
        both = naive_map(labelled, texts), naive_map(texts, labelled)
        assert figures[f"{prefix}image_to_text_map"] == pytest.approx(both[0], abs=1e-9)
        assert figures[f"{prefix}text_to_image_map"] == pytest.approx(both[1], abs=1e-9)
        assert figures[f"{prefix}map"] == pytest.approx(mean(both), abs=1e-9)

    distinct = [(words[c], c) for c in {c for s in samples for c in s.captions}]
    for k in (1, 5, 10):
        to_images = [s in ranked(words[c], pairs)[:k] for s in samples for c in s.captions]
        to_texts = [bool(set(s.captions) & set(ranked(v, distinct)[:k])) for v, s in pairs]
        assert figures[f"text_to_image_r{k}"] == pytest.approx(mean(to_images))
        assert figures[f"image_to_text_r{k}"] == pytest.approx(mean(to_texts))


@given(seed=st.integers(0, 10_000))
def test_an_items_sway_is_the_derivative_of_map_by_its_weight(seed):
    chance = np.random.default_rng(seed)
    queries, gallery = chance.normal(size=(4, 3)), chance.normal(size=(9, 3))
    right = (chance.random((4, 9)) < 0.4) | np.eye(4, 9, dtype=bool)
    order = np.argsort(-queries @ gallery.T)
    hits = np.take_along_axis(right, order, 1)

    def weighted_map(weights):
        found = weights[order] * hits
        precisions = found.cumsum(1) / weights[order].cumsum(1)
        return ((found * precisions).sum(1) / found.sum(1)).mean()

    slopes = [(weighted_map(1 + step) - weighted_map(1 - step)) / 2e-5 for step in np.eye(9) * 1e-5]
    sway = average_precisions(queries, gallery, right.__getitem__, with_sway=True)[1]
    np.testing.assert_allclose(sway, slopes, atol=1e-7)


def test_a_text_that_cannot_be_read_counts_as_a_miss():
    queries, gallery = np.float32([[np.nan, np.nan], [0, 1]]), np.float32([[1, 0], [0, 1]])
    own = np.eye(2, dtype=bool).__getitem__
    assert first_ranks(queries, gallery, own).tolist() == [np.inf, 1]
    assert average_precisions(queries, gallery, own)[0].tolist() == [0, 1]


def test_photos_that_a_bundle_saw_are_never_scored(bundle_folder, shapes, cache, quiet, tmp_path):
    space = trained_space(read_bundle(bundle_folder))
    (tmp_path / "renamed.png").write_bytes(shape("circle", 0))
    seen = {"image": "renamed.png", "caption": "a red circle"}
    unseen = {"image": shapes / "square7.png", "caption": "a blue square"}

    both = read_dataset(write_table(tmp_path / "both.csv", [seen, unseen]))
    figures = evaluate(space, both, cache, quiet)
    assert (figures["photos"], figures["photos_seen_in_training"], figures["map"]) == (1, 1, None)
    assert evaluate(space, read_dataset(shapes), cache, quiet, "val")["photos"] == 3
    with pytest.raises(InputError, match="every one of these photos"):
        evaluate(space, read_dataset(write_table(tmp_path / "seen.csv", [seen])), cache, quiet)
