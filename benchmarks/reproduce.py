"""The paper's experiments, their baselines, and the faithfulness of the explanations.

    pip install -e ".[demo]" matplotlib
    python benchmarks/reproduce.py --data DIR [PART ...]
    python benchmarks/reproduce.py --data DIR --show

Each finished experiment goes into --results and is not run again, and windows stay in the embedding cache. So the
same command goes on after a stop. A figure that another version of the code produced is measured again.
"""

import itertools
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from experiments import Experiment, Results, run
from harness import parser, print_row
from matplotlib.figure import Figure
from scipy import stats

from protolens_jax.cli.compiled_code import keep_compiled_code

Table = dict[str, dict[str, list[Experiment]]]
"""For each row and column, the experiments that a cell is the mean of."""

SETS = ("hotel", "amazon", "yelp", "steam", "imdb")
SEEDS = (0, 1, 2)
ALL = (0, 0)
SUBSETS = {"amazon": (3000, 1000), "yelp": (2000, 1000), "steam": (3000, 1000), "imdb": (2000, 1000)}
ABLATIONS: dict[str, dict[str, Any]] = {
    "ProtoLens": {},
    "without diversity": {"loss.diversity": 0},
    "without alignment": {"align.enabled": False, "align.snap": False, "loss.pull": 0},
}
CONTEXTUAL: dict[str, Any] = {"model.span_embedding": "contextual"}
ON_CLAUSES = {"model.score": "rms"}
"""The paper's network on the default encoder and windows, at a tenth of the cost of its whole recipe."""
LITERAL = {"model.n_prototypes": 10, "train.epochs": 2}


def plan(subsets: dict[str, tuple[int, int]]) -> dict[str, Table]:
    def one(data: str, settings: dict[str, Any], *, seed: int = 0, **options: Any) -> Experiment:
        chosen = {"train.seed": seed} | settings
        return Experiment(data, options.pop("rows", subsets.get(data, ALL)), settings=chosen, **options)

    def apart(data: str, settings: dict[str, Any], **options: Any) -> Experiment:
        return one(data, ON_CLAUSES | settings, **options)

    def with_baselines(sets: dict[str, tuple[int, int]], *, whole_text: Sequence[str]) -> Table:
        return {
            "ProtoLens": {data: [one(data, {}, seed=seed, rows=sets[data]) for seed in SEEDS] for data in sets},
            "TF-IDF": {data: [Experiment(data, sets[data], "tfidf")] for data in sets},
            "E5-small on the whole text": {
                data: [Experiment(data, sets[data], "whole-text")] if data in whole_text else [] for data in sets
            },
        }

    def paper(settings: dict[str, Any]) -> Experiment:
        return one("hotel", {"model.n_prototypes": 20} | settings, model="paper", explained=100)

    return {
        "table1": with_baselines({data: subsets.get(data, ALL) for data in SETS}, whole_text=SETS),
        "all-rows": with_baselines(dict.fromkeys(("amazon", "yelp", "imdb"), ALL), whole_text=("amazon", "yelp")),
        "table2": {name: {data: [apart(data, changes)] for data in SETS[:2]} for name, changes in ABLATIONS.items()},
        "sweeps": {
            "Prototypes, K": {str(k): [apart("amazon", {"model.n_prototypes": k})] for k in (10, 20, 40, 50, 100)},
            "Words in a window, n": {
                str(n): [apart("amazon", {"windows.stride": 1, "windows.length": n})] for n in (1, 3, 5, 7, 9)
            },
        },
        "tree": {
            head: {data: [apart(data, changes)] for data in SETS[:2]}
            for head, changes in {"linear head": {}, "tree of depth 6": {"model.head": "tree"}}.items()
        },
        "literal": {
            f"Eq 1, {form}": {
                "rotten_tomatoes": [apart("rotten_tomatoes", LITERAL | {"model.span_embedding": form}, rows=(300, 300))]
            }
            for form in ("mean", "literal")
        },
        "faithfulness": {
            "default": {"amazon": [one("amazon", {}, explained=100, lime_samples=500)]},
            "paper": {"hotel": [paper({})]},
            "paper, contextual": {"hotel": [paper(CONTEXTUAL)]},
        },
        "paper": {"paper": {"hotel": [paper({})]}, "contextual": {"hotel": [paper(CONTEXTUAL)]}},
    }


def accuracy_cell(runs: list[dict[str, Any] | None]) -> str:
    """The mean, with the 95% t-interval over seeds."""
    values = [figures["accuracy"] for figures in runs if figures]
    if not runs or len(values) < len(runs):
        return "not run"
    mean = f"{statistics.mean(values):.3f}"
    if len(values) == 1:
        return mean
    half_width = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{mean} ± {half_width:.3f}"


def accuracy_rows(table: Table, results: Results) -> Iterator[list[str]]:
    columns: list[str] = []
    for name, cells in table.items():
        if list(cells) != columns:
            columns = list(cells)
            yield ["", *columns]
        yield [name, *(accuracy_cell([*map(results.get, cell)]) for cell in cells.values())]


def faithfulness_rows(table: Table, results: Results) -> Iterator[list[str]]:
    yield ["", "texts", "words from", "share of words", "comprehensiveness", "sufficiency", "same label"]
    for name, cells in table.items():
        ((experiment,),) = cells.values()
        found = (results.get(experiment) or {}).get("faithfulness", {"methods": {}})
        for method, values in found["methods"].items():
            yield [name, found["texts"], method, *(f"{x:.3f}" for x in (found["share_of_words"], *values.values()))]


def plot_sweeps(table: Table, results: Results, path: Path) -> None:
    figure = Figure((8, 2.8), layout="constrained")
    for axes, (name, cells) in zip(figure.subplots(1, len(table), sharey=True), table.items(), strict=True):
        figures = {int(value): results.get(experiment) for value, (experiment,) in cells.items()}
        done = {value: found for value, found in figures.items() if found}
        accuracies = np.array([found["accuracy"] for found in done.values()])
        n_rows = np.array([found["test"] for found in done.values()])
        errors = np.sqrt(accuracies * (1 - accuracies) / n_rows)
        axes.errorbar(list(done), accuracies, errors, marker="o", capsize=3)
        axes.set(xlabel=name, xticks=list(done))
        axes.grid(alpha=0.3)
    figure.supylabel("Amazon test accuracy", size="medium")
    figure.savefig(path, dpi=100)


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("parts", nargs="*", help=f"any of {', '.join(plan({}))} (default: all)")
    flags.add_argument("--only", nargs="+", metavar="NAME", help="run only the experiments on these data sets")
    flags.add_argument(
        "--full", action="store_true", help="use all rows, in place of the subsets that two cores afford"
    )
    flags.add_argument(
        "--dtype", default="float32", choices=["bfloat16", "float32", "int8"], help="of the transformer, in new runs"
    )
    flags.add_argument("--results", type=Path, help="a JSON file of figures (default: results.json in --out)")
    flags.add_argument("--show", action="store_true", help="run nothing, and show what is stored")
    arguments = flags.parse_args()
    tables = plan({} if arguments.full else SUBSETS)
    results = Results(arguments.results or arguments.out / "results.json")
    if unknown := set(arguments.parts) - set(tables):
        flags.error(f"there is no part {unknown.pop()!r}")
    keep_compiled_code()
    for part in arguments.parts or tables:
        table = tables[part]
        cells = [cell for row in table.values() for cell in row.values()]
        for experiment in itertools.chain.from_iterable(cells):
            is_wanted = not arguments.only or experiment.data in arguments.only
            if is_wanted and not arguments.show and not results.get(experiment):
                results.put(experiment, run(experiment, arguments.data, arguments.dtype))
        print(f"\n{part}")
        rows_of = faithfulness_rows if part.startswith("faithfulness") else accuracy_rows
        for row in rows_of(table, results):
            if not row[0]:
                print()
            print_row(row, header=not row[0])
        if part == "sweeps":
            arguments.out.mkdir(parents=True, exist_ok=True)
            plot_sweeps(table, results, arguments.out / "sweeps.png")
            print(f"\nPlotted in {arguments.out / 'sweeps.png'}")


if __name__ == "__main__":
    main()
