import re

import pytest
from playwright.sync_api import expect

from tests.browser.pages import audit, button, follow, refused, sign_in
from tests.support import bearer
from tuwen_models.samples import sample_photo

pytestmark = pytest.mark.slow

SAVED_KEY = "Object.values(localStorage)[0]"


def test_the_link_signs_in_once_and_leaves_no_key_behind(stranger, site):
    link = re.search(r"http\S+sign-in\S+", site.terminal.read_text())[0]
    stranger.goto(link)
    expect(stranger.get_by_role("link", name="Admin")).to_be_visible()
    key = stranger.evaluate(SAVED_KEY)
    history = stranger.context.new_cdp_session(stranger).send("Page.getNavigationHistory")
    assert [entry["url"] for entry in history["entries"]][1:] == [f"{site.url}/#/search"]
    assert key not in str(history) + site.terminal.read_text()

    with stranger.expect_event("load"):  # The page reloads, after it has shown the form.
        button(stranger, "Sign out").click()
    expect(stranger.get_by_label("Key")).to_be_visible()
    assert site.http.get("/v1/key", headers=bearer(key)).status_code == 401
    stranger.goto(link)
    expect(stranger.get_by_text("has been used")).to_be_visible()
    stranger.get_by_label("Key").fill("wrong")
    stranger.keyboard.press("Enter")
    expect(stranger.get_by_role("alert")).to_contain_text("does not know that key")
    audit(stranger)
    refused(stranger, 401, 401)


def test_a_search_key_gets_only_its_own_views_until_it_is_revoked(stranger, site):
    page = sign_in(stranger, key := site.key("search"))
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Search", "Ask"])
    page.goto("/#/admin")
    expect(page.get_by_role("heading")).to_contain_text("needs a key with the scope admin")
    page.goto("/#/search?q=rocket")
    page.locator(".tile button").first.click()
    expect(button(page, "Edit")).to_have_count(0)
    follow(page, "More like this")
    expect(page.get_by_role("img", name="rocket.jpg")).to_be_visible()
    audit(page)

    own = site.http.get("/v1/key", headers=bearer(key)).json()
    site.http.delete(f"/v1/admin/keys/{own['id']}")
    page.go_back()
    expect(page.get_by_text("has been revoked")).to_be_visible()
    assert page.evaluate(SAVED_KEY) is None
    refused(page, 401)


def test_the_docs_load_from_this_server_and_send_requests(page):
    follow(page, "API docs")
    for operation, expected in (("search_images", "thumbnail_url"), ("search_captions", "rocket")):
        block = page.locator(f"[id$='-{operation}']")
        block.locator(".opblock-summary-control").click()
        button(block, "Try it out").click()
        for upload in block.locator("[type=file]").all():
            upload.set_input_files(sample_photo("rocket.jpg"))
        button(block, "Execute").click()
        expect(block.locator(".live-responses-table")).to_contain_text(expected)
