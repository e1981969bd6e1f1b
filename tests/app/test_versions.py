import pytest

from tests.support import shape, wait_until
from tuwen.jobs.switching import activate
from tuwen_models.errors import NotFoundError

pytestmark = pytest.mark.contract


def add(client, name, caption):
    client.post("/v1/images", files={"image": (name, shape(name, 7))}, data={"caption": caption})


def best(client, query):
    found = client.get("/v1/search/images", params={"q": query}).json()
    return found["model"], found["results"][0]["name"]


def test_a_bundle_answers_once_activated_and_can_be_undone(client, service, bundle_folder, quiet):
    def switch(model_id):
        activate(service, model_id, quiet)
        wait_until(lambda: client.get("/readyz").json()["model"] == model_id)

    add(client, "circle", "A red circle.")
    add(client, "square", "A blue square.")
    client.post("/v1/captions", json={"text": "Zebras graze."})
    trained = service.versions.add(bundle_folder)
    assert service.versions.add(bundle_folder) == trained
    assert best(client, "blue square") == ("pretrained", "square")

    switch(trained)
    add(client, "triangle", "A green triangle.")
    assert best(client, "squares") == (trained, "square")
    found = client.post("/v1/search/captions?k=9", files={"image": shape("triangle", 6)}).json()
    texts = [hit["text"] for hit in found["results"]]
    assert (texts[0], len(texts)) == ("A green triangle.", 3)
    models = client.get("/v1/admin/models").json()["items"]
    expected = [("pretrained", False), (trained, True), ("pretrained-vqa", True)]
    assert [(m["id"], m["active"]) for m in models] == expected

    for query in ("zebra", "一只斑马", "?!"):
        refused = client.get("/v1/search/images", params={"q": query})
        assert (refused.status_code, refused.json()["code"]) == (422, "no_known_words")
    assert "zebra" in client.get("/v1/search/images?q=red+zebra").json()["warnings"][0]

    switch("pretrained")
    assert best(client, "green triangle") == ("pretrained", "triangle")


def test_an_unknown_model_is_not_activated(service, quiet):
    with pytest.raises(NotFoundError, match="models list"):
        activate(service, "../elsewhere", quiet)
    assert service.versions.active_id() == "pretrained"
