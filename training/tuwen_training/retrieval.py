"""The `paper` recipe for retrieval: VGG and Word2Vec into one space, under restart SGD."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from tuwen_models.bundle import Bundle
from tuwen_models.common_space import CommonSpaceNet, CommonSpaceShape, condition
from tuwen_models.disk import content_hash
from tuwen_models.errors import InputError
from tuwen_models.runtime import best_device, mixed_precision
from tuwen_models.scoring import unit_length
from tuwen_models.sentences import KnownWordsOnly
from tuwen_models.vgg import VggImages, VggName, VggPlainImages
from tuwen_models.words import PADDING, Vocabulary, split_stems, split_words
from tuwen_training import team
from tuwen_training.config import Rate, Weight
from tuwen_training.datasets import Dataset
from tuwen_training.end_to_end import LivePhotos, decodable
from tuwen_training.evaluation import (
    Embedded,
    class_names,
    class_precisions,
    mean_of,
    multi_hot,
    score,
)
from tuwen_training.features import FeatureCache, Sample, texts_of
from tuwen_training.losses import ThreePartConfig, three_part_loss
from tuwen_training.output import Output
from tuwen_training.pairs import Pairs, photo_rows
from tuwen_training.progress import Reporter
from tuwen_training.splits import MAX_VALIDATION_PHOTOS, outside_test, train_and_validation
from tuwen_training.word2vec import Method, WordVectors, conditioned, read_vectors, train_vectors
from tuwen_training.word_batches import drop_words, trimmed

_VALIDATE_AT_ONCE = 512
_CENTRE_ON = 2000  # photos

PaperPairs = Pairs[Tensor | LivePhotos]


class PaperConfig(ThreePartConfig, frozen=True):
    """The defaults were chosen by cross-validation on Pascal Sentences, without its test photos."""

    rate: Rate = 0.1
    weight_decay: Weight = 0.003
    image_dropout: float = Field(0.7, ge=0, lt=1)
    text_dropout: float = Field(0.15, ge=0, lt=1)
    word_dropout: float = Field(0.35, ge=0, lt=1)
    word2vec: Method = "skip-gram"
    unfreeze: VggName | None = Field(None, description="Train this backbone too. It wants a GPU.")
    backbone_rate_share: float = Field(0.01, gt=0, le=1, description="Its rate, over the others'.")

    def rate_share(self, parameter: str) -> float:
        return self.backbone_rate_share if parameter.startswith("backbone.") else 1.0


class RetrievalTask:
    def __init__(
        self,
        network: CommonSpaceNet,
        config: PaperConfig,
        train: PaperPairs,
        validation: PaperPairs,
        classes: list[str],
    ) -> None:
        self.network, self.examples = network, len(train.samples)
        self._config, self._train, self._validation = config, train, validation
        labels = multi_hot([sample.labels for sample in train.samples], classes)
        self._labels = torch.from_numpy(labels).to(train.texts.device)

    def order(self) -> Tensor:
        return torch.randperm(self.examples)

    def loss(self, batch: Tensor) -> dict[str, Tensor]:
        network, config, labels = self.network, self._config, self._labels[batch]
        ids = self._train.draw_texts(batch, config.captions_per_photo)
        ids = trimmed(drop_words(ids, config.word_dropout))
        with mixed_precision(config.mixed_precision):
            u = team.shared(lambda own: network.embed_images(self._train.photos[own]), batch)
            captions = team.shared(lambda own: network.embed_sentences(network.sentence(own)), ids)
        v = captions.unflatten(0, (len(batch), -1)).mean(1)
        return three_part_loss(u, v, network.classifier, labels, config)

    @torch.no_grad()
    def features(self, pairs: PaperPairs, most: int) -> Tensor:
        """Of every photo, or of `most` that are spread evenly."""
        count = len(pairs.samples)
        with mixed_precision(self._config.mixed_precision):
            return pairs.photos[torch.arange(0, count, math.ceil(count / most))]

    def validate(self) -> float:
        return mean_of(class_precisions(self.embed_validation()).values())

    @torch.no_grad()
    def embed_validation(self) -> Embedded:
        network, sentence = self.network, KnownWordsOnly(self.network.sentence)
        images = network.embed_images(self.features(self._validation, MAX_VALIDATION_PHOTOS))
        parts = self._validation.texts.split(_VALIDATE_AT_ONCE)
        texts = torch.cat([network.embed_sentences(sentence(trimmed(ids))) for ids in parts])
        vectors = unit_length(images.cpu().numpy()), unit_length(texts.cpu().numpy())
        return Embedded(self._validation.samples, *vectors)


def train_paper(
    dataset: Dataset,
    out: Path,
    config: PaperConfig,
    cache: FeatureCache,
    reporter: Reporter,
    word_vectors: Path | WordVectors | None = None,
) -> Bundle:
    backbone = VggPlainImages(config.unfreeze) if config.unfreeze else VggImages()
    device = best_device()
    output = Output(out, config, backbone, reporter)
    samples = outside_test(dataset, reporter)
    train, _ = split_for_paper(samples)  # Refuse before the slow part.
    if unusable := sum(not _usable(sample) for sample in samples):
        reporter.note(f"Left out {unusable} photos with no caption or no label.")
    samples = [sample for sample in samples if _usable(sample)]
    source = None
    if isinstance(word_vectors, Path):
        source = word_vectors.name
        word_vectors = read_vectors(word_vectors, set().union(*documents(train)))

    if isinstance(backbone, VggPlainImages):
        samples, vgg = decodable(samples, backbone, reporter), backbone.build()
        photos: Callable[[list[Sample]], Tensor | LivePhotos] = partial(LivePhotos, backbone, vgg)
    else:
        (samples, features), vgg = cache.of_photos(backbone, samples, reporter), None
        photos = partial(photo_rows, features=features)
    train, validation = split_for_paper(samples)
    classes = class_names(train)
    reporter.note(
        f"Training on {len(train)} photos in {len(classes)} classes, validating on "
        f"{len(validation)}, on {device}."
    )
    vectors = word_vectors or train_vectors(documents(train), config.word2vec, config.seed)
    vocabulary, matrix = Vocabulary(list(vectors)), conditioned(vectors)
    train_pairs, validation_pairs = (
        Pairs(
            part,
            photos(part),
            pad_sequence([*map(vocabulary.ids, texts_of(part))], batch_first=True),
        )
        for part in (train, validation)
    )

    torch.manual_seed(config.seed)
    shape = CommonSpaceShape(
        words=len(matrix),
        classes=len(classes),
        word_width=matrix.shape[1],
        activation=config.activation,
        backbone=config.unfreeze,
    )
    network = CommonSpaceNet(shape, config.image_dropout, config.text_dropout)
    network.backbone = vgg
    network.to(device)
    network.sentence.words.weight[PADDING + 1 :] = torch.from_numpy(matrix)
    task = RetrievalTask(network, config, train_pairs, validation_pairs, classes)
    network.image_mean[:] = condition(task.features(train_pairs, _CENTRE_ON)).mean(0)

    curves = output.fit(task, (train, validation), more=content_hash(matrix.tobytes()))
    return output.write(
        network,
        shape,
        (train, validation),
        score(task.embed_validation()),
        {"word_vectors": source},
        task="retrieval",
        recipe="paper",
        labels=classes,
        curves=curves,
        vocabulary=vocabulary.words,
    )


def _usable(sample: Sample) -> bool:
    return bool(sample.labels) and any(map(split_words, sample.captions))


def split_for_paper(samples: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    train, validation = train_and_validation([s for s in samples if _usable(s)])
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


def documents(samples: list[Sample]) -> list[list[str]]:
    return [split_stems(" ".join(sample.captions)) for sample in samples]
