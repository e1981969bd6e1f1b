"""What the browser tests share."""

from dataclasses import dataclass
from pathlib import Path

import httpx2
from playwright.sync_api import expect

NODE_MODULES = Path(__file__).parent / "node_modules"
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
MARKUP = "<img src=x onerror=alert(1)><b>bold"


@dataclass(frozen=True)
class Site:
    url: str
    http: httpx2.Client
    terminal: Path

    def key(self, scope):
        return self.http.post("/v1/admin/keys", json={"scope": scope}).json()["key"]

    def photos(self, **query):
        return self.http.get("/v1/images", params={"limit": 1000, **query}).json()["items"]


def sign_in(page, key):
    page.goto("/")
    page.get_by_label("Key").fill(key)
    page.keyboard.press("Enter")
    expect(button(page, "Sign out")).to_be_visible()
    return page


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def follow(within, name):
    within.get_by_role("link", name=name, exact=True).click()


def choose(page, name, files):
    with page.expect_file_chooser() as chooser:
        button(page, name).click()
    chooser.value.set_files(files)


def hand_over(page, how, path):
    """Drop or paste a file."""
    page.evaluate(
        """([how, name, bytes]) => {
            const data = new DataTransfer();
            data.items.add(new File([Uint8Array.from(bytes)], name));
            const options = { bubbles: true, dataTransfer: data, clipboardData: data };
            const Kind = how === "drop" ? DragEvent : ClipboardEvent;
            document.body.dispatchEvent(new Kind(how, options));
        }""",
        [how, path.name, list(path.read_bytes())],
    )


def refused(page, *statuses):
    """Chromium itself logs each refusal. These, and no others, were provoked."""
    page.wait_for_timeout(100)
    assert sorted(error.split("status of ")[-1][:3] for error in page.errors) == sorted(
        map(str, statuses)
    )
    page.errors.clear()


def audit(page):
    """On a phone in the dark and a desktop in the light: axe-core, overflow, and no markup."""
    expect(page.locator(".loading")).to_have_count(0)
    if not page.evaluate("'axe' in window"):
        page.evaluate((NODE_MODULES / "axe-core/axe.min.js").read_text())
    for size, scheme in ((PHONE, "dark"), (DESKTOP, "light")):
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        found = page.evaluate("axe.run({ resultTypes: ['violations'] })")["violations"]
        serious = [each for each in found if each["impact"] in ("serious", "critical")]
        assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
    assert page.locator("b, img[src=x]").count() == 0
