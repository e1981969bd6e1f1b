"""The `paper` recipe for questions: stacked attention over VGG's regions, under restart SGD."""

import math
from pathlib import Path
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from tuwen_models.activations import Activation
from tuwen_models.answering import plain_question
from tuwen_models.attention_answerer import AttentionAnswerer, AttentionPair
from tuwen_models.bundle import Bundle
from tuwen_models.errors import InputError
from tuwen_models.stacked_attention import (
    AttentionShape,
    QuestionModel,
    StackedAttentionNet,
    condition,
)
from tuwen_models.vgg import CELLS, REGION_WIDTH, VggRegions
from tuwen_models.words import Vocabulary, split_stems
from tuwen_training.config import Rate, Weight
from tuwen_training.datasets import Dataset
from tuwen_training.progress import Reporter
from tuwen_training.regions import RegionCache
from tuwen_training.vqa import (
    SHARPNESSES,
    Examples,
    QuestionTask,
    Run,
    VqaConfig,
    calibration_error,
)
from tuwen_training.word_batches import drop_words, trimmed

# The paper has twice the filters for VQA v1 that it has for DAQUAR.
LARGE_FROM_QUESTIONS = 50_000
SMALL_FILTERS, LARGE_FILTERS = (128, 256, 256), (256, 512, 512)
STATISTICS_FROM = 2000  # photos or questions


class AttentionConfig(VqaConfig, frozen=True):
    """The defaults were chosen on a quarter of DAQUAR's training photos."""

    least_epochs: ClassVar[int] = 80

    rate: Rate = 0.35
    weight_decay: Weight = 0.0015
    activation: Activation = "tanh"
    question_model: QuestionModel = "cnn"
    layers: int = Field(2, ge=1, le=8)
    dropout: float = Field(0.4, ge=0, lt=1)
    word_dropout: float = Field(0.05, ge=0, lt=1)
    channel_dropout: float = Field(0.6, ge=0, lt=1)
    cell_dropout: float = Field(0.87, ge=0, lt=1)
    photo_spread: float = Field(
        1.2, gt=0, le=100, description="Of photos' mean regions, once scaled."
    )
    photo_noise: float = Field(1.1, ge=0, le=100, description="As a multiple of that spread.")
    groups_per_photo: int = Field(3, gt=0, le=100, description="Batches that share its questions.")
    word_rate_share: float = Field(1, gt=0, le=1000, description="Their rate, over the others'.")

    def rate_share(self, parameter: str) -> float:
        return self.word_rate_share if parameter.endswith("words.weight") else 1.0


class AttentionTask(QuestionTask):
    network: StackedAttentionNet

    def __init__(
        self, network: StackedAttentionNet, run: Run, config: AttentionConfig, words: Vocabulary
    ) -> None:
        super().__init__(network, run)
        self._run, self._config = run, config
        self._ids = {
            part: pad_sequence(
                [words.ids(plain_question(q.text)) for q in part.questions], batch_first=True
            )
            for part in (run.train, run.validation)
        }
        some = self._ids[run.train][:: math.ceil(self.examples / STATISTICS_FROM)]
        network.centre_questions(some.to(self.device))

    def order(self) -> Tensor:
        """Questions about one photo stay together, so that they share its work."""
        each = self._config.groups_per_photo
        groups = self.train.photos * each + torch.randint(each, (self.examples,))
        return torch.randperm(len(self.train.samples) * each)[groups].argsort(stable=True)

    def logits(self, part: Examples, batch: Tensor) -> Tensor:
        network, config = self.network, self._config
        ids = drop_words(self._ids[part][batch], config.word_dropout * network.training)
        if not network.layers:
            return self.shared(lambda own: network(trimmed(own).to(self.device))[0], ids)
        photos, places = part.photos[batch].unique_consecutive(return_inverse=True)
        seen = math.ceil(CELLS * (1 - config.cell_dropout))
        cells = torch.randperm(CELLS)[:seen] if network.training else slice(None)
        kept, noise = self._disturbance(len(photos)) if network.training else (None, None)

        def answer(ids: Tensor, places: Tensor) -> Tensor:
            own = slice(int(places[0]), int(places[-1]) + 1)
            keys = [part.samples[photo].hash for photo in photos[own].tolist()]
            regions = self._run.cache.stack(self._run.backbone, keys)[:, cells]
            features = network.standardised(regions.to(self.device))
            if kept is not None and noise is not None:
                features = torch.addcmul(noise[own], features, kept[own])
            asked = trimmed(ids).to(self.device)
            looks, owners = network.look(features), (places - own.start).to(asked)
            logits: Tensor = network(asked, looks, owners)[0]
            return logits

        return self.shared(answer, ids, places)

    def _disturbance(self, photos: int) -> tuple[Tensor, Tensor]:
        """The channels to keep and the noise to add, so that no photo is learnt by heart. They are
        the same in all of a photo's cells, since attention would average any other away."""
        config, ones = self._config, torch.ones(photos, 1, REGION_WIDTH, device=self.device)
        noise = config.photo_noise * config.photo_spread / math.sqrt(REGION_WIDTH)
        kept = torch.dropout(ones, config.channel_dropout, train=True)
        return kept, torch.randn_like(ones) * noise


class AttentionRun(Run):
    """With the data prepared, and both networks ready to train."""

    def __init__(
        self,
        dataset: Dataset,
        out: Path,
        config: AttentionConfig,
        cache: RegionCache,
        reporter: Reporter,
    ) -> None:
        super().__init__(out, config, VggRegions(), cache, reporter)
        self.prepare(dataset, _needs_words)
        questions = self.train.questions
        stems = {stem for q in questions for stem in split_stems(plain_question(q.text))}
        self.words = Vocabulary(sorted(stems))
        self.shape = AttentionShape(
            words=len(stems),
            answers=len(self.answers),
            question_model=config.question_model,
            layers=config.layers,
            filters=LARGE_FILTERS if len(questions) >= LARGE_FROM_QUESTIONS else SMALL_FILTERS,
            activation=config.activation,
        )
        torch.manual_seed(config.seed)
        self.networks = AttentionPair(self.shape, config.dropout)
        self.model = AttentionAnswerer(self.networks, self.words, self.answers)
        _fit_scale(self.networks.sighted, self, config.photo_spread)


def train_attention(
    dataset: Dataset, out: Path, config: AttentionConfig, cache: RegionCache, reporter: Reporter
) -> Bundle:
    run = AttentionRun(dataset, out, config, cache, reporter)
    networks, words = run.networks, run.words
    task = AttentionTask(networks.sighted, run, config, words)
    curves = run.fit(task, "Training")
    logits, targets = task.validation_logits(), run.validation.targets
    networks.sharpness = min(
        SHARPNESSES, key=lambda scale: calibration_error((logits * scale).softmax(1), targets)
    ).clone()
    run.fit(AttentionTask(networks.blind, run, config, words), "Training without photos")
    return run.finish("paper", run.model, networks, run.shape, curves, words.words)


def _needs_words(question: str) -> list[str]:
    if not split_stems(question):
        raise InputError("bad_row", "The question holds no word.")
    return []


def _fit_scale(network: StackedAttentionNet, run: Run, spread: float) -> None:
    """Centre each channel, and give all the same spread among photos."""
    keys = sorted(sample.hash for sample in run.train.samples)[:STATISTICS_FROM]
    means = torch.cat([condition(run.cache.stack(run.backbone, [key])).mean(1) for key in keys])
    variance = means.var(0, correction=0)
    network.region_mean[:] = means.mean(0)
    floor = 0.1 * variance.mean() + 1e-6
    network.region_scale[:] = spread / (REGION_WIDTH * (variance + floor)).sqrt()
