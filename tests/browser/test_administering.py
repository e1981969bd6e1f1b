import re

import pytest
from playwright.sync_api import expect

from tests.browser.pages import MARKUP, audit, button, choose, follow, refused
from tests.support import CODES, bearer, zipped

pytestmark = pytest.mark.slow


def test_a_retrain_is_watched_compared_activated_and_rolled_back(page, site, coded, tmp_path):
    follow(page, "Admin")
    button(page, "Start retrain").click()
    expect(page.get_by_role("alert")).to_contain_text("held-out photos")
    audit(page)
    refused(page, 422)

    (tmp_path / "coded.zip").write_bytes(zipped(coded)["archive"][1])
    follow(page, "Catalogue")
    choose(page, "Choose files", tmp_path / "coded.zip")
    expect(page.get_by_text("Finished: 36 added")).to_be_visible()
    follow(page, "Admin")
    page.get_by_label("Go live").select_option("never")
    button(page, "Start retrain").dblclick(delay=100)
    expect(page.get_by_role("progressbar", name="Progress")).to_be_visible()
    expect(page.get_by_role("img", name=re.compile("^Loss"))).to_be_visible()
    expect(page.get_by_text("was kept, but did not go live")).to_be_visible()
    expect(page.get_by_role("img", name=re.compile("^Learning rate.* 2 restarts"))).to_be_visible()
    audit(page)

    retrain, _import = site.http.get("/v1/admin/jobs").json()["items"]
    candidate = retrain["result"]["model"]
    follow(page, "Compare on your own query")
    expect(page.get_by_role("row", name="Same label")).to_be_visible()
    page.get_by_label("Your query").fill(CODES["square"])
    page.keyboard.press("Enter")
    squares = {
        model: page.get_by_role("list", name=f"Results of {model}").get_by_text("square")
        for model in ("pretrained", candidate)
    }
    expect(squares[candidate]).to_have_count(12)
    audit(page)
    assert squares["pretrained"].count() < 12
    assert site.http.get("/readyz").json()["model"] == "pretrained"

    for opener, verb, live in (
        ("Activate", "Activate", candidate),
        ("Roll back to pretrained", "Roll back", "pretrained"),
    ):
        button(page, opener).click()
        button(page.get_by_role("dialog"), verb).click()
        expect(page.get_by_role("cell", name=f"{live} live", exact=True)).to_be_visible()
        assert site.http.get("/readyz").json()["model"] == live
    audit(page)
    ids = [photo["id"] for photo in site.photos(label=list(CODES.values()))]
    site.http.delete("/v1/images", params={"id": ids})


def test_a_key_is_created_shown_once_and_revoked(page, site):
    page.goto("/#/admin?show=keys")
    page.get_by_label("Name").fill(MARKUP)
    button(page, "Create key").click()
    key = page.get_by_role("dialog").get_by_label("New key").input_value()
    assert site.http.get("/v1/key", headers=bearer(key)).json()["scope"] == "search"
    audit(page)
    button(page, "Done").click()

    row = page.get_by_role("row", name=MARKUP)
    button(row, "Revoke").click()
    button(page.get_by_role("dialog"), "Revoke").click()
    expect(row).to_contain_text("revoked")
    audit(page)
    assert site.http.get("/v1/key", headers=bearer(key)).status_code == 401
