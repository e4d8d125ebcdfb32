import zipfile

import pytest

from kithface.datasets.readers import zip_archive
from kithface.errors import KithfaceError, TooLargeError
from tests.support.dataset_layouts import read_stored_records, write_zip


def replace_bytes_in_file(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


def test_backslash_is_a_path_separator(tmp_path, run_import, face_files):
    windows_files = {name.replace("/", "\\"): content for name, content in face_files.items()}
    assert (
        read_stored_records(run_import(write_zip(tmp_path / "faces", windows_files))) == face_files
    )


def test_names_are_decoded_as_utf8_without_the_flag(tmp_path, run_import, face_files):
    source = write_zip(tmp_path / "faces", {"Zo__/0.jpg": face_files["Zoë/0.jpg"]})
    replace_bytes_in_file(source, b"Zo__", "Zoë".encode())
    assert run_import(source).dataset.read_identities() == ["Zoë"]
    replace_bytes_in_file(source, "Zoë".encode(), "Zoëy".encode("cp437"))
    with pytest.raises(KithfaceError, match="not UTF-8; unpack it"):
        run_import(source)


def test_path_outside_the_archive_is_skipped(tmp_path, run_import, face_files):
    result = run_import(
        write_zip(tmp_path / "faces", face_files | {"../out/0.jpg": face_files["Zoë/0.jpg"]})
    )
    assert read_stored_records(result) == face_files
    assert "outside the archive" in result.skipped[0].reason
    assert {path.name for path in tmp_path.iterdir()} == {"faces.zip", "stored"}


def test_corrupt_member_is_skipped(tmp_path, run_import, face_files):
    source = write_zip(tmp_path / "faces", face_files, zipfile.ZIP_STORED)
    replace_bytes_in_file(source, face_files["Zoë/0.jpg"][-40:], bytes(40))
    [skipped] = run_import(source).skipped
    assert (skipped.key, skipped.reason) == ("Zoë/0.jpg", "The file is damaged in the archive.")


def test_excessive_compression_ratio_is_rejected(tmp_path, run_import):
    source = write_zip(tmp_path / "bomb", {f"ada/{n}.jpg": bytes(2**23) for n in range(9)})
    with pytest.raises(TooLargeError, match="100 times"):
        run_import(source)


def test_unsupported_compression_method_is_rejected(tmp_path, run_import, face_files):
    with pytest.raises(KithfaceError, match="Deflate"):
        run_import(write_zip(tmp_path / "faces", face_files, zipfile.ZIP_BZIP2))


def test_oversized_index_is_rejected(tmp_path, run_import, monkeypatch):
    monkeypatch.setattr(zip_archive, "MAX_INDEX_BYTES", 100_000)
    with pytest.raises(TooLargeError, match="too many files"):
        run_import(write_zip(tmp_path / "many", {f"ada/{n}": b"" for n in range(2000)}))
