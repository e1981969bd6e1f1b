import json

import pytest
from sqlalchemy import func, select

from tests.support import shape
from tuwen.schema import Feature

pytestmark = pytest.mark.contract


def add(client, name="circle", file="a.png", **form):
    return client.post("/v1/images", files={"image": (file, shape(name))}, data=form)


def counts(client):
    stats = client.get("/v1/stats").json()
    return stats["images"], stats["captions"], stats["questions"], stats["labels"]


def stored_files(service):
    return [key for name in ("originals", "thumbnails") for key in service.storage.listed(name)]


def test_the_same_name_and_bytes_update_one_item(client):
    first = add(client, caption=["One", "Two"], label="round", metadata='{"a": 1}')
    again = add(client, label=["red", "shape"], caption="", metadata="")
    assert (first.status_code, again.status_code) == (201, 200)
    item = again.json()
    assert (item["id"], item["labels"]) == (first.json()["id"], ["red", "shape"])
    assert (item["captions"], item["metadata"]) == (["One", "Two"], {"a": 1})
    assert counts(client) == (1, 2, 0, 2)
    assert client.get("/v1/labels").json()["items"][0] == {"name": "red", "count": 1}


def test_an_external_id_lets_the_photo_be_replaced(client, service):
    first = add(client, external_id="sku-1").json()
    second = add(client, "square", "b.png", external_id="sku-1")
    assert (second.status_code, second.json()["id"]) == (200, first["id"])
    assert client.get(f"/v1/images/{first['id']}/original").content == shape("square")
    assert client.get(first["url"]).status_code == 404
    assert len(stored_files(service)) == 2

    other = add(client, "triangle").json()
    clash = client.patch(f"/v1/images/{other['id']}", json={"external_id": "sku-1"})
    assert (clash.status_code, clash.json()["code"]) == (409, "external_id_taken")
    assert client.get("/v1/images?external_id=sku-1").json()["total"] == 1


def test_a_file_is_stored_once_and_goes_with_its_last_item(client, service):
    one, two = (add(client, file=name, caption="Round").json()["id"] for name in ("a.png", "b.png"))
    client.post("/v1/questions", json={"image_id": one, "question": "Colour?", "answer": "red"})
    assert (counts(client), len(stored_files(service))) == ((2, 2, 1, 0), 2)
    assert client.delete(f"/v1/images/{one}").status_code == 204
    assert (counts(client), len(stored_files(service))) == ((1, 1, 0, 0), 2)
    client.delete(f"/v1/images?id={two}")
    assert (counts(client), stored_files(service)) == ((0, 0, 0, 0), [])
    with service.database.read() as session:
        assert session.scalar(select(func.count()).select_from(Feature)) == 0
    assert add(client).json()["id"] > two


@pytest.mark.parametrize(("kind", "field"), [("captions", "text"), ("questions", "question")])
def test_texts_are_created_listed_edited_and_deleted(client, kind, field):
    photo, path = add(client).json()["id"], f"/v1/{kind}"
    rest = {"image_id": photo} | ({"answer": "yes"} if kind == "questions" else {})
    created = client.post(f"{path}/batch", json={"items": [{field: t, **rest} for t in "abcde"]})
    assert created.status_code == 201
    ids = [item["id"] for item in created.json()["items"]]
    assert client.post(path, json={field: "a", **rest}).status_code == 200

    page = client.get(path, params={"limit": 2, "image_id": photo}).json()
    assert ([item[field] for item in page["items"]], page["total"]) == (["a", "b"], 5)
    client.delete(path, params={"id": ids[:2]})
    page = client.get(path, params={"cursor": page["next_cursor"]}).json()
    assert ([item[field] for item in page["items"]], page["next_cursor"]) == (list("cde"), None)

    client.patch(f"{path}/{ids[2]}", json={field: "<b>new</b>"})
    client.patch(path, json={"items": [{"id": i, "labels": ["checked"]} for i in ids[2:4]]})
    item = client.get(f"{path}/{ids[2]}").json()
    assert (item[field], item["labels"], item["image_id"]) == ("<b>new</b>", ["checked"], photo)
    assert client.get(path, params={"label": "checked"}).json()["total"] == 2
    assert client.get(f"{path}/{photo}").status_code == 404


def test_a_batch_is_stored_whole_or_not_at_all(client, service):
    good = [("image", (f"{name}.png", shape(name))) for name in ("circle", "square")]
    refused = client.post("/v1/images/batch", files=[*good, ("image", ("bad.png", b"no"))])
    assert refused.status_code == 422
    assert "bad.png" in refused.json()["detail"]
    texts = [{"text": "Fine"}, {"text": "Lost", "image_id": 99}]
    assert client.post("/v1/captions/batch", json={"items": texts}).status_code == 404
    assert (counts(client), stored_files(service)) == ((0, 0, 0, 0), [])

    items = json.dumps([{"captions": ["Round"]}, {"labels": ["box"]}])
    stored = client.post("/v1/images/batch", files=good, data={"items": items}).json()["items"]
    assert [(i["name"], i["captions"], i["labels"]) for i in stored] == [
        ("circle.png", ["Round"], []),
        ("square.png", [], ["box"]),
    ]
    assert client.delete("/v1/images", params={"id": [stored[0]["id"], 99]}).status_code == 404
    assert counts(client)[0] == 2


def test_bad_writes_are_refused_and_change_nothing(client):
    photo = add(client, caption="Round").json()
    path = f"/v1/images/{photo['id']}"
    for response, cause in [
        (add(client, labels="typo"), "labels"),
        (add(client, metadata="[1]"), "metadata"),
        (add(client, metadata=json.dumps({"a": "x" * 20_000})), "16384 bytes"),
        (add(client, split="tset"), "split"),
        (client.patch(path, json={"captions": [" "]}), "captions"),
        (client.patch(path, json={"name": None}), "name"),
        (client.post("/v1/captions", data={"text": "a form"}), "Content-Type"),
        (client.post("/v1/questions", json={"question": "Why?", "answer": "So"}), "image_id"),
        (client.get(f"/v1/images/{2**70}"), "id"),
    ]:
        assert response.status_code == 422, response.text
        assert cause in response.json()["detail"]
    assert client.get(path).json()["captions"] == ["Round"]
    assert counts(client) == (1, 1, 0, 0)


def test_a_file_name_stays_text_in_a_header(client):
    photo = add(client).json()
    client.patch(f"/v1/images/{photo['id']}", json={"name": 'trip/猫";\r\nx: y.png'})
    header = client.get(f"/v1/images/{photo['id']}/original").headers["content-disposition"]
    assert header == "attachment; filename*=UTF-8''%E7%8C%AB%22%3B%0D%0Ax%3A%20y.png"


def test_writes_that_would_lose_something_are_refused(client):
    files = [("image", (f"{name}.png", shape(name))) for name in ("circle", "square")]
    assert "/batch" in client.post("/v1/images", files=files).json()["detail"]
    same_id = {"items": json.dumps([{"external_id": "x"}] * 2)}
    assert client.post("/v1/images/batch", files=files, data=same_id).status_code == 409
    deep = json.loads('{"a":' * 50 + "1" + "}" * 50)
    assert "levels" in client.post("/v1/captions", json={"text": "a", "metadata": deep}).text
    assert counts(client) == (0, 0, 0, 0)
    assert client.get("/v1/images?labels=typo").status_code == 422


def test_only_an_edit_clears_an_external_id(client):
    caption = client.post("/v1/captions", json={"text": "Kept", "external_id": "e1"}).json()
    again = client.post("/v1/captions", json={"text": "Kept", "external_id": None}).json()
    edited = client.patch(f"/v1/captions/{caption['id']}", json={"external_id": None}).json()
    assert (again["id"], again["external_id"], edited["external_id"]) == (caption["id"], "e1", None)


def test_of_two_edits_to_one_photo_the_last_stands(client):
    photo = add(client, caption="First").json()["id"]
    edits = [{"id": photo, "captions": [text]} for text in ("Second", "First", "Third")]
    assert client.patch("/v1/images", json={"items": edits}).status_code == 200
    found = client.post("/v1/search/captions", data={"image_id": photo}).json()["results"]
    assert ([hit["text"] for hit in found], counts(client)) == (["Third"], (1, 1, 0, 0))
