"""The one interface to a model that answers questions about a photo."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from tuwen_models.encoders import RegionEncoder, Regions
from tuwen_models.words import plain_text

RANKED = 5  # answers in a reply, at most

Ranking = list[tuple[str, float]]  # answers with their confidences, the best first
Seen = TypeVar("Seen")

NUMBER_WORDS = {
    word: str(number)
    for number, word in enumerate(
        ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
    )
}


@dataclass(frozen=True)
class Reply:
    answers: Ranking
    attention: NDArray[np.float32]  # step, row, column. Each step sums to 1.


class Answerer(ABC, Generic[Seen]):
    """Safe to share among threads. No reply depends on the other questions in its batch."""

    id: str
    images: RegionEncoder
    trained_on: frozenset[str] = frozenset()
    validated_on: frozenset[str] = frozenset()

    def load(self) -> None:
        """Download and load now what would otherwise be loaded on first use."""
        self.images.load()

    @abstractmethod
    def review(self, question: str) -> list[str]:
        """Warnings about what is lost of `question`. Raises InputError if it cannot be read."""

    @abstractmethod
    def look(self, regions: Regions) -> Seen:
        """The work that all questions about one photo share."""

    @abstractmethod
    def ask(self, seen: Seen, questions: Sequence[str]) -> list[Reply]: ...

    @abstractmethod
    def guess(self, questions: Sequence[str]) -> list[str]:
        """The answers of the question-only baseline: the same kind of model, without a photo."""


AnyAnswerer = Answerer[Any]


def plain_question(question: str) -> str:
    """Without what says nothing: case, spacing, the closing mark, and a last "in the image"."""
    text = re.sub(r"\bimage\d+\b", "image", plain_text(question).replace("\u2019", "'"))
    return re.sub(r"(?<! is)(?<! are)(?<!'s) in (the|this) image$", "", text.rstrip("?.! "))


def answer_key(answer: str) -> str:
    """Answers are the same if they differ only in case, spacing, a full stop, or "two" for "2"."""
    words = plain_text(answer.replace("_", " ")).removesuffix(".").split()
    return " ".join(NUMBER_WORDS.get(word, word) for word in words) or answer
