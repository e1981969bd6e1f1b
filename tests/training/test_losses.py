import math

import pytest
import torch

from tuwen_training.losses import common_space_loss, invariance_loss, label_loss

LABELS = torch.tensor([[1.0, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 1]])


@pytest.fixture
def u_and_v():
    return torch.randn(2, 4, 3, generator=torch.Generator().manual_seed(0))


def test_label_and_invariance_losses_are_mean_distances(u_and_v):
    u, v = u_and_v
    by_label = [math.dist(u[i], LABELS[i]) + math.dist(v[i], LABELS[i]) for i in range(4)]
    assert label_loss(u, v, LABELS).item() == pytest.approx(sum(by_label) / 4)
    assert invariance_loss(u, v).item() == pytest.approx(sum(map(math.dist, u, v, strict=True)) / 4)


def test_common_space_loss_follows_the_formula_pair_by_pair(u_and_v):
    u, v = u_and_v
    total = 0
    for a, b in ((u, v), (u, u), (v, v)):
        for i in range(4):
            for j in range(4):
                theta = torch.cosine_similarity(a[i], b[j], dim=0).item() / 2
                share_a_label = bool((LABELS[i] * LABELS[j]).any())
                total += (math.log(1 + math.exp(theta)) - share_a_label * theta) / 16
    assert common_space_loss(u, v, LABELS).item() == pytest.approx(total)
