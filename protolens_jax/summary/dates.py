"""Read a column of dates. Its form is decided once, for the whole column, and a form that is ambiguous is refused."""

import calendar
import datetime
import functools
import re
import statistics
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dateutil import parser

from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.inputs import is_blank

MONTHS = {name.lower(): number for number, name in enumerate(calendar.month_name) if name}
MONTHS |= {name[:3]: number for name, number in MONTHS.items()} | {"sept": 9}
_MONTH = rf"(?:{'|'.join(sorted(MONTHS, key=len, reverse=True))})\b\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:19|20)\d\d"
_TIME_BEFORE_A_YEAR = rf" [\d:]{{5,8}}(?: [+\w]{{3,5}})?(?= {_YEAR})"
_FORMS = {
    "year first": rf"{_YEAR}(?P<mark>[/.-])\d{{1,2}}(?:(?P=mark)\d{{1,2}})?|^{_YEAR}[01]\d[0-3]\d$",
    "numbers": r"(?P<first>\d{1,2})(?P<between>[/. -]) ?(?P<second>\d{1,2})(?:(?P=between)|(?P<comma>,)) ?"
    r"(?P<last>\d{4}|\d\d)",
    "month and year": rf"\d{{1,2}}[/.-]{_YEAR}",
    "month's name": rf"(?:{_DAY}[ /-](?:of )?{_MONTH}|{_MONTH}[ /-]{_DAY})(?:{_TIME_BEFORE_A_YEAR})?"
    rf",?[ /-](?:{_YEAR}|\d\d(?!:))|{_MONTH},?[ /-]{_YEAR}|{_YEAR}[ /-]{_MONTH}(?:[ /-]\d\d?)?",
    "month and number": rf"{_MONTH}(?P<joint>[ -]'?|')(?P<number>\d\d?)",
    "no year": rf"{_DAY}[ -]{_MONTH}",
}
_PATTERNS = {name: re.compile(rf"(?<![\w.])(?:{form})(?![\d./-]?\d)", re.IGNORECASE) for name, form in _FORMS.items()}
_AROUND_A_NAME = re.compile(r"(?P<first>\d\d)[ /-][a-z]+[ /-](?P<last>\d\d)", re.IGNORECASE)
_DOTTED = re.compile(r"\d+(?:\.\d+)+")
_LONGEST_CELL = 100
"""A longer cell is a text, even if it mentions a date."""
_FEW_YEARS = 5
"""First parts that lie this close together could well be years."""
_ORDERS = {"dmy": "day", "mdy": "month", "ymd": "year"}
"""Each order of a date's numbers, and what comes first in it."""
_WRITE_IT_OUT = "Write them as 2024-03-31."
_NAME_THE_ORDER = "Say which with --date-order dmy, mdy or ymd, or write them as 2024-03-31."


_CLOCKS = {
    "Excel's day numbers": ("D", "1899-12-30"),
    "Unix times in seconds": ("s", "unix"),
    "Unix times in milliseconds": ("ms", "unix"),
    "Unix times in microseconds": ("us", "unix"),
    "Unix times in nanoseconds": ("ns", "unix"),
}
"""The ways to write a date as one number, each with pandas' name for its unit and its origin."""
_LIKELY_DAYS = ("1990-01-01", "2100-01-01")
"""A number can be a date if it lies between these."""

Matches = dict[Any, re.Match[str]]
"""The date that is written in each cell."""
DateReader = Callable[[re.Match[str]], datetime.date | None]


class Dates(NamedTuple):
    """The date in each cell that holds one, and a few words on how they were read."""

    of: dict[Any, datetime.date]
    how: str


def numbers_as_dates(cells: Sequence[Any]) -> Dates | None:
    """Read distinct cells that are mostly bare numbers as dates, if they can be. They could as well be IDs."""
    bare = [cell for cell in cells if re.fullmatch(r"\d{5,19}([.,]\d+)?", str(cell))]
    if len(bare) <= len(cells) / 2:
        return None
    numbers = [int(re.split("[.,]", str(cell))[0]) for cell in bare]
    for name, (unit, origin) in _CLOCKS.items():
        try:
            times = pd.to_datetime(numbers, unit=unit, origin=origin)
        except (ValueError, OverflowError):
            continue
        if pd.Series(times).between(*_LIKELY_DAYS, inclusive="left").all():
            return Dates(dict(zip(bare, times.date, strict=True)), name)
    return None


def _parse(text: str, **order: Any) -> datetime.date | None:
    try:
        date = parser.parse(text, ignoretz=True, default=datetime.datetime(2000, 1, 1), **order).date()
    except (ValueError, OverflowError):
        return None
    far_ahead = str(date.year) not in text and date.year > datetime.date.today().year + 1
    return date.replace(year=date.year - 100) if far_ahead else date


def _parts(written: Sequence[re.Match[str]], name: str) -> list[int]:
    return [int(one[name]) for one in written]


def _are_versions_and_not_dates(cells: Sequence[Any]) -> bool:
    """Say whether numbers with dots are versions.

    A leading zero or a year in full shows them to be dates. So do first parts that reach past 12 and vary more than the
    last ones, since a version's first part is its steadiest.
    """
    dotted = [str(cell).split(".") for cell in cells if _DOTTED.fullmatch(str(cell))]
    if len(dotted) <= len(cells) / 2:
        return False
    if any(re.fullmatch(r"0\d", part) for parts in dotted for part in parts):
        return False
    if any(len(parts[-1]) == 4 for parts in dotted):
        return False
    if not all(len(parts) == 3 and len(parts[-1]) == 2 for parts in dotted):
        return True
    days, months, years = (set(map(int, column)) for column in zip(*dotted, strict=True))
    are_valid = days <= set(range(1, 32)) and months <= set(range(1, 13))
    return not (are_valid and max(days) > 12 and len(days) > len(years))


def _is_in_a_code(written: re.Match[str]) -> bool:
    """Whether more is joined to it, as in "INV-2024-03". Words may stand around a date, but a space sets them off."""
    before = written.string[: written.start()]
    after = written.string[written.end() :]
    return before.endswith(("-", "/", "#")) or bool(re.match("[_-][A-Za-z]", after))


def _could_start_with_the_year(written: Sequence[re.Match[str]]) -> bool:
    """Whether dates such as 23-11-20 could be of 2023, and would then be as likely as those of 2020."""
    if not all(len(one["first"]) == len(one["last"]) == 2 for one in written):
        return False
    firsts = _parts(written, "first")
    lasts = _parts(written, "last")
    firsts_can_be_years = 2000 + max(firsts) <= datetime.date.today().year + 1
    lasts_can_be_days = all(1 <= last <= 31 for last in lasts)
    if not (firsts_can_be_years and lasts_can_be_days):
        return False
    else_all_before_2010 = max(lasts) < 10
    return else_all_before_2010 or _spread(firsts) <= max(_spread(lasts), _FEW_YEARS)


def _spread(numbers: Sequence[int]) -> int:
    return max(numbers) - min(numbers)


def _day_or_year(example: str) -> ProtoLensError:
    return ProtoLensError(f"In dates such as {example}, the day or the year could come first. {_NAME_THE_ORDER}")


def _check_day_comes_first(written: Sequence[re.Match[str]]) -> None:
    """Refuse dates such as 24-Mar-05 if the last number varies more than the first. Spreadsheets put the day first."""
    matches = (_AROUND_A_NAME.fullmatch(one[0]) for one in written)
    around = [match for match in matches if match]
    if len(around) < len(written) or not _could_start_with_the_year(around):
        return
    if _spread(_parts(around, "first")) < _spread(_parts(around, "last")):
        raise _day_or_year(around[0][0])


def _infer_order(written: Sequence[re.Match[str]]) -> str:
    """Tell the order of the numbers in dates such as 03/04/24, or refuse them if it could be either."""
    day_first = [one[0] for one in written if int(one["first"]) > 12]
    month_first = [one[0] for one in written if int(one["second"]) > 12]
    if day_first and month_first:
        raise ProtoLensError(
            f"The dates mix day first, as in {day_first[0]}, with month first, as in {month_first[0]}."
        )
    if day_first and statistics.median(_parts(written, "first")) > 31:
        return "ymd"
    if day_first and _could_start_with_the_year(written):
        raise _day_or_year(day_first[0])
    if day_first or month_first:
        return "dmy" if day_first else "mdy"
    customary = all(one["between"] == "." or one["comma"] for one in written)  # As in 1.2.2024, and in "01 2, 2024".
    unclear = [one[0] for one in written if int(one["first"]) != int(one["second"])]
    if unclear and not customary:
        raise ProtoLensError(f"In dates such as {unclear[0]}, the day or the month could come first. {_NAME_THE_ORDER}")
    return "mdy" if written[0]["comma"] else "dmy"


def _read_in_order(written: re.Match[str], order: str) -> datetime.date | None:
    """Read a date's three numbers in this order and in no other, which the parser would try by itself."""
    parts = dict(zip(order, written.group("first", "second", "last"), strict=True))
    day, month, year = parts["d"], int(parts["m"]), parts["y"]
    is_possible = 1 <= int(day) <= 31 and 1 <= month <= 12 and len(year) > 1
    if not is_possible:
        return None
    return _parse(f"{day} {calendar.month_abbr[month]} {year}", dayfirst=True)


def _check_years(written: Sequence[re.Match[str]]) -> None:
    """Refuse "Mar 13", where the number could be a day. A spreadsheet writes March 2013 as "Mar-13"."""
    have_two_digits = all(len(one["number"]) == 2 for one in written)
    one_is_no_day = any(one["joint"] != " " or not 0 < int(one["number"]) <= 31 for one in written)
    if have_two_digits and one_is_no_day:
        return
    raise ProtoLensError(f"In dates such as {written[0][0]!r}, the number could be a day or a year. {_WRITE_IT_OUT}")


def _check_not_half_converted(converted: Sequence[datetime.date], left: Sequence[re.Match[str]]) -> None:
    """Refuse what a spreadsheet makes of another country's dates.

    It converts those that it can read, with the day and the month swapped, and leaves those after the 12th as text.
    """
    could_be_swapped = all(date.day <= 12 for date in converted) and any(date.day != date.month for date in converted)
    could_not_be_read = all(max(int(one["first"]), int(one["second"])) > 12 for one in left)
    if left and could_be_swapped and could_not_be_read:
        raise ProtoLensError(
            f"The column of dates is half converted: some cells are dates, such as {converted[0]}, and those after "
            f"the 12th are text, such as {left[0][0]}. A spreadsheet has probably swapped the day and the month in "
            "the first kind. Use the original file, or import it again with that column as text. If those cells are "
            "right, name the order of the others with --date-order."
        )


def _read_month_and_year(written: re.Match[str]) -> datetime.date | None:
    month = written[0][:3]
    return _parse(f"1 {month} {written['number']}", dayfirst=True)


def _choose_reader(form: str, written: Sequence[re.Match[str]], order: str | None) -> tuple[DateReader, str]:
    """Decide how all dates of one form are read, and say so in a few words. Refuse them if that is ambiguous."""
    if form == "no year":
        raise ProtoLensError(f"Dates such as {written[0][0]!r} have no year. {_WRITE_IT_OUT}")
    if form == "month and number":
        _check_years(written)
        return _read_month_and_year, "months and years"
    if form == "numbers":
        order = order or _infer_order(written)
        return functools.partial(_read_in_order, order=order), f"dates with the {_ORDERS[order]} first"
    if form == "month's name":
        if order is None:
            _check_day_comes_first(written)
        return lambda one: _parse(one[0], yearfirst=order == "ymd"), "dates"
    return lambda one: _parse(one[0].replace(".", "-")), "dates"


def _sort_by_form(cells: Sequence[Any]) -> tuple[dict[Any, datetime.date], dict[str, Matches]]:
    """Sort out the cells that are dates already, and those in which one is written in each of the forms."""
    dates = {}
    forms: dict[str, Matches] = {name: {} for name in _PATTERNS}
    for cell in cells:
        value = cell.start_time if isinstance(cell, pd.Period) else cell
        if isinstance(value, datetime.date | np.datetime64):
            dates[cell] = pd.Timestamp(value).date()
        elif len(str(cell)) <= _LONGEST_CELL:
            text = " ".join(str(cell).split())
            for name, pattern in _PATTERNS.items():
                if found := pattern.search(text):
                    forms[name][cell] = found
                    break
    return dates, forms


def read_dates(cells: Sequence[Any], *, expected: bool, order: str | None = None) -> Dates:
    """The dates among these distinct cells, if they are `expected` or most cells hold one. A phrase may surround it.

    Bare numbers are dates only if they are expected. `order` is that of the numbers in a date, such as "dmy".
    """
    counted = numbers_as_dates(cells) if expected else None
    if counted:
        return counted
    dates, forms = _sort_by_form(cells)
    n_written = sum(not _is_in_a_code(one) for found in forms.values() for one in found.values())
    most_hold_one = len(dates) + n_written > len(cells) / 2
    if not expected and (not most_hold_one or _are_versions_and_not_dates(cells)):
        return Dates({}, "")
    ways = ["dates"]
    for form, found in forms.items():
        if found:
            read, how = _choose_reader(form, list(found.values()), order)
            parsed = {cell: read(written) for cell, written in found.items()}
            dates |= {cell: date for cell, date in parsed.items() if date}
            ways.append(how)
    converted = [date for cell, date in dates.items() if cell in forms["year first"] or not isinstance(cell, str)]
    if order is None:
        _check_not_half_converted(converted, list(forms["numbers"].values()))
    if not expected and len(dates) <= len(cells) / 2:  # Codes such as 2024-17 only look like dates.
        return Dates({}, "")
    return Dates(dates, max(ways, key=len))


def distinct_cells(cells: Sequence[Any]) -> list[Any]:
    return list(dict.fromkeys(cell for cell in cells if not (is_blank(cell) or isinstance(cell, list | dict))))


def are_dates(cells: Sequence[Any]) -> bool:
    try:
        return bool(read_dates(distinct_cells(cells), expected=False).of)
    except ProtoLensError:  # They are, and reading all of them will say what is ambiguous.
        return True
