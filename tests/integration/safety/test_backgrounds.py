"""The personal data that `calibrate` stores: its export, its expiry and its erasure."""

import io
import sqlite3
import zipfile
from contextlib import closing

import numpy as np
import pytest

from kithface.vision.decode import decode_photo
from tests.support.cli import CliRunner, enroll, find_files_containing, identify
from tests.support.dataset_layouts import write_directory
from tests.support.local_service import run_local_service
from tests.support.shared_data import read_people
from tests.support.videos import encode_video
from tests.support.workspace_copy import copy_workspace


@pytest.fixture(scope="module")
def calibrated_template_home(template_home, people, tmp_path_factory):
    """Camera A's background has "Resident" under another name, and a namesake of "Resident"."""
    directory = tmp_path_factory.mktemp("calibrated")
    names = ["Visitor 0", "Visitor 1", "Resident", *(name for name, _ in people[3:60])]
    files = {
        f"{name}/{index}.jpg": image
        for name, (_, images) in zip(names, people, strict=False)
        for index, image in enumerate(images[4:8])
    }
    home = copy_workspace(template_home, directory / "home")
    source = write_directory(directory / "visitors", files)
    CliRunner(home)("calibrate", source, "--aligned", "--camera", "A")
    return home


@pytest.fixture
def calibrated_home(calibrated_template_home, tmp_path):
    return copy_workspace(calibrated_template_home, tmp_path / "home")


def write_footage(file, person_count):
    """Each person is in view for 15 frames."""
    photos = [next(iter(files.values())) for files in read_people("lfw-photos.zip").values()]
    frames = [decode_photo(photo)[40:210, 50:200] for photo in photos[:person_count]]
    file.write_bytes(encode_video(np.repeat(frames, 15, axis=0)))
    return file


def test_rejected_calibration_stores_nothing(home, people, tmp_path):
    kithface, files = CliRunner(home), {f"{name}/0.jpg": images[0] for name, images in people[1:6]}
    for source in write_directory(tmp_path / "crops", files), write_footage(tmp_path / "a.mp4", 5):
        assert "at least 20" in kithface.get_error("calibrate", source, "--aligned")
    assert kithface("data", "list")["datasets"] == []
    assert not list(home.glob("storage/datasets/*"))


def test_export_contains_the_persons_own_background_faces(calibrated_home, people):
    with run_local_service(calibrated_home) as kithface, kithface.connect_http() as api:
        enroll(api, "Later", people[1][1][:4], aligned=True).raise_for_status()
        for name, (_, images) in (("Resident", people[0]), ("Later", people[1])):
            content = api.post("/export", data={"name": name}).raise_for_status().content
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                member_names = (n for n in archive.namelist() if n.startswith("backgrounds/"))
                assert set(map(archive.read, member_names)) == set(images[4:8])


@pytest.mark.slow
def test_footage_expires_and_stays_erased_after_a_restore(calibrated_home, people, tmp_path):
    home, backup_file = calibrated_home, tmp_path / "backup.zip"
    with run_local_service(home) as kithface, kithface.connect_http() as api:

        def is_calibrated(**form):
            return identify(api, people[0][1][4], aligned=True, **form)[0]["calibrated"]

        other_directories = set(home.glob("storage/datasets/*"))
        kithface("calibrate", write_footage(tmp_path / "street.mp4", 30))
        [footage_directory] = set(home.glob("storage/datasets/*")) - other_directories
        kithface("calibrate", "background a", "--camera", "A")
        kithface("backup", backup_file)
        api.post("/expire").raise_for_status()
        assert is_calibrated()
        with closing(sqlite3.connect(home / "kithface.db", timeout=60)) as database, database:
            database.execute("UPDATE datasets SET created_at = '2020-01-01 00:00:00.000000'")
        api.post("/expire").raise_for_status()
        assert not footage_directory.exists()
        assert (is_calibrated(), is_calibrated(camera="A")) == (False, True)
        assert not find_files_containing([b"passer-by"], home.rglob("*"))

    copy = CliRunner(tmp_path / "copy")
    copy("restore", backup_file)
    assert "passers-by" in copy.get_error("train", "background")
    kithface = CliRunner(home)
    kithface("restore", backup_file, "--replace")
    assert not find_files_containing([b"passer-by"], home.rglob("*"))
    assert kithface("audit", "verify")["ok"]
