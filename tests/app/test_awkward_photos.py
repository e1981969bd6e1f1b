"""Each case holds for import, thumbnails, search, questions and training alike."""

import io

import numpy as np
import pytest
from PIL import Image

from tests import awkward
from tuwen.catalogue.importing import import_dataset
from tuwen_models.blip import pretrained_answerer
from tuwen_training.features import FeatureCache, distinct_samples
from tuwen_training.readers import read_dataset


@pytest.fixture(params=["generated", pytest.param("real", marks=pytest.mark.long)])
def cases(request):
    if request.param == "real":
        return awkward.real(request.getfixturevalue("real_data"))
    return awkward.generated()


def test_every_path_sees_the_right_picture_or_refuses(
    cases, client, service, pretrained, quiet, tmp_path, monkeypatch
):
    (folder := tmp_path / "photos").mkdir()
    for name, (data, _) in cases.items():
        (folder / name).write_bytes(data)
    usable = {name for name, (_, expected) in cases.items() if expected is not False}
    dataset = read_dataset(folder)
    summary = import_dataset(service.catalogue, dataset, quiet)
    left_out = {failure.split(": ")[0] for failure in summary.failures} | set(dataset.ignored)
    assert left_out == cases.keys() - usable
    stored = {item["name"]: item for item in client.get("/v1/images?limit=100").json()["items"]}

    seen = {"search": [], "questions": []}
    for path, encoder in (
        ("search", pretrained.images),
        ("questions", pretrained_answerer().images),
    ):
        encoder.load()

        def watched(pixels, prepare=encoder.prepare, own=seen[path]):
            own.append(pixels)
            return prepare(pixels)

        monkeypatch.setattr(encoder, "prepare", watched)

    for name, (data, expected) in cases.items():
        upload = {"image": (name, data)}
        found = client.post("/v1/search/images?min_score=0.999&k=100", files=upload)
        answered = client.post("/v1/answers", files=upload, data={"question": "What is this?"})
        if name not in usable:
            codes = {found.json()["code"], answered.json()["code"]}
            assert codes in ({"unreadable_image"}, {"too_many_pixels"}), name
            continue
        assert name in [hit["name"] for hit in found.json()["results"]]
        assert answered.json()["answers"], name
        links = (stored[name][size] for size in ("thumbnail_url", "url"))
        shown = [Image.open(io.BytesIO(client.get(link).content)) for link in links]
        if expected:
            for picture in (*shown, seen["search"][-1], seen["questions"][-1]):
                assert awkward.difference(picture, expected) <= 6, name
        service.answers.forget({stored[name]["content_hash"]})  # Some files are the same bytes.
        service.live.current().queries.forget({stored[name]["content_hash"]})

    samples = distinct_samples(dataset.photos, quiet)
    _, trained_on = FeatureCache(tmp_path / "cache").of_photos(pretrained.images, samples, quiet)
    served = service.live.current().photo_features([stored[n]["content_hash"] for n in usable])
    assert trained_on.keys() == served.keys()
    for key, feature in served.items():
        assert np.corrcoef(feature, trained_on[key])[0, 1] > 0.999
