"""Malformed and unusual files that are passed to `data import`, `model add` and `evaluate`."""

import os
import pickle
import zipfile

import pytest

from tests.support.cli import CliRunner
from tests.support.dataset_layouts import write_directory, write_zip
from tests.support.shared_data import read_people
from tests.support.workspace_copy import copy_workspace


@pytest.fixture
def kithface(mobilefacenet_home, tmp_path):
    return CliRunner(copy_workspace(mobilefacenet_home, tmp_path / "workspaces/home"))


def test_directory_zip_and_csv_with_extra_entries_give_the_same_dataset(kithface, tmp_path):
    people = list(read_people("cfp-aligned.zip").items())[:3]
    files = {
        f"{person}/{file_name}": image
        for person, images in people
        for file_name, image in sorted(images.items())
    }
    extra_entries = {".DS_Store": b"x", "__MACOSX/._a.jpg": b"x", "empty/": b""}
    export = {f"export/{path}": content for path, content in (files | extra_entries).items()}
    directory = write_directory(tmp_path / "plain", files)
    csv_rows = (f"{path.replace('/', '\\')};{path.split('/')[0]}" for path in files)
    csv_text = "\r\n".join(["Staff photos;", "File Name;Person", *csv_rows, ";"])

    def import_source(source):
        result = kithface("data", "import", source, "--name", source.name, "--aligned")
        return result["digest"], result["skipped"]

    expected = import_source(directory)
    (directory / "list.csv").write_text(csv_text, "utf-8-sig")
    sources = [
        write_directory(tmp_path / "extra", export),
        write_zip(tmp_path / "extra", export),
        directory / "list.csv",
    ]
    assert {import_source(source) for source in sources} == {expected}


def test_truncated_and_path_traversal_members_are_skipped(kithface, photos, tmp_path):
    images = next(iter(photos.values()))[5:]
    files = {"a/1.jpg": images[0], "a/2.jpg": images[1][:3000], "../../out.jpg": images[2]}
    (tmp_path / "in/side").mkdir(parents=True)
    archive = write_zip(tmp_path / "in/side/a", files)
    result = kithface("data", "import", archive, "--name", "partial")
    reasons = {file["key"]: file["reason"] for file in result["skipped_files"]}
    assert (result["images"], len(reasons)) == (1, 2)
    assert "truncated" in reasons["a/2.jpg"]
    assert not list(tmp_path.parent.rglob("out.jpg"))


def test_pickle_executes_no_code(kithface, tmp_path):
    import torch

    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "executed"),)

    torch.save({"weight": Payload()}, tmp_path / "model.pt")
    (tmp_path / "pairs.bin").write_bytes(pickle.dumps(([Payload()], [True])))
    assert "model.pt" in kithface.get_error("model", "add", tmp_path / "model.pt")
    assert "pairs.bin" in kithface.get_error("evaluate", 1, tmp_path / "pairs.bin")
    assert not (tmp_path / "executed").exists()


def test_zip_over_the_compression_ratio_limit_is_rejected(kithface, tmp_path):
    file = tmp_path / "zeros.zip"
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for index in range(20):
            archive.writestr(f"a/{index}.jpg", bytes(50 * 2**20))
    assert "unpack" in kithface.get_error("data", "import", file, "--name", "zeros")


def test_interrupted_import_reports_it(kithface, shared):
    source = shared / "data/lfw-aligned.zip"
    with kithface.start("data", "import", source, "--name", "lfw", "--aligned") as process:
        assert process.stderr.readline().startswith("Importing")
        process.terminate()
        assert process.stderr.read().endswith("Error: Interrupted.\n")
    assert process.returncode == 130
