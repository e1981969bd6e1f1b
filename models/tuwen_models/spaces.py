"""The one interface to a search model: two frozen backbones, and a head on each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tuwen_models.bundle import Bundle
from tuwen_models.common_space import CommonSpaceNet, CommonSpaceShape
from tuwen_models.encoders import ImageEncoder, TextEncoder, Vectors
from tuwen_models.sentences import SentenceTexts
from tuwen_models.siglip import WIDTH, SiglipImages, SiglipTexts
from tuwen_models.vgg import VggImages
from tuwen_models.words import Vocabulary

PRETRAINED = "pretrained"

Head = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class SharedSpace:
    id: str
    width: int
    images: ImageEncoder
    texts: TextEncoder
    image_head: Head
    text_head: Head
    trained_on: frozenset[str] = frozenset()
    validated_on: frozenset[str] = frozenset()

    def embed_images(self, features: Vectors) -> Vectors:
        return _embed(self.image_head, features)

    def embed_texts(self, features: Vectors) -> Vectors:
        return _embed(self.text_head, features)


def pretrained_space() -> SharedSpace:
    same = torch.nn.Identity()
    return SharedSpace(PRETRAINED, WIDTH, SiglipImages(), SiglipTexts(), same, same)


def trained_space(bundle: Bundle) -> SharedSpace:
    manifest, images = bundle.manifest, VggImages()
    shape, network = bundle.network(CommonSpaceShape, CommonSpaceNet, images.identity)
    return SharedSpace(
        bundle.id,
        shape.common_width,
        images,
        SentenceTexts(bundle.id, Vocabulary(manifest.vocabulary), network.sentence),
        network.embed_images,
        network.embed_sentences,
        frozenset(manifest.trained_on),
        frozenset(manifest.validated_on),
    )


def unit_length(vectors: Vectors) -> Vectors:
    """A vector of length 0 has no direction, and becomes NaN."""
    with np.errstate(invalid="ignore"):
        unit: Vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return unit


@torch.inference_mode()
def _embed(head: Head, features: Vectors) -> Vectors:
    return unit_length(head(torch.from_numpy(features)).numpy())
