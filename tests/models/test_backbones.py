import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from tuwen.demo import sample_photo
from tuwen_models.errors import UnavailableError
from tuwen_models.hub import SIGLIP2, Pretrained
from tuwen_models.runtime import checked_runner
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
    assert cosines(pretrained.images.encode(photos), expected.image_embeds).min() > 0.995
    assert cosines(pretrained.texts.encode(TEXTS), expected.text_embeds).min() > 0.995


def test_a_vector_does_not_depend_on_its_batch(pretrained, photos):
    odd_shapes = [Image.new("RGB", (1, 1)), Image.new("RGB", (2000, 3))]
    for encoder, items in ((pretrained.images, photos + odd_shapes), (pretrained.texts, TEXTS)):
        alone = np.concatenate([encoder.encode([item]) for item in items])
        assert cosines(alone, encoder.encode(items)).min() > 0.999


def test_long_text_keeps_its_end_token_and_is_reported(pretrained):
    texts, long = pretrained.texts, "a dog runs " * 50
    short = texts.prepare("a dog")
    assert texts.prepare(long)[-1] == short[short != 0][-1]
    assert "cut" in texts.review(long)[0]
    assert texts.review("a dog") == []


def test_a_precision_that_disagrees_with_fp32_is_not_used():
    class Cancelling(torch.nn.Module):
        def forward(self, x):
            return (x + 4096) - 4096 + 0.01

    def probe(run):
        return run(torch.linspace(-1, 1, 16)[None])

    cpu = torch.device("cpu")
    assert checked_runner(Cancelling, probe, cpu, torch.bfloat16).dtype == torch.float32
    assert checked_runner(torch.nn.Tanh, probe, cpu, torch.bfloat16).dtype == torch.bfloat16


def test_a_failed_download_names_the_model_and_the_fix(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(UnavailableError, match=r"siglip2.*HF_HOME"):
        Pretrained(SIGLIP2.name, "0" * 40, "").file("model.safetensors")


@pytest.mark.cuda
def test_the_gpu_agrees_with_the_cpu(pretrained, photos):
    encoder = pretrained.images
    assert encoder.load().device.type == "cuda"
    with torch.inference_mode():
        expected = encoder.build().eval()(torch.stack([encoder.prepare(p) for p in photos]))
    assert cosines(encoder.encode(photos), expected).min() > 0.995
