"""SigLIP 2 (Tschannen et al. 2025), the model that a new install searches with."""

import threading
from functools import cached_property
from typing import Any

import torch
from tokenizers import Encoding, Tokenizer
from torch import Tensor, nn

from tuwen_models.encoders import ImageEncoder, TextEncoder
from tuwen_models.hub import SIGLIP2
from tuwen_models.words import plain_text

WIDTH = 768
# The text tower reads its last position and was trained on this length, so padding is required.
TOKENS = 64

# from_pretrained changes torch's process-wide defaults while it runs.
_loading = threading.Lock()


class SiglipImages(ImageEncoder):
    weights = SIGLIP2
    side = 224
    mean = std = (0.5, 0.5, 0.5)

    def build(self) -> nn.Module:
        return _Tower("SiglipVisionModel")


class SiglipTexts(TextEncoder):
    def __init__(self) -> None:
        super().__init__(f"{SIGLIP2.sha256} lower case, single spaces, {TOKENS} tokens")

    def build(self) -> nn.Module:
        return _Tower("SiglipTextModel")

    def prepare(self, item: str) -> Tensor:
        return torch.tensor(self._tokenize(item).ids)

    def review(self, text: str) -> list[str]:
        if self._tokenize(text).overflowing:
            return [f"The text was cut: this model reads only its first {TOKENS - 1} tokens."]
        return []

    def _tokenize(self, text: str) -> Encoding:
        encoding: Encoding = self._tokenizer.encode(plain_text(text))
        return encoding

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer: Tokenizer = Tokenizer.from_file(str(SIGLIP2.file("tokenizer.json")))
        tokenizer.enable_truncation(TOKENS)  # Leaves room for the end token.
        tokenizer.enable_padding(length=TOKENS, pad_id=0, pad_token="<pad>")
        tokenizer.encode_special_tokens = True  # A typed "<eos>" stays text.
        return tokenizer


class _Tower(nn.Module):
    def __init__(self, architecture: str) -> None:
        super().__init__()
        SIGLIP2.file("config.json")
        folder = SIGLIP2.file("model.safetensors").parent
        with _loading:
            import transformers  # Takes seconds, and most commands do not need it.

            # It would list every weight of the other tower as unexpected.
            transformers.logging.set_verbosity_error()
            transformers.logging.set_tqdm_hook(_without_bar)
            tower = getattr(transformers, architecture)
            self.tower = tower.from_pretrained(folder, dtype=torch.float32, use_safetensors=True)

    def forward(self, inputs: Tensor) -> Tensor:
        pooled: Tensor = self.tower(inputs).pooler_output
        return pooled


def _without_bar(factory: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Hide the bar for reading weights. `disable_progress_bar` would hide downloads too."""
    return factory(*args, **kwargs | {"disable": True})
