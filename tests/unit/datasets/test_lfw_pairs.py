from pathlib import PurePosixPath

import pytest

from kithface.datasets.readers.directory import list_photos
from kithface.datasets.readers.lfw_pairs import PairList, read_pairs
from kithface.errors import KithfaceError

REFERENCE_TEXT = "1\t1\nZoë\t1\t12\nAgent 7\t3\tZoë\t2\n"


@pytest.mark.parametrize(
    "text",
    [
        REFERENCE_TEXT,
        "\ufeff" + REFERENCE_TEXT.replace("\n", "\t\r\n\r\n"),
        REFERENCE_TEXT.replace("\t1", "  1").replace("ë", "e\u0308").rstrip(),
    ],
)
def test_formatting_variants_parse_identically(tmp_path, text):
    (tmp_path / "pairs.txt").write_bytes(text.encode())
    assert read_pairs(tmp_path / "pairs.txt") == PairList(
        1, ["Zoë/Zoë_0001", "Agent 7/Agent 7_0003"], ["Zoë/Zoë_0012", "Zoë/Zoë_0002"], [True, False]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must start with"),
        (REFERENCE_TEXT + "ada\n", "Line 4"),
        ("2" + REFERENCE_TEXT[1:], "lists 2 pairs"),
    ],
)
def test_malformed_file_is_rejected(tmp_path, text, message):
    (tmp_path / "pairs.txt").write_bytes(text.encode())
    with pytest.raises(KithfaceError, match=message):
        read_pairs(tmp_path / "pairs.txt")


def test_lfw_pairs_refer_to_existing_lfw_photos(shared):
    pairs = read_pairs(shared / "data/lfw-pairs.txt")
    photos = list_photos(shared / "data/lfw-aligned.zip")
    assert (pairs.fold_count, pairs.is_same) == (10, ([True] * 300 + [False] * 300) * 10)
    assert {*pairs.left, *pairs.right} < {str(PurePosixPath(p.key).with_suffix("")) for p in photos}
