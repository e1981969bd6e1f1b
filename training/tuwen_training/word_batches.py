"""Padded batches of word ids."""

import torch
from torch import Tensor

from tuwen_models.words import PADDING


def drop_words(ids: Tensor, share: float) -> Tensor:
    """The other words close up, as they do around an unknown word."""
    kept = ids.masked_fill(torch.rand(ids.shape, device=ids.device) < share, PADDING)
    return kept.gather(1, (kept == PADDING).argsort(dim=1, stable=True))


def trimmed(ids: Tensor) -> Tensor:
    """Without the columns that hold only padding."""
    return ids[:, : max(1, int((ids != PADDING).sum(1).max()))]
