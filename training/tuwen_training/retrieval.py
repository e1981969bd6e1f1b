"""The `paper` recipe for retrieval: VGG and Word2Vec into one space, under restart SGD."""

import json
from pathlib import Path

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from tuwen_models.bundle import Bundle, Manifest, check_free, write_bundle
from tuwen_models.common_space import CommonSpaceNet, CommonSpaceShape, condition
from tuwen_models.disk import content_hash
from tuwen_models.encoders import Vectors
from tuwen_models.errors import InputError
from tuwen_models.runtime import best_device, mixed_precision
from tuwen_models.sentences import KnownWordsOnly
from tuwen_models.spaces import unit_length
from tuwen_models.vgg import VggImages
from tuwen_models.words import PADDING, Vocabulary, split_stems
from tuwen_training.datasets import Dataset
from tuwen_training.evaluation import class_map, class_names, multi_hot, score
from tuwen_training.features import FeatureCache, Sample, distinct_samples
from tuwen_training.loop import Checkpoint, LoopConfig, fit
from tuwen_training.losses import common_space_loss, invariance_loss, label_loss
from tuwen_training.progress import Reporter
from tuwen_training.splits import train_and_validation
from tuwen_training.word2vec import Method, conditioned, read_vectors, train_vectors
from tuwen_training.word_batches import drop_words, trimmed

_VALIDATE_AT_ONCE = 512


class PaperConfig(LoopConfig, frozen=True):
    """The defaults were chosen by cross-validation on Pascal Sentences, without its test photos."""

    rate: float = Field(0.1, gt=0)
    weight_decay: float = Field(0.003, ge=0)
    max_gradient_norm: float = Field(2.0, gt=0)
    common_space_weight: float = Field(1.0, ge=0)
    invariance_weight: float = Field(0.1, ge=0)
    image_dropout: float = Field(0.7, ge=0, lt=1)
    text_dropout: float = Field(0.15, ge=0, lt=1)
    word_dropout: float = Field(0.35, ge=0, lt=1)
    captions_per_photo: int = Field(2, gt=0, description="Drawn for each batch, and averaged.")
    word2vec: Method = "skip-gram"


class Pairs:
    """Photos' features and their captions' word ids, on the training device."""

    def __init__(
        self, samples: list[Sample], features: Vectors, words: Vocabulary, device: torch.device
    ) -> None:
        self.samples = samples
        self.features = torch.from_numpy(features).to(device)
        ids = [words.ids(caption) for sample in samples for caption in sample.captions]
        self.ids = pad_sequence(ids, batch_first=True, padding_value=PADDING).to(device)
        self.counts = torch.tensor([len(sample.captions) for sample in samples])
        self.starts = self.counts.cumsum(0) - self.counts

    def draw_captions(self, photos: Tensor, each: int) -> Tensor:
        """For every photo, `each` captions in a row from a random one on."""
        counts = self.counts[photos, None]
        drawn = (torch.randint(2**31, counts.shape) + torch.arange(each)) % counts
        return self.ids[(self.starts[photos, None] + drawn).flatten()]


class RetrievalTask:
    def __init__(
        self,
        network: CommonSpaceNet,
        config: PaperConfig,
        train: Pairs,
        validation: Pairs,
        classes: list[str],
    ) -> None:
        self.network, self.examples = network, len(train.samples)
        self._config, self._train, self._validation = config, train, validation
        self._labels = torch.from_numpy(multi_hot(train.samples, classes)).to(train.features.device)

    def order(self) -> Tensor:
        return torch.randperm(self.examples)

    def loss(self, batch: Tensor) -> dict[str, Tensor]:
        network, config, labels = self.network, self._config, self._labels[batch]
        ids = self._train.draw_captions(batch, config.captions_per_photo)
        ids = trimmed(drop_words(ids, config.word_dropout))
        with mixed_precision(ids.device):
            u = network.embed_images(self._train.features[batch]).float()
            captions = network.embed_sentences(network.sentence(ids)).float()
        v = captions.unflatten(0, (len(batch), -1)).mean(1)
        label = label_loss(network.classifier(u), network.classifier(v), labels)
        common, invariance = common_space_loss(u, v, labels), invariance_loss(u, v)
        total = label + config.common_space_weight * common + config.invariance_weight * invariance
        return {"loss": total, "label": label, "common_space": common, "invariance": invariance}

    def validate(self) -> float:
        return float(np.mean(class_map(self._validation.samples, *self.embed_validation()) or 0))

    @torch.no_grad()
    def embed_validation(self) -> tuple[Vectors, Vectors]:
        network, sentence = self.network, KnownWordsOnly(self.network.sentence)
        images = network.embed_images(self._validation.features)
        parts = self._validation.ids.split(_VALIDATE_AT_ONCE)
        texts = torch.cat([network.embed_sentences(sentence(trimmed(ids))) for ids in parts])
        return unit_length(images.cpu().numpy()), unit_length(texts.cpu().numpy())


def train_paper(
    dataset: Dataset,
    out: Path,
    config: PaperConfig,
    cache: FeatureCache,
    reporter: Reporter,
    word_vectors: Path | None = None,
) -> Bundle:
    check_free(out)
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    samples = _usable_samples(dataset, reporter)
    train, _ = _split(samples)  # Refuse before the slow part.
    given = word_vectors and read_vectors(word_vectors, set().union(*_documents(train)))

    backbone, device = VggImages(), best_device()
    samples, features = cache.of_photos(backbone, samples, reporter)
    train, validation = _split(samples)
    classes = class_names(train)
    reporter.note(
        f"Training on {len(train)} photos in {len(classes)} classes, validating on "
        f"{len(validation)}, on {device}."
    )
    vectors = given or train_vectors(_documents(train), config.word2vec, config.seed)
    vocabulary, matrix = Vocabulary(list(vectors)), conditioned(vectors)
    rows = {sample.hash: row for row, sample in enumerate(samples)}
    train_pairs, validation_pairs = (
        Pairs(part, features[[rows[sample.hash] for sample in part]], vocabulary, device)
        for part in (train, validation)
    )

    torch.manual_seed(config.seed)
    shape = CommonSpaceShape(words=len(matrix), classes=len(classes), word_width=matrix.shape[1])
    network = CommonSpaceNet(shape, config.image_dropout, config.text_dropout).to(device)
    network.sentence.words.weight[PADDING + 1 :] = torch.from_numpy(matrix)
    network.image_mean[:] = condition(train_pairs.features).mean(0)
    task = RetrievalTask(network, config, train_pairs, validation_pairs, classes)

    data = [[(s.hash, s.labels, s.captions) for s in part] for part in (train, validation)]
    run = [config.model_dump(), backbone.fingerprint, data, content_hash(matrix.tobytes())]
    checkpoint = Checkpoint(out.with_name(f"{out.name}.checkpoint"), content_hash(json.dumps(run)))
    curves = fit(task, config, checkpoint, reporter)

    source = {"device": device.type, "word_vectors": word_vectors and word_vectors.name}
    manifest = Manifest(
        task="retrieval",
        recipe="paper",
        architecture=shape.model_dump(),
        preprocessing={"images": backbone.identity},
        config=config.model_dump() | source,
        metrics=score(validation, *task.embed_validation()) | {"photos": len(validation)},
        labels=classes,
        curves=curves,
        vocabulary=vocabulary.words,
        trained_on=[sample.hash for sample in train],
        validated_on=[sample.hash for sample in validation],
    )
    weights = {name: tensor.cpu() for name, tensor in network.state_dict().items()}
    bundle = write_bundle(out, manifest, weights)
    checkpoint.path.unlink(missing_ok=True)
    return bundle


def _usable_samples(dataset: Dataset, reporter: Reporter) -> list[Sample]:
    # Test photos are hashed too, so that a copy of one under another name stays out.
    samples = [s for s in distinct_samples(dataset.photos, reporter) if s.split != "test"]
    usable = [s for s in samples if s.labels and any(map(split_stems, s.captions))]
    if usable and len(usable) < len(samples):
        reporter.note(f"Left out {len(samples) - len(usable)} photos with no caption or no label.")
    return usable


def _split(samples: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    train, validation = train_and_validation(samples)
    classes = len(class_names(train))
    if classes < 2 or len(class_names(validation)) < 2:
        raise InputError(
            "too_little_data",
            "The paper recipe needs at least 2 labels, each with a photo to train on and another "
            "to validate on, and every such photo needs a `caption` and a `label`. Outside the "
            f"test split there are {len(train)} to train on, with {classes} labels, and "
            f"{len(validation)} to validate on, with {len(class_names(validation))}.",
        )
    return train, validation


def _documents(samples: list[Sample]) -> list[list[str]]:
    return [split_stems(" ".join(sample.captions)) for sample in samples]
