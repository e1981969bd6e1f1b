"""A trained Word2Vec and sentence CNN, as a text backbone."""

import torch
from torch import Tensor, nn

from tuwen_models.common_space import SentenceCNN
from tuwen_models.encoders import TextEncoder
from tuwen_models.errors import InputError
from tuwen_models.words import MAX_WORDS, PADDING, Vocabulary, split_words


class SentenceTexts(TextEncoder):
    costly = False

    def __init__(self, identity: str, vocabulary: Vocabulary, network: SentenceCNN) -> None:
        super().__init__(identity, torch.float32)
        self._vocabulary, self._network = vocabulary, network

    def build(self) -> nn.Module:
        return KnownWordsOnly(self._network)

    def prepare(self, item: str) -> Tensor:
        return self._vocabulary.ids(item)

    def review(self, text: str) -> list[str]:
        words = split_words(text)
        unknown = [word for word in words if word not in self._vocabulary]
        if len(unknown) == len(words):
            raise InputError(
                "no_known_words",
                "The active model knows none of these words. It reads only the vocabulary that it "
                "was trained with: use words from its captions, or activate the pretrained model.",
            )
        warnings = []
        if unknown:
            listed = ", ".join(dict.fromkeys(unknown))
            warnings.append(f"The model does not know these words, and ignored them: {listed}.")
        if len(words) - len(unknown) > MAX_WORDS:
            warnings.append(f"The text was cut: this model reads only its first {MAX_WORDS} words.")
        return warnings


class KnownWordsOnly(nn.Module):
    """NaN for a sentence with no known word, whose features would be the biases alone."""

    def __init__(self, network: SentenceCNN) -> None:
        super().__init__()
        self.network = network

    def forward(self, ids: Tensor) -> Tensor:
        return torch.where(ids[:, :1] == PADDING, torch.nan, self.network(ids))
