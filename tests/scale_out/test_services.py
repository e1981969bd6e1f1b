"""What only a shared service can do wrong."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.admin import search
from tests.support import run, shape
from tuwen.catalogue.drafts import CaptionDraft
from tuwen.catalogue.revision import Revision
from tuwen.schema import Kind

pytestmark = pytest.mark.servers


@pytest.mark.parametrize("backend", ["postgres"], indirect=True)
def test_a_slow_transaction_is_not_skipped_for_a_later_one(new_service, monkeypatch):
    def held(revision):
        released = finish(revision)
        if not numbered.is_set():
            numbered.set()
            assert go_on.wait(60)
        return released

    slow, quick, reader = (new_service() for _ in range(3))
    reader.live.refresh()
    finish, numbered, go_on = Revision.finish, threading.Event(), threading.Event()
    monkeypatch.setattr(Revision, "finish", held)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(slow.catalogue.save_texts, Kind.CAPTION, [CaptionDraft(text="First")])
        assert numbered.wait(60)
        second = pool.submit(quick.catalogue.save_texts, Kind.CAPTION, [CaptionDraft(text="Next")])
        with pytest.raises(TimeoutError):
            second.result(1)
        reader.live.refresh()
        go_on.set()
    reader.live.refresh()
    held_ids = reader.live.current().indexes[Kind.CAPTION].ids().tolist()
    assert held_ids == [each.result()[0].item.id for each in (first, second)]


@pytest.mark.parametrize("backend", ["postgres"], indirect=True)
def test_long_values_are_stored_and_what_postgres_cannot_hold_is_refused(client):
    long = "".join(chr(0x4E00 + n * 7919 % 20_000) for n in range(4000))
    stored = client.post("/v1/captions", json={"text": "Long", "metadata": {"note": long}})
    assert stored.status_code == 201
    for wrong in ({"labels": [long[:1000]]}, {"metadata": {"a": "\0"}}):
        refusal = client.post("/v1/captions", json={"text": "Wrong"} | wrong)
        assert (refusal.status_code, "PostgreSQL" in refusal.json()["detail"]) == (422, True)
    assert client.get("/v1/stats").json()["captions"] == 1


@pytest.mark.parametrize("backend", ["postgres+s3+milvus"], indirect=True)
def test_collections_that_milvus_has_lost_are_filled_again(client, service):
    photo = client.post("/v1/images", files={"image": shape("circle")}).json()
    assert search(client, "a circle")["results"]
    service.live.stop()
    service.live.current().indexes[Kind.IMAGE].drop()
    assert search(client, "a circle")["code"] == "index_unavailable"
    service.live.current().repair()
    assert [hit["id"] for hit in search(client, "a circle")["results"]] == [photo["id"]]


@pytest.mark.parametrize("backend", ["postgres+s3"], indirect=True)
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("TUWEN_DATABASE_URL", "p%40ss", "mistyped"), ("TUWEN_STORAGE_URL", "//tuwen", "//other")],
)
def test_a_wrong_setting_is_named_without_the_password(monkeypatch, name, old, new):
    monkeypatch.setenv(name, os.environ[name].replace(old, new))
    refusal = run("worker", status=1).stderr
    assert name in refusal
    assert "mistyped" not in refusal
