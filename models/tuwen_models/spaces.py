"""The one interface to a search model: two frozen backbones, and a head on each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, get_args

import torch
from torch import Tensor

from tuwen_models.bundle import Bundle
from tuwen_models.common_space import CommonSpaceNet, CommonSpaceShape
from tuwen_models.encoders import ImageEncoder, TextEncoder, Vectors
from tuwen_models.scoring import COSINE, Scoring
from tuwen_models.sentences import SentenceTexts
from tuwen_models.siglip import SiglipImages, SiglipTexts
from tuwen_models.transformer import WIDTH
from tuwen_models.tuned import TunedNet, TunedShape
from tuwen_models.vgg import TrainedVggImages, VggImages, VggName, VggPlainImages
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
    scoring: Scoring = COSINE

    def load(self) -> None:
        """Download and load now what would otherwise be loaded on first use."""
        self.images.load()
        self.texts.load()

    def embed_images(self, features: Vectors) -> Vectors:
        return self._embed(self.image_head, features)

    def embed_texts(self, features: Vectors) -> Vectors:
        return self._embed(self.text_head, features)

    @torch.inference_mode()
    def _embed(self, head: Head, features: Vectors) -> Vectors:
        return self.scoring.normalised(head(torch.from_numpy(features)).numpy())


@cache
def pretrained_space() -> SharedSpace:
    """One for the process, so that every model on SigLIP 2 shares its loaded backbones."""
    same = torch.nn.Identity()
    return SharedSpace(PRETRAINED, WIDTH, SiglipImages(), SiglipTexts(), same, same)


def trained_space(bundle: Bundle) -> SharedSpace:
    manifest = bundle.manifest
    seen = frozenset(manifest.trained_on), frozenset(manifest.validated_on)
    if manifest.recipe == "adapt":
        siglip = pretrained_space()
        _, tuned = bundle.network(TunedShape, TunedNet, siglip.images.identity)
        heads = tuned.embed_images, tuned.embed_texts
        return SharedSpace(
            bundle.id, tuned.width, siglip.images, siglip.texts, *heads, *seen, tuned.scoring()
        )
    own: Any = manifest.architecture.get("backbone")
    images = VggPlainImages(own) if own in get_args(VggName) else VggImages()
    shape, network = bundle.network(CommonSpaceShape, CommonSpaceNet, images.identity)
    if shape.backbone and network.backbone:
        images = TrainedVggImages(shape.backbone, bundle.id, network.backbone)
    texts = SentenceTexts(bundle.id, Vocabulary(manifest.vocabulary), network.sentence)
    heads = network.embed_images, network.embed_sentences
    return SharedSpace(bundle.id, shape.common_width, images, texts, *heads, *seen)
