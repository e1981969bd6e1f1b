"""What both recipes for questions share: the data, the task on the loop, and the bundle."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from tuwen_models.answering import AnyAnswerer, answer_key, answer_numbers
from tuwen_models.bundle import Bundle, Curves, RecipeName
from tuwen_models.encoders import RegionEncoder
from tuwen_models.english import ENGLISH_ONLY
from tuwen_models.errors import InputError
from tuwen_models.runtime import best_device, mixed_precision
from tuwen_training import team
from tuwen_training.config import LoopConfig
from tuwen_training.datasets import Dataset, Question
from tuwen_training.features import Sample
from tuwen_training.output import Output
from tuwen_training.progress import Reporter
from tuwen_training.regions import RegionCache
from tuwen_training.splits import outside_test, train_and_validation_questions
from tuwen_training.vqa_evaluation import predict, score_answers, single_answers

UNKNOWN = -1  # in place of the number of an answer that the model cannot give
SHARPNESSES = torch.logspace(-1, 1, 17, base=2)
_AT_ONCE = 100

Review = Callable[[str], list[str]]  # as `Answerer.review`


class VqaConfig(LoopConfig, frozen=True):
    max_gradient_norm: float = Field(1.0, gt=0)
    answers: int = Field(1000, ge=2, description="How many of the commonest answers to learn.")


class Examples:
    """Questions in the order of their photos, each with the numbers of its right answers."""

    def __init__(self, samples: list[Sample], answers: list[str], learnable_only: bool) -> None:
        numbers = answer_numbers(answers)
        self.samples = samples
        self.questions: list[Question] = []
        photos, targets = [], []
        for photo, sample in enumerate(samples):
            for question in sample.questions:
                keys = map(answer_key, question.right_answers)
                known = [numbers[key] for key in keys if key in numbers]
                if known or not learnable_only:
                    self.questions.append(question)
                    photos.append(photo)
                    targets.append(torch.tensor(known or [UNKNOWN]))
        self.photos = torch.tensor(photos)
        self.targets = pad_sequence(targets, batch_first=True, padding_value=UNKNOWN)


class QuestionTask(ABC):
    """Cross entropy over the answers. Where several are right, they share the target."""

    def __init__(self, network: nn.Module, run: Run) -> None:
        self.device, self._mixed = best_device(), run.config.mixed_precision
        self.network, self.examples = network.to(self.device), len(run.train.questions)
        self.train, self.validation = run.train, run.validation

    def shared(self, work: Callable[..., Tensor], *rows: Tensor) -> Tensor:
        """A team shares a training batch, and does not validate together."""
        with mixed_precision(self._mixed):
            return team.shared(work, *rows) if self.network.training else work(*rows).float()

    @abstractmethod
    def logits(self, part: Examples, batch: Tensor) -> Tensor: ...

    def order(self) -> Tensor:
        return torch.randperm(self.examples)

    def loss(self, batch: Tensor) -> dict[str, Tensor]:
        logits = self.logits(self.train, batch)
        targets = self.train.targets[batch].to(self.device)
        right = (targets != UNKNOWN).float()
        shares = right / right.sum(1, keepdim=True)
        wanted = torch.zeros_like(logits).scatter_add(1, targets.clamp(min=0), shares)
        return {"loss": F.cross_entropy(logits, wanted)}

    def validate(self) -> float:
        """The right answer's mean reciprocal rank, which is steadier than accuracy. The mean
        probability that it gets breaks ties, as they are common on a few easy questions."""
        probabilities, targets = self.validation_logits().softmax(1), self.validation.targets[:, :1]
        own = probabilities.gather(1, targets.clamp(min=0))
        ranks = (probabilities >= own).sum(1, keepdim=True)
        return float(((0.99 / ranks + 0.01 * own) * (targets != UNKNOWN)).mean())

    @torch.no_grad()
    def validation_logits(self) -> Tensor:
        batches = torch.arange(len(self.validation.questions)).split(_AT_ONCE)
        return torch.cat([self.logits(self.validation, batch).cpu() for batch in batches])


class Run:
    """One training run, from a data set to a bundle in `out`."""

    def __init__(
        self,
        out: Path,
        config: VqaConfig,
        backbone: RegionEncoder,
        cache: RegionCache,
        reporter: Reporter,
    ) -> None:
        self.config, self.backbone, self.cache, self.reporter = config, backbone, cache, reporter
        self._output = Output(out, config, backbone, reporter)

    def prepare(self, dataset: Dataset, review: Review) -> None:
        """Choose the photos and answers, and store the photos' regions."""
        samples = outside_test(dataset, self.reporter)
        self._split(readable(samples, review, self.reporter))  # Refuse before the slow part.
        used = {sample.hash for sample in self.train.samples + self.validation.samples}
        samples = [sample for sample in samples if sample.hash in used]
        fill = partial(self.cache.fill, self.backbone, reporter=self.reporter)
        self._split(team.cached_together(fill, samples))
        self.reporter.note(
            f"Training on {len(self.train.questions)} questions about {len(self.train.samples)} "
            f"photos, with {len(self.answers)} answers, validating on "
            f"{len(self.validation.questions)} about {len(self.validation.samples)}, "
            f"on {best_device()}."
        )

    def fit(self, task: QuestionTask, title: str) -> Curves:
        return self._output.fit(task, (self.train.samples, self.validation.samples), title)

    def finish(
        self,
        recipe: RecipeName,
        model: AnyAnswerer,
        networks: nn.Module,
        shape: BaseModel,
        curves: Curves,
        vocabulary: list[str],
    ) -> Bundle:
        """Score the model on validation as it will be served, and write it."""
        networks.cpu().eval()
        validation = self.validation.samples
        return self._output.write(
            networks,
            shape,
            (self.train.samples, validation),
            score_answers(predict(model, validation, self.cache, self.reporter)),
            task="vqa",
            recipe=recipe,
            labels=self.answers,
            curves=curves,
            vocabulary=vocabulary,
        )

    def _split(self, samples: list[Sample]) -> None:
        train, validation, self.answers = split_questions(samples, self.config.answers)
        self.train = Examples(train, self.answers, learnable_only=True)
        self.validation = Examples(validation, self.answers, learnable_only=False)


def readable(samples: list[Sample], review: Review, reporter: Reporter) -> list[Sample]:
    """Without the questions that the model cannot read. Each complaint is noted once."""
    complaints: dict[str, list[str]] = defaultdict(list)
    for sample in samples:
        answered, sample.questions = [q for q in sample.questions if q.right_answers], []
        for question in answered:
            try:
                warnings = review(question.text)
                sample.questions.append(question)
            except InputError as error:
                warnings = [f"Left out. {error}"]
            for warning in warnings:
                complaints[warning].append(question.where)
    for complaint, places in complaints.items():
        reporter.note(f"{places[0]}, and {len(places) - 1} more: {complaint}")
    if any(ENGLISH_ONLY in complaint for complaint in complaints):
        reporter.note("For questions in another language, use the recipe `paper`.")
    return samples


def split_questions(
    samples: list[Sample], most_answers: int
) -> tuple[list[Sample], list[Sample], list[str]]:
    """The photos to train on and to validate on, and the answers to learn."""
    train, validation = train_and_validation_questions([s for s in samples if s.questions])
    validation = single_answers(validation)
    answers = _commonest_answers(train, most_answers)
    asked = {answer_key(q.answer or "") for sample in validation for q in sample.questions}
    if len(answers) < 2 or asked.isdisjoint(map(answer_key, answers)):
        raise InputError(
            "too_little_data",
            "Training needs photos with a `question` and an `answer`: some to train on, with "
            "at least 2 different answers, and another with one of those answers to validate "
            f"on. Photos to train on: {len(train)}. Their different answers: "
            f"{len(answers)}. Photos to validate on: {len(validation)}.",
        )
    return train, validation, answers


def calibration_error(probabilities: Tensor, targets: Tensor) -> float:
    """The Brier score, less a constant. It allows for right answers that are not in the list."""
    right = probabilities.gather(1, targets[:, :1].clamp(min=0)) * (targets[:, :1] != UNKNOWN)
    return float((probabilities.square().sum(1, keepdim=True) - 2 * right).mean())


def _commonest_answers(samples: list[Sample], count: int) -> list[str]:
    """Each in its commonest spelling."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for sample in samples:
        for question in sample.questions:
            for answer in question.right_answers:
                spellings[answer_key(answer)][answer] += 1
    commonest = sorted(spellings.values(), key=lambda counts: -counts.total())[:count]
    return [counts.most_common(1)[0][0] for counts in commonest]
