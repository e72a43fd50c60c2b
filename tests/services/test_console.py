"""The console, in Chromium."""

import re
import shutil

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.samples import decoded, encoded, photo, psnr
from tests.servers import program

MARKUP = "<img src=x onerror=alert(1)>"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)


@pytest.fixture
def sign_in(browser):
    """Afterwards: no script failed, no policy was broken, and no request went elsewhere or showed a token."""
    page, faults, urls, origins = browser.new_page(), [], [], []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    page.on("request", lambda request: urls.append(request.url))

    def sign_in(served, token=None):
        origins.append(served.url)
        page.goto(served.url)
        page.get_by_label("Token").fill(token or served.token)
        page.get_by_role("button", name="Sign in").click()
        return page

    yield sign_in
    page.close()
    assert not faults
    assert all(url.removeprefix("blob:").startswith((*origins, "data:")) and "cv_" not in url for url in urls)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_browsing_and_opening_an_image(serve, sign_in):
    served = serve(models=["timm/resnet18.a1_in1k"])
    pets = served.embedded.dataset("pets")
    pets.put(f"{MARKUP}#?%.png", photo(1, 300, 450), MARKUP, {MARKUP: MARKUP})
    pets.put_many(((f"more/{number:02}.png", photo(number)) for number in range(50)), format="ht")
    page = sign_in(served)
    press(page, "pets")
    expect(page.locator(".tile")).to_have_count(48)
    press(page, "More")
    expect(page.locator(".tile")).to_have_count(51)
    expect(page.locator(".tile img").first).to_have_js_property("naturalWidth", 256)

    page.locator(".tile").first.click()
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("heading").first).to_have_text(f"{MARKUP}#?%.png")
    expect(dialog.get_by_role("cell", name=MARKUP)).to_have_count(2)
    expect(dialog).to_contain_text(re.compile(r"40\.\d\d dB"))
    expect(dialog.locator(".network li").first).to_have_text("1 × 3 × 3channel")
    expect(dialog).to_contain_text(re.compile("tabby|tiger cat"))
    expect(dialog.locator("img")).to_have_js_property("naturalWidth", 450)
    press(page, "Close")

    page.get_by_label("Prefix").fill("more/07")
    expect(page.locator(".tile")).to_have_count(1)
    page.locator(".tile").click()
    expect(dialog.locator(".network li")).to_have_count(7)


def test_uploading_by_choosing_and_by_dropping(serve, sign_in):
    served = serve()
    page = sign_in(served, served.new_token("write", "read", datasets=["gate"]))
    press(page, "Upload")
    page.get_by_label("Folder").fill("night")
    page.get_by_label("Label").fill("a & b")
    files = {"good #1.png": encoded(photo()), "cut.png": encoded(photo())[:200]}
    page.get_by_label("Files").set_input_files(
        [{"name": name, "mimeType": "image/png", "buffer": content} for name, content in files.items()]
    )
    press(page, "Stores")
    press(page, "Upload")
    expect(page.get_by_role("status")).to_contain_text(re.compile("1 stored as .* 1 refused"))
    expect(page.get_by_role("listitem")).to_contain_text("cut.png: ")
    expect(page.get_by_role("progressbar")).to_have_js_property("position", 1)
    gate = served.embedded.dataset("gate")
    assert psnr(photo(), gate.get("night/good #1.png")) >= 40
    assert gate.info("night/good #1.png").label == "a & b"

    dropped = page.evaluate_handle(
        "() => { const held = new DataTransfer(); held.items.add(new File(['hi'], 'a.txt')); return held; }"
    )
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": dropped})
    expect(page.get_by_role("status").first).to_contain_text("Of 1 file: 1 stored")
    assert gate.download("a.txt") == b"hi"


def test_a_dataset_name_that_no_url_can_hold_is_refused_in_the_form(serve, sign_in):
    page = sign_in(serve())
    press(page, "Upload")
    field = page.get_by_label("Dataset")
    for name, valid in {"a/b": False, "..": False, " ": False, " pets.v2 ": True, "猫": True}.items():
        field.fill(name)
        assert field.evaluate("field => field.checkValidity()") == valid, name


def test_a_mask_is_visible_in_its_preview(serve):
    served, classes = serve(), np.arange(64).reshape(8, 8) % 4
    for dtype in ("uint8", "uint16", "int64"):
        served.embedded.dataset("d").put(dtype, classes.astype(dtype))
        preview = served.request("GET", f"/v1/datasets/d/images/{dtype}", params={"fit": 8}).content
        assert (decoded(preview)[..., 0] == 85 * classes).all(), dtype
    served.embedded.dataset("d").put("dark.png", dark := photo()[..., 0] // 5, exact=True)
    preview = served.request("GET", "/v1/datasets/d/images/dark.png", params={"fit": 999}).content
    assert (decoded(preview)[..., 0] == dark).all()


def test_the_stores_and_an_audit(serve, sign_in):
    served = serve()
    page = sign_in(served, served.new_token("audit"))
    expect(page.get_by_role("heading", name="2 more stores can be lost")).to_be_visible()
    press(page, "Audit")
    press(page, "Run an audit")
    expect(page.frame_locator("iframe").locator("body")).to_contain_text(re.compile("inconclusive", re.I))

    shutil.rmtree(served.embedded.status().stores[1].location)
    press(page, "Stores")
    expect(page.get_by_role("heading", name="1 more store can be lost")).to_be_visible()
    expect(page.locator(".card").nth(1)).to_contain_text("no such folder")


def test_it_offers_what_the_token_allows(serve, sign_in):
    served = serve()
    served.embedded.dataset("pets").put("a.png", photo())
    offered = {
        "admin": ["Datasets", "Upload", "Stores", "Audit"],
        "read": ["Datasets", "Stores"],
        "write": ["Upload"],
        "infer": ["Datasets"],
    }
    for scope, pages in offered.items():
        page = sign_in(served, served.new_token(scope))
        expect(page.locator("nav button")).to_have_text(pages)
        if scope == "infer":
            expect(page.get_by_role("cell", name="pets")).to_be_visible()
            expect(page.get_by_role("button", name="pets")).to_have_count(0)
        press(page, "Sign out")


def test_a_wrong_or_revoked_token(serve, sign_in):
    served = serve()
    expect(sign_in(served, "wrong").get_by_role("alert")).to_contain_text("unknown, expired or revoked")
    expect(sign_in(served, "“quoted”").get_by_role("alert")).to_contain_text("without quotes")
    page = sign_in(served)
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    page.reload()
    expect(page.get_by_text("There are no datasets yet.")).to_be_visible()
    served.embedded.revoke_token(served.embedded.tokens()[0].id)
    press(page, "Stores")
    expect(page.get_by_label("Token")).to_be_visible()


def test_the_policy_allows_nothing_inline_or_from_elsewhere(serve):
    url = serve().url
    policy = httpx.get(url).headers["content-security-policy"]
    assert policy.startswith("default-src 'none'; script-src 'self';")
    assert not re.search(r"unsafe|https?:|\*", policy)
    assert (
        httpx.get(f"{url}/console/..%2Froutes.py").status_code
        == httpx.get(f"{url}/console/x.js").status_code
        == 404
    )
