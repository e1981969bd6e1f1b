"""What holds for every route: the OpenAPI document, request ids and CORS."""

import re
from pathlib import Path

import jsonschema_rs
import pytest
from fastapi.testclient import TestClient

from tests.support import ADMIN_KEY, bearer
from tuwen.api.app import create_app
from tuwen.api.problems import CODES
from tuwen.settings import read_settings
from tuwen_models.errors import InputError

SHOP = "https://shop.example.com"
# Generated clients call these. Add to them, and never rename one.
OPERATION_IDS = """
    search_captions search_images search_similar_images answer_question read_photo render_photo
    create_image create_images read_original check_health check_readiness read_stats list_labels
    create_caption create_captions create_question create_questions
    list_images read_image edit_image edit_images delete_image delete_images
    list_captions read_caption edit_caption edit_captions delete_caption delete_captions
    list_questions read_question edit_question edit_questions delete_question delete_questions
    list_models activate_model retrain list_recipes list_jobs read_job cancel_job
    create_import read_import cancel_import sign_in read_own_key list_keys create_key revoke_key
    read_metrics
"""


@pytest.fixture
def idle(new_service):
    """A client of a server that loads no model."""

    def start(**settings):
        app = create_app(new_service(**settings))
        return TestClient(app, headers=bearer(ADMIN_KEY), raise_server_exceptions=False)

    return start


def test_every_route_has_a_stable_id_and_typed_messages_with_valid_examples(idle):
    document = idle().get("/openapi.json").json()
    operations = [each for path in document["paths"].values() for each in path.values()]
    assert sorted(each["operationId"] for each in operations) == sorted(OPERATION_IDS.split())
    for operation in operations:
        responses = operation["responses"]
        assert ("security" in operation) <= ({"401", "403"} <= responses.keys())
        messages = [each for status, each in responses.items() if status != "204"]
        for message in filter(None, [*messages, operation.get("requestBody")]):
            ((kind, content),) = message["content"].items()
            assert content["schema"], operation["operationId"]
            if kind.endswith(("json", "form-data")):
                schema = content["schema"] | {"components": document["components"]}
                jsonschema_rs.validate(schema, content["example"])


def test_the_reference_lists_every_error_code():
    reference = (Path(__file__).parents[2] / "docs/api.md").read_text()
    listed = re.findall(r"`([a-z_]+)`", "".join(re.findall(r"^\| \d{3}.*", reference, re.M)))
    assert sorted(listed) == sorted(code for codes in CODES.values() for code in codes)


def test_a_request_id_comes_back_and_names_a_failure_in_the_log(idle, monkeypatch, caplog):
    client = idle(cors_origins=SHOP)
    ids = {
        client.get("/healthz", headers=given).headers["x-request-id"]
        for given in ({}, {}, {"X-Request-ID": "<a b>"})
    }
    assert [bool(re.fullmatch("[0-9a-f]{32}", each)) for each in ids] == [True] * 3

    monkeypatch.setattr(client.app.state.service.versions, "all", lambda: 1 / 0)
    failed = client.get("/v1/admin/models", headers={"X-Request-ID": "mine-1", "Origin": SHOP})
    assert (failed.status_code, failed.json()["request_id"]) == (500, "mine-1")
    assert failed.headers["x-request-id"] == "mine-1"
    assert failed.headers["access-control-allow-origin"] == SHOP
    assert "mine-1" in caplog.text


@pytest.mark.parametrize(
    ("setting", "allowed"),
    [
        ("", None),
        ("https://other.example.com", None),
        ("http://localhost:5173, HTTPS://Shop.Example.com:443/", SHOP),
        ("*", "*"),
    ],
)
def test_cors_is_closed_to_origins_that_are_not_named(idle, setting, allowed):
    client = idle(cors_origins=setting)
    asking = {
        "Origin": SHOP,
        "Access-Control-Request-Method": "PATCH",
        "Access-Control-Request-Headers": "authorization,content-type",
    }
    before, proper = (client.request(m, "/v1/images", headers=asking) for m in ("OPTIONS", "GET"))
    assert before.is_success == bool(allowed)
    assert proper.headers.get("access-control-allow-origin") == allowed


@pytest.mark.parametrize("origin", ["localhost:5173", f"{SHOP}/page", "https://*.example.com"])
def test_an_origin_that_no_browser_sends_is_refused(monkeypatch, origin):
    monkeypatch.setenv("TUWEN_CORS_ORIGINS", origin)
    with pytest.raises(InputError, match="TUWEN_CORS_ORIGINS: Give origins such as"):
        read_settings()
