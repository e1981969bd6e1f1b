"""The one interface to a model that answers questions about a photo."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuwen_models.encoders import RegionEncoder, Regions
from tuwen_models.words import plain_text

PRETRAINED_VQA = "pretrained-vqa"
RANKED = 5  # answers in a reply, at most

Ranking = list[tuple[str, float]]  # answers with their confidences, the best first

NUMBER_WORDS = {
    word: str(number)
    for number, word in enumerate(
        ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
    )
}

# DAQUAR ends nearly every question so, and people do not. "Is the sun in the image?" needs it.
_IN_THE_IMAGE = re.compile(
    r"^((?:what|which|where|who|how)\b.*)(?<! is)(?<! are)(?<! not)(?<!'s)(?<!n't)"
    r" in (?:the|this) image\d*$"
)


@dataclass(frozen=True)
class Reply:
    answers: Ranking
    attention: NDArray[np.float32]  # step, row, column. Each step sums to 1.


class Answerer[Seen](ABC):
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
    """Without what says nothing: case, spacing, the closing mark, and a needless "in the image"."""
    return _IN_THE_IMAGE.sub(r"\1", _plain(question).rstrip("?.! "))


def answer_key(answer: str) -> str:
    """Answers are the same if they differ only in case, spacing, a full stop, or "two" for "2"."""
    words = _plain(answer.replace("_", " ")).removesuffix(".").split()
    return " ".join(NUMBER_WORDS.get(word, word) for word in words) or answer


def answer_numbers(answers: Sequence[str]) -> dict[str, int]:
    """Each answer's place in a model's list, by its key."""
    return {answer_key(answer): number for number, answer in enumerate(answers)}


def _plain(text: str) -> str:
    return plain_text(unicodedata.normalize("NFKC", text).replace("\u2019", "'"))
