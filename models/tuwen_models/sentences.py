"""A trained Word2Vec and sentence CNN, as a text backbone."""

import torch
from torch import Tensor, nn

from tuwen_models.common_space import SentenceCNN
from tuwen_models.encoders import TextEncoder
from tuwen_models.runners import Runner, TorchRunner
from tuwen_models.runtime import best_device
from tuwen_models.words import PADDING, Vocabulary


class SentenceTexts(TextEncoder):
    costly = False

    def __init__(self, identity: str, vocabulary: Vocabulary, network: SentenceCNN) -> None:
        super().__init__(identity)
        self._vocabulary, self._network = vocabulary, network

    def build(self) -> nn.Module:
        return KnownWordsOnly(self._network)

    def prepare(self, item: str) -> Tensor:
        return self._vocabulary.ids(item)

    def _runner(self) -> Runner:
        return TorchRunner(self.build().eval().to(best_device()), cpu_batch=64)

    def review(self, text: str) -> list[str]:
        return self._vocabulary.review(text, "captions", "pretrained")


class KnownWordsOnly(nn.Module):
    """NaN for a sentence with no known word, whose features would be the biases alone."""

    def __init__(self, network: SentenceCNN) -> None:
        super().__init__()
        self.network = network

    def forward(self, ids: Tensor) -> Tensor:
        return torch.where(ids[:, :1] == PADDING, torch.nan, self.network(ids))
