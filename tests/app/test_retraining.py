import random

import pytest
from sqlalchemy import select

from tests.admin import QUICK, activate, retrain, search
from tests.support import CODES, shape
from tuwen.catalogue.training_set import training_set
from tuwen.schema import Feature
from tuwen_models.bundle import read_manifest
from tuwen_models.siglip import SiglipImages
from tuwen_training import gate
from tuwen_training.features import FeatureCache


@pytest.mark.contract
def test_a_retrain_learns_private_labels_from_stored_features_and_is_undone(
    client, service, fill, work, coded, monkeypatch
):
    fill(coded)
    monkeypatch.setattr(SiglipImages, "prepare", lambda *_: pytest.fail("A photo was encoded"))

    def scores(text):
        return {hit["id"]: hit["score"] for hit in search(client, text, k=99)["results"]}

    untrained, unaffected = scores("zorv"), {text: scores(text) for text in ("snow", "a forest")}
    job = work(retrain(client, {"epochs": 100}))
    result, figure = job["result"], job["result"]["gate"]["figures"]["single_caption_map"]
    assert (result["activated"], result["previous"], job["progress"]) == (True, "pretrained", 1)
    assert figure["candidate"] > 0.95 > figure["live"]
    assert result["index"]["images"] == {"indexed": 36, "left_out": 0}
    curve = job["curves"]["Training"]
    assert (len(curve["epochs"]), len(curve["restarts"]), len(curve["loss"])) == (100, 2, 100)
    assert "Training on 21 photos with 3 labels" in job["log"][0]

    for code in CODES.values():
        found = search(client, code, k=12)
        assert found["model"] == result["model"]
        assert [hit["labels"] for hit in found["results"]] == [[code]] * 12
    lost = [untrained[hit["id"]] - hit["score"] for hit in search(client, "zorv", k=99)["results"]]
    assert -1e-4 < min(lost) <= max(lost[:12]) < min(lost[12:]) <= max(lost) < 0.6
    for text, before in unaffected.items():  # So min_score means for these what it did.
        assert scores(text) == pytest.approx(before, abs=1e-4), text
    listed = {model["id"]: model for model in client.get("/v1/admin/models").json()["items"]}
    assert (listed[result["model"]]["active"], listed[result["model"]]["gate"]) == (
        True,
        result["gate"],
    )

    again = work(retrain(client, {"epochs": 100}))["result"]
    assert (again["model"], again["activated"]) == (result["model"], False)
    assert work(activate(client, "pretrained"))["result"]["previous"] == result["model"]
    assert search(client, "zorv")["model"] == "pretrained"


def test_shuffled_labels_are_refused_unless_the_gate_is_overridden(client, fill, work, coded):
    fill(coded)
    photos = client.get("/v1/images").json()["items"]
    labels = random.Random(0).sample([photo["labels"] for photo in photos], len(photos))
    edits = [{"id": photo["id"], "labels": own} for photo, own in zip(photos, labels, strict=True)]
    client.patch("/v1/images", json={"items": edits})
    result = work(retrain(client))["result"]
    assert (result["activated"], result["gate"]["passed"]) == (False, False)
    assert "not clearly better" in result["reason"]
    assert search(client, "zorv")["model"] == "pretrained"
    assert "all the same" in work(retrain(client, activate="always"))["result"]["reason"]
    assert search(client, "zorv")["model"] == result["model"]


def test_a_retrain_gives_way_to_what_the_admin_does_meanwhile(
    client, service, fill, work, coded, monkeypatch
):
    fill(coded)
    kept = work(retrain(client, activate="never"))["result"]
    assert (kept["gate"]["passed"], kept["activated"]) == (True, False)

    def after_the_gate(action):
        def judged(*arguments):
            verdict = judge(*arguments)
            action()
            return verdict

        monkeypatch.setattr(gate, "judge", judged)

    judge, accepted = gate.judge, retrain(client, QUICK | {"seed": 1})
    after_the_gate(lambda: client.post(f"{accepted.headers['location']}/cancel"))
    work(accepted, "cancelled")
    assert service.versions.active_id() == "pretrained"
    assert client.post(f"{accepted.headers['location']}/cancel").json()["code"] == "job_ended"

    after_the_gate(lambda: work(activate(client, kept["model"])))
    overtaken = work(retrain(client, QUICK | {"seed": 2}))["result"]
    assert (overtaken["gate"]["passed"], overtaken["activated"]) == (True, False)
    assert search(client, "zorv")["model"] == kept["model"]


def test_held_out_photos_never_change_and_are_never_trained_on(client, service, fill, work, coded):
    def held():
        photos = training_set(service.database, "retrieval").photos
        return {photo.hash for photo in photos if photo.split == "test"}

    fill(coded)
    photos = client.get("/v1/images").json()["items"]
    assert held() == {photo["content_hash"] for photo in photos if photo["split"] == "test"}
    client.patch("/v1/images", json={"items": [{"id": p["id"], "split": None} for p in photos]})
    before = held()
    assert 3 <= len(before) <= 12
    gone = [photo for photo in photos if photo["content_hash"] not in before][:5]
    client.delete("/v1/images", params={"id": [photo["id"] for photo in gone]})
    assert held() == before
    model = work(retrain(client, activate="never"))["result"]["model"]
    manifest = read_manifest(service.settings.models_dir / model)
    assert len({*manifest.trained_on, *manifest.validated_on} - before) == 31 - len(before)
    assert before.isdisjoint(manifest.trained_on + manifest.validated_on)


def test_photos_that_the_live_model_has_seen_do_not_judge(client, fill, work, coded):
    fill(coded)
    work(retrain(client))
    photos = client.get("/v1/images").json()["items"]
    trained = [photo for photo in photos if photo["split"] == "train"]
    edits = [{"id": p["id"], "split": "test" if p in trained[::2] else "train"} for p in photos]
    client.patch("/v1/images", json={"items": edits})
    assert "0 a label" in retrain(client).json()["detail"]
    assert work(retrain(client, activate="never"))["result"]["gate"]["photos"] == 0


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ({}, "too_little_data", "needs 10 photos to train on and 2 to validate on, and has 0"),
        ({}, "too_little_data", "10 held-out photos"),
        ({"recipe": "paper", "activate": "always"}, "too_little_data", "at least 2 labels"),
        ({"task": "vqa"}, "too_little_data", "`question`"),
        ({"activate": "yes"}, "invalid_request", "if_better"),
        ({"epochs": 3}, "invalid_request", "epochs"),
        ({"hyperparameters": {"lr": 0.1}}, "invalid_request", "takes seed, epochs"),
        ({"hyperparameters": {"rate": -1}}, "invalid_request", "rate"),
        ({"hyperparameters": {"rate": 1e30}}, "invalid_request", "rate"),
        ({"hyperparameters": {"epochs": True}}, "invalid_request", "epochs"),
        ({"hyperparameters": {"layers": 2}}, "invalid_request", "layers"),
    ],
)
def test_a_retrain_that_cannot_work_is_refused_at_once(client, body, code, words):
    refused = client.post("/v1/admin/retrain", json=body)
    assert (refused.status_code, refused.json()["code"]) == (422, code)
    assert words in refused.json()["detail"]
    assert client.get("/v1/admin/jobs").json()["total"] == 0


def test_the_paper_recipe_is_served_and_a_rollback_finds_newer_photos(
    client, service, fill, work, shapes, bundle_folder, monkeypatch
):
    fill(shapes)
    result = work(retrain(client, {"epochs": 25}, recipe="paper", activate="always"))["result"]
    assert result["model"].startswith("retrieval-paper-")
    assert "min_score" in result["warnings"][0]
    added = client.post("/v1/images", files={"image": shape("triangle", 99)}).json()["id"]
    found = search(client, "a green triangle", k=9)
    assert (found["model"], added in [hit["id"] for hit in found["results"]]) == (
        result["model"],
        True,
    )

    work(activate(client, "pretrained"))
    found = search(client, "a green triangle", k=9)
    assert (found["model"], added in [hit["id"] for hit in found["results"]]) == (
        "pretrained",
        True,
    )

    monkeypatch.setattr("tuwen.versions.KEPT_ONCE_ACTIVE", 1)
    monkeypatch.setattr("tuwen.versions.KEPT_NEVER_ACTIVE", 1)
    own = service.versions.add(bundle_folder)
    made = [
        work(retrain(client, {"epochs": 2, "seed": seed}, activate=choice))["result"]["model"]
        for seed, choice in enumerate(("always", "never", "never"))
    ]
    expected = {own, made[0], made[2]}
    assert {folder.name for folder in service.settings.models_dir.iterdir()} == expected
    assert {version.id for version in service.versions.all() if version.metrics} == expected
    with service.database.read() as session:  # VGG, and SigLIP's two towers
        assert len(set(session.scalars(select(Feature.fingerprint)))) == 3


@pytest.mark.usefixtures("attention_folder", "adapted_folder")  # for their cached features
def test_both_recipes_for_questions_are_trained_judged_and_served(
    client, fill, work, parts, monkeypatch
):
    def answer():
        form = {"question": "Which part is this?"}
        reply = client.post("/v1/answers", files={"image": shape("circle", 4)}, data=form).json()
        return reply["model"], reply["answers"][0]["answer"], len(reply["attention"][0])

    fill(parts)
    assert "and 3 have one" in retrain(client, task="vqa").json()["detail"]
    monkeypatch.setattr(gate, "MIN_PHOTOS", 3)
    adapted = work(retrain(client, {"epochs": 40}, task="vqa"))["result"]
    accuracy = adapted["gate"]["figures"]["accuracy"]
    assert (accuracy["live"], accuracy["candidate"]) == (0, 1)
    assert answer() == (adapted["model"], "KX-200", 24)

    job = work(retrain(client, {"epochs": 2}, task="vqa", recipe="paper", activate="always"))
    assert list(job["curves"]) == ["Training", "Training without photos"]
    assert answer()[::2] == (job["result"]["model"], 14)
    work(activate(client, job["result"]["previous"]))
    assert answer()[0] == adapted["model"]


def test_deleting_a_held_out_photo_during_the_gate_loses_no_model(
    client, fill, work, coded, monkeypatch
):
    def delete_one(*arguments):
        photos = client.get("/v1/images").json()["items"]
        client.delete(f"/v1/images/{next(p['id'] for p in photos if p['split'] == 'test')}")
        return embed(*arguments)

    fill(coded)
    embed, cached = gate.embed, FeatureCache.get
    photos = SiglipImages().fingerprint
    monkeypatch.setattr(gate, "embed", delete_one)
    monkeypatch.setattr(
        FeatureCache, "get", lambda c, f, keys: {} if f == photos else cached(c, f, keys)
    )
    result = work(retrain(client))["result"]
    assert (result["activated"], result["index"]["images"]["indexed"]) == (True, 34)
