"""The `adapt` recipe for retrieval: the three-part loss and a pair term on SigLIP 2's features."""

from pathlib import Path

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from tuwen_models.bundle import Bundle
from tuwen_models.errors import InputError
from tuwen_models.runtime import best_device
from tuwen_models.spaces import pretrained_space
from tuwen_models.transformer import WIDTH
from tuwen_models.tuned import INPUT_NORM, LabelSpace, TunedNet, TunedShape, centred
from tuwen_models.words import plain_text
from tuwen_training import team
from tuwen_training.config import Rate, Weight
from tuwen_training.datasets import Dataset
from tuwen_training.evaluation import class_names, multi_hot, score
from tuwen_training.everyday import QUERIES
from tuwen_training.features import FeatureCache, Sample, texts_of
from tuwen_training.losses import ThreePartConfig, pair_loss, three_part_loss
from tuwen_training.output import Output
from tuwen_training.pairs import Pairs, photo_rows
from tuwen_training.progress import Reporter
from tuwen_training.splits import outside_test, train_and_validation
from tuwen_training.tuning_choices import embedded, main_figure, settle

MIN_TRAINING_PHOTOS, MIN_VALIDATION_PHOTOS = 10, 2
# Each batch also holds labels' names, and strangers that are taught to have no label: noise,
# and everyday queries.
NAMES, NAME_WEIGHT = 100, 0.1
STRANGERS, STRANGER_WEIGHT = 32, 0.3
LABELS_UNUSED = "The labels were not learnt. That needs 2 different ones, each on several photos."


class TuningConfig(ThreePartConfig, frozen=True):
    """The defaults were chosen on photos of Pascal Sentences and Flickr8k that no test uses."""

    rate: Rate = 0.1
    weight_decay: Weight = 0.001
    invariance_weight: Weight = 0.5
    dropout: float = Field(0.5, ge=0, lt=1)
    pair_weight: Weight = Field(1.0, description="Of the contrastive term.")
    anchor_weight: Weight = Field(10.0, description="Holds texts near SigLIP's vectors.")
    label_penalty: float = Field(0.3, ge=0, le=0.5, description="What a wrong label costs a score.")


class TuningTask:
    def __init__(
        self,
        network: TunedNet,
        config: TuningConfig,
        train: Pairs[Tensor],
        validation: Pairs[Tensor],
        classes: list[str],
        names: Tensor,
        everyday: Tensor,
    ) -> None:
        self.network, self.examples = network, len(train.samples)
        self._config, self._train, self._validation = config, train, validation
        self._classes, self._names = classes, centred(names, network.text_mean)
        self._everyday = centred(everyday, network.text_mean)
        self._captioned = torch.tensor([bool(sample.captions) for sample in train.samples])
        self._labelled = torch.tensor([bool(sample.labels) for sample in train.samples])

    def order(self) -> Tensor:
        return torch.randperm(self.examples)

    def loss(self, batch: Tensor) -> dict[str, Tensor]:
        network, config, train = self.network, self._config, self._train
        terms: dict[str, Tensor] = {}
        if (space := network.labels) is not None:
            if len(photos := batch[self._labelled[batch]]):
                terms = self._three_parts(space, photos)
            terms["loss"] = terms.get("loss", 0) + self._names_and_strangers(space)
        if len(photos := batch[self._captioned[batch]]):
            texts = train.draw_texts(photos, 1)
            corrected = team.shared(network.corrected, texts)
            terms["pair"] = pair_loss(F.normalize(train.photos[photos]), corrected)
            terms["anchor"] = (corrected - F.normalize(texts)).square().sum(1).mean()
            weighted = config.pair_weight * terms["pair"] + config.anchor_weight * terms["anchor"]
            terms["loss"] = terms.get("loss", 0) + weighted
        return terms

    def validate(self) -> float:
        return main_figure(self.network, self._validation)

    def _three_parts(self, space: LabelSpace, photos: Tensor) -> dict[str, Tensor]:
        network, config, train = self.network, self._config, self._train
        u = team.shared(space.layers, centred(train.photos[photos], network.image_mean))
        texts = train.draw_texts(photos, config.captions_per_photo)
        captions = team.shared(space.layers, centred(texts, network.text_mean))
        v = captions.unflatten(0, (len(photos), -1)).mean(1)
        labels = multi_hot([train.samples[n].labels for n in photos.tolist()], self._classes)
        return three_part_loss(
            u, v, space.classifier, torch.from_numpy(labels).to(u.device), config
        )

    def _names_and_strangers(self, space: LabelSpace) -> Tensor:
        """So that a label's name finds its photos, and a query about no label is left alone."""
        names, device = self._names, self._names.device
        named = torch.randperm(len(names))[:NAMES].to(device)
        noise = F.normalize(torch.randn(STRANGERS, WIDTH)).to(device) * INPUT_NORM
        errors = space.classifier(space.layers(names[named])) - F.one_hot(named, len(names))
        some = self._everyday[torch.randint(len(self._everyday), (STRANGERS,))]
        strangers = space.classifier(space.layers(torch.cat([noise, some])))
        loss: Tensor = NAME_WEIGHT * errors.norm(dim=1).mean()
        return loss.add(strangers.norm(dim=1).mean(), alpha=STRANGER_WEIGHT)


def split_for_tuning(samples: list[Sample]) -> tuple[list[Sample], list[Sample], list[str]]:
    """The photos to train on and to validate on, and the labels, if there are enough to learn."""
    train, validation = train_and_validation([sample for sample in samples if sample.texts])
    if len(class_names(validation)) < 2 and any(sample.split == "val" for sample in validation):
        train, more = train_and_validation(train)
        validation += more
    classes = class_names(train)
    if len(classes) < 2 or len(class_names(validation)) < 2:
        train, validation = train_and_validation([s for s in samples if s.captions])
        classes = []
    if len(train) < MIN_TRAINING_PHOTOS or len(validation) < MIN_VALIDATION_PHOTOS:
        captioned = sum(bool(sample.captions) for sample in samples)
        labelled = sum(bool(sample.labels) for sample in samples)
        raise InputError(
            "too_little_data",
            f"The adapt recipe needs {MIN_TRAINING_PHOTOS} photos to train on and "
            f"{MIN_VALIDATION_PHOTOS} to validate on, and has {len(train)} and {len(validation)}. "
            "Each needs a `caption` or a `label`, and labels count once 2 different ones have "
            f"several photos each. Outside the test split, {captioned} photos have a caption and "
            f"{labelled} a label, with {len(class_names(samples))} different ones.",
        )
    return train, validation, classes


def train_tuned(
    dataset: Dataset, out: Path, config: TuningConfig, cache: FeatureCache, reporter: Reporter
) -> Bundle:
    siglip, device = pretrained_space(), best_device()
    output = Output(out, config, siglip.images, reporter)
    samples = [sample for sample in outside_test(dataset, reporter) if sample.texts]
    split_for_tuning(samples)  # Refuse before the slow part.
    samples, features = cache.of_photos(siglip.images, samples, reporter)
    train, validation, classes = split_for_tuning(samples)
    reporter.note(
        f"Training on {len(train)} photos with {len(classes)} labels, validating on "
        f"{len(validation)}, on {device}."
    )
    if not classes and class_names(samples):
        reporter.note(LABELS_UNUSED)
    taken = {plain_text(name) for name in classes}
    everyday = [query for query in QUERIES if classes and plain_text(query) not in taken]
    texts = [texts_of(train), texts_of(validation), classes, everyday]
    encoded = cache.of_texts(siglip.texts, [text for part in texts for text in part], reporter)
    taught, asked, *short = torch.from_numpy(encoded).split([len(part) for part in texts])
    pairs = Pairs(train, photo_rows(train, features), taught)
    held = Pairs(validation, photo_rows(validation, features), asked)

    torch.manual_seed(config.seed)
    shape = TunedShape(classes=len(classes), activation=config.activation)
    network = TunedNet(shape, config.dropout).to(device)
    network.image_mean[:] = F.normalize(pairs.photos).mean(0)
    network.text_mean[:] = F.normalize(pairs.texts).mean(0)
    if network.labels:
        network.labels.weight.fill_(config.label_penalty)
    task = TuningTask(network, config, pairs, held, classes, *(t.to(device) for t in short))
    curves = output.fit(task, (train, validation))
    settle(network, held)
    return output.write(
        network,
        shape,
        (train, validation),
        score(embedded(network, held)),
        task="retrieval",
        recipe="adapt",
        labels=classes,
        curves=curves,
        vocabulary=[],
    )
