"""Words, and their ids in a trained vocabulary."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import regex
import torch
from torch import Tensor

from tuwen_models.errors import InputError

MAX_WORDS = 64
PADDING = 0

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# Unlike `re`, `regex` keeps the vowel signs of Indic scripts inside their words.
_WORD = regex.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")


def plain_text(text: str) -> str:
    """Texts that differ only in case and spacing are one text, to models and in results."""
    return " ".join(text.lower().split())


def split_words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).lower())


@lru_cache(2**16)
def stem(word: str) -> str:
    """Porter's stem, so that a few thousand captions teach "dogs" along with "dog"."""
    from gensim.parsing.porter import PorterStemmer  # Slow to import, and often not needed.

    stemmed: str = PorterStemmer().stem(word)
    return stemmed


def split_stems(text: str) -> list[str]:
    return [stem(word) for word in split_words(text)]


class Vocabulary:
    """It holds stems, and knows every word that has one of them."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._ids = {word: index for index, word in enumerate(words, start=PADDING + 1)}

    def __contains__(self, word: str) -> bool:
        return stem(word) in self._ids

    def ids(self, text: str) -> Tensor:
        """The ids of the known words; a lone PADDING if there are none."""
        known = [self._ids[word] for word in split_stems(text) if word in self._ids]
        return torch.tensor(known[:MAX_WORDS] or [PADDING])

    def review(self, text: str, source: str, pretrained: str) -> list[str]:
        """Warnings about what is lost of `text`. Raises InputError if all of it is."""
        words = split_words(text)
        unknown = [word for word in words if word not in self]
        if len(unknown) == len(words):
            raise InputError(
                "no_known_words",
                "The active model knows none of these words. It reads only the vocabulary that it "
                f"was trained with: use words from its {source}, or activate `{pretrained}`.",
            )
        warnings = []
        if unknown:
            listed = ", ".join(dict.fromkeys(unknown))
            warnings.append(f"The model does not know these words, and ignored them: {listed}.")
        if len(words) - len(unknown) > MAX_WORDS:
            warnings.append(f"The text was cut: this model reads only its first {MAX_WORDS} words.")
        return warnings
