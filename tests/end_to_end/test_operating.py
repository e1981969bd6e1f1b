"""Metrics, the log and shutting down, on a real server."""

import json
import os

from prometheus_client.parser import text_string_to_metric_families

from tests.support import ADMIN_KEY, server, shape


def test_a_server_accounts_for_its_requests_and_finishes_them_when_stopped(tmp_path):
    log, environment = tmp_path / "log", os.environ | {"TUWEN_LOG_FORMAT": "json"}
    with server(log, "--no-worker", env=environment) as http:
        photo = http.post("/v1/images", files={"image": shape("circle")}).json()
        http.get(photo["thumbnail_url"])
        http.get("/v1/search/images?q=a+private+wish", headers={"X-Request-ID": "mine"})
        families = text_string_to_metric_families(http.get("/metrics").text)
        sums = [s for family in families for s in family.samples if s.name.endswith("seconds_sum")]
        stages = {s.labels["stage"] for s in sums if "stage" in s.labels and s.value > 0}
        assert stages == {"decode", "queue", "encode", "search", "database"}
        assert {"method": "POST", "route": "/v1/images", "status": "201"} in [
            s.labels for s in sums
        ]

        def slow_body():
            yield b'{"text": '
            http.get("/healthz")  # The server has now seen the first request begin.
            http.process.terminate()
            yield b'"Sent while the server stops"}'

        kind = {"Content-Type": "application/json"}
        assert http.post("/v1/captions", content=slow_body(), headers=kind).status_code == 201
        assert http.process.wait(60) == 0
    lines = [json.loads(line) for line in log.read_text().splitlines() if line.startswith("{")]
    (own,) = (line for line in lines if line.get("request_id") == "mine")
    assert (own["route"], own["status"]) == ("/v1/search/images", 200)
    for secret in (ADMIN_KEY, "wish", photo["thumbnail_url"][-20:]):
        assert secret not in log.read_text()
