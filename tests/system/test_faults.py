"""Process kills, a full disk and a restore, on one service whose workspace is on a small tmpfs.

Each test enrolls different people, and compares the gallery with its state at the test's start.
"""

import random
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import httpx
import psutil
import pytest

from tests.support.cli import CliRunner, enroll, filter_running, find_files_containing, identify
from tests.support.dataset_layouts import write_directory
from tests.support.servers import skip_unless, wait_until
from tests.support.shared_data import read_people

pytestmark = pytest.mark.slow

PROCESS_TITLES = (
    "ray::IdentityWriterActor",
    "ray::IdentityWriterActor",  # twice, to double its probability
    "ServeReplica:kithface:matcher",
    "ServeReplica:kithface:encoder",
)
KILL_COUNT, MIN_OPERATION_COUNT = 20, 1000
CROPS_PER_PERSON = 4


@pytest.fixture(scope="module")
def crops(shared):
    """Aligned crops, by name."""
    return {
        name: list(files.values())[:CROPS_PER_PERSON]
        for name, files in read_people("lfw-aligned.zip").items()
        if len(files) >= CROPS_PER_PERSON
    }


@pytest.fixture(scope="module")
def module_cli(shared, crops, tmp_path_factory):
    """Five people are enrolled, so that a test that runs alone has data to lose."""
    mount_point = tmp_path_factory.mktemp("disk")
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "none", mount_point])
    skip_unless(mount.returncode == 0, "mounting a tmpfs requires root")
    cli = CliRunner(mount_point / "home", KITHFACE_ACTORS_PER_CORE="1", KITHFACE_API_REPLICAS="2")
    try:
        cli("model", "add", shared / "models/mobilefacenet.onnx")
        cli("up")
        with cli.connect_http() as api:
            for name in list(crops)[-80:-75]:
                enroll(api, name, crops[name], aligned=True).raise_for_status()
        yield cli
    finally:
        cli.run("down")
        subprocess.run(["umount", "--lazy", mount_point], check=True)


@pytest.fixture
def kithface(module_cli):
    module_cli("up")  # returns immediately if the service is running
    return module_cli


def read_gallery(kithface):
    """For each name, the number of enrolled faces and the decision ids of its updates."""
    with kithface.connect_http() as api:
        people = api.get("/people").raise_for_status().json()["people"]
        profiles = [api.get(f"/people/{person['id']}").json() for person in people]
    return {
        profile["name"]: (len(profile["faces"]), {update["id"] for update in profile["learned"]})
        for profile in profiles
    }


def try_identify(api, crop):
    with suppress(httpx.HTTPError):
        return identify(api, crop, aligned=True)


def test_random_kills_lose_no_acknowledged_write(kithface, api, crops):
    names, initial_names = list(crops)[:300], read_gallery(kithface).keys()
    enrolled_names, names_by_update_id, killed_titles = set(), {}, []
    completed_operations = threading.Semaphore(0)

    def send_with_retries(send_request):
        """Retries after a transport error or a 5xx status, as a client should."""

        def try_request():
            with suppress(httpx.TransportError):
                response = send_request()
                return response.status_code < 500 and response.raise_for_status()

        body = wait_until(try_request, 300).json()
        completed_operations.release()
        return body

    def enroll_and_query(name):
        first_crop, *query_crops = crops[name]
        send_with_retries(
            lambda: enroll(api, name, [first_crop], aligned=True, allow_duplicate=True)
        )
        enrolled_names.add(name)
        for crop in query_crops:
            form = {"aligned": True, "learn": True}
            send_query = partial(api.post, "/identify", files={"file": crop}, data=form)
            [result] = send_with_retries(send_query)["results"]
            if result["learned"]:
                names_by_update_id[result["id"]] = result["name"]

    def kill_processes():
        rng = random.Random(0)
        for _ in range(KILL_COUNT):
            for _ in range(MIN_OPERATION_COUNT // (KILL_COUNT + 2)):
                assert completed_operations.acquire(timeout=300)
            title = rng.choice(PROCESS_TITLES)
            rng.choice(wait_until(partial(kithface.list_processes, title))).kill()
            killed_titles.append(title)

    with ThreadPoolExecutor(9) as pool:
        kill_future = pool.submit(kill_processes)
        list(pool.map(enroll_and_query, names))
        kill_future.result()
    wait_until(lambda: all(try_identify(api, crops[name][0]) for name in names[:10]), 120)

    gallery = read_gallery(kithface)
    print(f"{len(enrolled_names)} enrollments, {len(names_by_update_id)} updates")
    assert (len(killed_titles), set(killed_titles)) == (KILL_COUNT, set(PROCESS_TITLES))
    assert gallery.keys() == initial_names | enrolled_names
    assert len(enrolled_names) + len(names_by_update_id) >= MIN_OPERATION_COUNT
    lost_update_ids = [
        update_id
        for update_id, name in names_by_update_id.items()
        if update_id not in gallery[name][1]
    ]
    assert not lost_update_ids
    assert kithface("audit", "verify")["ok"]


def test_full_disk_gives_clear_errors_and_loses_nothing(kithface, api, crops, tmp_path):
    gallery_before, filler_file = read_gallery(kithface), kithface.home.parent / "filler"
    new_people = list(crops.items())[-40:]
    write_directory(tmp_path, {f"{name}/1.jpg": images[0] for name, images in new_people})
    import_command = "data", "import", tmp_path, "--name", "new", "--aligned"
    api.post("/expire").raise_for_status()  # truncates SQLite's WAL, so it has no pages to reuse
    with suppress(OSError), filler_file.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(2**16))
    try:
        responses = {
            name: enroll(api, name, images, aligned=True) for name, images in new_people[:5]
        }
        import_error = kithface.get_error(*import_command)
    finally:
        filler_file.unlink()
    failed_responses = [response for response in responses.values() if not response.is_success]
    assert {response.status_code for response in failed_responses} == {503}
    assert "full" in failed_responses[0].json()["detail"]
    assert "full" in import_error or "No space" in import_error

    accepted_people = {
        name: (CROPS_PER_PERSON, set())
        for name, response in responses.items()
        if response.is_success
    }
    assert read_gallery(kithface) == gallery_before | accepted_people
    assert kithface("data", "list")["datasets"] == []
    assert enroll(api, *new_people[-1], aligned=True).is_success
    assert kithface(*import_command)["images"] == 40
    assert kithface("audit", "verify")["ok"]


@pytest.mark.parametrize(
    ("title", "person_index"), [("raylet/raylet", -63), ("", -50)], ids=["raylet", "all processes"]
)
def test_one_up_recovers_from_killed_processes(kithface, api, crops, title, person_index):
    name, gallery_before = list(crops)[person_index], read_gallery(kithface)
    old_processes, old_ray_log = kithface.list_processes(), kithface.list_log_files()[-1]
    enroll(api, name, crops[name], aligned=True).raise_for_status()
    for process in kithface.list_processes(title):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    kithface("up")
    assert read_gallery(kithface) == gallery_before | {name: (CROPS_PER_PERSON, set())}
    with kithface.connect_http() as new_api:
        assert try_identify(new_api, crops[name][0])[0]["name"] == name
    assert not filter_running(old_processes)
    assert not old_ray_log.exists()


def test_restore_omits_forgotten_people_and_revoked_tokens(kithface, api, crops, tmp_path):
    forgotten_name, kept_name = list(crops)[-70:-68]
    for name in (forgotten_name, kept_name):
        enroll(api, name, crops[name], aligned=True).raise_for_status()
    expected_gallery, backup_file = read_gallery(kithface), tmp_path / "backup.zip"
    del expected_gallery[forgotten_name]
    revoked_token = kithface.create_token("Revoked", "operator")
    kept_token = kithface.create_token("Kept", "operator")
    kithface("backup", backup_file)
    kithface("forget", forgotten_name)
    kithface("token", "revoke", "Revoked")
    assert "kithface down" in kithface.get_error("restore", backup_file, "--replace")
    kithface("down")
    shutil.rmtree(kithface.home / "storage")

    kithface("restore", backup_file, "--replace")
    kithface("up")
    assert read_gallery(kithface) == expected_gallery
    assert not find_files_containing([forgotten_name.encode()], kithface.home.rglob("*"))
    with kithface.connect_http(revoked_token) as client:
        assert client.get("/status").status_code == 401
    with kithface.connect_http(kept_token) as client:
        assert try_identify(client, crops[kept_name][0])[0]["name"] == kept_name
    assert kithface("audit", "verify")["ok"]
