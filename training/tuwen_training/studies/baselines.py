"""The methods that the retrieval paper compares with. They see one vector for a photo's texts."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tuwen_models.scoring import unit_length
from tuwen_training.config import LoopConfig, Rate
from tuwen_training.evaluation import Embedded, class_precisions, mean_of, text_owners
from tuwen_training.features import Sample

DEEP_RIDGE = 1e-3
MARGIN = 0.3
ADVERSARY_WEIGHT = 0.1


class BaselineConfig(LoopConfig, frozen=True):
    rate: Rate = 0.001
    max_gradient_norm: float = 10.0


@dataclass
class Views:
    samples: list[Sample]
    images: Tensor
    texts: Tensor
    labels: Tensor  # multi-hot


class Method(Protocol):
    def embed(self, part: Views) -> tuple[Tensor, Tensor]: ...


@torch.no_grad()
def mean_precision(method: Method, part: Views) -> float:
    images, texts = (unit_length(each.cpu().numpy()) for each in method.embed(part))
    vectors = Embedded(part.samples, images, texts[text_owners(part.samples)])
    return mean_of(class_precisions(vectors).values())


class Cca:
    """Canonical correlation (Hotelling 1936). `ridge` is relative to the mean variance."""

    def __init__(self, x: Tensor, y: Tensor, dimensions: int, ridge: float) -> None:
        self._means = x.mean(0), y.mean(0)
        x, y = x - self._means[0], y - self._means[1]
        roots = _root(x, ridge), _root(y, ridge)
        white = [
            torch.linalg.solve_triangular(root, view.T, upper=False)
            for root, view in zip(roots, (x, y), strict=True)
        ]
        left, values, right = torch.linalg.svd(white[0] @ white[1].T / len(x), full_matrices=False)
        self.correlations: Tensor = values[:dimensions]
        self._maps = [
            torch.linalg.solve_triangular(root.T, axes[:, :dimensions], upper=True)
            for root, axes in zip(roots, (left, right.T), strict=True)
        ]

    def project(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return (x - self._means[0]) @ self._maps[0], (y - self._means[1]) @ self._maps[1]

    def embed(self, part: Views) -> tuple[Tensor, Tensor]:
        return self.project(part.images, part.texts)


def _root(centred: Tensor, ridge: float) -> Tensor:
    covariance = centred.T @ centred / len(centred)
    identity = torch.eye(len(covariance), device=centred.device)
    root: Tensor = torch.linalg.cholesky(covariance + ridge * covariance.diag().mean() * identity)
    return root


class _TwoTowers:
    def __init__(self, train: Views, validation: Views, towers: dict[str, nn.Module]) -> None:
        self.network = nn.ModuleDict(towers).to(train.images.device)
        self.examples, self._train, self._validation = len(train.samples), train, validation

    def order(self) -> Tensor:
        return torch.randperm(self.examples)

    def validate(self) -> float:
        return mean_precision(self, self._validation)

    def embed(self, part: Views) -> tuple[Tensor, Tensor]:
        return self._towers(part)

    def _towers(self, part: Views, rows: Tensor | slice = slice(None)) -> tuple[Tensor, Tensor]:
        return self.network["image"](part.images[rows]), self.network["text"](part.texts[rows])


class DeepCca(_TwoTowers):
    """Andrew et al. (2013): two networks whose outputs correlate most. It uses no labels."""

    def __init__(self, train: Views, validation: Views) -> None:
        self._width = train.labels.shape[1]
        sides = {"image": train.images, "text": train.texts}
        towers = {name: _tower(x.shape[1], 1024, self._width) for name, x in sides.items()}
        super().__init__(train, validation, towers)

    def loss(self, batch: Tensor) -> dict[str, Tensor]:
        return {"loss": -self._fitted(batch).correlations.sum()}

    def embed(self, part: Views) -> tuple[Tensor, Tensor]:
        return self._fitted(slice(None)).project(*self._towers(part))

    def _fitted(self, rows: Tensor | slice) -> Cca:
        return Cca(*self._towers(self._train, rows), self._width, DEEP_RIDGE)


class Acmr(_TwoTowers):
    """Wang et al. (2017): labels, triplets, and an adversary that tells photos from texts."""

    def __init__(self, train: Views, validation: Views) -> None:
        towers = {
            "image": _tower(train.images.shape[1], 2000, 200),
            "text": _tower(train.texts.shape[1], 500, 200),
            "label": nn.Linear(200, train.labels.shape[1]),
            "adversary": nn.Sequential(nn.Linear(200, 50), nn.Tanh(), nn.Linear(50, 1)),
        }
        super().__init__(train, validation, towers)

    def loss(self, batch: Tensor) -> dict[str, Tensor]:
        (u, v), labels = self._towers(self._train, batch), self._train.labels[batch]
        both, shares = torch.cat([u, v]), F.normalize(labels, p=1).repeat(2, 1)
        label = F.cross_entropy(self.network["label"](both), shares)
        distances, alike = torch.cdist(F.normalize(u), F.normalize(v)), labels @ labels.T > 0
        triplet = _triplets(distances, alike) + _triplets(distances.T, alike)
        # The same values with the gradient reversed, so that the towers undo what it learns.
        reverse = both.detach() - ADVERSARY_WEIGHT * (both - both.detach())
        is_text = (torch.arange(len(both), device=u.device) >= len(u)).float()[:, None]
        adversary = F.binary_cross_entropy_with_logits(self.network["adversary"](reverse), is_text)
        return {"loss": label + triplet + adversary}


def _triplets(distances: Tensor, alike: Tensor) -> Tensor:
    """Each row's own partner should be nearer than the nearest of another class."""
    others = distances.masked_fill(alike, 2 + MARGIN).amin(1)
    return (distances.diag() - others + MARGIN).relu().mean()


def _tower(*widths: int) -> nn.Module:
    layers = [each for a, b in pairwise(widths) for each in (nn.Linear(a, b), nn.Tanh())]
    return nn.Sequential(nn.Dropout(0.5), *layers)
