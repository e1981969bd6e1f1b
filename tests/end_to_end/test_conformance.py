"""Schemathesis against a real server."""

import sys
from pathlib import Path

import pytest

from tests.support import ADMIN_KEY, run, sample, server

pytestmark = pytest.mark.slow

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance"
)


def test_no_request_gives_a_5xx_or_breaks_the_schema(tmp_path):
    with server(tmp_path / "log", "--no-worker") as http:
        for name in ("rocket.jpg", "horse.png", "coins.png"):
            http.post("/v1/images", files=sample(name), data={"caption": name, "label": "one"})
        run(
            *("run", http.base_url.join("/openapi.json"), "--checks", CHECKS),
            *("--header", f"Authorization: Bearer {ADMIN_KEY}", "--seed", 0, "--max-examples", 10),
            *("--phases", "examples,coverage,fuzzing", "--request-timeout", 300),
            *("--suppress-health-check", "all"),
            program=[Path(sys.executable).with_name("schemathesis")],
            cwd=tmp_path,
        )
