"""BLIP with a small head for the user's own answers, which speaks only where it was trained."""

from collections.abc import Sequence

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional as F

from tuwen_models.activations import Activation, activation
from tuwen_models.answering import RANKED, Answerer, Ranking, Reply, answer_key, answer_numbers
from tuwen_models.blip import Blip, Reading
from tuwen_models.blip_network import Memory
from tuwen_models.blip_reading import SUMMARY_WIDTH
from tuwen_models.encoders import Regions
from tuwen_models.transformer import WIDTH

# The head's say falls to nothing between the usual novelty of its own questions and this multiple.
FADE = 1.5
MEANING_GAIN = 4.0


class HeadShape(BaseModel, frozen=True, extra="forbid"):
    answers: int
    hidden_width: int = 1024
    directions: int
    activation: Activation = "gelu"


class Head(nn.Module):
    """It starts as BLIP's own preference among the answers, and learns corrections to that."""

    mean: Tensor  # of the training questions' summaries
    scale: Tensor
    directions: Tensor  # their principal components
    usual_novelty: Tensor
    token_rows: Tensor  # BLIP's output layer, for each answer's first token and its last
    token_biases: Tensor
    meanings: Tensor  # a unit vector for each answer, so that alike answers learn together
    sharpness: Tensor  # This and the next are fitted on validation.
    trust: Tensor

    def __init__(self, shape: HeadShape, dropout: float = 0.0) -> None:
        super().__init__()
        self.hidden = nn.Sequential(
            nn.Dropout(dropout),
            nn.Linear(SUMMARY_WIDTH, shape.hidden_width),
            activation(shape.activation),
            nn.Dropout(dropout),
        )
        self.by_answer = nn.Linear(shape.hidden_width, shape.answers)
        self.by_meaning = nn.Linear(shape.hidden_width, WIDTH, bias=False)
        self.token_shares = nn.Parameter(torch.tensor([0.5, 0.25]))
        for layer in (self.by_answer, self.by_meaning):
            nn.init.zeros_(layer.weight)
        for name, size in {
            "mean": (SUMMARY_WIDTH,),
            "scale": (SUMMARY_WIDTH,),
            "directions": (SUMMARY_WIDTH, shape.directions),
            "usual_novelty": (),
            "token_rows": (2, shape.answers, WIDTH),
            "token_biases": (2, shape.answers),
            "meanings": (shape.answers, WIDTH),
            "sharpness": (),
            "trust": (),
        }.items():
            self.register_buffer(name, torch.ones(size))

    def forward(self, summaries: Tensor) -> Tensor:
        hidden = self.hidden(self.standardised(summaries))
        meant = F.linear(self.by_meaning(hidden), self.meanings) * MEANING_GAIN
        with torch.autocast(summaries.device.type, enabled=False):
            tokens = summaries[:, :WIDTH] @ self.token_rows.mT + self.token_biases[:, None]
            own = torch.tensordot(self.token_shares, tokens, 1)
        logits: Tensor = own + self.by_answer(hidden) + meant
        return logits

    def standardised(self, summaries: Tensor) -> Tensor:
        return (summaries - self.mean) * self.scale

    def novelty(self, summaries: Tensor) -> Tensor:
        """How much of a summary lies outside the directions that the training questions span."""
        standard = self.standardised(summaries)
        return (standard - standard @ self.directions @ self.directions.T).square().mean(1)

    def familiarity(self, summaries: Tensor) -> Tensor:
        """1 for a question and photo like those trained on, 0 for anything else."""
        return ((FADE - self.novelty(summaries) / self.usual_novelty) / (FADE - 1)).clamp(0, 1)


class HeadPair(nn.Module):
    """What a bundle holds: the head, and its twin that was trained on a blank photo."""

    def __init__(self, shape: HeadShape, dropout: float = 0.0) -> None:
        super().__init__()
        self.sighted, self.blind = Head(shape, dropout), Head(shape, dropout)


class AdaptedAnswerer(Answerer[Memory]):
    def __init__(self, blip: Blip, heads: HeadPair, answers: list[str]) -> None:
        self.images = blip.images
        self._blip, self._heads, self._answers = blip, heads, answers
        self._numbers = answer_numbers(answers)

    def load(self) -> None:
        self._blip.load()

    def review(self, question: str) -> list[str]:
        return self._blip.review(question)

    def look(self, regions: Regions) -> Memory:
        return self._blip.look(regions)

    def ask(self, seen: Memory, questions: Sequence[str]) -> list[Reply]:
        readings = self._blip.read(seen, questions)
        rankings = self._blend(self._heads.sighted, readings)
        return [Reply(own, each.attention) for own, each in zip(rankings, readings, strict=True)]

    def guess(self, questions: Sequence[str]) -> list[str]:
        readings = self._blip.read(self._blip.blank, questions)
        return [own[0][0] for own in self._blend(self._heads.blind, readings)]

    @torch.inference_mode()
    def _blend(self, head: Head, readings: list[Reading]) -> list[Ranking]:
        summaries = torch.stack([reading.summary for reading in readings])
        weights = (head.trust * head.familiarity(summaries)).tolist()
        probabilities = (head(summaries) * head.sharpness).softmax(1)
        rankings = []
        for reading, weight, trained in zip(readings, weights, probabilities, strict=True):
            if not weight:
                rankings.append(reading.answers)
                continue
            shares, others = trained * weight, []
            for answer, confidence in reading.answers:
                if (number := self._numbers.get(answer_key(answer))) is None:
                    others.append((answer, confidence * (1 - weight)))
                else:
                    shares[number] += confidence * (1 - weight)
            best = zip(*map(Tensor.tolist, shares.topk(min(RANKED, len(shares)))), strict=True)
            both = [(self._answers[number], share) for share, number in best] + others
            rankings.append(sorted(both, key=lambda pair: -pair[1])[:RANKED])
        return rankings
