from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support import CODES, SHAPES
from tuwen_models.scoring import unit_length
from tuwen_models.spaces import trained_space
from tuwen_models.tuned import TunedNet, TunedShape
from tuwen_training.datasets import Dataset, Text
from tuwen_training.evaluation import evaluate
from tuwen_training.features import distinct_samples
from tuwen_training.readers import read_dataset
from tuwen_training.retrieval_adapt import TuningConfig, train_tuned


@pytest.fixture
def train(coded, cache, quiet, tmp_path):
    def run(change):
        data = Dataset([change(photo) for photo in read_dataset(coded).photos])
        bundle = train_tuned(data, tmp_path / "out", TuningConfig(epochs=60), cache, quiet)
        return trained_space(bundle), data

    return run


def test_an_untrained_head_changes_no_cosine():
    features = torch.randn(5, 768)
    network = TunedNet(TunedShape(classes=3))
    for head in (network.embed_images, network.embed_texts):
        np.testing.assert_allclose(
            head(features).detach()[:, :768], unit_length(features.numpy()), atol=1e-6
        )


def test_captions_without_labels_teach_private_words(train, pretrained, cache, quiet):
    space, data = train(lambda p: replace(p, labels=[], captions=[Text("", p.labels[0])]))
    before, after = (evaluate(each, data, cache, quiet) for each in (pretrained, space))
    assert (after["image_to_text_r1"], after["map"]) == (1, None)
    assert before["image_to_text_r1"] < 0.7


def test_each_of_a_photos_labels_finds_it(train, cache, quiet):
    def also_angular(photo):
        return replace(photo, labels=photo.labels + ["plim"] * ("circle" not in photo.name))

    space, data = train(also_angular)
    tests = [s for s in distinct_samples(data.photos, quiet) if s.split == "test"]
    _, features = cache.of_photos(space.images, tests, quiet)
    images = space.embed_images(np.array([features[sample.hash] for sample in tests]))
    for label in [*CODES.values(), "plim"]:
        scores = space.scoring.scores(space.embed_texts(space.texts.encode([label])), images)[0]
        right = np.array([label in sample.labels for sample in tests])
        assert scores[right].min() > scores[~right].max(), label


def test_labels_are_learnt_though_the_val_photos_all_have_one(train, cache, quiet):
    space, data = train(lambda p: replace(p, split="val") if p.name == "circle0.png" else p)
    assert evaluate(space, data, cache, quiet)["map"] > 0.95


def test_photos_with_only_a_caption_or_only_a_label_train_together(train, cache, quiet):
    def mixed(photo):
        (name,) = (name for name in SHAPES if name in photo.name)
        captions = [Text("", f"A {SHAPES[name]} {name}.")]
        if photo.name.endswith(("0.png", "1.png")):
            return replace(photo, labels=[], captions=captions)
        return photo

    space, data = train(mixed)
    assert len(space.trained_on | space.validated_on) == 24
    labelled = Dataset([photo for photo in data.photos if photo.labels])
    assert evaluate(space, labelled, cache, quiet)["map"] > 0.95
