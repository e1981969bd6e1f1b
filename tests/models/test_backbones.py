import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from tests.support import encoded
from tuwen_models.errors import UnavailableError
from tuwen_models.hub import SIGLIP2, Pretrained
from tuwen_models.runners import TorchRunner
from tuwen_models.runtime import best_device
from tuwen_models.samples import sample_photo
from tuwen_models.scoring import unit_length

TEXTS = ["A Tabby CAT looks at the camera", "一杯咖啡", "rocket"]


@pytest.fixture(scope="module")
def photos():
    return [Image.open(sample_photo(name)).convert("RGB") for name in ("chelsea.png", "coffee.png")]


def cosines(a, b):
    return (unit_length(np.asarray(a)) * unit_length(np.asarray(b))).sum(1)


def test_siglip_agrees_with_plain_transformers(pretrained, photos):
    source = {"pretrained_model_name_or_path": SIGLIP2.name, "revision": SIGLIP2.revision}
    model = transformers.AutoModel.from_pretrained(**source, dtype=torch.float32)
    inputs = transformers.AutoProcessor.from_pretrained(**source)(
        text=[text.lower() for text in TEXTS],
        images=photos,
        padding="max_length",
        max_length=64,
        return_tensors="pt",
    )
    with torch.inference_mode():
        expected = model(**inputs)
    for encoder, items, vectors in (
        (pretrained.images, photos, expected.image_embeds),
        (pretrained.texts, TEXTS, expected.text_embeds),
    ):
        in_fp32 = TorchRunner(encoder.build().to(best_device()))([*map(encoder.prepare, items)])
        assert cosines(in_fp32, vectors).min() > 0.9999
        assert cosines(encoder.encode(items), vectors).min() > 0.985


def test_a_large_photo_decoded_small_keeps_its_features(pretrained, photos):
    large, encoder = photos[1].resize((4000, 3000)), pretrained.images
    small = encoder.decode(encoded(large, "JPEG", quality=95))
    assert small.size == (500, 375)
    assert cosines(encoder.encode([small]), encoder.encode([large])).min() > 0.985


def test_a_vector_does_not_depend_on_its_batch(pretrained, photos):
    odd_shapes = [Image.new("RGB", (1, 1)), Image.new("RGB", (2000, 3))]
    for encoder, items in ((pretrained.images, photos + odd_shapes), (pretrained.texts, TEXTS)):
        alone = np.concatenate([encoder.encode([item]) for item in items])
        assert cosines(alone, encoder.encode(items)).min() > 0.999


def test_long_text_keeps_its_end_token_and_is_reported(pretrained):
    texts, long = pretrained.texts, "a dog runs " * 50
    short = [token for token in texts.tokenize("a dog").ids if token]
    assert texts.tokenize(long).ids[-1] == short[-1]
    assert "cut" in texts.review(long)[0]
    assert texts.review("a dog") == []


def test_a_failed_download_names_the_model_and_the_fix(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(UnavailableError, match=r"siglip2.*HF_HOME"):
        Pretrained(SIGLIP2.name, "0" * 40, "").file("model.safetensors")


def test_cut_weights_are_named_with_the_fix(monkeypatch, tmp_path):
    with SIGLIP2.file("model.safetensors").open("rb") as whole:
        (tmp_path / "cut").write_bytes(whole.read(200_000))
    monkeypatch.setattr(Pretrained, "file", lambda *_: tmp_path / "cut")
    with pytest.raises(UnavailableError, match=r"damaged.*hf cache rm"):
        SIGLIP2.tensors("any")


@pytest.mark.cuda
def test_the_gpu_agrees_with_the_cpu(pretrained, photos):
    encoder = pretrained.images
    assert encoder.load().precision == "float16"
    with torch.inference_mode():
        expected = encoder.build().eval()(torch.stack([encoder.prepare(p) for p in photos]))
    assert cosines(encoder.encode(photos), expected).min() > 0.995
