import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.browser.pages import audit, button, choose, follow, hand_over, refused
from tests.support import shape
from tuwen_models.samples import sample_photo

pytestmark = pytest.mark.slow


def results(page):
    return page.get_by_role("list", name="Results").get_by_role("button")


def first_is(page, name):
    expect(results(page).first).to_have_attribute("title", name)


def test_a_search_by_keyboard_has_a_url_and_back_returns_to_it(page):
    audit(page)
    page.keyboard.type("an astronaut")
    page.keyboard.press("Enter")
    first_is(page, "astronaut.png")
    expect(page.locator(".tile .score").first).to_have_text(re.compile(r"0\.\d{3}"))
    assert page.url.endswith("#/search?q=an+astronaut")
    audit(page)

    for _ in range(5):  # The box, its two buttons, the filters, and the first photo.
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog", name="astronaut.png")).to_be_visible()
    audit(page)
    follow(page, "More like this")
    expect(page.get_by_role("heading", name="Similar photos")).to_be_visible()
    expect(page.get_by_title("astronaut.png")).to_have_count(0)

    page.go_back()
    first_is(page, "astronaut.png")
    page.reload()
    first_is(page, "astronaut.png")
    expect(page.get_by_role("searchbox")).to_have_value("an astronaut")


def test_filters_and_further_pages(page, site):
    for n in range(30):
        form = {"label": "paged", "metadata": f'{{"price": {n}}}'}
        site.http.post("/v1/images", files={"image": (f"{n}.png", shape("circle"))}, data=form)
    page.get_by_role("searchbox").fill("a circle")
    page.get_by_text("Filters").click()
    page.get_by_label("Any of these labels").fill("paged")
    button(page, "Apply").click()
    expect(results(page)).to_have_count(24)
    button(page, "More results").click()
    expect(results(page)).to_have_count(30)
    expect(button(page, "More results")).to_be_hidden()

    page.locator("summary").click()
    button(page, "Add a metadata condition").click()
    page.get_by_label("Metadata field").fill("price")
    page.get_by_label("Comparison").select_option("lt")
    page.get_by_label("Value").fill("10")
    audit(page)
    button(page, "Apply").click()
    expect(results(page)).to_have_count(10)
    page.locator("summary").click()
    expect(page.get_by_label("Value")).to_have_value("10")
    page.get_by_label("Lowest score").fill("0.9")
    button(page, "Apply").click()
    expect(page.get_by_text("No photo passes the filters")).to_be_visible()
    page.evaluate("history.go(-2)")
    expect(results(page)).to_have_count(30)
    site.http.delete("/v1/images", params={"id": [p["id"] for p in site.photos(label="paged")]})


def test_a_chosen_dropped_or_pasted_photo_gets_three_captions(page, tmp_path):
    captions = page.get_by_role("list", name="Captions").get_by_role("listitem")
    Image.open(sample_photo("chelsea.png")).save(tmp_path / "cat.tiff")
    choose(page, "Use a photo", tmp_path / "cat.tiff")
    expect(captions).to_have_text([re.compile("cat|kitten")] * 3)
    expect(page.get_by_role("img", name="cat.tiff")).to_have_js_property("naturalWidth", 451)
    audit(page)
    for how, name in (("drop", "rocket.jpg"), ("paste", "horse.png")):
        hand_over(page, how, sample_photo(name))
        first_is(page, name)
    page.go_back()
    first_is(page, "rocket.jpg")
    page.reload()
    expect(page.get_by_text("Choose the photo again")).to_be_visible()


def test_a_failure_says_what_to_do_and_can_be_tried_again(page):
    page.route("**/v1/search/*", lambda route: route.abort(), times=1)
    page.goto("/#/search?q=rocket")
    expect(page.get_by_role("alert")).to_contain_text("Check that it is running")
    audit(page)
    assert "ERR_FAILED" in page.errors.pop()
    button(page, "Try again").click()
    first_is(page, "rocket.jpg")
    page.goto("/#/search?q=rocket&filter=nonsense")
    expect(page.get_by_role("alert")).to_contain_text("The filter is wrong")
    refused(page, 422)


def test_an_answer_shows_its_attention_and_a_correction_is_stored(page, site, tmp_path):
    Image.open(sample_photo("chelsea.png")).save(tmp_path / "mine.jpg")
    follow(page, "Ask")
    audit(page)
    choose(page, "Choose a photo", tmp_path / "mine.jpg")
    page.get_by_label("Question").fill("What animal is this?")
    page.keyboard.press("Enter")
    best = page.get_by_role("list", name="Answers").get_by_role("listitem").first
    expect(best).to_have_text(re.compile(r"cat\d+%"))

    canvas, pictures = page.locator("canvas"), set()
    assert canvas.bounding_box() == page.get_by_role("img", name="mine.jpg").bounding_box()
    for step in ("Step 1", "Step 2"):
        page.get_by_text(step).click()
        pictures.add(canvas.evaluate("canvas => canvas.toDataURL()"))
    assert len(pictures) == 2
    page.get_by_text("Photo only").click()
    expect(canvas).to_be_hidden()

    for answer in ("tabbi", "tabby"):
        for photo in site.photos():  # The second finds the photo under another name.
            if photo["name"] == "mine.jpg":
                site.http.patch(f"/v1/images/{photo['id']}", json={"name": "pets/mine.jpg"})
        button(page, "Correct the answer").click()
        page.get_by_label("The right answer").fill(answer)
        page.keyboard.press("Enter")
        expect(page.get_by_text(f"Saved “{answer}”")).to_be_visible()
    audit(page)
    (stored,) = [photo for photo in site.photos() if "mine.jpg" in photo["name"]]
    assert stored["questions"] == [{"question": "What animal is this?", "answer": "tabby"}]
    site.http.delete(f"/v1/images/{stored['id']}")
