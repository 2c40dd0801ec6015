"""Read `by`, which is a group or a date for each text. Dates are gathered into periods."""

import datetime
import itertools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from protolens_jax.data.labels import MISSING, label_key
from protolens_jax.runtime.errors import ProtoLensError, listing, notify
from protolens_jax.runtime.inputs import as_column, is_blank
from protolens_jax.runtime.visible import one_line
from protolens_jax.summary.dates import MONTHS, Dates, numbers_as_dates, read_dates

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
    advice: str = ""
    """A sentence on how to have them read in another way, if they can be."""

    def of_rows(self, rows: np.ndarray) -> "Groups":
        """The groups of these texts alone. A group that has none of them is gone."""
        kept, numbers = np.unique(self.numbers[rows], return_inverse=True)
        return self._replace(numbers=numbers, names=[self.names[at] for at in kept] if self.names else [])


def _gather_into_periods(dates: Sequence[datetime.date], period: str | None) -> tuple[list[str], str]:
    if period is None:
        days = (max(dates) - min(dates)).days
        are_months = all(date.day == 1 for date in dates)
        choices = list(PERIODS)[2:] if are_months else list(PERIODS)
        period = next(name for name in choices if days <= PERIODS[name][1])
    code, _ = PERIODS[period]
    found = pd.DatetimeIndex(np.array(dates, "datetime64[D]")).to_period(code)
    names = found.start_time.strftime("week of %Y-%m-%d") if period == "week" else found.astype(str)
    return list(names), period


def _are_versions(names: Sequence[Any]) -> bool:
    """Numbers with one dot are amounts, unless one of them ends as "1.10" does and another as "1.9"."""
    if not all(isinstance(name, str) and (_VERSION.fullmatch(name) or name.isdecimal()) for name in names):
        return False
    if not all(re.fullmatch(r"\d+(\.\d+)?", name) for name in names):
        return True
    decimals = [name.partition(".")[2] for name in names]
    one_ends_in_zero = any(re.fullmatch(r"[1-9]0", digits) for digits in decimals)
    one_is_shorter = any(len(digits) == 1 for digits in decimals)
    return one_ends_in_zero and one_is_shorter


def _first_month(months: Sequence[int]) -> int:
    """Choose where months with no year start, given each row's. They may run over New Year.

    A table that is sorted by time, either way, shows the start. So do months that follow each other with no gap.
    """
    in_the_table = [month for month, _ in itertools.groupby(months)]
    starts = sorted(set(months))
    if in_the_table == starts:
        return starts[0]
    orders = {start: starts[at:] + starts[:at] for at, start in enumerate(starts)}
    spans = {start: (order[-1] - start) % 12 + 1 for start, order in orders.items()}
    by_the_table = [start for start, order in orders.items() if in_the_table in (order, order[::-1])]
    with_no_gap = [start for start in starts if spans[start] == len(starts)]
    return min(by_the_table or with_no_gap or starts[:1], key=spans.__getitem__)


def _put_in_order(distinct: list[Any], cells: Sequence[Any], given: Any) -> tuple[list[Any], bool, str]:
    """Groups that are no dates, whether they follow each other, and what they are."""
    if isinstance(getattr(given, "dtype", None), pd.CategoricalDtype):
        return [name for name in given.dtype.categories if name in distinct], bool(given.dtype.ordered), "groups"
    if distinct and all(label_key(name) in MONTHS for name in distinct):
        first = _first_month([MONTHS[label_key(cell)] for cell in cells if cell is not None])
        months = sorted(distinct, key=lambda name: (MONTHS[label_key(name)] - first) % 12)
        return months, True, f"months from {months[0]} to {months[-1]}"
    if _are_versions(distinct):
        return sorted(distinct, key=lambda name: list(map(int, re.findall(r"\d+", name)))), True, "versions"
    if all(re.fullmatch(r"-?\d+(\.\d+)?|\d{4}\W?[QqWw]\d+", str(name)) for name in distinct):
        numbers = {name: list(map(float, re.findall(r"^-?[\d.]+|\d+", str(name)))) for name in distinct}
        years = all(1900 < own[0] < 2200 for own in numbers.values())
        return sorted(distinct, key=numbers.__getitem__), years, "periods" if years else "groups"
    return distinct, False, "groups"


def _read_cells(by: Any, n_texts: int) -> list[Any]:
    """Give each text's group or date as it was given, or None where it is missing."""
    cells = [cell.strip() if isinstance(cell, str) else cell for cell in as_column(by, "groups or dates")]
    if len(cells) != n_texts:
        raise ProtoLensError(f"There are {n_texts:,} texts but {len(cells):,} groups or dates.")
    if any(isinstance(cell, list | dict | set | np.ndarray) for cell in cells):
        raise ProtoLensError("A group must be one value, and not a list of them.")
    return [None if is_blank(cell) or label_key(str(cell)) in MISSING else cell for cell in cells]


def _advice_on_dates(distinct: list[Any]) -> str:
    """Say how to have these groups read as dates, if they could be."""
    if as_dates := numbers_as_dates(distinct):
        return f" If these are {as_dates.how}, give a period, such as --period month."
    if distinct and all(re.fullmatch(r"\d\d?\.\d\d?\.\d\d", str(cell)) for cell in distinct):
        return " If these are dates, give a period, such as --period month."
    return ""


class _Grouping(NamedTuple):
    """The name of each distinct cell's group, and what `Groups` says of the groups."""

    name_of: dict[Any, Any]
    names: list[Any]
    in_order: bool
    reading: str
    advice: str = ""


def _check_all_are_dates(cells: Sequence[Any], dates: Dates, rows: Sequence[int]) -> None:
    for row, cell in zip(rows, cells, strict=True):
        if cell is not None and cell not in dates.of:
            raise ProtoLensError(f"{one_line(cell, 60)!r} in row {row} is not a date. Correct it, or leave it blank.")


def _group_by_period(dates: Dates, period: str | None) -> _Grouping:
    periods: list[str] = []
    if dates.of:
        periods, period = _gather_into_periods(list(dates.of.values()), period)
    name_of = dict(zip(dates.of, periods, strict=True))
    return _Grouping(name_of, sorted(set(periods)), in_order=True, reading=f"{dates.how}, by {period}")


def _group_by_name(distinct: list[Any], cells: Sequence[Any], given: Any) -> _Grouping:
    """Cells that differ only in their spelling are one group, which takes the first spelling."""
    spellings: dict[str, Any] = {}
    name_of = {cell: spellings.setdefault(label_key(cell), cell) for cell in distinct}
    names, in_order, reading = _put_in_order(list(spellings.values()), cells, given)
    reading += ", in their order" if in_order else ", in no order"
    return _Grouping(name_of, names, in_order, reading, _advice_on_dates(distinct))


def _number_cells(cells: Sequence[Any], grouping: _Grouping) -> Groups:
    """Give each cell its group's number. Blank cells make a last group."""
    names = grouping.names
    place = {name: at for at, name in enumerate(names)}
    numbers = np.array([len(names) if cell is None else place[grouping.name_of[cell]] for cell in cells], np.intp)
    if len(names) < 2:
        shown = listing([one_line(name, 60) for name in names]) or "all are blank"
        notify([f"There is no second group to compare with, so there are no changes: {shown}."])
    missing = int((numbers == len(names)).sum())
    if missing:
        notify([f"{missing:,} texts have no group or date. They count as {NO_GROUP}, and take no part in the changes."])
        names = [*names, NO_GROUP]
    return Groups(numbers, names, grouping.in_order, grouping.reading, grouping.advice)


def read_groups(
    by: Any, n_texts: int, period: str | None = None, rows: Sequence[int] | None = None, date_order: str | None = None
) -> Groups:
    """Read a group or a date for each text, and gather dates into periods. Messages name the texts by their `rows`."""
    if period is not None and (period not in PERIODS or by is None):
        raise ProtoLensError(f"A period is one of {', '.join(PERIODS)}, and needs a date for each text.")
    if by is None:
        return Groups(np.zeros(n_texts, np.intp), [])
    cells = _read_cells(by, n_texts)
    distinct = [cell for cell in dict.fromkeys(cells) if cell is not None]

    expects_dates = bool(period or date_order)
    dates = read_dates(distinct, expected=expects_dates, order=date_order)
    if expects_dates or dates.of:
        _check_all_are_dates(cells, dates, rows or range(n_texts))
        grouping = _group_by_period(dates, period)
    else:
        grouping = _group_by_name(distinct, cells, by)

    if len(grouping.names) > MAX_GROUPS:
        raise ProtoLensError(
            f"There are {len(grouping.names):,} groups, and the limit is {MAX_GROUPS}. "
            f"Give coarser ones.{grouping.advice}"
        )
    return _number_cells(cells, grouping)
