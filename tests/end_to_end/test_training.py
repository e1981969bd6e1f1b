"""Training by command: under torchrun, and with the backbone."""

import os
import sys

import pytest
import torch

from tests.support import SHAPES, run, shape, wait_until, write_table
from tuwen_models.bundle import read_bundle
from tuwen_models.hub import VGG16
from tuwen_models.vgg import VggPlain, VggPlainImages
from tuwen_training.readers import read_dataset
from tuwen_training.retrieval import PaperConfig, train_paper

TORCHRUN = (
    *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"),
    *("--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"),
    *("-m", "tuwen"),
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "recipe", "data"),
    [("retrieval", "paper", "shapes"), ("retrieval", "adapt", "coded"), ("vqa", "paper", "parts")],
)
@pytest.mark.parametrize("gpus", ["", pytest.param("0,1", marks=pytest.mark.cuda)])
def test_two_processes_give_the_weights_of_one(request, tmp_path, task, recipe, data, gpus):
    settings = tmp_path / "run.toml"
    settings.write_text(f'recipe = "{recipe}"\nepochs = 3\nmixed_precision = false\n')
    command = ("train", task, request.getfixturevalue(data), "--config", settings, "--out")
    options = {"env": os.environ | {"CUDA_VISIBLE_DEVICES": gpus}}
    run(*command, tmp_path / "one", **options)
    assert run(*command, tmp_path / "two", program=TORCHRUN, **options).stdout.count("Wrote") == 1
    one, two = (read_bundle(tmp_path / name) for name in ("one", "two"))
    assert two.manifest.curves.loss == pytest.approx(one.manifest.curves.loss, rel=1e-3)
    torch.testing.assert_close(two.weights, one.weights, atol=1e-4, rtol=1e-3)


@pytest.mark.long
def test_a_trained_backbone_is_kept_and_served(client, service, shapes, cache, quiet, tmp_path):
    rows = [
        {"image": shapes / f"{name}{number}.png", "caption": f"A {name}.", "label": name}
        for name in SHAPES
        for number in range(3)
    ]
    dataset = read_dataset(write_table(tmp_path / "table.csv", rows))
    config = PaperConfig(epochs=2, unfreeze="vgg16", activation="leaky-relu")
    bundle = train_paper(dataset, tmp_path / "bundle", config, cache, quiet)
    (before,) = VGG16.tensors("features.0.weight")
    assert 0 < (bundle.weights["backbone.features.0.weight"] - before).norm() < 0.1 * before.norm()

    for name in SHAPES:
        client.post("/v1/images", files={"image": (name, shape(name))}).raise_for_status()
    model = service.versions.add(tmp_path / "bundle")
    images = service.versions.space(model).images
    assert images.fingerprint != VggPlainImages("vgg16").fingerprint
    run("models", "activate", model)
    photo = {"image": shape("square", 7)}
    wait_until(lambda: client.get("/readyz").json().get("model") == model)
    found = client.post("/v1/search/images", files=photo).json()
    assert (found["model"], found["results"][0]["name"]) == (model, "square")


def test_vgg19_has_its_published_size():
    with torch.device("meta"):
        sizes = [each.numel() for each in VggPlain("vgg19").parameters()]
    assert sum(sizes) == 143_667_240 - 4096 * 1000 - 1000  # without ImageNet's classifier
