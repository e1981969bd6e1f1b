"""BLIP's text side at work: from questions' tokens to its answers' tokens."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from tuwen_models.answering import RANKED
from tuwen_models.blip_network import (
    DECODER,
    ENCODER,
    PATCH,
    SIDE,
    Looker,
    Memory,
    Reader,
    Speller,
    embeddings,
    pretrained,
)
from tuwen_models.hub import BLIP
from tuwen_models.runners import Function, fastest_function
from tuwen_models.scheduling import in_turn
from tuwen_models.transformer import WIDTH

MAX_ANSWER_TOKENS = 10
# Besides the likeliest, the search follows only beginnings that are at least this likely.
MIN_PROBABILITY = 0.01
# BLIP was trained with smoothed labels, so it gives a token that it is sure of this probability.
SURE = 0.9
START_QUESTION, START_ANSWER, END = 30523, 30522, 102
# Stored summaries and trained heads depend on this, and on how a question is read.
SUMMARY = "decoder's first state, encoder's first and mean state, mean state in layer 6"
SUMMARY_WIDTH = 4 * WIDTH
CELLS = SIDE // PATCH  # on each side

Tokens = list[int]
Spelled = list[tuple[Tokens, float]]  # with their log probabilities


@dataclass(frozen=True)
class Read:
    spelled: Spelled  # the best first
    grids: Tensor
    summary: Tensor


@dataclass(frozen=True)
class _Asked:
    memory: Memory
    owners: Tensor  # of its tokens


class TextSide:
    def __init__(self, samples: list[Tokens]) -> None:
        """Each network is checked on the `samples`, asked about made-up regions."""
        self._embeddings = {stack: embeddings(stack) for stack in (ENCODER, DECODER)}

        def loaded(architecture: type[nn.Module], *example: Tensor) -> tuple[Function, Memory]:
            name, build = (
                f"{BLIP.sha256} {architecture.__name__}",
                partial(pretrained, architecture),
            )
            function = fastest_function(name, build, example)
            return function, in_turn(partial(function, *example))

        regions = torch.randn(1 + CELLS**2, WIDTH, generator=torch.Generator().manual_seed(0))
        self.look, photo = loaded(Looker, regions / 2)
        embedded, owners = self._joined(ENCODER, samples)
        self._reader, (_, _, _, *memory) = loaded(Reader, embedded, owners, *photo)
        beginnings = {n: [(own[1:3], 0.0)] for n, own in enumerate(samples)}
        self._speller, _ = loaded(Speller, *self._to_spell(_Asked(memory, owners), beginnings))

    def read(self, photo: Memory, questions: list[Tokens], spell: bool) -> list[Read]:
        embedded, owners = self._joined(ENCODER, questions)
        last, middle, taken, *memory = self._reader(embedded, owners, *photo)
        asked = _Asked(memory, owners)
        beams: dict[int, Spelled] = {n: [([], 0.0)] for n in range(len(questions))}
        states, first = self._next_token(asked, beams)
        spelled = self._search(asked, beams, first) if spell else [[]] * len(questions)
        lengths = [len(tokens) for tokens in questions]
        parts = (part.float().cpu().split(lengths) for part in (last, middle, taken))
        return [
            Read(answers, _grids(took), torch.cat([state, own[0], own.mean(0), inner.mean(0)]))
            for answers, state, own, inner, took in zip(spelled, states, *parts, strict=True)
        ]

    def _joined(self, stack: str, sequences: Sequence[Tokens]) -> tuple[Tensor, Tensor]:
        """Each token's embedding, and the number of its sequence."""
        rows = [(n, *each) for n, own in enumerate(sequences) for each in enumerate(own)]
        owners, places, tokens = torch.tensor(rows).T.contiguous()
        of_tokens, of_places = self._embeddings[stack]
        return of_tokens[tokens] + of_places[places], owners

    def _to_spell(self, asked: _Asked, beams: dict[int, Spelled]) -> list[Tensor]:
        beginnings = [[START_ANSWER, *tokens] for own in beams.values() for tokens, _ in own]
        embedded, owners = self._joined(DECODER, beginnings)
        questions = torch.tensor([n for n, own in beams.items() for _ in own])
        ends = torch.tensor([len(tokens) for tokens in beginnings]).cumsum(0) - 1
        return [embedded, owners, questions[owners, None] != asked.owners, ends, *asked.memory]

    def _next_token(self, asked: _Asked, beams: dict[int, Spelled]) -> tuple[Tensor, Tensor]:
        """For every beam in turn: the decoder's last state, and each token's log probability."""
        states, logits = self._speller(*self._to_spell(asked, beams))
        probabilities = (logits.float().softmax(-1) / SURE).cpu()
        likely = probabilities.topk(RANKED).values.sum(1, keepdim=True)
        return states.float().cpu(), (probabilities / likely.clamp(min=1)).log()

    def _search(self, asked: _Asked, beams: dict[int, Spelled], scores: Tensor) -> list[Spelled]:
        """Beam search, from each question's empty beginning and the scores of its first token."""
        finished: list[Spelled] = [[] for _ in beams]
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
            _, scores = self._next_token(asked, beams)


def _grids(taken: Tensor) -> Tensor:
    cells = taken.mean(0)[:, 1:]
    return (cells / cells.sum(1, keepdim=True)).view(-1, CELLS, CELLS)
