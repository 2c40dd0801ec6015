"""Read `by`: a group or a date for each text. Dates are gathered into periods."""

import calendar
import datetime
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dateutil import parser

from protolens_jax.data.labels import MISSING, label_key
from protolens_jax.runtime.errors import ProtoLensError, give, listing
from protolens_jax.runtime.values import as_column, is_blank

MAX_GROUPS = 200
NO_GROUP = "(missing)"
PERIODS = {"day": ("D", 21), "week": ("W", 112), "month": ("M", 1100), "quarter": ("Q", 3000), "year": ("Y", np.inf)}
"""Each one's code in pandas, and the most days that it is chosen for."""

_MONTHS = {
    name.lower(): at for names in (calendar.month_name, calendar.month_abbr) for at, name in enumerate(names) if at
}
_NUMERIC = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(?:\d{4}|\d\d)\b")
_YEAR_LAST = re.compile(r"(\d{1,2})[/.-](\d{4})")
_LIKE_A_DATE = re.compile(
    rf"{_NUMERIC.pattern}|(?:19|20)\d\d(?:[/.-]\d{{1,2}}\b|[01]\d[0-3]\d$)|\d{{1,2}}[/.-]\d{{4}}$"
    rf"|.{{0,20}}\b(?:{'|'.join(_MONTHS)}|sept)\b.*\d\d",
    re.IGNORECASE,
)


class Groups(NamedTuple):
    """Each text's place among `names`. With `in_order`, they follow each other in time. `NO_GROUP` can only be last."""

    numbers: np.ndarray
    names: list[Any]
    in_order: bool = False


def _day_first(cells: Sequence[str]) -> bool:
    found = [parts for cell in cells if (parts := _NUMERIC.match(cell))]
    first, second = ([parts[0] for parts in found if int(parts[at]) > 12] for at in (1, 3))
    if first and second:
        raise ProtoLensError(f"The dates mix day first, as in {first[0]}, with month first, as in {second[0]}.")
    unclear = [parts[0] for parts in found if int(parts[1]) != int(parts[3]) and parts[2] != "."]
    if unclear and not (first or second):
        raise ProtoLensError(f"In dates such as {unclear[0]}, the day or the month could come first. Write 2024-03-31.")
    return not second


def _date(cell: Any, day_first: bool) -> datetime.date | None:
    if isinstance(cell, pd.Period | np.datetime64):
        cell = cell.start_time if isinstance(cell, pd.Period) else pd.Timestamp(cell)
    if isinstance(cell, datetime.date):
        return datetime.date(cell.year, cell.month, cell.day)
    if not _LIKE_A_DATE.match(cell := str(cell)):
        return None
    try:
        if short := re.fullmatch(r"([A-Za-z]+)[ -](\d\d)", cell):  # A spreadsheet writes March 2024 as Mar-24.
            cell = f"{short[1]} 20{short[2]}"
        first = day_first and bool(_NUMERIC.match(cell))
        return parser.parse(cell, dayfirst=first, ignoretz=True, default=datetime.datetime(2000, 1, 1)).date()
    except (ValueError, OverflowError):
        return None


def are_dates(cells: Sequence[Any]) -> bool:
    filled = [cell for cell in cells if not is_blank(cell) and len(str(cell)) < 50]
    return sum(_date(cell, True) is not None for cell in filled) > len(cells) / 2


def _periods(dates: Sequence[datetime.date], period: str | None) -> list[str]:
    days, monthly = (max(dates) - min(dates)).days, all(date.day == 1 for date in dates)
    chosen = period or next(name for name, (_, most) in list(PERIODS.items())[2 * monthly :] if days <= most)
    found = pd.DatetimeIndex(np.array(dates, "datetime64[D]")).to_period(PERIODS[chosen][0])
    return list(found.start_time.strftime("week of %Y-%m-%d") if chosen == "week" else found.astype(str))


def _ordered(distinct: list[Any], given: Any) -> tuple[list[Any], bool]:
    """Groups that are no dates, and whether they follow each other."""
    if isinstance(getattr(given, "dtype", None), pd.CategoricalDtype):
        return [name for name in given.dtype.categories if name in distinct], bool(given.dtype.ordered)
    if all(str(name).lower() in _MONTHS for name in distinct):
        return sorted(distinct, key=lambda name: _MONTHS[name.lower()]), True
    if all(re.fullmatch(r"-?\d+(\.\d+)?|\d{4}\W?[QqWw]\d+", str(name)) for name in distinct):
        numbers = {name: list(map(float, re.findall(r"^-?[\d.]+|\d+", str(name)))) for name in distinct}
        return sorted(distinct, key=numbers.__getitem__), all(1900 < own[0] < 2200 for own in numbers.values())
    return distinct, False


def read_groups(by: Any, n_texts: int, period: str | None = None, rows: Sequence[int] | None = None) -> Groups:
    """`rows` are the numbers by which messages name the texts."""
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
    day_first = _day_first([cell for cell in distinct if isinstance(cell, str)])
    dates = {cell: date for cell in distinct if (date := _date(cell, day_first))}
    if period or sum(cell in dates for cell in cells) > sum(cell is not None for cell in cells) / 2:
        if odd := [cell for cell in distinct if cell not in dates]:
            row = (rows or range(n_texts))[cells.index(odd[0])]
            raise ProtoLensError(f"{odd[0]!r} in row {row} is not a date. Correct it, or leave it blank.")
        name_of = dict(zip(dates, _periods(list(dates.values()), period) if dates else (), strict=True))
        names, in_order = sorted(set(name_of.values())), True
    else:
        spellings: dict[str, Any] = {}
        name_of = {cell: spellings.setdefault(label_key(cell), cell) for cell in distinct}
        names, in_order = _ordered(list(spellings.values()), by)
    if len(names) > MAX_GROUPS:
        raise ProtoLensError(f"There are {len(names):,} groups, and the limit is {MAX_GROUPS}. Give coarser ones.")
    place = {name: at for at, name in enumerate(names)}
    numbers = np.array([len(names) if cell is None else place[name_of[cell]] for cell in cells], np.intp)
    if len(names) < 2:
        give(
            [f"There is no second group to compare with, so there are no changes: {listing(names) or 'all are blank'}."]
        )
    if missing := int((numbers == len(names)).sum()):
        give([f"{missing:,} texts have no group or date. They count as {NO_GROUP}, and take no part in the changes."])
    return Groups(numbers, names + [NO_GROUP] * bool(missing), in_order)
