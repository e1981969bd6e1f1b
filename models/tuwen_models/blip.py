"""BLIP (Li et al. 2022), the model that a new install answers questions with."""

import math
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from tokenizers import Encoding, Tokenizer
from torch import Tensor, nn

from tuwen_models.answering import (
    PRETRAINED_VQA,
    RANKED,
    Answerer,
    Ranking,
    Reply,
    answer_key,
    plain_question,
)
from tuwen_models.blip_network import SIDE, ImageTower, Memory, pretrained
from tuwen_models.blip_reading import END, START_QUESTION, Spelled, TextSide, Tokens
from tuwen_models.encoders import RegionEncoder, Regions
from tuwen_models.english import review_english
from tuwen_models.hub import BLIP
from tuwen_models.scheduling import Batched, in_turn

MAX_QUESTION_TOKENS = 64
QUESTIONS_AT_ONCE = 16
CHECK_QUESTIONS = ("what is on the table?", "is it raining?")

Asked = tuple[Memory, Tokens]


class BlipRegions(RegionEncoder):
    weights = BLIP
    side = SIDE
    mean, std = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
    resampling = Image.Resampling.BICUBIC
    view = "every token"

    def build(self) -> nn.Module:
        return pretrained(ImageTower)


@dataclass(frozen=True)
class Reading:
    """What BLIP makes of one question about one photo."""

    answers: Ranking
    attention: NDArray[np.float32]
    summary: Tensor  # SUMMARY, for a trained head to read


class Blip(Answerer[Memory]):
    id = PRETRAINED_VQA

    def __init__(self) -> None:
        self.images = BlipRegions()
        self._loaded: TextSide | None = None
        self._loading = threading.Lock()
        self._readers = {
            spell: Batched(partial(self._read, spell), QUESTIONS_AT_ONCE) for spell in (False, True)
        }

    def load(self) -> None:
        super().load()
        self._text_side()
        self.review("is it ready?")

    def review(self, question: str) -> list[str]:
        warnings = review_english(question)
        if self._tokenize(question).overflowing:
            read = MAX_QUESTION_TOKENS - 2
            warnings.append(f"The question was cut: this model reads only its first {read} tokens.")
        return warnings

    def look(self, regions: Regions) -> Memory:
        return in_turn(partial(self._text_side().look, torch.tensor(regions).float()))

    def ask(self, seen: Memory, questions: Sequence[str]) -> list[Reply]:
        return [Reply(each.answers, each.attention) for each in self.read(seen, questions)]

    def guess(self, questions: Sequence[str]) -> list[str]:
        return [each.answers[0][0] for each in self.read(self.blank, questions)]

    @cached_property
    def blank(self) -> Memory:
        """A plain grey photo."""
        return self.look(self.images.regions(Image.new("RGB", (SIDE, SIDE), "grey")))

    def read(self, seen: Memory, questions: Sequence[str], spell: bool = True) -> list[Reading]:
        """Without `spell`, which takes half the time, the readings hold no answers."""
        self._text_side()
        return self._readers[spell]([(seen, self._question_tokens(text)) for text in questions])

    def tokens(self, answer: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(answer, add_special_tokens=False).ids
        return ids or [END]

    def _read(self, spell: bool, asked: list[Asked]) -> list[Reading]:
        """The questions about one photo share a pass."""
        readings = {}
        for seen in {id(seen): seen for seen, _ in asked}.values():
            own = {n: tokens for n, (photo, tokens) in enumerate(asked) if photo is seen}
            read = self._text_side().read(seen, list(own.values()), spell)
            for n, each in zip(own, read, strict=True):
                readings[n] = Reading(self._ranking(each.spelled), each.grids.numpy(), each.summary)
        return [readings[n] for n in range(len(asked))]

    def _ranking(self, spelled: Spelled) -> Ranking:
        """Spellings of one answer, such as "two" and "2", count together under the likeliest."""
        spellings: dict[str, str] = {}
        confidences: dict[str, float] = {}
        for tokens, score in spelled:
            text = _closed_up(self._tokenizer.decode(tokens))
            text = spellings.setdefault(answer_key(text), text)
            confidences[text] = min(1, confidences.get(text, 0) + math.exp(score))
        return sorted(confidences.items(), key=lambda pair: -pair[1])[:RANKED]

    def _text_side(self) -> TextSide:
        with self._loading:
            if self._loaded is None:
                self._loaded = TextSide([*map(self._question_tokens, CHECK_QUESTIONS)])
            return self._loaded

    def _question_tokens(self, question: str) -> Tokens:
        return [START_QUESTION, *self._tokenize(question).ids[1:]]

    def _tokenize(self, question: str) -> Encoding:
        encoding: Encoding = self._tokenizer.encode(f"{plain_question(question)}?")
        return encoding

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer: Tokenizer = Tokenizer.from_file(str(BLIP.file("tokenizer.json")))
        tokenizer.enable_truncation(MAX_QUESTION_TOKENS)
        tokenizer.encode_special_tokens = True  # A typed "[SEP]" stays text.
        return tokenizer


@cache
def pretrained_answerer() -> Blip:
    """One for the process: it takes a gigabyte, and every adapted model is built on it."""
    return Blip()


def _closed_up(text: str) -> str:
    """The tokenizer puts spaces around all punctuation, as in "t - shirt" and "10 : 30"."""
    text = re.sub(r" ?([-'/]) ?", r"\1", text)
    return re.sub(r"(?<=\d) ?([.,:]) ?(?=\d)", r"\1", text)
