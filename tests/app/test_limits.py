import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

from tests.support import ADMIN_KEY, bearer, shape, wait_until
from tuwen.api.app import create_app
from tuwen.scopes import Scope


def test_a_search_key_is_rate_limited_by_client_and_others_are_not(new_service):
    service = new_service(search_requests_per_minute=3)
    app, key = create_app(service), bearer(service.keys.create(Scope.SEARCH)[1])
    one, other = (TestClient(app, headers=key, client=(name, 1)) for name in ("one", "other"))
    assert [one.get("/v1/key").status_code for _ in range(4)] == [200, 200, 200, 429]
    refusal = one.post("/v1/answers", content=b"never parsed")
    assert "TUWEN_SEARCH_REQUESTS_PER_MINUTE" in refusal.json()["detail"]
    assert 0 < int(refusal.headers["retry-after"]) <= 60
    assert other.get("/v1/key").is_success
    assert one.get("/v1/key", headers=bearer(ADMIN_KEY)).is_success


def test_overload_is_refused_at_once_and_health_still_answers(new_service, monkeypatch):
    service, released, held = new_service(max_concurrent_requests=2), threading.Event(), []

    def hold():
        held.append(True)
        assert released.wait(60)
        return []

    monkeypatch.setattr(service.keys, "all", hold)
    with TestClient(create_app(service), headers=bearer(ADMIN_KEY)) as http:
        with ThreadPoolExecutor(2) as pool:
            waiting = [pool.submit(http.get, "/v1/admin/keys") for _ in range(2)]
            wait_until(lambda: len(held) == 2)
            refusal, health = http.get("/v1/stats"), http.get("/healthz")
            released.set()
        assert (refusal.status_code, refusal.json()["code"]) == (503, "busy")
        assert refusal.headers["retry-after"]
        served = [health, http.get("/v1/stats"), *(each.result() for each in waiting)]
        assert all(response.is_success for response in served)


@pytest.mark.parametrize(
    ("key", "length", "status", "reads"),
    [("wrong", 10, 401, False), (ADMIN_KEY, 40 * 2**20, 413, False), (ADMIN_KEY, 10, 408, True)],
)
def test_a_body_is_not_read_for_a_refusal_nor_awaited_for_ever(
    service, monkeypatch, key, length, status, reads
):
    monkeypatch.setattr("tuwen.api.admission.SILENCE_SECONDS", 0.01)
    headers = {"authorization": f"Bearer {key}", "content-length": str(length)}
    scope = {"type": "http", "method": "POST", "path": "/v1/captions", "query_string": b""}
    scope["headers"] = [(name.encode(), value.encode()) for name, value in headers.items()]
    asked, sent = [], []

    async def receive():
        asked.append(True)
        await asyncio.sleep(60)

    async def send(message):
        sent.append(message)

    asyncio.run(create_app(service)(scope, receive, send))
    assert (sent[0]["status"], bool(asked)) == (status, reads)


def test_each_limit_is_named_past_its_figure_and_passes_at_it(client):
    def search(**query):
        return client.get("/v1/search/images", params={"q": "a"} | query)

    def describe(size):
        return client.post("/v1/captions", json={"text": "a", "metadata": {"a": "x" * (size - 9)}})

    client.post("/v1/images", files={"image": shape("circle")})
    for send, limit in (
        (lambda n: search(q="ab" * (n // 2) + "c" * (n % 2)), 10_000),
        (lambda n: search(k=n), 1000),
        (describe, 16_384),
    ):
        assert send(limit).is_success
        refusal = send(limit + 1)
        assert refusal.status_code == 422
        assert str(limit) in refusal.json()["detail"]
    assert "was cut" in search(q="一只狗在跑 " * 100).json()["warnings"][0]
    assert [search(q=blank).status_code for blank in ("", " \t", "\u3000")] == [422] * 3
