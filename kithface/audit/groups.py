"""The user's own grouping of people. Kithface infers none."""

from pathlib import Path

from kithface.common.names import normalize_name
from kithface.datasets.readers.csv_columns import IDENTITY_HEADERS, read_columns
from kithface.errors import KithfaceError


def read_groups(source: Path) -> dict[str, set[str]]:
    """Each group's people, by normalized name. One person may be in several, on a row each."""
    spellings: dict[str, str] = {}
    groups: dict[str, set[str]] = {}
    for line_number, person, group in read_columns(source, (IDENTITY_HEADERS, ("group",))):
        if not normalize_name(person):
            raise KithfaceError(f"Line {line_number} of {source} names no person.")
        if normalize_name(group):
            spelling = spellings.setdefault(normalize_name(group), group)
            groups.setdefault(spelling, set()).add(normalize_name(person))
    if not groups:
        raise KithfaceError(f"{source} puts nobody in a group.")
    return dict(sorted(groups.items()))
