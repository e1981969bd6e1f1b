import pytest

from tests.support import shape, write_table
from tuwen.catalogue.importing import import_dataset
from tuwen_training.readers import read_dataset

pytestmark = pytest.mark.contract


def test_a_bad_item_is_named_and_the_rest_keep_their_texts(client, service, quiet, tmp_path):
    (tmp_path / "a.png").write_bytes(shape("circle"))
    (tmp_path / "cut.png").write_bytes(shape("square")[:200])
    (tmp_path / "b.png").write_bytes(shape("triangle"))
    rows = [
        {"image": "a.png", "caption": "Round", "label": "red", "shop": "north"},
        {"image": "cut.png", "caption": "Damaged"},
        {"image": "absent.png", "caption": "Missing"},
        {"image": "b.png", "caption": "Pointed", "question": "Sides?", "answer": "3"},
        {"caption": "No photo"},
    ]
    table = write_table(tmp_path / "table.csv", rows)
    summary = import_dataset(service.catalogue, read_dataset(table), quiet)
    assert (summary.photos, summary.loose_captions) == ({"added": 2}, {"added": 1})
    assert [failure.split(":")[0] for failure in summary.failures] == [
        "table.csv, line 3 (cut.png)",
        "table.csv, line 4 (absent.png)",
    ]
    stored = client.get("/v1/images").json()["items"]
    assert [(i["name"], i["captions"], i["questions"], i["metadata"]) for i in stored] == [
        ("a.png", ["Round"], [], {"shop": "north"}),
        ("b.png", ["Pointed"], [{"question": "Sides?", "answer": "3"}], {}),
    ]


def test_a_repeated_import_encodes_nothing_and_keeps_edits(
    client, service, quiet, tmp_path, pretrained, monkeypatch
):
    (tmp_path / "a.png").write_bytes(shape("circle"))
    rows = [{"image": "a.png", "caption": "Round", "label": "red"}, {"caption": "No photo"}]
    dataset = read_dataset(write_table(tmp_path / "table.csv", rows))
    import_dataset(service.catalogue, dataset, quiet)
    path = f"/v1/images/{client.get('/v1/images').json()['items'][0]['id']}"
    client.patch(path, json={"labels": ["red", "mine"], "captions": ["Round", "Mine"]})

    for encoder in (pretrained.images, pretrained.texts):
        monkeypatch.setattr(encoder, "prepare", None)
    summary = import_dataset(service.catalogue, dataset, quiet)
    assert summary.photos == summary.loose_captions == {"unchanged": 1}
    item = client.get(path).json()
    assert (item["labels"], item["captions"]) == (["mine", "red"], ["Round", "Mine"])
