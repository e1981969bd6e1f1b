"""The three-part loss of Jiao, Xu and Cheng, after DSCMR (Zhen et al., CVPR 2019).

`u` and `v` are a batch of photos and their texts in the common space. `labels` is multi-hot.
"""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from tuwen_training.config import LoopConfig, Weight

PAIR_SHARPNESS = 100.0


class ThreePartConfig(LoopConfig, frozen=True):
    max_gradient_norm: float = Field(2.0, gt=0)
    label_weight: Weight = 1.0
    common_space_weight: Weight = 1.0
    invariance_weight: Weight = 0.1
    captions_per_photo: int = Field(2, gt=0, le=20, description="Drawn and averaged in each batch.")


def three_part_loss(
    u: Tensor, v: Tensor, classifier: nn.Module, labels: Tensor, config: ThreePartConfig
) -> dict[str, Tensor]:
    label = label_loss(classifier(u), classifier(v), labels)
    common, invariance = common_space_loss(u, v, labels), invariance_loss(u, v)
    total = config.label_weight * label + config.common_space_weight * common
    total = total + config.invariance_weight * invariance
    return {"loss": total, "label": label, "common_space": common, "invariance": invariance}


def label_loss(u_scores: Tensor, v_scores: Tensor, labels: Tensor) -> Tensor:
    """The mean of ‖P(u) - y‖ + ‖P(v) - y‖, given the classifier's scores P(u) and P(v)."""
    return _mean_distance(u_scores, labels) + _mean_distance(v_scores, labels)


def common_space_loss(u: Tensor, v: Tensor, labels: Tensor) -> Tensor:
    """L(u,v) + L(u,u) + L(v,v): the mean over pairs of log(1 + exp θ) - S·θ, with θ = cos/2."""
    similar = (labels @ labels.T > 0).to(u.dtype)
    u, v = F.normalize(u), F.normalize(v)

    def pairs(a: Tensor, b: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(a @ b.T / 2, similar)

    return pairs(u, v) + pairs(u, u) + pairs(v, v)


def invariance_loss(u: Tensor, v: Tensor) -> Tensor:
    """The mean of ‖u - v‖."""
    return _mean_distance(u, v)


def pair_loss(u: Tensor, v: Tensor) -> Tensor:
    """Not the paper's: each unit vector should pick out its partner (van den Oord et al. 2018)."""
    logits, own = u @ v.T * PAIR_SHARPNESS, torch.arange(len(u), device=u.device)
    return F.cross_entropy(logits, own) + F.cross_entropy(logits.T, own)


def _mean_distance(a: Tensor, b: Tensor) -> Tensor:
    distances: Tensor = (a - b).norm(dim=1)
    return distances.mean()
