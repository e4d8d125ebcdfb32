import tracemalloc
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kithface.common.storage_path import StoragePath
from kithface.datasets import importer
from kithface.datasets.importer import needs_detector
from kithface.datasets.readers.recordio import read_recordio
from kithface.datasets.synthetic.faces import draw_face
from kithface.errors import KithfaceError
from kithface.vision.crops import decode_face
from tests.support.corruption import corrupt_bytes
from tests.support.dataset_layouts import read_stored_records
from tests.support.images import encode_image
from tests.support.recordio_writer import MAGIC, encode_frame, encode_payload, write_recordio

JPEG = encode_image(draw_face(0, 0), "JPEG", quality=20)
SMALL_RECORDIO = b"".join(
    map(
        encode_frame,
        [
            encode_payload(0, [3, 4]),
            encode_payload(1, 0, MAGIC * 2 + b"abc"),
            encode_payload(2, [1, 5], b"de"),
        ],
    )
)


@pytest.fixture(scope="module")
def rec_path(tmp_path_factory):
    return tmp_path_factory.mktemp("recordio") / "train.rec"


@pytest.mark.parametrize("ms1m", [True, False])
def test_images_are_unchanged_and_labels_are_dense(rec_path, run_import, face_files, ms1m):
    write_recordio(rec_path, zip([70, 70, 3, 3, 70, 9], face_files.values(), strict=True), ms1m)
    result = run_import(rec_path.parent)
    assert not needs_detector(rec_path) and not needs_detector(rec_path.parent)
    assert (result.dataset.read_identities(), result.skipped) == (["70", "3", "9"], [])
    assert [record.label for record in result.dataset.read_records()] == [0, 0, 1, 1, 0, 2]
    assert list(read_stored_records(result).values()) == list(face_files.values())


def test_leading_header_and_label_arrays_are_parsed(rec_path):
    rec_path.write_bytes(SMALL_RECORDIO)
    assert list(read_recordio(rec_path)) == [("0", "0/1", MAGIC * 2 + b"abc"), ("1", "1/2", b"de")]


@given(st.lists(st.sampled_from([MAGIC, b"x", b"four"]), min_size=1).map(b"".join))
def test_image_containing_the_magic_number_round_trips(rec_path, image):
    write_recordio(rec_path, [(5, image), (6, image)])
    assert [record[2] for record in read_recordio(rec_path)] == [image, image]


@given(corrupt_bytes(SMALL_RECORDIO))
def test_corrupt_file_yields_records_or_raises_kithface_error(rec_path, content):
    rec_path.write_bytes(content)
    with suppress(KithfaceError):
        assert len(list(read_recordio(rec_path))) <= 3


def test_invalid_records_are_reported(rec_path, run_import, face_files):
    face = face_files["Zoë/0.jpg"]
    wide = encode_image(draw_face(0, 0)[:90], "JPEG")
    write_recordio(
        rec_path, [(1, face[:-900]), (1, wide), (1, b""), (-1, face), (0.5, face), (2, face)]
    )
    result = run_import(rec_path)
    assert [entry.key for entry in result.skipped] == ["1/0", "1/1", "1/2", "record 3", "record 4"]
    assert read_stored_records(result) == {"2/5": face}


@pytest.mark.parametrize("image_format", ["JPEG", "PNG"])
def test_undecodable_record_with_a_valid_size_is_skipped(rec_path, run_import, image_format):
    face = encode_image(draw_face(0, 0), image_format)
    offset = face.index(b"\xff\xc4" if image_format == "JPEG" else b"IDAT") + 4
    undecodable = face[:offset] + b"\xfe" * 17 + face[offset + 17 :]
    write_recordio(rec_path, [(1, face), (1, undecodable), (2, face)])
    result = run_import(rec_path)
    assert [entry.key for entry in result.skipped] == ["1/1"]
    assert list(read_stored_records(result)) == ["1/0", "2/2"]


@given(st.integers(0, len(JPEG) - 1), st.binary(min_size=1, max_size=4))
def test_every_imported_record_decodes(tmp_path_factory, offset, replacement):
    directory = tmp_path_factory.mktemp("mutated")
    mutated = JPEG[:offset] + replacement + JPEG[offset + len(replacement) :]
    write_recordio(directory / "train.rec", [(1, JPEG), (1, mutated)])
    result = importer.import_dataset(
        directory, StoragePath(str(directory), "stored"), detector=None
    )
    assert {decode_face(image).shape for image in read_stored_records(result).values()} == {
        (112, 112, 3)
    }


def test_truncated_file_is_rejected(rec_path, run_import, face_files):
    write_recordio(rec_path, enumerate(face_files.values()), ms1m=False)
    rec_path.write_bytes(rec_path.read_bytes()[:-100])
    with pytest.raises(KithfaceError, match="truncated or damaged at byte"):
        run_import(rec_path)


def test_memory_use_is_bounded(rec_path, run_import, face_files, monkeypatch):
    monkeypatch.setattr(importer, "SHARD_ROWS", 64)
    write_recordio(rec_path, ((n % 7, face_files["Zoë/0.jpg"]) for n in range(6000)), ms1m=False)
    digest = run_import(rec_path, worker_count=1).dataset.digest
    tracemalloc.start()
    try:
        dataset = run_import(rec_path, worker_count=2).dataset
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (dataset.image_count, dataset.digest) == (6000, digest)
    assert peak_bytes < rec_path.stat().st_size / 5


def test_real_im2rec_file_is_imported(run_import, shared):
    result = run_import(shared / "data/formats/im2rec_train.rec")
    assert (result.dataset.image_count, result.dataset.read_identities(), result.skipped) == (
        1632,
        ["0"],
        [],
    )
    assert decode_face(next(result.dataset.read_records()).image).shape == (112, 112, 3)
