"""The examples in docs/clients.md, as they are written but for the address and the key."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.pages import NODE_MODULES
from tests.support import run
from tuwen_models.samples import sample_photo

pytestmark = pytest.mark.slow

GUIDE = Path(__file__).parents[2] / "docs/clients.md"
PAGE = """<!doctype html><link rel="icon" href="data:,">
<script type="importmap">
  {"imports": {"openapi-fetch": "./node_modules/openapi-fetch/dist/index.mjs"}}
</script>
<script type="module" src="%s"></script>"""


@pytest.fixture
def example(site):
    text = GUIDE.read_text().replace("http://127.0.0.1:8000", site.url)
    text = text.replace("YOUR_SEARCH_KEY", site.key("search"))
    return lambda language: re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def shows_the_rocket(page, elsewhere, script):
    origin, folder = elsewhere
    (folder / "index.html").write_text(PAGE % script)
    page.goto(origin)
    expect(page.get_by_role("img")).to_have_count(3)
    expect(page.get_by_role("img").first).to_have_attribute("alt", "rocket.jpg")
    expect(page.get_by_role("img").first).to_have_js_property("naturalWidth", 400)


def test_curl_and_python(example, site, tmp_path):
    shutil.copy(sample_photo("rocket.jpg"), tmp_path / "photo.jpg")
    options = {"cwd": tmp_path, "env": os.environ | {"KEY": site.key("search")}}
    printed = run("-ec", example("sh")[1], program=["sh"], **options).stdout
    assert re.search(r'"name":"rocket.jpg".*"text":"[^"]*rocket', printed)
    printed = run("-c", *example("python"), program=[sys.executable], **options).stdout
    assert re.match(r"0\.\d\d .*rocket", printed)


def test_fetch_from_another_origin(example, stranger, elsewhere):
    (elsewhere[1] / "plain.js").write_text(*example("js"))
    shows_the_rocket(stranger, elsewhere, "plain.js")


def test_a_generated_client_compiles_and_searches_from_another_origin(example, stranger, elsewhere):
    folder = elsewhere[1]
    (folder / "node_modules").symlink_to(NODE_MODULES)
    run("-c", example("sh")[2].splitlines()[1], program=["sh"], cwd=folder)
    (code,) = example("ts")
    (folder / "typed.ts").write_text(code)
    (folder / "wrong.ts").write_text(code.replace("hit.name", "hit.title"))
    options = ["--strict", "--target", "es2022", "--module", "preserve"]
    tsc = [NODE_MODULES / "tsc/bin/tsc", *options]
    errors = run("typed.ts", "wrong.ts", program=tsc, cwd=folder, status=2).stdout.splitlines()
    assert [bool(re.match("wrong.ts.*'title' does not exist", line)) for line in errors] == [True]
    shows_the_rocket(stranger, elsewhere, "typed.js")
