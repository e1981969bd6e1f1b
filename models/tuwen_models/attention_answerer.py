"""A trained stacked attention network, answering from its own list of answers."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from tuwen_models.answering import PRETRAINED_VQA, RANKED, Answerer, Reply, plain_question
from tuwen_models.encoders import Regions
from tuwen_models.stacked_attention import AttentionShape, Scene, StackedAttentionNet
from tuwen_models.vgg import VggRegions
from tuwen_models.words import Vocabulary


class AttentionPair(nn.Module):
    """What a bundle holds: the network, and its twin that was trained without photos."""

    sharpness: Tensor  # It scales the logits, so that confidence matches accuracy on validation.

    def __init__(self, shape: AttentionShape, dropout: float = 0.0) -> None:
        super().__init__()
        self.sighted = StackedAttentionNet(shape, dropout)
        self.blind = StackedAttentionNet(shape.model_copy(update={"layers": 0}), dropout)
        self.register_buffer("sharpness", torch.ones(()))


class AttentionAnswerer(Answerer[Scene]):
    """The networks are small, so they answer on the CPU in fp32."""

    def __init__(self, networks: AttentionPair, vocabulary: Vocabulary, answers: list[str]) -> None:
        self.images = VggRegions()
        self._networks, self._vocabulary, self._answers = networks, vocabulary, answers

    def review(self, question: str) -> list[str]:
        return self._vocabulary.review(plain_question(question), "questions", PRETRAINED_VQA)

    @torch.inference_mode()
    def look(self, regions: Regions) -> Scene:
        network = self._networks.sighted
        return network.look(network.standardised(torch.tensor(regions)[None]))

    @torch.inference_mode()
    def ask(self, seen: Scene, questions: Sequence[str]) -> list[Reply]:
        logits, steps = self._networks.sighted(self._ids(questions), seen)
        best = (logits * self._networks.sharpness).softmax(1).topk(min(RANKED, logits.shape[1]))
        side = math.isqrt(seen.regions.shape[1])
        grids = torch.stack(steps, 1).unflatten(2, (side, side)).numpy()
        return [
            Reply([(self._answers[n], p) for p, n in zip(shares, numbers, strict=True)], grid)
            for shares, numbers, grid in zip(*map(Tensor.tolist, best), grids, strict=True)
        ]

    @torch.inference_mode()
    def guess(self, questions: Sequence[str]) -> list[str]:
        logits, _ = self._networks.blind(self._ids(questions))
        return [self._answers[number] for number in logits.argmax(1).tolist()]

    def _ids(self, questions: Sequence[str]) -> Tensor:
        ids = [self._vocabulary.ids(plain_question(text)) for text in questions]
        return pad_sequence(ids, batch_first=True)
