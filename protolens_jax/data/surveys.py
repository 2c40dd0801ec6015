"""What survey tools really write: the further header rows and the previews of Qualtrics and SurveyMonkey."""

import itertools
from collections.abc import Iterator, Sequence

from protolens_jax.data.source import RawTable, Row
from protolens_jax.runtime.inputs import is_blank


def _further_header_rows(names: list[str], rows: Sequence[Row]) -> int:
    """Count a survey's header rows after the first. Qualtrics has two more, and SurveyMonkey one."""
    for count, row in enumerate(rows, 1):
        if any(isinstance(cell, str) and cell.startswith(('{"ImportId":', "{'ImportId':")) for cell in row.cells):
            return count
    below = dict(zip(names, rows[0].cells, strict=False)) if rows else {}
    respondent = [cell for name, cell in below.items() if name.lower().replace("_", " ") == "respondent id"]
    return int(
        below.get("StartDate") == "Start Date"
        or below.get("ResponseId") == "Response ID"
        or "Open-Ended Response" in below.values()
        or any(map(is_blank, respondent))
    )


def without_survey_rows(grid: RawTable) -> RawTable:
    """Drop a survey's further header rows, and the previews by its own author."""
    names = list(map(str, grid.names))
    headers = _further_header_rows(names, list(itertools.islice(grid.rows(), 2)))
    marks = []
    if "ResponseId" in names or headers:
        marks = [at for at, name in enumerate(names) if name in ("Status", "DistributionChannel")]

    def is_preview(row: Row) -> bool:
        return any(row.cell(at) in ("Survey Preview", "Survey Test", "preview") for at in marks)

    def rows() -> Iterator[Row]:
        return itertools.filterfalse(is_preview, itertools.islice(grid.rows(), headers, None))

    notices = [f"skipped the survey's {headers} further header row(s)."] if headers else []
    previews = sum(map(is_preview, grid.rows())) if marks else 0
    if previews:
        notices.append(f"skipped {previews:,} row(s) that are previews of the survey.")
    return grid._replace(rows=rows, notices=[*grid.notices, *notices]) if notices else grid
