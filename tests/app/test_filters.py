import json

import pytest

from tests.support import shape

pytestmark = pytest.mark.contract

METADATA = {
    "a": {"brand": "acme", "price": 10, "tags": ["x", "y"], "size": {"eu": 40}, "sale": True},
    "b": {"brand": "O'Neil; --", "price": "49.90", "code": "007", "day": "2024-03-01"},
    "c": {"price": 100, "code": "7", "sale": "FALSE", "day": "2023-12-31"},
}


def searched(client, photo, wanted):
    form = {"filter": json.dumps(wanted), "k": 10}
    found = client.post("/v1/search/captions", files={"image": photo}, data=form).json()
    return sorted(hit["text"] for hit in found["results"])


def test_each_operator_selects_what_it_says(client):
    items = [{"text": text, "metadata": metadata} for text, metadata in METADATA.items()]
    client.post("/v1/captions/batch", json={"items": items})
    photo = shape("circle")
    for wanted, expected in [
        ({"brand": "acme"}, "a"),
        ({"brand": "O'Neil; --"}, "b"),
        ({"brand": {"ne": "acme"}}, "bc"),
        ({"brand": ["acme", "other"]}, "a"),
        ({"price": {"lte": 50}}, "ab"),
        ({"price": {"gt": 10, "lt": 100}}, "b"),
        ({"price": {"gte": 10}, "tags": "y"}, "a"),
        ({"size.eu": 40}, "a"),
        ({"code": "007"}, "b"),
        ({"sale": False}, "c"),
        ({"day": {"gte": "2024-01-01"}}, "b"),
        ({"absent": 1}, ""),
    ]:
        found = client.get("/v1/captions", params={"filter": json.dumps(wanted)}).json()
        assert "".join(item["text"] for item in found["items"]) == expected, wanted
        assert searched(client, photo, wanted) == sorted(expected), wanted


def test_a_caption_has_its_photos_fields_unless_it_has_its_own(client):
    form = {"caption": "inherits", "metadata": '{"language": "en"}'}
    photo = client.post("/v1/images", files={"image": shape("circle")}, data=form).json()
    own = {"text": "own", "image_id": photo["id"], "metadata": {"language": "de"}}
    client.post("/v1/captions", json=own)
    for language, expected in (("en", "inherits"), ("de", "own")):
        found = client.get("/v1/captions", params={"filter": json.dumps({"language": language})})
        assert [item["text"] for item in found.json()["items"]] == [expected]
        assert searched(client, shape("circle"), {"language": language}) == [expected]


@pytest.mark.parametrize("wanted", ["[]", '{"a": {"like": 1}}', '{"a": null}', '{"a": {"in": 1}}'])
def test_a_wrong_filter_is_refused(client, wanted):
    assert client.get("/v1/images", params={"filter": wanted}).json()["code"] == "bad_filter"
