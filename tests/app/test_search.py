import io
import json

import pytest
from fastapi.testclient import TestClient
from PIL import Image

from tests.support import ADMIN_KEY, bearer, sample
from tuwen.api.app import create_app

pytestmark = pytest.mark.contract

PHOTOS = {
    "chelsea.png": ("A tabby cat.", "animal", {"price": 10}),
    "horse.png": ("The outline of a horse.", "animal", {"price": 60}),
    "coffee.png": ("A cup of coffee.", "drink", {"price": 3}),
    "rocket.jpg": ("A rocket on its launch pad.", "space", {}),
}


@pytest.fixture
def ids(client):
    return {
        name: client.post(
            "/v1/images",
            files=sample(name),
            data={"caption": caption, "label": label, "metadata": json.dumps(metadata)},
        ).json()["id"]
        for name, (caption, label, metadata) in PHOTOS.items()
    }


def search(client, q, **options):
    response = client.get("/v1/search/images", params={"q": q, **options})
    assert response.status_code == 200, response.text
    return response.json()


def names(found):
    return [hit["name"] for hit in found["results"]]


def test_text_finds_its_photo_in_any_language(client, ids):
    for query, name in (
        ("a CAT", "chelsea.png"),
        ("一杯咖啡", "coffee.png"),
        ("Rakete", "rocket.jpg"),
    ):
        assert names(search(client, query))[0] == name
    found = search(client, "a cat")
    assert (len(found["results"]), found["has_more"], found["model"]) == (3, True, "pretrained")
    best = found["results"][0]
    assert (best["id"], best["width"], best["height"]) == (ids["chelsea.png"], 451, 300)
    assert (best["captions"], best["labels"]) == (["A tabby cat."], ["animal"])
    assert Image.open(io.BytesIO(client.get(best["thumbnail_url"]).content)).size == (400, 266)
    assert "cut" in search(client, "a cat " * 100)["warnings"][0]


def test_a_photo_finds_three_different_captions(client, ids):
    client.post("/v1/captions", json={"text": "a tabby  cat."})
    uploaded = client.post("/v1/search/captions", files=sample("chelsea.png")).json()["results"]
    assert len(uploaded) == 3
    assert ["tabby" in hit["text"] for hit in uploaded] == [True, False, False]
    stored = client.post("/v1/search/captions", data={"image_id": ids["coffee.png"], "k": 1}).json()
    assert [(hit["text"], hit["image_id"]) for hit in stored["results"]] == [
        ("A cup of coffee.", ids["coffee.png"])
    ]


def test_a_stored_photo_does_not_find_itself(client, ids):
    uploaded = client.post("/v1/search/images?k=9", files=sample("horse.png")).json()
    stored = client.post("/v1/search/images", data={"image_id": ids["horse.png"], "k": 9}).json()
    assert uploaded["results"][0]["score"] == pytest.approx(1, abs=0.002)
    assert names(uploaded) == ["horse.png", *names(stored)]


@pytest.mark.usefixtures("ids")
def test_filters_paging_and_the_minimum_score(client):
    everything = search(client, "a cat", k=10)
    pages = [search(client, "a cat", k=2, offset=offset) for offset in (0, 2, 4)]
    assert [name for page in pages for name in names(page)] == names(everything)
    assert [page["has_more"] for page in pages] == [True, False, False]

    assert names(search(client, "a cat", k=1, label="space")) == ["rocket.jpg"]
    assert set(names(search(client, "a cat", label=["space", "drink"]))) == {
        "rocket.jpg",
        "coffee.png",
    }
    assert names(search(client, "coffee", label="animal", filter='{"price": {"lte": 50}}')) == [
        "chelsea.png"
    ]
    assert names(search(client, "a cat", label="nothing")) == []
    cut = search(client, "a cat", min_score=everything["results"][1]["score"])
    assert (names(cut), cut["has_more"]) == (names(everything)[:2], False)

    by_label = client.post(
        "/v1/search/captions", files=sample("chelsea.png"), data={"label": "drink"}
    )
    assert [hit["text"] for hit in by_label.json()["results"]] == ["A cup of coffee."]


def test_a_writer_sees_its_own_writes(client, ids):
    client.delete(f"/v1/images/{ids['chelsea.png']}")
    assert "chelsea.png" not in names(search(client, "a cat", k=10))
    client.patch(f"/v1/images/{ids['rocket.jpg']}", json={"captions": ["A kitten's face."]})
    found = client.post("/v1/search/captions", files=sample("chelsea.png"), data={"k": 9}).json()
    texts = [hit["text"] for hit in found["results"]]
    assert (texts[0], len(texts)) == ("A kitten's face.", 3)


def test_a_restart_encodes_nothing(client, ids, new_service, pretrained, monkeypatch):
    request = {"url": "/v1/search/captions", "data": {"image_id": ids["horse.png"]}}
    before = client.post(**request).json()
    for encoder in (pretrained.images, pretrained.texts):
        monkeypatch.setattr(encoder, "prepare", lambda _: pytest.fail("encoded again"))
    restarted = new_service()
    restarted.live.refresh()
    assert (
        TestClient(create_app(restarted), headers=bearer(ADMIN_KEY)).post(**request).json()
        == before
    )


def test_search_says_when_it_is_not_ready(service):
    unstarted = TestClient(create_app(service), headers=bearer(ADMIN_KEY))
    assert unstarted.get("/healthz").status_code == 200
    for path in ("/readyz", "/v1/search/images?q=cat"):
        response = unstarted.get(path)
        assert (response.status_code, response.json()["code"]) == (503, "not_ready")
        assert "retry-after" in response.headers


def test_bad_searches_get_a_problem_that_names_the_cause(client):
    assert search(client, "an empty catalogue")["results"] == []
    captions = "/v1/search/captions"
    for response, status, code, cause in [
        (client.get("/v1/search/images?q=%20"), 422, "invalid_request", "q"),
        (client.get("/v1/search/images?q=a&k=0"), 422, "invalid_request", "k"),
        (client.get("/v1/search/images?q=a&min_score=nan"), 422, "invalid_request", "min_score"),
        (client.get("/v1/search/images?q=a&filter=[1"), 422, "bad_filter", "not JSON"),
        (client.post(captions), 422, "invalid_request", "image_id"),
        (client.post(captions, data={"image_id": 7}), 404, "not_found", "7"),
        (client.post(captions, files={"image": b"text"}), 422, "unreadable_image", "JPEG"),
        (client.get("/v1/nothing"), 404, "not_found", "/docs"),
    ]:
        problem = response.json()
        assert (response.status_code, problem["status"], problem["code"]) == (status, status, code)
        assert cause in problem["detail"]
        assert response.headers["content-type"] == "application/problem+json"


def test_a_repeated_query_is_not_encoded_again(client, ids, pretrained, monkeypatch):
    def both():
        by_photo = client.post("/v1/search/captions", files=sample("coffee.png")).json()
        return names(search(client, "a cat")), by_photo

    first = both()
    for encoder in (pretrained.images, pretrained.texts):
        monkeypatch.setattr(encoder, "encode", None)
    assert both() == first
