"""Records as a CSV download, in which text stays text."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence

from fastapi.responses import StreamingResponse
from pydantic import BaseModel


def create_csv_response(
    name: str, row_type: type[BaseModel], pages: Iterable[Sequence[BaseModel]]
) -> StreamingResponse:
    def iter_chunks() -> Iterator[str]:
        yield "\ufeff" + _format_rows(
            [row_type.model_fields]
        )  # without a BOM, Excel garbles accents
        for page in pages:
            yield _format_rows(
                map(_escape_cell, row.model_dump(mode="json").values()) for row in page
            )

    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return StreamingResponse(iter_chunks(), media_type="text/csv", headers=headers)


def _format_rows(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue()


def _escape_cell(value: object) -> object:
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
