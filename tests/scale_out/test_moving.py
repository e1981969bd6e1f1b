"""From the embedded default to shared services, and back."""

import pytest
from fastapi.testclient import TestClient

from tests.admin import search
from tests.support import ADMIN_KEY, bearer, run, shape
from tuwen.api.app import create_app
from tuwen.catalogue.importing import import_dataset
from tuwen.jobs.switching import activate
from tuwen.scopes import Scope
from tuwen_models.errors import InputError
from tuwen_training.readers import read_dataset

pytestmark = pytest.mark.servers


def opened(service, key=ADMIN_KEY):
    service.live.refresh()
    return TestClient(create_app(service), headers=bearer(key))


def answers(http):
    queries = (("zorv", {"k": 40}), ("a square", {"label": "mafu", "offset": 2}))
    found = [search(http, text, **options) for text, options in queries]
    found.append(http.post("/v1/search/captions", files={"image": shape("circle", 99)}).json())
    return [
        (each["model"], [(hit["id"], round(hit["score"], 3)) for hit in each["results"]])
        for each in found
    ]


def test_a_catalogue_moves_with_its_models_and_back(
    use, service, new_service, coded, tuned_folder, quiet, tmp_path, monkeypatch
):
    import_dataset(service.catalogue, read_dataset(coded), quiet)
    activate(service, service.versions.add(tuned_folder), quiet)
    http = opened(service, key := service.keys.create(Scope.WRITE)[1])
    http.post("/v1/captions", json={"text": "Round and red", "metadata": {"a": [1, "é"]}})
    late, gone = (http.post("/v1/images", files={"image": shape("circle", n)}) for n in "ab")
    http.patch("/v1/captions/37", json={"image_id": late.json()["id"]}).raise_for_status()
    http.delete(f"/v1/images/{gone.json()['id']}")
    expected = answers(http)

    use("postgres", "s3")
    with pytest.raises(InputError, match="To move it there"):
        new_service()
    monkeypatch.setenv("TUWEN_DATA_DIR", str(tmp_path / "another machine"))
    assert "37 photos" in run("restore", service.settings.data_dir).stdout
    assert (
        "Give the settings of a new one"
        in run("restore", service.settings.data_dir, status=1).stderr
    )
    assert answers(opened(new_service(), key)) == expected
    use("milvus")
    moved = opened(new_service(), key)
    assert answers(moved) == expected
    assert moved.get("/v1/images/1/original").content == shape("circle")

    run("backup", tmp_path / "backup")
    restored = opened(type(service)(service.settings.embedded(tmp_path / "backup")), key)
    assert answers(restored) == expected
    for each in (moved, restored):
        added = each.post("/v1/images", files={"image": shape("square", "new")})
        assert added.json()["id"] == gone.json()["id"] + 1
