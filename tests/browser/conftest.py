"""One real server, on a terminal and with the demo's photos, and real Chromium."""

import functools
import http.server
import os
import shutil
import subprocess
import sys
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.pages import Site, sign_in
from tests.support import ADMIN_KEY, TUWEN, server

# The server ends when its terminal closes, even if the tests run under nohup.
SPAWN = "import pty, signal as s, sys; s.signal(s.SIGHUP, s.SIG_DFL); pty.spawn(sys.argv[1:])"
ON_A_TERMINAL = (sys.executable, "-c", SPAWN, *TUWEN)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

expect.set_options(timeout=120_000)  # The first question loads a model.


@pytest.fixture(scope="package")
def elsewhere(tmp_path_factory):
    """Another origin, and the folder that it serves."""
    folder = tmp_path_factory.mktemp("elsewhere")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as static:
        threading.Thread(target=static.serve_forever).start()
        yield f"http://127.0.0.1:{static.server_port}", folder
        static.shutdown()


@pytest.fixture(scope="package")
def site(tmp_path_factory, cache_dir, elsewhere):
    folder = tmp_path_factory.mktemp("site")
    environment = {name: value for name, value in os.environ.items() if "TUWEN_" not in name} | {
        "TUWEN_DATA_DIR": str(folder),
        "TUWEN_CACHE_DIR": str(cache_dir),
        "TUWEN_ADMIN_KEY": ADMIN_KEY,
        "TUWEN_CORS_ORIGINS": f"{elsewhere[0]}/",
    }
    options = {"program": ON_A_TERMINAL, "env": environment, "stdin": subprocess.DEVNULL}
    with server(folder / "terminal", "--demo", **options) as http:
        yield Site(str(http.base_url).rstrip("/"), http, folder / "terminal")


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def stranger(browser, site):
    """A page with no key. It fails the test on a console error, or a request to another host."""
    context = browser.new_context(base_url=site.url)
    page = context.new_page()
    page.errors, urls = [], []
    page.on("console", lambda line: line.type == "error" and page.errors.append(line.text))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("request", lambda request: urls.append(request.url))
    yield page
    context.close()
    assert page.errors == []
    assert [url for url in urls if "//127.0.0.1:" not in url and not url.startswith("data:")] == []


@pytest.fixture
def page(stranger):
    return sign_in(stranger, ADMIN_KEY)
