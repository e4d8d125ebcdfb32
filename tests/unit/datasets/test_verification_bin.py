import pickle
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings

from kithface.datasets.readers.verification_bin import read_bin
from kithface.errors import KithfaceError
from kithface.vision.crops import decode_face
from tests.support.corruption import corrupt_bytes

IMAGES = [b"\xff\xd8one", b"\xff\xd8two", b"\xff\xd8one", b"\x89three"]
ARRAYS = [np.frombuffer(image, np.uint8)[:, None].copy() for image in IMAGES]
IS_SAME = [True, False]


@pytest.fixture(scope="module")
def bin_path(tmp_path_factory):
    return tmp_path_factory.mktemp("verification") / "set.bin"


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("images", [IMAGES, ARRAYS, [*map(bytearray, IMAGES)]])
@pytest.mark.parametrize("is_same", [IS_SAME, [1, 0], np.array(IS_SAME), list(np.array(IS_SAME))])
def test_all_protocols_and_container_types_are_read(bin_path, protocol, images, is_same):
    bin_path.write_bytes(pickle.dumps((images, is_same), protocol))
    assert read_bin(bin_path) == (IMAGES, IS_SAME)


def test_python_2_pickle_is_read(bin_path):
    bin_path.write_bytes(b"\x80\x02]q\x00(U\x02\xff\xd8q\x01U\x01bq\x02e]q\x03\x88a\x86q\x04.")
    assert read_bin(bin_path) == ([b"\xff\xd8", b"b"], [True])


def test_real_verification_set_is_read(shared):
    images, is_same = read_bin(shared / "data/formats/small_lfw.bin")
    assert (len(images), is_same) == (20, [True] * 10)
    assert all(decode_face(image).std() > 10 for image in images)


def test_pickle_cannot_execute_code(bin_path):
    marker = bin_path.with_name("created")
    bin_path.write_bytes(f"cos\nmkdir\n(V{marker}\ntR.".encode())
    with pytest.raises(KithfaceError, match="not a verification set"):
        read_bin(bin_path)
    assert not marker.exists()


@pytest.mark.parametrize(
    "content",
    [
        pickle.dumps((IMAGES[:3], IS_SAME)),
        pickle.dumps(([], [])),
        pickle.dumps(([10**9, 10**9], [True])),
        pickle.dumps((IMAGES, [2, 0])),
        b"\x80\x02]r\xff\xff\xff\x7f.",
        b"\x80\x05\x96" + (2**40).to_bytes(8, "little") + b".",
    ],
    ids=["odd", "empty", "numbers", "flag", "huge memo index", "huge length"],
)
def test_invalid_pickles_are_rejected(bin_path, content):
    bin_path.write_bytes(content)
    with pytest.raises(KithfaceError, match="not a verification set"):
        read_bin(bin_path)


@settings(max_examples=300)
@given(corrupt_bytes(pickle.dumps((ARRAYS, IS_SAME), 3)))
def test_corrupt_file_returns_pairs_or_raises_kithface_error(bin_path, content):
    bin_path.write_bytes(content)
    with suppress(KithfaceError):
        images, is_same = read_bin(bin_path)
        assert len(images) == 2 * len(is_same)
        assert {type(image) for image in images} == {bytes}
