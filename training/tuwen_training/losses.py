"""The three-part loss of Jiao, Xu and Cheng, after DSCMR (Zhen et al., CVPR 2019).

`u` and `v` are a batch of photos and their texts in the common space. `labels` is multi-hot.
"""

from torch import Tensor
from torch.nn import functional as F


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


def _mean_distance(a: Tensor, b: Tensor) -> Tensor:
    distances: Tensor = (a - b).norm(dim=1)
    return distances.mean()
