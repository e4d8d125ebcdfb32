"""The console in Chromium, on synthetic faces. The tests share one service, which each resets.

If KITHFACE_SCREENSHOTS is set to a directory, the manual's screenshots are written there.
"""

import base64
import csv
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from kithface.adaptation.settings import TrainingSettings
from kithface.common.timestamps import get_utc_now
from kithface.datasets.synthetic.degradations import simulate_low_light, simulate_low_resolution
from kithface.datasets.synthetic.faces import draw_face
from kithface.store.database import connect
from kithface.store.decisions import expire_decisions
from kithface.vision.crops import encode_face
from kithface.workspace import Workspace
from tests.support.cli import CliRunner, enroll, identify
from tests.support.model_versions import add_version
from tests.support.servers import skip_unless, wait_until
from tests.support.shared_data import DETECTOR_FILE, read_people
from tests.support.synthetic_data import write_synthetic_images

pytestmark = pytest.mark.slow

BASE_VERSION = 1
MARKUP_NAME = '<img src=x onerror="document.title=1">'
DROP_FILES_SCRIPT = """([zone, files]) => {
    const dataTransfer = new DataTransfer();
    for (const file of files) {
        const bytes = Uint8Array.from(atob(file), (c) => c.charCodeAt(0));
        dataTransfer.items.add(new File([bytes], "photo.jpg"));
    }
    zone.dispatchEvent(new DragEvent("drop", { dataTransfer, cancelable: true }));
}"""
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def prepared_cli(shared, tmp_path_factory):
    """Its workspace is calibrated and has versions 1 to 4. Version 4 has failed the gate."""
    settings = {"KITHFACE_REVIEWERS": "2", "KITHFACE_ACTORS_PER_CORE": "1", "KITHFACE_FPIR": "0.05"}
    cli = CliRunner(tmp_path_factory.mktemp("console"), **settings)
    workspace, photos = Workspace.open(cli.home), tmp_path_factory.mktemp("photos")
    day = write_synthetic_images(photos / "day", range(300), 6)
    night = write_synthetic_images(photos / "night", range(400, 520), camera=simulate_low_light)
    far = write_synthetic_images(photos / "far", range(600, 680), camera=simulate_low_resolution)
    impostors = write_synthetic_images(photos / "impostors", range(2000, 2200))
    fine_tuning = TrainingSettings.from_method("finetune", epochs=2, learning_rate=0.05)
    add_version(workspace, day, TrainingSettings.from_method("base", epochs=8))
    add_version(workspace, night, TrainingSettings(epochs=2), 1)
    add_version(workspace, far, TrainingSettings(epochs=2), 2)
    add_version(workspace, far, fine_tuning, 2)
    cli("model", "detector", DETECTOR_FILE)
    cli("calibrate", impostors, "--aligned")
    yield cli
    cli("down")


@pytest.fixture
def kithface(prepared_cli):
    """The service runs the base version, and has no people, cameras or decisions."""
    if not (prepared_cli.home / "services.json").exists():
        prepared_cli("up")
    with prepared_cli.connect_http() as api:
        for person in api.get("/people").json()["people"]:
            api.post("/forget", data={"name": person["name"]}).raise_for_status()
        for camera in api.get("/cameras").json()["cameras"]:
            api.post("/cameras/remove", data={"name": camera["name"]}).raise_for_status()
        if api.get("/status").json()["model"] != BASE_VERSION:
            api.post("/rollback").raise_for_status()
    expire_decisions(connect(Workspace.open(prepared_cli.home)), get_utc_now(), get_utc_now())
    return prepared_cli


@pytest.fixture
def markup_person_id(api):
    faces = [create_face(0, photo) for photo in range(3)]
    return enroll(api, MARKUP_NAME, faces, aligned=True).raise_for_status().json()["id"]


@pytest.fixture
def lobby_results(api):
    """Enrolls 6 people, and returns the results of 24 queries with learning enabled."""
    form = {"aligned": True, "allow_duplicate": True, "basis": "Consent, form 12"}
    for person in range(1, 7):
        faces = [create_face(person, photo) for photo in range(5)]
        enroll(api, f"Drawn person {person}", faces, **form).raise_for_status()
    queries = (create_face(person, photo) for photo in range(5, 9) for person in range(1, 7))
    return [identify(api, query, aligned=True, learn=True, camera="Lobby")[0] for query in queries]


@pytest.fixture(scope="module")
def browser():
    skip_unless(executable := shutil.which("chromium"), "Chromium is not installed")
    with sync_playwright() as playwright:
        loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=executable, args=[loopback_only])


@pytest.fixture
def open_page(browser, kithface, api):
    """Signs in by keyboard. A script error, CSP violation or external request fails the test."""
    root_url, errors, pages = str(api.base_url.join("/")), [], []

    def open_page(route, token=None):
        pages.append(page := browser.new_page(viewport={"width": 1180, "height": 860}))
        page.on("pageerror", errors.append)
        page.on("console", lambda entry: "Security Policy" in entry.text and errors.append(entry))
        page.on("request", lambda request: root_url in request.url or errors.append(request.url))
        page.goto(f"{root_url}#/{route}")
        expect(page.get_by_label("Token")).to_be_focused()
        page.keyboard.type(token or (kithface.home / "token").read_text())
        page.keyboard.press("Enter")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert errors == []


def create_face(person, photo):
    return encode_face(draw_face(9000 + person, photo))


def get_region(page, title):
    return page.get_by_role("region", name=title, exact=True)


def press_button(scope, name):
    scope.get_by_role("button", name=name, exact=True).first.press("Enter")


def drop_files(scope, *files):
    encoded = [base64.b64encode(file).decode() for file in files]
    scope.page.evaluate(DROP_FILES_SCRIPT, [scope.locator(".drop").element_handle(), encoded])


def wait_until_loaded(page, screenshot_name):
    expect(page.get_by_text("Loading…")).to_have_count(0)
    wait_until(lambda: page.evaluate("[...document.images].every((image) => image.naturalWidth)"))
    if directory := os.environ.get("KITHFACE_SCREENSHOTS"):
        page.screenshot(path=Path(directory, f"console-{screenshot_name}.png"))


def test_sign_in_rejects_invalid_and_camera_tokens(kithface, open_page):
    expect(open_page("", "wrong").get_by_role("alert")).to_have_text("That token is not valid.")
    page = open_page("", kithface.create_token("Gate", "camera"))
    expect(page.get_by_role("alert")).to_contain_text("a camera's token")


def test_enrollment_by_drag_and_drop(open_page):
    page = open_page("people")
    form = get_region(page, "Enrol")
    form.get_by_label("Name", exact=True).fill(MARKUP_NAME)
    drop_files(form, b"not a photo")
    press_button(form, "Enrol")
    expect(form.get_by_role("alert")).to_contain_text("photo.jpg")

    drop_files(form, *(create_face(0, photo) for photo in range(3)))
    form.get_by_label("aligned crops").check()
    form.get_by_label("Basis").fill("Consent")
    press_button(form, "Enrol")
    expect(get_region(page, MARKUP_NAME).get_by_alt_text("An enrolled face")).to_have_count(3)
    expect(get_region(page, MARKUP_NAME)).to_contain_text("Consent")
    expect(page).to_have_title("People · Kithface")


@pytest.mark.usefixtures("markup_person_id")
def test_live_page_identifies_a_photo_and_polls_cameras(open_page, api):
    page = open_page("live")
    api.post("/cameras", data={"name": "Lobby", "url": "push"}).raise_for_status()
    form = get_region(page, "Try a photo")
    form.get_by_label("aligned crop").check()
    drop_files(form, create_face(0, 0))
    expect(form.get_by_role("link")).to_have_text(MARKUP_NAME)
    expect(get_region(page, "Latest decisions")).to_contain_text(MARKUP_NAME)
    expect(get_region(page, "Cameras")).to_contain_text("connecting")
    wait_until_loaded(page, "live")

    form.get_by_label("aligned crop").uncheck()
    photos_by_filename, *_ = read_people("lfw-photos.zip").values()
    drop_files(form, next(iter(photos_by_filename.values())))
    box, photo = (page.locator(f".photo {tag}").first.bounding_box() for tag in ("span", "img"))
    assert box["x"] < photo["x"] + photo["width"] / 2 < box["x"] + box["width"]
    assert box["y"] < photo["y"] + photo["height"] / 2 < box["y"] + box["height"]


def test_empty_pages_show_instructions(open_page):
    page = open_page("people")
    expect(page.get_by_text("Nobody is enrolled yet.")).to_be_visible()
    for title, text in {
        "Live": "kithface camera add",
        "Review": "Nothing to review",
        "Models": "kithface onboard DATASET",
        "Audit": "No decision matches.",
    }.items():
        page.get_by_role("link", name=title, exact=True).press("Enter")
        expect(page.get_by_text(text)).to_be_visible()


def test_export_and_forget_a_person(open_page, api, markup_person_id):
    page = open_page(f"people/{markup_person_id}")
    with page.expect_download() as download:
        press_button(page, "Export their data")
    assert Path(download.value.path()).read_bytes().startswith(b"PK")
    press_button(page, "Forget…")
    page.keyboard.press("Escape")
    assert api.get("/people").json()["total"] == 1
    press_button(page, "Forget…")
    press_button(page.get_by_role("dialog"), "Forget")
    expect(page.get_by_text("Nobody is enrolled yet.")).to_be_visible()


def test_operator_can_undo_an_update_and_search_people(kithface, open_page, lobby_results):
    updated_ids = [result["person"] for result in lobby_results if result["learned"]]
    person_id = max(updated_ids, key=updated_ids.count)
    update_count = updated_ids.count(person_id)
    page = open_page(f"people/{person_id}", kithface.create_token("Front desk", "operator"))
    expect(page.get_by_alt_text("A learned face")).to_have_count(update_count)
    wait_until_loaded(page, "people")
    press_button(page, "Undo")
    expect(page.get_by_alt_text("A learned face")).to_have_count(update_count - 1)
    page.get_by_label("Search").fill("SON 3")
    expect(get_region(page, "Enrolled").get_by_role("link")).to_have_text(["Drawn person 3"])


@pytest.mark.usefixtures("lobby_results")
def test_confirmation_needs_two_reviewers_and_rejection_one(kithface, open_page, api):
    def get_latest_review_states():
        decisions = api.get("/decisions").json()["decisions"]
        return [decision["review"] for decision in decisions if decision["name"]][:2]

    first_page = open_page("review", kithface.create_token("Reviewer 1", "operator"))
    expect(first_page.get_by_alt_text("Enrolled face").first).to_be_visible()
    wait_until_loaded(first_page, "review")
    press_button(first_page, "Confirm")
    expect(first_page.get_by_role("status")).to_contain_text("A second reviewer")
    first_page.keyboard.press("Tab")  # from the next match's Confirm, which now has the focus
    first_page.keyboard.press("Enter")
    expect(first_page.get_by_role("status")).to_contain_text("Rejected")
    assert get_latest_review_states() == ["rejected", "pending"]
    second_page = open_page("review", kithface.create_token("Reviewer 2", "operator"))
    expect(second_page.get_by_text("Confirmed once")).to_be_visible()
    press_button(second_page, "Confirm")
    expect(second_page.get_by_role("status")).to_have_text("Confirmed.")
    assert get_latest_review_states() == ["confirmed", "rejected"]


@pytest.mark.usefixtures("markup_person_id")
def test_promotion_and_rollback(open_page, api):
    page = open_page("models")
    page.get_by_role("link", name="Version 4, finetune, held by the gate").press("Enter")
    expect(get_region(page, "Version 4")).to_contain_text("Held by the gate")
    expect(get_region(page, "Version 4").get_by_role("row")).to_have_count(4)
    mlflow_url = page.get_by_role("link", name="Open in MLflow").get_attribute("href")
    assert mlflow_url.endswith("/#/models/kithface/versions/4")
    wait_until_loaded(page, "models")
    press_button(page, "Promote…")
    page.keyboard.type("To see what it does.")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="Version 4, finetune, serving")).to_be_visible()
    assert api.get("/status").json()["model"] == 4
    [entry] = api.get("/log", params={"event": "promotion", "limit": 1}).json()["entries"]
    assert entry["entry"]["reason"] == "To see what it does."
    press_button(page, "Roll back…")
    press_button(page.get_by_role("dialog"), "Roll back")
    expect(page.get_by_role("link", name="Version 1, base, serving")).to_be_visible()


@pytest.mark.usefixtures("lobby_results")
def test_auditor_can_search_and_export_but_sees_no_faces(kithface, open_page, api):
    # The log is append-only, so it may contain other tests' promotions.
    promotion_count = len(api.get("/log", params={"event": "promotion"}).json()["entries"]) + 2
    api.post("/models/4/promote", json={"reason": "For a comparison."}).raise_for_status()
    api.post("/rollback").raise_for_status()
    identify(api, create_face(1, 9), aligned=True, camera="Garage")  # the search must exclude it
    page = open_page("audit", kithface.create_token("Auditor", "auditor"))
    decisions, log = get_region(page, "Decisions"), get_region(page, "Log")
    decisions.get_by_label("Camera").fill("lobby")
    press_button(decisions, "Search")
    expect(decisions.locator("tbody tr")).to_have_count(24)
    log.get_by_label("Event").select_option("promotion")
    press_button(log, "Search")
    expect(log.locator("tbody tr")).to_have_count(promotion_count)
    expect(log).to_contain_text("For a comparison.")
    wait_until_loaded(page, "audit")
    for region, row_count in ((decisions, 24), (log, promotion_count)):
        with page.expect_download() as download:
            press_button(region, "Export CSV")
        with Path(download.value.path()).open(encoding="utf-8-sig") as file:
            assert len(list(csv.DictReader(file))) == row_count

    decisions.get_by_role("link", name="Drawn person").first.press("Enter")
    expect(page.get_by_text("Consent, form 12")).to_be_visible()
    expect(page.locator("main img, main button")).to_have_count(0)


def test_a_stopped_service_is_reported(kithface, open_page, api):
    """It comes last only to save time: the `kithface` fixture restarts a stopped service."""
    api.post("/cameras", data={"name": "Lobby", "url": "push"}).raise_for_status()
    page = open_page("live")
    expect(get_region(page, "Cameras")).to_contain_text("Lobby")
    kithface("down")
    expect(get_region(page, "Cameras").get_by_role("alert")).to_contain_text("does not answer")
