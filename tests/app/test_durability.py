"""Full disks, deletes, exports and backups."""

import errno
import os

import numpy as np
import pytest
from fastapi.testclient import TestClient
from sqlalchemy import event

from tests.support import ADMIN_KEY, bearer, run, shape
from tuwen.api.app import create_app
from tuwen.catalogue.importing import import_dataset
from tuwen.schema import JobKind
from tuwen_models.disk import content_hash, write_array
from tuwen_training.features import array_path
from tuwen_training.readers import read_dataset

VOLATILE = {"id", "image_id", "created_at", "url", "thumbnail_url"}


def add(client, name, seed=0, **form):
    photo = {"image": (f"{name}.png", shape(name, seed))}
    return client.post("/v1/images", files=photo, data=form)


def everything(http, without=frozenset(("url", "thumbnail_url"))):
    return {
        kind: sorted(
            repr({name: value for name, value in item.items() if name not in without})
            for item in http.get(f"/v1/{kind}").json()["items"]
        )
        for kind in ("images", "captions", "questions")
    }


def stored_files(service):
    data = service.settings.data_dir
    return sorted(path for name in ("originals", "thumbnails") for path in data.glob(f"{name}/*/*"))


@pytest.mark.parametrize("full", ["files", "database"])
def test_a_full_disk_is_named_and_harms_nothing(client, service, monkeypatch, full):
    add(client, "circle", caption="Round")
    before, files, syncs = everything(client), stored_files(service), []

    def no_room(_handle):
        syncs.append(True)
        if len(syncs) > 1:  # The original still fits.
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def cap(connection, *_):
        connection.execute(f"PRAGMA max_page_count = {pages}")

    pages = 1 if full == "database" else 10**6  # SQLite raises it to the present size.
    event.listen(service.database.engine, "checkout", cap)
    with monkeypatch.context() as patch:
        if full == "files":
            patch.setattr(os, "fsync", no_room)
        refusal = add(client, "square", caption=[f"Number {n}" for n in range(5)])
    assert (refusal.status_code, refusal.json()["code"]) == (507, "disk_full")
    assert (everything(client), stored_files(service)) == (before, files)
    assert len(client.get("/v1/search/images?q=shape").json()["results"]) == 1
    pages = 10**6
    assert add(client, "square").status_code == 201


def cached_copies(service, key):
    paths = [
        array_path(service.settings.feature_cache, "any", key),
        array_path(service.settings.feature_cache, "any", f"{key}-{content_hash('a question')}"),
        array_path(service.settings.region_cache, "any", key),
    ]
    for path in paths:
        write_array(path, np.zeros(1))
    return paths


def test_a_delete_leaves_no_file_feature_or_cached_copy(client, service):
    photo = add(client, "circle", "private", caption="A secret sentence").json()
    key, queries = photo["content_hash"], service.live.current().queries
    client.post("/v1/search/images", files={"image": shape("circle", "private")})
    assert key in queries.of_photo.cache
    feature = service.live.current().photo_features([key])[key].tobytes()[:64]
    paths = cached_copies(service, key)

    client.delete(f"/v1/images/{photo['id']}")
    assert stored_files(service) == [path for path in paths if path.exists()] == []
    assert key not in queries.of_photo.cache
    assert client.get(photo["thumbnail_url"]).status_code == 404
    service.database.engine.raw_connection().execute("PRAGMA wal_checkpoint(TRUNCATE)")
    database = (service.settings.data_dir / "tuwen.db").read_bytes()
    assert b"A secret sentence" not in database
    assert feature not in database


def test_what_a_crash_or_a_retrain_kept_of_a_deleted_photo_goes_later(
    client, service, new_service, monkeypatch
):
    gone, back = (add(client, name, "later").json() for name in ("circle", "square"))
    paths = cached_copies(service, gone["content_hash"])
    job = service.jobs.start(service.jobs.submit(JobKind.RETRAIN, {}).id)
    monkeypatch.setattr(service.discards, "sweep", lambda _: None)  # killed after the commit
    client.delete("/v1/images", params={"id": [gone["id"], back["id"]]})
    add(client, "square", "later")
    assert len(stored_files(service)) == 4

    new_service().discards.sweep_listed()
    assert {path.stem for path in stored_files(service)} == {back["content_hash"]}
    assert all(path.exists() for path in paths)
    service.jobs.cancel(job.id)
    new_service().discards.sweep_listed()
    assert not any(path.exists() for path in paths)


@pytest.fixture
def varied(client):
    """What a table could not hold."""
    odd = {"image": "x", "label": [1, {"b": None}], "blank": "", "flag": True}
    first = add(client, "circle", label=["a, b", "红"], external_id="007", split="val").json()
    twins = [add(client, "circle", external_id=f"twin{n}").json() for n in range(2)]
    changes = [{"id": twin["id"], "external_id": None} for twin in twins]
    changes.append({"id": first["id"], "metadata": odd, "captions": ["Two\nlines\u2028!"] * 2})
    client.patch("/v1/images", json={"items": changes}).raise_for_status()
    last = add(client, "square").json()["id"]
    client.patch(f"/v1/images/{last}", json={"name": "../=up.exe"})
    own = {"labels": ["own"], "metadata": odd, "external_id": "t"}
    for kind, body in (
        ("captions", {"text": "Blue", "image_id": last, **own}),
        ("captions", {"text": "Alone", **own, "external_id": "alone"}),
        ("questions", {"question": "Sides?", "answer": "4", "image_id": last, **own}),
    ):
        client.post(f"/v1/{kind}", json=body).raise_for_status()


def test_an_export_imports_as_the_whole_catalogue(varied, client, new_service, quiet, tmp_path):
    run("export", tmp_path / "export")
    assert "not empty" in run("export", tmp_path / "export", status=1).stderr
    other, dataset = new_service(data_dir=tmp_path / "other"), read_dataset(tmp_path / "export")
    for outcome in ("added", "unchanged"):
        summary = import_dataset(other.catalogue, dataset, quiet)
        assert (summary.photos, summary.failures) == ({outcome: 4}, [])
    copy = TestClient(create_app(other), headers=bearer(ADMIN_KEY))
    assert everything(copy, VOLATILE) == everything(client, VOLATILE)
    assert copy.get("/v1/images/1/original").content == shape("circle")


def test_an_item_that_clashes_with_a_stored_one_fails_alone(
    varied, new_service, client, quiet, tmp_path
):
    run("export", tmp_path / "export")
    other = new_service(data_dir=tmp_path / "other")
    copy = TestClient(create_app(other), headers=bearer(ADMIN_KEY))
    copy.post("/v1/captions", json={"text": "Here first", "external_id": "t"})
    summary = import_dataset(other.catalogue, read_dataset(tmp_path / "export"), quiet)
    assert summary.photos == {"added": 3}
    assert ["up.exe): The external_id 't' belongs" in each for each in summary.failures] == [True]


def test_a_backup_of_a_running_server_restores_ids_keys_and_models(
    varied, client, service, new_service, bundle_folder, tmp_path, monkeypatch
):
    key = client.post("/v1/admin/keys", json={"scope": "admin"}).json()["key"]
    model, before = service.versions.add(bundle_folder), everything(client)
    run("backup", tmp_path / "backup")
    client.delete("/v1/images", params={"id": [1, 2, 3]}).raise_for_status()

    restored = new_service(data_dir=tmp_path / "backup")
    with TestClient(create_app(restored), headers=bearer(key)) as http:
        assert restored.live.ready.wait(600)
        assert everything(http) == before
        (hit,) = http.get("/v1/search/images?q=a+red+circle&label=红").json()["results"]
        assert (hit["id"], http.get(hit["url"]).status_code) == (1, 200)
    assert restored.versions.space(model).id == model
    (left,) = client.get("/v1/images").json()["items"]
    service.files.remove(left["content_hash"])
    assert f"image {left['id']}" in run("backup", tmp_path / "partial", status=1).stderr
    monkeypatch.setenv("TUWEN_DATA_DIR", str(tmp_path / "mistyped"))
    assert "no catalogue" in run("backup", tmp_path / "nothing", status=1).stderr
