import shutil
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.scenes import by_quarter, questions, scene
from tests.support import bearer, encoded, sample, shape
from tuwen.answers import MAX_WAITING
from tuwen.jobs.switching import activate
from tuwen.scopes import Scope
from tuwen_models.blip import pretrained_answerer
from tuwen_models.samples import sample_photo

CAT = sample_photo().name


def ask(client, question, files=None, **form):
    return client.post("/v1/answers", data={"question": question, **form}, files=files)


def test_a_new_install_answers_and_encodes_a_photo_once(client, service, monkeypatch):
    images = pretrained_answerer().images
    stored = client.post("/v1/images", files=sample(CAT)).json()
    client.headers.update(bearer(service.keys.create(Scope.SEARCH)[1]))
    first = ask(client, "What animal is this?", sample(CAT)).json()
    assert first["answers"][0]["answer"] == "cat"
    assert (first["model"], first["warnings"]) == ("pretrained-vqa", [])
    assert np.shape(first["attention"])[1:] == (24, 24)

    monkeypatch.setattr(images, "regions", lambda _: pytest.fail("encoded again"))
    assert ask(client, "What animal is this?", image_id=stored["id"]).json() == first
    ranked = ask(client, "What color are its eyes?", sample(CAT)).json()["answers"]
    confidences = [each["confidence"] for each in ranked]
    assert len(ranked) > 1
    assert confidences == sorted(confidences, reverse=True)


@pytest.mark.parametrize(
    ("question", "files", "form", "status", "code"),
    [
        ("What is it?", None, {}, 422, "invalid_request"),
        ("What is it?", {"image": shape("circle")}, {"image_id": 1}, 422, "invalid_request"),
        ("  ", {"image": shape("circle")}, {}, 422, "invalid_request"),
        ("What is it?", {"image": b"not a photo"}, {}, 422, "unreadable_image"),
        ("What is it?", None, {"image_id": 99}, 404, "not_found"),
        ("这是什么?", {"image": shape("circle")}, {}, 422, "unreadable_question"),
    ],
)
def test_a_bad_question_is_refused_by_name(client, question, files, form, status, code):
    response = ask(client, question, files, **form)
    assert (response.status_code, response.json()["code"]) == (status, code)


def test_attention_maps_onto_the_upright_photo(client, service, attention_folder, quiet):
    trained = service.versions.add(attention_folder)
    activate(service, trained, quiet)
    image, objects = scene(2000)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    sideways = {"image": encoded(image.transpose(Image.Transpose.ROTATE_90), exif=exif)}
    for question, _, quarter in list(questions(objects))[1::2]:
        reply = ask(client, question, sideways).json()
        shares = by_quarter(np.mean(reply["attention"], 0))
        assert (reply["model"], shares[quarter]) == (trained, shares.max())
    assert "hexagon" in ask(client, "What colour is the hexagon?", sideways).json()["warnings"][0]
    assert ask(client, "Wo?", sideways).json()["code"] == "no_known_words"
    assert client.get("/readyz").json()["model"] == "pretrained"


def test_a_damaged_model_is_reported_and_search_goes_on(client, service, attention_folder, quiet):
    trained = service.versions.add(attention_folder)
    activate(service, trained, quiet)
    shutil.rmtree(service.settings.models_dir / trained)
    response = ask(client, "What is it?", sample(CAT))
    assert (response.status_code, response.json()["code"]) == (503, "not_ready")
    assert str(service.settings.data_dir) not in response.text
    assert client.get("/v1/search/images", params={"q": "cat"}).status_code == 200
    activate(service, "pretrained-vqa", quiet)
    assert ask(client, "What animal is it?", sample(CAT)).json()["answers"][0]["answer"] == "cat"


def test_waiting_questions_are_bounded_and_hold_up_no_search(client, monkeypatch):
    blip, loaded = pretrained_answerer(), threading.Event()
    review = blip.review
    monkeypatch.setattr(blip, "review", lambda question: loaded.wait() and review(question))
    with ThreadPoolExecutor(MAX_WAITING + 1) as pool:
        try:
            request = (ask, client, "What animal is this?", sample(CAT))
            asked = [pool.submit(*request) for _ in range(MAX_WAITING + 1)]
            refused = next(as_completed(asked, timeout=120)).result()
            assert (refused.json()["code"], refused.headers["Retry-After"]) == ("busy", "5")
            assert client.get("/v1/search/images", params={"q": "cat"}).status_code == 200
        finally:
            loaded.set()
    replies = [each.result().json() for each in asked if each.result() is not refused]
    assert [reply["answers"][0]["answer"] for reply in replies] == ["cat"] * MAX_WAITING
