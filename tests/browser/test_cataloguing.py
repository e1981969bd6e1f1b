import pytest
from playwright.sync_api import expect

from tests.browser.pages import MARKUP, audit, button, choose, follow, refused
from tests.support import shape

pytestmark = pytest.mark.slow


def test_a_folder_is_uploaded_edited_and_deleted_with_markup_as_text(page, site, tmp_path):
    folder = tmp_path / "trip"
    (folder / "day 2").mkdir(parents=True)
    names = [f"{MARKUP}.png", "day 2/圆.png", "square.png"]
    for n, name in enumerate(names):
        (folder / name).write_bytes(shape("square", f"trip{n}"))
    for name in (f"{MARKUP}.jpg", "captions.csv", ".DS_Store"):
        (folder / name).write_text("no photo")

    follow(page, "Catalogue")
    page.get_by_label("Labels for new photos").fill("trip")
    choose(page, "Choose a folder", folder)
    expect(page.get_by_text("Finished: 3 added, 0 there already, 2 failed.")).to_be_visible()
    failures = page.get_by_role("list", name="Failures")
    expect(failures).to_contain_text(f"{MARKUP}.jpg: The file is not a photo")
    expect(failures).to_contain_text("captions.csv: To use its captions")
    assert sorted(photo["name"] for photo in site.photos(label="trip")) == names
    audit(page)
    refused(page, 422)
    choose(page, "Choose files", folder / "square.png")
    expect(page.get_by_text("Finished: 0 added, 1 there already")).to_be_visible()

    page.goto("/#/catalogue?label=trip")
    page.get_by_title(names[0]).click()
    editor = page.get_by_role("dialog", name="Edit photo")
    editor.get_by_label("Labels").fill(MARKUP)
    button(editor, "Add a caption").click()
    page.keyboard.type(MARKUP)
    audit(page)
    button(editor, "Save").click()
    expect(page.get_by_text(MARKUP, exact=True)).to_have_count(2)

    page.get_by_label("Select all shown").check()
    button(page, "Edit").click()
    bulk = page.get_by_role("dialog", name="Edit 3 photos")
    bulk.get_by_label("Add labels").fill("blue, 方")
    bulk.get_by_label("trip").check()
    bulk.get_by_label("Add a caption to each").fill("A blue square.")
    audit(page)
    button(bulk, "Save").click()
    expect(page.get_by_text("方", exact=True)).to_have_count(3)
    edited = {p["name"]: (p["labels"], p["captions"]) for p in site.photos(label="blue")}
    assert edited == dict.fromkeys(names, (["blue", "方"], ["A blue square."])) | {
        names[0]: ([MARKUP, "blue", "方"], [MARKUP, "A blue square."])
    }

    page.goto(f"/#/search?q={MARKUP}&label=blue")
    page.get_by_title(names[0]).click()
    expect(page.get_by_role("dialog").get_by_text(MARKUP)).to_have_count(3)
    audit(page)

    page.goto("/#/catalogue?label=blue")
    page.get_by_label("Select square.png").check()
    for choice, left in (("Cancel", 3), ("Delete", 2)):
        button(page.get_by_role("main"), "Delete").click()
        button(page.get_by_role("dialog", name="Delete 1 photo?"), choice).click()
        expect(page.get_by_role("dialog")).to_have_count(0)
        expect(page.locator(".tile")).to_have_count(left)
        assert len(site.photos(label="blue")) == left
    expect(page.locator("main :focus")).to_have_count(1)
    page.get_by_label("Select all shown").check()
    site.http.delete(f"/v1/images/{site.photos(label='blue')[0]['id']}")  # by someone else
    button(page, "Delete").click()
    button(page.get_by_role("dialog"), "Delete").click()
    expect(page.get_by_text("Nothing passes the filters")).to_be_visible()
    refused(page, 404, 404)


def test_captions_are_edited_together_and_keep_their_ids(page, site):
    def newest():
        items = site.http.get("/v1/captions?order=newest&limit=3").json()["items"]
        return [(item["id"], item["text"]) for item in items]

    (first, _), _, third = newest()
    page.goto("/#/catalogue?show=captions")
    page.get_by_label("Caption", exact=True).first.fill("Reworded.")
    button(page, "Remove caption").nth(1).click()
    button(page, "Add a caption").click()
    page.keyboard.type("Brand new.")
    page.once("dialog", lambda warning: warning.dismiss())
    follow(page, "Photos")
    button(page, "Remove caption").nth(2).click()  # Typed again, it must not be lost.
    button(page, "Add a caption").click()
    page.keyboard.type(third[1])
    audit(page)
    button(page, "Save changes").click()
    button(page.get_by_role("dialog", name="Delete 2 captions?"), "Delete and save").click()
    expect(page.get_by_text("Saved.")).to_be_visible()
    added, *others = newest()
    assert (added[1], others) == ("Brand new.", [(first, "Reworded."), third])
