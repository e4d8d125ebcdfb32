"""Lists of pairs in the format of LFW's `pairs.txt`."""

import re
from dataclasses import dataclass
from pathlib import Path

from kithface.common.names import validate_name
from kithface.datasets.readers.file_errors import translate_read_errors
from kithface.errors import KithfaceError

_HEADER = re.compile(r"(\d{1,9})\s+(\d{1,9})")
_NUMBER = re.compile(r"\d{1,9}")


@dataclass(frozen=True)
class PairList:
    fold_count: int
    left: list[str]
    """Record keys without their extension, such as `ada/ada_0001`."""
    right: list[str]
    is_same: list[bool]


def read_pairs(path: Path) -> PairList:
    with translate_read_errors(path):
        text = path.read_text(encoding="utf-8-sig")
    lines = [(n, line.strip()) for n, line in enumerate(text.splitlines(), 1) if line.strip()]
    if not lines or not (header := _HEADER.fullmatch(lines[0][1])):
        raise KithfaceError(
            f"{path} must start with the number of folds and of matching pairs in each, "
            "such as '10 300'."
        )
    fold_count, matches_per_fold = map(int, header.groups())
    left, right = [], []
    for line_number, line in lines[1:]:
        # Names may contain spaces only if the fields are tab-separated.
        fields = [field.strip() for field in line.split("\t" if "\t" in line else None)]
        if len(fields) == 3:
            fields.insert(2, fields[0])
        if len(fields) != 4 or not all(map(_NUMBER.fullmatch, fields[1::2])):
            raise KithfaceError(
                f"Line {line_number} of {path} is neither 'name 1 2' nor 'name 1 other_name 2'."
            )
        left.append((validate_name(fields[0]), int(fields[1])))
        right.append((validate_name(fields[2]), int(fields[3])))
    if not left or len(left) != 2 * fold_count * matches_per_fold:
        raise KithfaceError(
            f"{path} lists {len(left)} pairs, but its first line declares {fold_count} folds "
            f"of {2 * matches_per_fold}."
        )
    same = [
        left_photo[0] == right_photo[0] for left_photo, right_photo in zip(left, right, strict=True)
    ]
    return PairList(fold_count, _format_keys(left), _format_keys(right), same)


def _format_keys(photos: list[tuple[str, int]]) -> list[str]:
    return [f"{name}/{name}_{number:04d}" for name, number in photos]
