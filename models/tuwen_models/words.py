"""Words, and their ids in a trained vocabulary."""

import unicodedata
from collections.abc import Sequence

import regex
import torch
from torch import Tensor

MAX_WORDS = 64
PADDING = 0

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# Unlike `re`, `regex` keeps the vowel signs of Indic scripts inside their words.
_WORD = regex.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")


def split_words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).lower())


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._ids = {word: index for index, word in enumerate(words, start=PADDING + 1)}

    def __contains__(self, word: str) -> bool:
        return word in self._ids

    def ids(self, text: str) -> Tensor:
        """The ids of the known words; a lone PADDING if there are none."""
        known = [self._ids[word] for word in split_words(text) if word in self._ids]
        return torch.tensor(known[:MAX_WORDS] or [PADDING])
