"""What validation decides for an `adapt` head: the epoch, and how much of it to apply."""

import numpy as np
import torch
from numpy.typing import NDArray

from tuwen_models.scoring import COSINE, Scoring
from tuwen_models.siglip import WIDTH
from tuwen_models.tuned import TunedNet, centred
from tuwen_training.evaluation import Embedded, class_precisions, mean_of, pair_ranks, reciprocal
from tuwen_training.pairs import Pairs

# Validation takes the mildest of these that is within some slack of the best.
CORRECTION_SHARES = (0.0, 0.25, 0.5, 1.0)
STRONG_COSINES = (0.06, 0.08, 0.1, 0.12, 0.14, 0.16, 0.2, 1.0)
SLACK, PRECISION_SLACK = 0.01, 0.005


def main_figure(network: TunedNet, validation: Pairs) -> float:
    """Single-caption mAP or, without labels, the mean reciprocal rank of exact pairs."""
    if (labels := network.labels) is None:
        return _reciprocal_rank(network, validation)
    photos = validation.photos[[bool(sample.labels) for sample in validation.samples]]
    scores = labels.classifier(labels.layers(centred(photos, network.image_mean)))
    labels.usual_score.copy_(scores.amax(1).median().clamp(min=1e-3))
    return mean_of(class_precisions(embedded(network, validation), single_captions=True).values())


@torch.no_grad()
def settle(network: TunedNet, validation: Pairs) -> None:
    ranks = {}
    for share in CORRECTION_SHARES:
        network.correction_share.fill_(share)
        ranks[share] = _reciprocal_rank(network, validation)
    # Without labels there is nothing else to gain, so any gain counts.
    network.correction_share.fill_(_mildest(ranks, SLACK if network.labels else 0))
    if (labels := network.labels) is None:
        return
    allowed, precisions = _recalls(embedded(network, validation, COSINE)) - SLACK, {}
    for strong in STRONG_COSINES:
        labels.strong.fill_(strong)
        if strong == STRONG_COSINES[0] or all(_recalls(embedded(network, validation)) >= allowed):
            precisions[strong] = main_figure(network, validation)
    labels.strong.fill_(_mildest(precisions, PRECISION_SLACK))


@torch.no_grad()
def embedded(network: TunedNet, part: Pairs, scoring: Scoring | None = None) -> Embedded:
    """As served or, with COSINE, without the labels' part."""
    scoring = scoring or network.scoring()
    kept = WIDTH if scoring is COSINE else None
    images, texts = (
        scoring.normalised(vectors[:, :kept].cpu().numpy())
        for vectors in (network.embed_images(part.photos), network.embed_texts(part.texts))
    )
    return Embedded(part.samples, images, texts, scoring)


def _reciprocal_rank(network: TunedNet, validation: Pairs) -> float:
    both = pair_ranks(embedded(network, validation, COSINE)).values()
    return mean_of(reciprocal(both)) if both else 0


def _recalls(vectors: Embedded) -> NDArray[np.float64]:
    return np.array([np.mean(each.values == 1) for each in pair_ranks(vectors).values()])


def _mildest(figures: dict[float, float], slack: float) -> float:
    return min(key for key, figure in figures.items() if figure >= max(figures.values()) - slack)
