"""The `adapt` recipe for questions: a head on BLIP's stored states, blended with its answers."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from tuwen_models.activations import Activation
from tuwen_models.adapted import AdaptedAnswerer, Head, HeadPair, HeadShape
from tuwen_models.answering import Ranking, answer_key, answer_numbers, plain_question
from tuwen_models.blip import Blip, Reading, pretrained_answerer
from tuwen_models.blip_network import output_layer
from tuwen_models.blip_reading import SUMMARY, SUMMARY_WIDTH
from tuwen_models.bundle import Bundle, Curves
from tuwen_models.disk import content_hash
from tuwen_models.encoders import fingerprint
from tuwen_training import team
from tuwen_training.config import Rate, Weight
from tuwen_training.datasets import Dataset
from tuwen_training.features import FeatureCache
from tuwen_training.progress import Advance, Reporter
from tuwen_training.regions import RegionCache
from tuwen_training.vqa import (
    SHARPNESSES,
    UNKNOWN,
    Examples,
    QuestionTask,
    Run,
    VqaConfig,
    calibration_error,
)
from tuwen_training.vqa_evaluation import in_batches

DIRECTIONS = 256
USUAL_SHARE = 0.98  # of validation questions on which the head has its full say
TRUSTS = (0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)  # BLIP always keeps a voice.
BLANK = "blank"  # in place of a photo's content hash

Asked = tuple[str, str]  # a photo's content hash, and a question


class AdaptConfig(VqaConfig, frozen=True):
    """The defaults were chosen on a quarter of DAQUAR's training photos."""

    rate: Rate = 0.07
    weight_decay: Weight = 0.0005
    activation: Activation = "gelu"
    dropout: float = Field(0.5, ge=0, lt=1)


class HeadTask(QuestionTask):
    network: Head

    def __init__(self, head: Head, run: Run, summaries: dict[Examples, Tensor]) -> None:
        super().__init__(head, run)
        self._summaries = summaries

    def logits(self, part: Examples, batch: Tensor) -> Tensor:
        return self.shared(self.network, self._summaries[part][batch].to(self.device))


def train_adapt(
    dataset: Dataset,
    out: Path,
    config: AdaptConfig,
    cache: RegionCache,
    features: FeatureCache,
    reporter: Reporter,
) -> Bundle:
    blip = pretrained_answerer()
    run = Run(out, config, blip.images, cache, reporter)
    run.prepare(dataset, blip.review)
    blip.load()  # Loading draws random numbers.
    directions = min(DIRECTIONS, max(1, len(run.train.questions) // 2))
    shape = HeadShape(answers=len(run.answers), directions=directions, activation=config.activation)
    torch.manual_seed(config.seed)
    heads = HeadPair(shape, config.dropout)
    curves = _train_head(heads.sighted, run, blip, features, blind=False)
    _train_head(heads.blind, run, blip, features, blind=True)
    return run.finish("adapt", AdaptedAnswerer(blip, heads, run.answers), heads, shape, curves, [])


def _train_head(head: Head, run: Run, blip: Blip, features: FeatureCache, blind: bool) -> Curves:
    def asked(part: Examples) -> list[Asked]:
        photos = (BLANK if blind else part.samples[n].hash for n in part.photos.tolist())
        return [(photo, q.text) for photo, q in zip(photos, part.questions, strict=True)]

    without = " without photos" * blind
    train = _summaries(blip, run, asked(run.train), features, f"Reading{without}")
    # BLIP's own answers are needed here too, and those are not stored.
    held = asked(run.validation)
    with run.reporter.bar(f"Reading{without} for validation", len(held)) as advance:
        readings = list(_read(blip, run, held, advance, spell=True))
    validation = torch.stack([reading.summary for reading in readings])

    _start(head, blip, run, train)
    head.usual_novelty = head.novelty(validation).quantile(USUAL_SHARE).clamp(min=1e-4)
    task = HeadTask(head, run, {run.train: train, run.validation: validation})
    curves = run.fit(task, f"Training{without}")
    _fit_blend(head, task.validation_logits(), [each.answers for each in readings], run)
    return curves


def _read(
    blip: Blip, run: Run, asked: list[Asked], advance: Advance, spell: bool
) -> Iterator[Reading]:
    """In order. Neighbouring questions about one photo share its work."""
    for photo, pairs in itertools.groupby(asked, key=lambda pair: pair[0]):
        seen = blip.blank if photo == BLANK else blip.look(run.cache.read(blip.images, photo))
        for batch in in_batches([text for _, text in pairs]):
            yield from blip.read(seen, batch, spell)
            advance(len(batch), "")


def _summaries(
    blip: Blip, run: Run, asked: list[Asked], features: FeatureCache, title: str
) -> Tensor:
    """For each photo and question. They are stored, so a later run reads only new questions."""
    reader = fingerprint(f"{blip.images.identity} {SUMMARY}")
    keys = {pair: f"{pair[0]}-{content_hash(plain_question(pair[1]))}" for pair in asked}

    def fill(pairs: list[Asked]) -> None:
        missing = [pair for pair in pairs if not features.has(reader, keys[pair])]
        with run.reporter.bar(title, len(pairs), done=len(pairs) - len(missing)) as advance:
            readings = _read(blip, run, missing, advance, spell=False)
            for pair, reading in zip(missing, readings, strict=True):
                features.put(reader, {keys[pair]: reading.summary.numpy()})

    team.cached_together(fill, list(keys))
    summaries = torch.empty(len(asked), SUMMARY_WIDTH)
    for row, key in enumerate(map(keys.__getitem__, asked)):
        summaries[row] = torch.from_numpy(features.get(reader, [key])[key])
    return summaries


@torch.no_grad()
def _start(head: Head, blip: Blip, run: Run, summaries: Tensor) -> None:
    """Set what the head knows before training: the summaries' shape, and BLIP's view of answers."""
    variance = summaries.var(0, correction=0)
    head.mean[:] = summaries.mean(0)
    head.scale[:] = (variance + 0.01 * variance.mean() + 1e-6).rsqrt()
    torch.manual_seed(run.config.seed)
    head.directions[:] = torch.svd_lowrank(
        head.standardised(summaries), head.directions.shape[1], 4
    )[2]

    rows, biases = output_layer()
    tokens = [blip.tokens(answer_key(answer)) for answer in run.answers]
    ends = torch.tensor([(own[0], own[-1]) for own in tokens]).T
    head.token_rows[:], head.token_biases[:] = rows[ends], biases[ends]
    meanings = torch.stack([rows[own].mean(0) for own in tokens])
    head.meanings[:] = F.normalize(meanings - meanings.mean(0))
    counts = run.train.targets[run.train.targets != UNKNOWN].bincount(minlength=len(tokens))
    head.by_answer.bias[:] = 0.5 * counts.log()


def _fit_blend(head: Head, logits: Tensor, rankings: list[Ranking], run: Run) -> None:
    """Choose the head's sharpness and weight so that the blend is calibrated on validation."""
    numbers = answer_numbers(run.answers)
    # Further columns hold BLIP's answers that the head cannot give, which may be the right ones.
    columns, extra = len(numbers), max(map(len, rankings))
    pretrained, targets = torch.zeros(len(logits), columns + extra), run.validation.targets.clone()
    for row, (ranking, question) in enumerate(zip(rankings, run.validation.questions, strict=True)):
        for rank, (answer, confidence) in enumerate(ranking):
            column = numbers.get(answer_key(answer), columns + rank)
            pretrained[row, column] = confidence
            if answer_key(answer) == answer_key(question.answer or ""):
                targets[row, 0] = column

    def error(sharpness: float, trust: float) -> float:
        trained = F.pad((logits * sharpness).softmax(1), (0, extra))
        return calibration_error(trust * trained + (1 - trust) * pretrained, targets)

    best = min(itertools.product(SHARPNESSES.tolist(), TRUSTS), key=lambda pair: error(*pair))
    head.sharpness, head.trust = map(torch.tensor, best)
