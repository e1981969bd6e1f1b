import re
import stat
from datetime import timedelta

from tests.support import bearer, shape
from tuwen.schema import now
from tuwen.scopes import Scope
from tuwen.signing import Signer

OPEN = {"/healthz", "/readyz", "/v1/sign-in", "/v1/photos/{content_hash}/{size}.jpg"}
ANY_KEY = ("search", "answers", "renditions", "key")
SCOPES = dict.fromkeys(ANY_KEY, tuple(Scope)) | {"admin": [Scope.ADMIN]}


def test_every_route_refuses_a_missing_revoked_or_weak_key(client, service):
    old, revoked = service.keys.create(Scope.ADMIN)  # Its id is 1, which the walk revokes again.
    keys = {scope: service.keys.create(scope)[1] for scope in Scope}
    service.keys.revoke(old.id)
    del client.headers["Authorization"]
    paths = client.get("/openapi.json").json()["paths"]
    assert len(paths.keys() - OPEN) > 10
    for template in paths.keys() - OPEN:
        allowed = SCOPES.get(template.removeprefix("/v1").split("/")[1], [Scope.WRITE, Scope.ADMIN])
        for method in paths[template]:
            request = (method, re.sub(r"{\w+}", "1", template))
            assert client.request(*request).json()["code"] == "missing_key"
            assert client.request(*request, headers=bearer(revoked)).status_code == 401
            for scope, key in keys.items():
                status = client.request(*request, headers=bearer(key)).status_code
                assert (status not in (401, 403)) == (scope in allowed), (request, scope)


def test_keys_are_stored_only_as_hashes(new_service):
    service = new_service(admin_key=None)
    admin, (_, other) = service.keys.ensure_admin(), service.keys.create(Scope.SEARCH)
    assert service.keys.ensure_admin() is None
    assert (service.keys.scope_of(admin), service.keys.scope_of(other)) == ("admin", "search")
    assert service.keys.admin_file.read_text().strip() == admin
    assert stat.S_IMODE(service.keys.admin_file.stat().st_mode) == 0o600
    stored = b"".join(file.read_bytes() for file in service.settings.data_dir.glob("tuwen.db*"))
    assert admin.encode() not in stored
    assert other.encode() not in stored


def test_a_sign_in_code_works_once_and_both_it_and_its_key_expire(client, service, monkeypatch):
    def sign_in(code):
        return client.post("/v1/sign-in", json={"code": code})

    del client.headers["Authorization"]
    code, late = service.keys.new_code(), service.keys.new_code()
    key = bearer(sign_in(code).json()["key"])
    assert sign_in(code).json()["code"] == "invalid_code"
    assert sign_in("x" * 5000).status_code == 413
    for hours, status in ((2, 200), (7 * 24 + 1, 401)):
        monkeypatch.setattr("tuwen.keys.now", lambda h=hours: now() + timedelta(hours=h))
        assert client.get("/v1/admin/keys", headers=key).status_code == status
        assert sign_in(late).status_code == 401


def test_only_an_admin_tries_another_model(client, service):
    key = bearer(service.keys.create(Scope.WRITE)[1])
    for path, form in (("search/captions", {}), ("answers", {"question": "what is it?"})):
        refusal = client.post(f"/v1/{path}", data=form | {"image_id": 1, "model": "x"}, headers=key)
        assert refusal.json()["code"] == "insufficient_scope"
    for model, status in (("pretrained", 200), ("pretrained-vqa", 422), ("../x", 404)):
        assert client.get(f"/v1/search/images?q=a&model={model}").status_code == status


def test_a_search_key_sees_and_filters_only_public_metadata(client, service):
    form = {"metadata": '{"brand": "acme", "cost": 3}'}
    client.post("/v1/images", files={"image": shape("circle")}, data=form)
    public = bearer(service.keys.create(Scope.SEARCH)[1])

    def search(wanted, headers=None):
        return client.get("/v1/search/images", params={"q": "a", "filter": wanted}, headers=headers)

    assert search('{"brand": "acme"}', public).json()["results"][0]["metadata"] == {"brand": "acme"}
    assert search('{"cost": 3}', public).json()["code"] == "private_metadata"
    assert search('{"cost": 3}').json()["results"][0]["metadata"]["cost"] == 3


def test_a_photo_link_needs_no_key_but_cannot_be_altered(client, new_service):
    photo = client.post("/v1/images", files={"image": shape("circle")}).json()
    del client.headers["Authorization"]
    url = photo["thumbnail_url"]
    assert client.get(url).headers["content-type"] == "image/jpeg"
    assert client.get(photo["url"]).status_code == 200
    for altered in (
        url.split("?")[0],
        url.replace("thumbnail", "display"),
        url.replace("s=", "s=1"),
    ):
        assert client.get(altered).status_code == 403
    assert new_service().signer.secret == client.app.state.service.signer.secret


def test_a_signature_stays_the_same_for_a_while_and_then_expires():
    def at(seconds):
        return Signer("secret", 100, lambda: seconds)

    assert at(1000).query("/a") == at(1099).query("/a")
    expires, signature = re.findall(r"=(\w+)", at(1099).query("/a"))
    assert at(1199).seconds_left("/a", int(expires), signature) == 1
    assert at(1200).seconds_left("/a", int(expires), signature) == 0


def test_a_body_past_the_limit_is_refused_after_the_key_is_checked(client):
    large = {"image": bytes(6_000_000)}
    assert client.post("/v1/images", files=large, headers=bearer("wrong")).status_code == 401
    chunked = client.post("/v1/captions", content=(b" " * 1_000_000 for _ in range(6)))
    for response in (client.post("/v1/images", files=large), chunked):
        assert (response.status_code, response.json()["code"]) == (413, "too_large")
        assert "TUWEN_MAX_REQUEST_BYTES" in response.json()["detail"]
