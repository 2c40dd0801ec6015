"""Read `by`, which is a group or a date for each text."""

import calendar
import datetime
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dateutil import parser

from protolens_jax.data.labels import MISSING, label_key
from protolens_jax.runtime.errors import ProtoLensError, listing, notify, one_line
from protolens_jax.runtime.inputs import as_column, is_blank

# Read a column of dates. Its form is decided once, for the whole column, and a form that is ambiguous is refused.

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
"""A longer cell is a text, even if it mentions a date."""
_UNIX_SECONDS = range(631_152_000, 4_102_444_800)
"""A number is a Unix time if it lies from 1990 to 2100."""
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


def _dates_are_versions(found: Sequence[re.Match[str]]) -> bool:
    """Say whether numbers with dots are versions. A leading zero, or a year at the end, shows them to be dates."""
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
    """Refuse "Mar 13", where the number could be a day. A spreadsheet writes March 2013 as "Mar-13"."""
    if all(len(one["number"]) == 2 for one in found) and any(
        one["joint"] != " " or not 0 < int(one["number"]) <= 31 for one in found
    ):
        return
    raise ProtoLensError(f"In dates such as {found[0][0]!r}, the number could be a day or a year. {_WRITE_IT_OUT}")


def _read_form(form: str, found: dict[Any, re.Match[str]]) -> tuple[dict[Any, datetime.date | None], str]:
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
    if not expected and (len(dates) + len(written) <= len(cells) / 2 or (written and _dates_are_versions(written))):
        return Dates({}, "")
    ways = ["dates"]
    for form, own in forms.items():
        if own:
            parsed, how = _read_form(form, own)
            dates, ways = dates | parsed, [*ways, how]
    return Dates({cell: date for cell, date in dates.items() if date}, max(ways, key=len))


# Read `by`: a group or a date for each text. Dates are gathered into periods.

MAX_GROUPS = 200
"""More groups than this mostly mean that the wrong column was chosen."""
NO_GROUP = "(missing)"
PERIODS = {"day": ("D", 21), "week": ("W", 112), "month": ("M", 1100), "quarter": ("Q", 3000), "year": ("Y", np.inf)}
"""Each period's code in pandas, and the most days that it is chosen for."""

_VERSION = re.compile(r"v?\d+(?:\.\d+){1,4}(?:[-+ ][\w.() ]+)?", re.IGNORECASE)


class Groups(NamedTuple):
    """Each text's group, as its place among `names`. With `in_order`, they follow each other in time.

    `NO_GROUP` can only be the last.
    """

    numbers: np.ndarray
    names: list[Any]
    in_order: bool = False
    reading: str = ""
    """How the cells were read, such as "dates with the day first, by month"."""


def are_dates(cells: Sequence[Any]) -> bool:
    distinct = [cell for cell in cells if not (is_blank(cell) or isinstance(cell, list | dict))]
    try:
        return len(read_dates(list(dict.fromkeys(distinct)), expected=False).of) > len(set(distinct)) / 2
    except ProtoLensError:  # They are, and reading all of them will say what is ambiguous.
        return True


def _periods(dates: Sequence[datetime.date], period: str | None) -> tuple[list[str], str]:
    days, monthly = (max(dates) - min(dates)).days, all(date.day == 1 for date in dates)
    chosen = period or next(name for name, (_, most) in list(PERIODS.items())[2 * monthly :] if days <= most)
    found = pd.DatetimeIndex(np.array(dates, "datetime64[D]")).to_period(PERIODS[chosen][0])
    return list(found.start_time.strftime("week of %Y-%m-%d") if chosen == "week" else found.astype(str)), chosen


def _are_versions(names: Sequence[Any]) -> bool:
    """Numbers with one dot are amounts, unless one of them ends as "1.10" does and another as "1.9"."""
    if not all(isinstance(name, str) and (_VERSION.fullmatch(name) or name.isdecimal()) for name in names):
        return False
    decimals = [name.partition(".")[2] for name in names]
    ragged = any(re.fullmatch(r"[1-9]0", x) for x in decimals) and any(len(x) == 1 for x in decimals)
    return ragged or not all(re.fullmatch(r"\d+(\.\d+)?", name) for name in names)


def _ordered(distinct: list[Any], given: Any) -> tuple[list[Any], bool, str]:
    """Groups that are no dates, whether they follow each other, and what they are."""
    if isinstance(getattr(given, "dtype", None), pd.CategoricalDtype):
        return [name for name in given.dtype.categories if name in distinct], bool(given.dtype.ordered), "groups"
    if all(str(name).lower() in MONTHS for name in distinct):
        return sorted(distinct, key=lambda name: MONTHS[name.lower()]), True, "months of one year"
    if _are_versions(distinct):
        return sorted(distinct, key=lambda name: list(map(int, re.findall(r"\d+", name)))), True, "versions"
    if all(re.fullmatch(r"-?\d+(\.\d+)?|\d{4}\W?[QqWw]\d+", str(name)) for name in distinct):
        numbers = {name: list(map(float, re.findall(r"^-?[\d.]+|\d+", str(name)))) for name in distinct}
        years = all(1900 < own[0] < 2200 for own in numbers.values())
        return sorted(distinct, key=numbers.__getitem__), years, "periods" if years else "groups"
    return distinct, False, "groups"


def read_groups(by: Any, n_texts: int, period: str | None = None, rows: Sequence[int] | None = None) -> Groups:
    """Read a group or a date for each text, and gather dates into periods. Messages name the texts by their `rows`."""
    if period is not None and (period not in PERIODS or by is None):
        raise ProtoLensError(f"A period is one of {', '.join(PERIODS)}, and needs a date for each text.")
    if by is None:
        return Groups(np.zeros(n_texts, np.intp), [])
    cells = [cell.strip() if isinstance(cell, str) else cell for cell in as_column(by, "groups or dates")]
    if len(cells) != n_texts:
        raise ProtoLensError(f"There are {n_texts:,} texts but {len(cells):,} groups or dates.")
    if any(isinstance(cell, list | dict | set | np.ndarray) for cell in cells):
        raise ProtoLensError("A group must be one value, and not a list of them.")
    cells = [None if is_blank(cell) or label_key(str(cell)) in MISSING else cell for cell in cells]
    distinct = [cell for cell in dict.fromkeys(cells) if cell is not None]
    dates, how = read_dates(distinct, expected=period is not None)
    if period or dates:
        if odd := [cell for cell in distinct if cell not in dates]:
            row = (rows or range(n_texts))[cells.index(odd[0])]
            raise ProtoLensError(f"{one_line(odd[0], 60)!r} in row {row} is not a date. Correct it, or leave it blank.")
        periods, period = _periods(list(dates.values()), period) if dates else ([], period)
        name_of = dict(zip(dates, periods, strict=True))
        names, in_order, reading = sorted(set(periods)), True, f"{how}, by {period}"
    else:
        spellings: dict[str, Any] = {}
        name_of = {cell: spellings.setdefault(label_key(cell), cell) for cell in distinct}
        names, in_order, reading = _ordered(list(spellings.values()), by)
        reading += ", in their order" if in_order else ", in no order"
    if len(names) > MAX_GROUPS:
        raise ProtoLensError(f"There are {len(names):,} groups, and the limit is {MAX_GROUPS}. Give coarser ones.")
    place = {name: at for at, name in enumerate(names)}
    numbers = np.array([len(names) if cell is None else place[name_of[cell]] for cell in cells], np.intp)
    if len(names) < 2:
        shown = listing([one_line(name, 60) for name in names]) or "all are blank"
        notify([f"There is no second group to compare with, so there are no changes: {shown}."])
    if missing := int((numbers == len(names)).sum()):
        notify([f"{missing:,} texts have no group or date. They count as {NO_GROUP}, and take no part in the changes."])
    return Groups(numbers, names + [NO_GROUP] * bool(missing), in_order, reading)
