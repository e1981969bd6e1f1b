"""A bundle, opened as a model."""

from tuwen_models.adapted import AdaptedAnswerer, HeadPair, HeadShape
from tuwen_models.answering import AnyAnswerer
from tuwen_models.attention_answerer import AttentionAnswerer, AttentionPair
from tuwen_models.blip import pretrained_answerer
from tuwen_models.bundle import Bundle
from tuwen_models.spaces import SharedSpace, trained_space
from tuwen_models.stacked_attention import AttentionShape
from tuwen_models.vgg import VggRegions
from tuwen_models.words import Vocabulary

Model = SharedSpace | AnyAnswerer


def trained_model(bundle: Bundle) -> Model:
    return trained_answerer(bundle) if bundle.manifest.task == "vqa" else trained_space(bundle)


def trained_answerer(bundle: Bundle) -> AnyAnswerer:
    manifest = bundle.manifest
    model: AnyAnswerer
    if manifest.recipe == "paper":
        _, networks = bundle.network(AttentionShape, AttentionPair, VggRegions().identity)
        model = AttentionAnswerer(networks, Vocabulary(manifest.vocabulary), manifest.labels)
    else:
        blip = pretrained_answerer()
        _, heads = bundle.network(HeadShape, HeadPair, blip.images.identity)
        model = AdaptedAnswerer(blip, heads, manifest.labels)
    model.id = bundle.id
    model.trained_on = frozenset(manifest.trained_on)
    model.validated_on = frozenset(manifest.validated_on)
    return model
