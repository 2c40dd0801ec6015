"""The tables as Markdown, with the published figures beside ours."""

import statistics
from collections.abc import Iterable, Mapping, Sequence

from reproduction.plan import SAMPLE, Cell, Experiment, Plan, Table, experiments_of
from reproduction.published import SETS, TABLE_1, TABLE_2, TARGETS
from reproduction.results import Results

NOT_RUN = "not run"
Beside = Mapping[str, Sequence[float]]
"""Figures to show in brackets, by the name of the row, in the order of `SETS`."""


def values_of(cell: Iterable[Experiment], results: Results, measure: str = "accuracy") -> list[float]:
    """Give the measure of each experiment, or nothing unless they all have one."""
    records = [results.get(experiment) or {} for experiment in cell]
    return [record[measure] for record in records] if all(measure in record for record in records) else []


def _accuracy_text(cell: Cell, results: Results, measure: str = "accuracy") -> str:
    values = values_of(cell, results, measure)
    if not values:
        return NOT_RUN
    spread = f" ± {statistics.stdev(values):.3f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.3f}{spread}"


def _mean_text(row: Mapping[str, Cell], results: Results, measure: str, digits: int) -> str:
    """Give a measure's mean over a row. A model that has no such measure gets none."""
    values = values_of(experiments_of({"": dict(row)}), results, measure)
    return f"{statistics.mean(values):.{digits}f}" if values else ""


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    lines.insert(1, "|---" * len(header) + "|")
    return "\n".join(lines)


_WORDS = {"Words in a reason": ("words_in_a_reason", 1)}
_COSINES = {"Cosine to its phrase": ("cosine_to_phrase", 2), "Cosine between prototypes": ("cosine_between", 2)}


def _table_text(
    title: str, table: Table, results: Results, beside: Beside, means: Mapping[str, tuple[str, int]]
) -> str:
    """Lay out the accuracies, and then the `means`, which are each a measure and its digits by the column's name."""
    sets = list(next(iter(table.values())))
    rows = []
    for name, row in table.items():
        cells = [name]
        for data in sets:
            other = f" ({dict(zip(SETS, beside[name], strict=True))[data]:.3f})" if name in beside else ""
            cells.append(_accuracy_text(row[data], results) + other)
        cells += [_mean_text(row, results, measure, digits) for measure, digits in means.values()]
        rows.append(cells)
    return _markdown([title, *(SETS[data] for data in sets), *means], rows)


def table_1_text(plan: Plan, results: Results) -> str:
    parts = [_table_text("Table 1 (published)", plan.table_1(), results, TABLE_1, _WORDS)]
    if plan.spans_alone():
        parts.append(_table_text("The paper's spans", plan.spans_alone(), results, {}, _WORDS))
    return "\n\n".join(parts)


def table_2_text(plan: Plan, results: Results) -> str:
    return _table_text("Table 2 (published)", plan.table_2(), results, TABLE_2, _COSINES)


def all_rows_text(plan: Plan, results: Results) -> str:
    targets = {f"Our {name}": figures for name, figures in TARGETS.items()}
    return _table_text("All rows (target)", plan.ours_on_all_rows(), results, targets, _WORDS)


def sweeps_text(plan: Plan, results: Results) -> str:
    parts = [
        _table_text("Prototypes, K", plan.sweep_of_k(), results, {}, {}),
        _table_text("Words in a window, n", plan.sweep_of_n(), results, {}, {}),
    ]
    if "steam" in plan.sets:
        sweep = plan.sweep_of_k()
        cells = [_accuracy_text(row["steam"], results, "validation_accuracy") for row in sweep.values()]
        parts.append(_markdown(["K", *sweep], [["Steam's validation rows", *cells]]))
    return "\n\n".join(parts)


TEXTS = {"table1": table_1_text, "table2": table_2_text, "all-rows": all_rows_text, "sweeps": sweeps_text}


def method_text(plan: Plan, tables: Iterable[Table], results: Results) -> str:
    """Say what a cell is, and where the figures came from."""
    lines = ["A cell is a test accuracy. With ±, it is the mean of three seeds and their standard deviation."]
    if not plan.all_rows:
        lines.append(
            f"Except under 'All rows', each set but Hotel is a fixed sample of {SAMPLE[0]:,} training and "
            f"{SAMPLE[1]:,} test rows."
        )
    records = filter(None, (results.get(experiment) for table in tables for experiment in experiments_of(table)))
    origins = sorted({(record["commit"], record["machine"]) for record in records})
    lines += [f"Measured at commit {commit}, on {machine}." for commit, machine in origins]
    return "\n".join(lines)
