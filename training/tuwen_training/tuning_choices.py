"""What validation decides for an `adapt` head: the epoch, and how much of it to apply."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tuwen_models.scoring import COSINE, Scoring
from tuwen_models.transformer import WIDTH
from tuwen_models.tuned import TunedNet, centred
from tuwen_training.evaluation import Embedded, class_precisions, mean_of, pair_ranks, reciprocal
from tuwen_training.pairs import Pairs

CORRECTION_SHARES = (1.0, 0.5, 0.25, 0.0)
LEAST_GAIN = 0.01  # in MRR, for which texts are corrected where there are labels to learn too
STRONG_COSINES = (0.1, 0.12, 0.14, 0.16, 0.2, 1.0)
# Chance reaches these, so they are taken only if all of the above lose exact pairs.
LOWER_COSINES = (0.08, 0.06, 0.03, 0.0, -1.0)
RECALL_SLACK, PRECISION_SLACK = 0.01, 0.005


def main_figure(network: TunedNet, validation: Pairs[Tensor]) -> float:
    """Single-caption mAP or, without labels, the mean reciprocal rank of exact pairs."""
    if (labels := network.labels) is None:
        return _reciprocal_rank(network, validation)
    photos = validation.photos[[bool(sample.labels) for sample in validation.samples]]
    scores = labels.classifier(labels.layers(centred(photos, network.image_mean)))
    labels.usual_score.copy_(scores.amax(1).median().clamp(min=1e-3))
    return mean_of(class_precisions(embedded(network, validation), single_captions=True).values())


@torch.no_grad()
def settle(network: TunedNet, validation: Pairs[Tensor]) -> None:
    ranks = {}
    for share in CORRECTION_SHARES:
        network.correction_share.fill_(share)
        ranks[share] = _reciprocal_rank(network, validation)
    best = max(ranks, key=ranks.__getitem__)
    gains = ranks[best] - ranks[0] > (LEAST_GAIN if network.labels else 0)
    network.correction_share.fill_(best if gains else 0)
    if (labels := network.labels) is None:
        return
    allowed = _recalls(embedded(network, validation, COSINE)) - RECALL_SLACK
    precisions: dict[float, float] = {}
    for strong in STRONG_COSINES + LOWER_COSINES:
        if precisions and strong in LOWER_COSINES:
            break
        labels.strong.fill_(strong)
        if strong == -1 or all(_recalls(embedded(network, validation)) >= allowed):
            precisions[strong] = main_figure(network, validation)
    # The lowest that does about as well, since a larger catalogue has more exact pairs to lose.
    enough = max(precisions.values()) - PRECISION_SLACK
    labels.strong.fill_(min(strong for strong, figure in precisions.items() if figure >= enough))


@torch.no_grad()
def embedded(network: TunedNet, part: Pairs[Tensor], scoring: Scoring | None = None) -> Embedded:
    """As served or, with COSINE, without the labels' part."""
    scoring = scoring or network.scoring()
    kept = WIDTH if scoring is COSINE else None
    images, texts = (
        scoring.normalised(vectors[:, :kept].cpu().numpy())
        for vectors in (network.embed_images(part.photos), network.embed_texts(part.texts))
    )
    return Embedded(part.samples, images, texts, scoring)


def _reciprocal_rank(network: TunedNet, validation: Pairs[Tensor]) -> float:
    both = pair_ranks(embedded(network, validation, COSINE)).values()
    return mean_of(reciprocal(both)) if both else 0


def _recalls(vectors: Embedded) -> NDArray[np.float64]:
    return np.array([np.mean(each.values == 1) for each in pair_ranks(vectors).values()])
