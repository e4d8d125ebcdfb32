"""Reads two columns of a CSV file, detecting its delimiter and header row."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from pathlib import Path

from kithface.datasets.readers.file_errors import translate_read_errors
from kithface.errors import KithfaceError

IDENTITY_HEADERS = ("identity", "person", "personid", "subject", "label", "name")

_DELIMITERS = ",;\t|"
_HEADER_SEARCH_ROWS = 20

type ColumnIndices = tuple[int, int]


def read_columns(
    source: Path,
    headers: tuple[Sequence[str], Sequence[str]],
    infer_columns: Callable[[list[str]], ColumnIndices | None] = lambda _: None,
) -> Iterator[tuple[int, str, str]]:
    """Yields each row's line number and its two cells.

    `headers` lists each column's accepted names, in order of precedence. For a file without a
    header, `infer_columns` finds the columns from the first data row.
    """
    leading_rows = {
        d: [row for _, row in islice(_read_rows(source, d), _HEADER_SEARCH_ROWS)]
        for d in _DELIMITERS
    }
    for index, delimiter in product(range(_HEADER_SEARCH_ROWS), _DELIMITERS):
        row = leading_rows[delimiter][index] if index < len(leading_rows[delimiter]) else []
        header_columns = _find_header_columns(row, headers)
        if columns := header_columns or infer_columns(row):
            break
    else:
        first, second = (names[0] for names in headers)
        raise KithfaceError(
            f"{source} needs a header row with the columns {first!r} and {second!r}."
        )
    for line_number, row in islice(
        _read_rows(source, delimiter), index + bool(header_columns), None
    ):
        if any(row):
            cells = dict(enumerate(row))
            yield line_number, cells.get(columns[0], ""), cells.get(columns[1], "")


def _find_header_columns(
    row: list[str], headers: tuple[Sequence[str], Sequence[str]]
) -> ColumnIndices | None:
    cells = [re.sub(r"[\W_]", "", cell.lower()) for cell in row]
    first, second = ([cells.index(name) for name in names if name in cells] for names in headers)
    return (first[0], second[0]) if first and second else None


def _read_rows(source: Path, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    with translate_read_errors(source), source.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
        try:
            for row in reader:
                yield reader.line_num, [cell.strip() for cell in row]
        except csv.Error as error:
            raise KithfaceError(f"Line {reader.line_num} of {source}: {error}.") from error
