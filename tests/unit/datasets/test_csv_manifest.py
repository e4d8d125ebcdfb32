import unicodedata

import pytest

from kithface.errors import KithfaceError
from tests.support.dataset_layouts import read_stored_records, write_directory

MANIFEST_FORMATS = {
    "reference": ("path,identity\n", "{name}/{file},{name}\n"),
    "no header": ("", "{name}/{file},{name}\n"),
    "unknown header": ("Wer,Datei\n", "{name},{name}/{file}\n"),
    "spreadsheet": ("\ufeffPath;Identity\r\n", "{name}\\{file};{name}\r\n;\r\n"),
    "title": ("Staff, 2026\n\npath\tidentity\n", "./{name}/{file}\t{name}\n"),
    "quoted": ('"path", "identity"\n', '"{name}/{file}", " {name} "\n'),
    "more columns": ("Name,Note,File name,Person\n", 'x,"a; b, c",{name}/{file},{name}\n'),
}


@pytest.fixture
def import_manifest(tmp_path, run_import, face_files):
    nfd_files = {
        unicodedata.normalize("NFD", name): content for name, content in face_files.items()
    }
    path = write_directory(tmp_path / "source", nfd_files) / "manifest.CSV"

    def import_manifest(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return run_import(path)

    return import_manifest


@pytest.mark.parametrize(("header", "row"), MANIFEST_FORMATS.values(), ids=MANIFEST_FORMATS)
def test_manifest_formats_import_like_a_directory(
    tmp_path, run_import, import_manifest, face_files, header, row
):
    rows = [
        row.format(name=name, file=file) for name, file in (key.split("/") for key in face_files)
    ]
    result = import_manifest(header + "".join(rows))
    expected = run_import(write_directory(tmp_path / "directory", face_files))
    assert (result.dataset.digest, result.skipped) == (expected.dataset.digest, [])


def test_names_are_not_interpreted(import_manifest):
    names = ["../a/b", "<b>Ada</b>", "007", "NA", "Lovelace, Ada"]
    rows = "".join(f'Zoë/0.jpg,"{name}"\n' for name in names)
    assert import_manifest(rows).dataset.read_identities() == names


def test_invalid_rows_are_reported(import_manifest):
    result = import_manifest(
        "path,identity\nmissing.jpg,Bob\n,Bob\nZoë/0.jpg\na\0.jpg,Bob\nZoë/1.jpg,Zoë\n"
    )
    assert list(read_stored_records(result)) == ["Zoë/1.jpg"]
    assert [(entry.key, entry.reason) for entry in result.skipped] == [
        ("missing.jpg", "The file cannot be read: No such file or directory."),
        ("line 3", "The row has no path."),
        ("Zoë/0.jpg", "A name cannot be empty."),
        ("a\0.jpg", "The path contains a character that this system cannot use."),
    ]


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("0\t0.000000\tZoë/0.jpg\n", "utf-8", "needs a header row"),
        ("path,identity\nZoë/0.jpg,Zoë\n", "cp1252", "save it again as UTF-8"),
    ],
)
def test_unparsable_manifest_is_rejected(import_manifest, text, encoding, message):
    with pytest.raises(KithfaceError, match=message):
        import_manifest(text, encoding)
