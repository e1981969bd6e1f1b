"""SigLIP 2 (Tschannen et al. 2025), the model that a new install searches with."""

from functools import cached_property

import torch
from tokenizers import Encoding, Tokenizer
from torch import Tensor, nn

from tuwen_models.encoders import ImageEncoder, TextEncoder, Vectors
from tuwen_models.hub import SIGLIP2
from tuwen_models.siglip_network import SIDE, TOKENS, image_tower, text_tower, token_embeddings
from tuwen_models.words import plain_text


class SiglipImages(ImageEncoder):
    weights = SIGLIP2
    side = SIDE
    mean = std = (0.5, 0.5, 0.5)

    def build(self) -> nn.Module:
        return image_tower()


class SiglipTexts(TextEncoder):
    def __init__(self) -> None:
        super().__init__(f"{SIGLIP2.sha256} lower case, single spaces, {TOKENS} tokens")

    def build(self) -> nn.Module:
        return text_tower()

    def prepare(self, item: str) -> Tensor:
        return torch.from_numpy(self._embeddings[self.tokenize(item).ids])

    def review(self, text: str) -> list[str]:
        if self.tokenize(text).overflowing:
            return [f"The text was cut: this model reads only its first {TOKENS - 1} tokens."]
        return []

    def tokenize(self, text: str) -> Encoding:
        encoding: Encoding = self._tokenizer.encode(plain_text(text))
        return encoding

    @cached_property
    def _embeddings(self) -> Vectors:
        """Three quarters of the tower's weights. Looked up here, they stay on disk."""
        return token_embeddings().numpy()

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer: Tokenizer = Tokenizer.from_file(str(SIGLIP2.file("tokenizer.json")))
        tokenizer.enable_truncation(TOKENS)  # Leaves room for the end token.
        tokenizer.enable_padding(length=TOKENS, pad_id=0, pad_token="<pad>")
        tokenizer.encode_special_tokens = True  # A typed "<eos>" stays text.
        return tokenizer
