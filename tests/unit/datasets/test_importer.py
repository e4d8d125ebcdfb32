import os
import unicodedata

import numpy as np
import PIL.Image
import pytest

from kithface.common.storage_path import StoragePath
from kithface.datasets import importer
from kithface.datasets.importer import import_dataset, needs_detector
from kithface.datasets.readers.directory import list_photos
from kithface.datasets.shards import Dataset
from kithface.datasets.synthetic.faces import draw_face
from kithface.errors import ConflictError, KithfaceError
from kithface.vision.crops import decode_face, resize_image
from tests.support.dataset_layouts import read_stored_records, write_directory, write_zip
from tests.support.images import compute_mean_difference, encode_image

IGNORED_PATHS = [".DS_Store", "Zoë/.DS_Store", "Zoë/Thumbs.db", "__MACOSX/Zoë/._0.jpg", "empty/"]
LAYOUT_VARIANTS = {
    "reference": lambda face_files: face_files,
    "reversed": lambda face_files: dict(reversed(face_files.items())),
    "ignored files": lambda face_files: face_files | dict.fromkeys(IGNORED_PATHS, b""),
    "wrapped": lambda face_files: {
        f"export/faces/{name}": data for name, data in face_files.items()
    },
    "wrapped with ignored files": lambda face_files: (
        {f"faces/{name}": data for name, data in face_files.items()}
        | dict.fromkeys(IGNORED_PATHS[::3], b"")
    ),
    "decomposed": lambda face_files: {
        unicodedata.normalize("NFD", n): d for n, d in face_files.items()
    },
}
parametrize_source_format = pytest.mark.parametrize("write_source", [write_directory, write_zip])


@parametrize_source_format
@pytest.mark.parametrize("transform", LAYOUT_VARIANTS.values(), ids=LAYOUT_VARIANTS)
def test_layout_variants_import_identically(
    tmp_path, run_import, face_files, write_source, transform
):
    reference = run_import(write_directory(tmp_path / "reference", face_files), worker_count=1)
    result = run_import(write_source(tmp_path / "source", transform(face_files)), worker_count=3)
    assert (result.dataset.digest, result.skipped) == (reference.dataset.digest, [])
    assert read_stored_records(result) == face_files
    assert result.dataset.read_identities() == ["Ada L", "Zoë", "李明"]


@parametrize_source_format
def test_invalid_files_are_reported_and_labels_stay_dense(
    tmp_path, run_import, face_files, write_source
):
    face = face_files["Zoë/0.jpg"]
    invalid_files = {
        "Bob/truncated.jpg": (face[:-900], "truncated"),
        "Zoë/notes.txt": (b"notes", "not a readable"),
        "Zoë/wide.png": (encode_image(draw_face(0, 0)[:90], "PNG"), "112 × 90"),
        "a\tb/0.jpg": (face, "control character"),
        "loose.jpg": (face, "not in a person's subdirectory"),
    }
    contents = face_files | {name: content for name, (content, _) in invalid_files.items()}
    result = run_import(write_source(tmp_path / "source", contents))
    assert [entry.key for entry in result.skipped] == list(invalid_files)
    assert all(invalid_files[entry.key][1] in entry.reason for entry in result.skipped)
    assert result.dataset.read_identities() == ["Ada L", "Zoë", "李明"]
    assert [record.label for record in result.dataset.read_records()] == [0, 0, 1, 1, 2, 2]


def test_nonstandard_crops_are_converted(tmp_path, run_import):
    face = draw_face(0, 0)
    rotation_exif = PIL.Image.Exif()
    rotation_exif[0x0112] = 6
    crops = {
        "ada/large.JPG": encode_image(resize_image(face, 224, 224), "PNG"),
        "ada/old/no extension": encode_image(face, "BMP"),
        "ada/rotated.png": encode_image(np.rot90(face), "PNG", exif=rotation_exif),
    }
    faces = read_stored_records(run_import(write_directory(tmp_path / "source", crops)))
    assert faces.keys() == crops.keys()
    assert all(compute_mean_difference(decode_face(image), face) < 5 for image in faces.values())


def test_equivalent_name_spellings_share_a_label(tmp_path, run_import, face_files):
    spellings = {f"{name}/0.jpg": face_files["Zoë/0.jpg"] for name in ("ZOË", "Zoe", "zoë ")}
    dataset = run_import(write_zip(tmp_path / "source", spellings)).dataset
    assert dataset.read_identities() == ["ZOË", "Zoe"]
    assert [record.label for record in dataset.read_records()] == [0, 1, 0]


def test_symlink_loops_fifos_and_dangling_links_are_skipped(tmp_path, run_import, face_files):
    source = write_directory(tmp_path / "source", face_files)
    (source / "Zoë/dangling.jpg").symlink_to(tmp_path / "missing")
    (source / "Zoë/loop").symlink_to(source)
    os.mkfifo(source / "Zoë/pipe.jpg")
    result = run_import(source)
    assert [entry.key for entry in result.skipped] == [
        "Zoë/dangling.jpg",
        "Zoë/loop/*",
        "Zoë/pipe.jpg",
    ]
    assert read_stored_records(result) == face_files


@pytest.mark.parametrize(
    ("contents", "name", "message"),
    [
        ({}, "", "contains no images"),
        ({"ada/1.jpg": b"", "ada/2.jpg": b""}, "", "2 of 2 files, such as ada/1.jpg"),
        ({}, "missing", "does not exist"),
        ({}, "missing.rec", "does not exist"),
        ({"faces.tar": b""}, "faces.tar", "not a directory"),
        ({"faces.zip": b"PK"}, "faces.zip", "not a zip file"),
    ],
)
def test_source_without_valid_images_raises_an_error(tmp_path, run_import, contents, name, message):
    with pytest.raises(KithfaceError, match=message):
        run_import(write_directory(tmp_path / "source", contents) / name)


def test_interrupted_import_removes_its_output(tmp_path, run_import, face_files, monkeypatch):
    monkeypatch.setattr(importer, "SHARD_ROWS", 1)

    def raise_interrupt(stage, completed, total):
        if completed == total:
            assert list(tmp_path.glob("stored/0/shard-*.arrow"))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_import(
            write_directory(tmp_path / "source", face_files),
            progress=raise_interrupt,
            worker_count=1,
        )
    assert not list(tmp_path.glob("stored/*"))


def test_nonempty_output_directory_is_rejected(tmp_path, face_files):
    source = write_directory(tmp_path / "source", face_files)
    output_directory = StoragePath(str(tmp_path), "stored")
    dataset = import_dataset(source, output_directory, detector=None).dataset
    with pytest.raises(ConflictError):
        import_dataset(source, output_directory, detector=None)
    assert Dataset.open(output_directory) == dataset


def test_uncropped_photos_are_aligned_deterministically(tmp_path, run_import, shared):
    photos = list_photos(shared / "data/lfw-photos.zip")[::40]
    contents = {photo.key: photo.read() for photo in photos}
    contents["blank/0.png"] = encode_image(np.full((200, 300, 3), 128, np.uint8), "PNG")
    detector = (shared / "models/face_detection_yunet_2023mar.onnx").read_bytes()
    source = write_directory(tmp_path / "source", contents)
    result = run_import(source, detector, worker_count=3)
    zip_result = run_import(write_zip(source, contents), detector, worker_count=1)
    assert needs_detector(source)
    assert result.dataset.digest == zip_result.dataset.digest
    assert result.dataset.read_identities() == [photo.identity for photo in photos]
    assert [(s.key, s.reason[:7]) for s in result.skipped] == [("blank/0.png", "No face")]
    reference_crops = {photo.key: photo for photo in list_photos(shared / "data/lfw-aligned.zip")}
    for key, image in read_stored_records(result).items():
        crops = decode_face(image).ravel(), decode_face(reference_crops[key].read()).ravel()
        assert np.corrcoef(*crops)[0, 1] > 0.7
