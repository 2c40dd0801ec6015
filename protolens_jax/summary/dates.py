"""Read a column of dates. Its form is decided once, for the whole column, and a form that is ambiguous is refused."""

import calendar
import datetime
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dateutil import parser

from protolens_jax.runtime.errors import ProtoLensError

MONTHS = {
    name.lower(): at for names in (calendar.month_name, calendar.month_abbr) for at, name in enumerate(names) if at
} | {"sept": 9}
_MONTH = rf"(?:{'|'.join(sorted(MONTHS, key=len, reverse=True))})\b\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:19|20)\d\d"
_TIME_BEFORE_A_YEAR = rf" [\d:]{{5,8}}(?: [+\w]{{3,5}})?(?= {_YEAR})"
_FORMS = {
    "year first": rf"{_YEAR}(?P<mark>[/.-])\d{{1,2}}(?:(?P=mark)\d{{1,2}})?|^{_YEAR}[01]\d[0-3]\d$",
    "numbers": r"(?P<first>\d{1,2})(?P<between>[/. -]) ?(?P<second>\d{1,2})(?:(?P=between)|(?P<comma>,)) ?"
    r"(?P<last>\d{4}|\d\d)",
    "month and year": rf"\d{{1,2}}[/.-]{_YEAR}",
    "month's name": rf"(?:{_DAY}[ -](?:of )?{_MONTH}|{_MONTH}[ -]{_DAY})(?:{_TIME_BEFORE_A_YEAR})?"
    rf",?[ -](?:{_YEAR}|\d\d(?!:))|{_MONTH},?[ -]{_YEAR}|{_YEAR}[ -]{_MONTH}(?:[ -]\d\d?)?",
    "month and number": rf"{_MONTH}(?P<joint>[ -]'?|')(?P<number>\d\d?)",
    "no year": rf"{_DAY}[ -]{_MONTH}",
}
_PATTERNS = {name: re.compile(rf"(?<![\w.])(?:{form})(?![\d./-]?\d)", re.IGNORECASE) for name, form in _FORMS.items()}
_LONGEST_CELL = 100
_UNIX_SECONDS = range(631_152_000, 4_102_444_800)
"""From 1990 to 2100."""
_UNIX_UNITS = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
_WRITE_IT_OUT = "Write them as 2024-03-31."


class Dates(NamedTuple):
    """The date in each cell that holds one, and a few words on how they were read."""

    of: dict[Any, datetime.date]
    how: str


def _unix_times(cells: Sequence[Any]) -> Dates | None:
    seconds = {cell: int(float(cell)) for cell in cells if re.fullmatch(r"\d{9,19}(\.\d+)?", str(cell))}
    for unit, size in _UNIX_UNITS.items() if seconds else ():
        if all(value // size in _UNIX_SECONDS for value in seconds.values()):
            found = {cell: datetime.datetime.fromtimestamp(x // size, datetime.UTC) for cell, x in seconds.items()}
            return Dates({cell: time.date() for cell, time in found.items()}, f"Unix times in {unit}, by UTC")
    return None


def _parsed(text: str, **order: Any) -> datetime.date | None:
    try:
        date = parser.parse(text, ignoretz=True, default=datetime.datetime(2000, 1, 1), **order).date()
    except (ValueError, OverflowError):
        return None
    far_ahead = str(date.year) not in text and date.year > datetime.date.today().year + 1
    return date.replace(year=date.year - 100) if far_ahead else date


def _are_versions(found: Sequence[re.Match[str]]) -> bool:
    """Numbers with dots between them are versions, unless a leading zero or a year at the end shows them as dates."""
    dotted = all(re.fullmatch(r"\d+\.\d+(?:\.\d{1,2})?", one[0]) for one in found)
    return dotted and not any(re.search(r"(?:^|\.)0\d|\.\d{4}$", one[0]) for one in found)


def _day_first(found: Sequence[re.Match[str]]) -> bool:
    first, second = ([one[0] for one in found if int(one[part]) > 12] for part in ("first", "second"))
    if first and second:
        raise ProtoLensError(f"The dates mix day first, as in {first[0]}, with month first, as in {second[0]}.")
    if first and all(len(one["last"]) == 2 and 0 < int(one["last"]) <= 31 for one in found):
        firsts, lasts = ({int(one[part]) for one in found} for part in ("first", "last"))
        if max(firsts) - min(firsts) < max(lasts) - min(lasts):
            raise ProtoLensError(f"In dates such as {first[0]}, the day or the year could come first. {_WRITE_IT_OUT}")
    if first or second:
        return bool(first)
    customary = all(one["between"] == "." or one["comma"] for one in found)  # As in 1.2.2024, and in "01 2, 2024".
    if not customary and (unclear := [one[0] for one in found if int(one["first"]) != int(one["second"])]):
        raise ProtoLensError(f"In dates such as {unclear[0]}, the day or the month could come first. {_WRITE_IT_OUT}")
    return not found[0]["comma"]


def _check_years(found: Sequence[re.Match[str]]) -> None:
    """A spreadsheet writes March 2013 as Mar-13. With a space, only a number that is no day shows it to be a year."""
    if all(len(one["number"]) == 2 for one in found) and any(
        one["joint"] != " " or not 0 < int(one["number"]) <= 31 for one in found
    ):
        return
    raise ProtoLensError(f"In dates such as {found[0][0]!r}, the number could be a day or a year. {_WRITE_IT_OUT}")


def _read(form: str, found: dict[Any, re.Match[str]]) -> tuple[dict[Any, datetime.date | None], str]:
    matches = list(found.values())
    if form == "no year":
        raise ProtoLensError(f"Dates such as {matches[0][0]!r} have no year. {_WRITE_IT_OUT}")
    if form == "month and number":
        _check_years(matches)
        return {c: _parsed(f"1 {x[0][:3]} {x['number']}", dayfirst=True) for c, x in found.items()}, "months and years"
    if form == "numbers":
        day_first = _day_first(matches)
        written = {cell: f"{one['first']}/{one['second']}/{one['last']}" for cell, one in found.items()}
        how = f"dates with the {'day' if day_first else 'month'} first"
        return {cell: _parsed(text, dayfirst=day_first) for cell, text in written.items()}, how
    dotless = {cell: one[0] if form == "month's name" else one[0].replace(".", "-") for cell, one in found.items()}
    return {cell: _parsed(text) for cell, text in dotless.items()}, "dates"


def read_dates(cells: Sequence[Any], *, expected: bool) -> Dates:
    """The dates among these distinct cells, if they are `expected` or most cells hold one. A phrase may surround it."""
    if (unix := _unix_times(cells)) and len(unix.of) > len(cells) / 2:
        return unix
    dates: dict[Any, Any] = {}
    forms: dict[str, dict[Any, re.Match[str]]] = {name: {} for name in _PATTERNS}
    for cell in cells:
        value = cell.start_time if isinstance(cell, pd.Period) else cell
        if isinstance(value, datetime.date | np.datetime64):
            dates[cell] = pd.Timestamp(value).date()
        elif len(text := str(cell)) <= _LONGEST_CELL:
            for name, pattern in _PATTERNS.items():
                if found := pattern.search(text):
                    forms[name][cell] = found
                    break
    written = [one for found in forms.values() for one in found.values()]
    if not expected and (len(dates) + len(written) <= len(cells) / 2 or (written and _are_versions(written))):
        return Dates({}, "")
    ways = ["dates"]
    for form, own in forms.items():
        if own:
            parsed, how = _read(form, own)
            dates, ways = dates | parsed, [*ways, how]
    return Dates({cell: date for cell, date in dates.items() if date}, max(ways, key=len))
