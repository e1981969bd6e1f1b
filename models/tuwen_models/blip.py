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
from tuwen_models.blip_network import PATCH, SIDE, ImageTower, Memory, TextTowers, pretrained
from tuwen_models.encoders import RegionEncoder, Regions
from tuwen_models.english import review_english
from tuwen_models.hub import BLIP
from tuwen_models.runtime import checked_network
from tuwen_models.scheduling import Batched, in_turn
from tuwen_models.transformer import WIDTH

MAX_QUESTION_TOKENS = 64
MAX_ANSWER_TOKENS = 10
# Besides the likeliest, the search follows only beginnings that are at least this likely.
MIN_PROBABILITY = 0.01
# BLIP was trained with smoothed labels, so it gives a token that it is sure of this probability.
SURE = 0.9
START_QUESTION, START_ANSWER, END = 30523, 30522, 102
GRID_LAYERS = (8, 9)  # from 0. These follow the question best; earlier ones look everywhere.
# Stored summaries and trained heads depend on this, and on how a question is read.
SUMMARY = "decoder's first state, encoder's first and mean state, mean state in layer 6"
SUMMARY_WIDTH = 4 * WIDTH
QUESTIONS_AT_ONCE = 32

Asked = tuple[Memory, str]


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
        self._loaded: TextTowers | None = None
        self._loading = threading.Lock()
        self._readers = {
            spell: Batched(partial(self._read_loaded, spell), QUESTIONS_AT_ONCE)
            for spell in (False, True)
        }

    def load(self) -> None:
        super().load()
        self._towers()
        self.review("is it ready?")

    def review(self, question: str) -> list[str]:
        warnings = review_english(question)
        if self._tokenize(question).overflowing:
            read = MAX_QUESTION_TOKENS - 2
            warnings.append(f"The question was cut: this model reads only its first {read} tokens.")
        return warnings

    def look(self, regions: Regions) -> Memory:
        return in_turn(partial(_look, self._towers(), regions))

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
        self._towers()
        return self._readers[spell]((seen, question) for question in questions)

    def tokens(self, answer: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(answer, add_special_tokens=False).ids
        return ids or [END]

    def _read_loaded(self, spell: bool, asked: list[Asked]) -> list[Reading]:
        return self._read(self._towers(), spell, asked)

    @torch.inference_mode()
    def _read(self, towers: TextTowers, spell: bool, asked: list[Asked]) -> list[Reading]:
        seen, questions = zip(*asked, strict=True)
        ids = [torch.tensor([[START_QUESTION, *self._tokenize(q).ids[1:]]]) for q in questions]
        lengths = [each.shape[1] for each in ids]
        layers = [states.split(lengths) for states in towers.encoder(ids, seen)]
        memories = towers.decoder.remember(layers[-1])
        states, first = _next_token(towers, [torch.tensor([[START_ANSWER]])] * len(ids), memories)
        spelled = _search(towers, memories, first) if spell else [[]] * len(ids)
        return [
            Reading(
                self._ranking(spelled[n]),
                _grids(towers, seen[n], [layer[n] for layer in layers]),
                _summary(states[n], [layer[n] for layer in layers]),
            )
            for n in range(len(ids))
        ]

    def _ranking(self, spelled: list[tuple[list[int], float]]) -> Ranking:
        """Spellings of one answer, such as "two" and "2", count together under the likeliest."""
        spellings: dict[str, str] = {}
        confidences: dict[str, float] = {}
        for tokens, score in spelled:
            text = _closed_up(self._tokenizer.decode(tokens))
            text = spellings.setdefault(answer_key(text), text)
            confidences[text] = min(1, confidences.get(text, 0) + math.exp(score))
        return sorted(confidences.items(), key=lambda pair: -pair[1])[:RANKED]

    def _towers(self) -> TextTowers:
        with self._loading:
            if self._loaded is None:
                regions = self.images.regions(self.images.samples().check[0])

                def probe(towers: TextTowers) -> NDArray[np.float32]:
                    asked = [(_look(towers, regions), "what is on the table?")]
                    return self._read(towers, False, asked)[0].summary.numpy()

                self._loaded, _ = checked_network(
                    partial(pretrained, TextTowers), lambda own, _: in_turn(partial(probe, own))
                )
            return self._loaded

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


@torch.inference_mode()
def _look(towers: TextTowers, regions: Regions) -> Memory:
    encoder = towers.encoder
    return encoder.remember([torch.tensor(regions).to(encoder.LayerNorm.weight)])[0]


def _next_token(
    towers: TextTowers, groups: list[Tensor], memories: list[Memory]
) -> tuple[Tensor, Tensor]:
    """For every sequence in turn: the decoder's last state, and each token's log probability."""
    ends = torch.tensor([group.shape[1] for group in groups for _ in group]).cumsum(0) - 1
    states = towers.transform(towers.decoder(groups, memories)[-1][ends])
    probabilities = (towers.to_tokens(states).float().softmax(-1) / SURE).cpu()
    likely = probabilities.topk(RANKED).values.sum(1, keepdim=True)
    return states, (probabilities / likely.clamp(min=1)).log()


def _search(
    towers: TextTowers, memories: list[Memory], scores: Tensor
) -> list[list[tuple[list[int], float]]]:
    """Beam search. Gives each question's answers and their log probabilities, the best first."""
    finished: list[list[tuple[list[int], float]]] = [[] for _ in memories]
    beams: dict[int, list[tuple[list[int], float]]] = {n: [([], 0.0)] for n in range(len(memories))}
    scores = scores.clone()
    scores[:, END] = -torch.inf  # An answer has at least one token.
    while True:
        parts = scores.split([len(own) for own in beams.values()])
        for (n, own), part in zip(list(beams.items()), parts, strict=True):
            totals = part + torch.tensor([score for _, score in own])[:, None]
            best = totals.flatten().topk(RANKED)
            beams[n] = []
            for rank, (score, place) in enumerate(zip(*map(Tensor.tolist, best), strict=True)):
                tokens, token = own[place // part.shape[1]][0], place % part.shape[1]
                if score < math.log(MIN_PROBABILITY) and (rank or finished[n]):
                    break
                if token == END or len(tokens) == MAX_ANSWER_TOKENS:
                    finished[n].append((tokens, score))
                else:
                    beams[n].append(([*tokens, token], score))
        if not (beams := {n: own for n, own in beams.items() if own}):
            return [sorted(own, key=lambda pair: -pair[1]) for own in finished]
        groups = [torch.tensor([[START_ANSWER, *ids] for ids, _ in own]) for own in beams.values()]
        _, scores = _next_token(towers, groups, [memories[n] for n in beams])


def _summary(decoded: Tensor, layers: list[Tensor]) -> Tensor:
    last, middle = layers[-1].float(), layers[6].float()
    return torch.cat([decoded.float(), last[0], last.mean(0), middle.mean(0)]).cpu()


def _grids(towers: TextTowers, seen: Memory, layers: list[Tensor]) -> NDArray[np.float32]:
    steps = []
    for layer in GRID_LAYERS:
        cells = towers.encoder.cross_attention(layer, layers[layer], seen)[1:]
        steps.append(cells / cells.sum())
    return torch.stack(steps).view(-1, SIDE // PATCH, SIDE // PATCH).cpu().numpy()


def _closed_up(text: str) -> str:
    """The tokenizer puts spaces around all punctuation, as in "t - shirt" and "10 : 30"."""
    text = re.sub(r" ?([-'/]) ?", r"\1", text)
    return re.sub(r"(?<=\d) ?([.,:]) ?(?=\d)", r"\1", text)
