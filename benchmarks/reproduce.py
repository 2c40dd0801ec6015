"""Print the paper's Tables 1 and 2 beside its published figures, and draw its sweeps of K and of the n-gram size.

    pip install -e ".[paper]"
    python benchmarks/reproduce.py --data DIR [table1] [table2] [all-rows] [sweeps]
    python benchmarks/reproduce.py --show

DIR has a folder for each of imdb, amazon, yelp, hotel and steam, with a train and a test table. Any of the first three
that it lacks is downloaded. The same command goes on after a stop. It measures a figure again if the code or the data
has changed since.
"""

import argparse
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from harness import ROOT
from reproduction.data import DataSets
from reproduction.duration import duration_text, estimate_seconds, measure_flops
from reproduction.experiments import run_experiment
from reproduction.plan import Experiment, Plan, experiments_of
from reproduction.published import SETS
from reproduction.results import RECORDED, Results, describe_machine
from reproduction.sweeps import draw_sweeps
from reproduction.tables import TEXTS, method_text

from protolens_jax import ProtoLensError
from protolens_jax.cli.compiled_code import keep_compiled_code
from protolens_jax.cli.shell import run_command, say
from protolens_jax.data.devices import on_cpu


def choose_sets(asked: Sequence[str] | None, sets: DataSets) -> tuple[str, ...]:
    """Take the sets that were asked for, or else all that can be had."""
    wanted = [name for name in SETS if not asked or name in asked]
    missing = [name for name in wanted if not sets.can_read(name)]
    advice = "docs/configuration.md says where to get them, under Presets."
    if missing and asked:
        raise ProtoLensError(f"--data has no folder for {' or '.join(missing)}. {advice}")
    if missing:
        say(f"Leaving out {' and '.join(missing)}, for which --data has no folder. {advice}")
    if downloaded := [name for name in wanted if sets.is_downloaded(name)]:
        say(f"Downloading {' and '.join(downloaded)}, unless the cache has them.")
    return tuple(name for name in wanted if name not in missing)


def run_experiments(experiments: Sequence[Experiment], sets: DataSets, results: Results, *, dry: bool) -> None:
    """Say how long those that have no figure yet will take, and then run them."""
    done = [one for one in experiments if results.is_current(one, sets.rows(one.data, sampled=False).digest)]
    waiting = [one for one in experiments if one not in done]
    if not waiting:
        return
    expected = estimate_seconds(waiting, done, sets, measure_flops())
    say(
        f"{len(waiting)} of {len(experiments)} experiments are left. They will take about "
        f"{duration_text(sum(expected.values()))} on {describe_machine()}, or less if their embeddings are cached.\n"
        f"Each figure goes into {results.path} at once, so you can stop and go on later."
    )
    if dry:
        return

    keep_compiled_code()
    for number, experiment in enumerate(waiting):
        left = duration_text(sum(expected[one] for one in waiting[number:]))
        say(f"\n{number + 1} of {len(waiting)}, with about {left} left: {experiment.key}")
        rows = sets.rows(experiment.data, sampled=experiment.sampled)
        began = time.perf_counter()
        figures = run_experiment(experiment, rows)
        results.put(experiment, figures | {"seconds": round(time.perf_counter() - began)}, rows.digest)
        say(f"Test accuracy: {figures['accuracy']:.4f}")


def reproduce(arguments: argparse.Namespace) -> None:
    if unknown := [part for part in arguments.parts if part not in TEXTS]:
        raise ProtoLensError(f"There is no part {unknown[0]!r}. The parts are {', '.join(TEXTS)}.")
    parts = arguments.parts or list(TEXTS)
    if arguments.show is not None:
        if not arguments.show.is_file():
            raise ProtoLensError(f"There is no file of figures at {arguments.show}.")
        results = Results(arguments.show)
        plan = Plan(tuple(name for name in SETS if name in (arguments.only or SETS)), arguments.all_rows)
    else:
        results = Results(arguments.out / RECORDED.name)
        sets = DataSets(arguments.data)
        plan = Plan(choose_sets(arguments.only, sets), all_rows=arguments.all_rows or not on_cpu())

    tables = [table for part in parts for table in plan.parts()[part]]
    if arguments.show is None:
        experiments = dict.fromkeys(experiment for table in tables for experiment in experiments_of(table))
        run_experiments(list(experiments), sets, results, dry=arguments.estimate)
        if arguments.estimate:
            return

    for part in parts:
        print(f"\n{TEXTS[part](plan, results)}")
    print(f"\n{method_text(plan, tables, results)}")
    if "sweeps" in parts:
        draw_sweeps(plan, results, arguments.out / "sweeps.png")
        print(f"The sweeps are drawn in {arguments.out / 'sweeps.png'}.")


def main(argv: Sequence[str] | None = None) -> int:
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(TEXTS)} (default: all)")
    flags.add_argument("--data", type=Path, metavar="DIR", help="a folder of data sets")
    flags.add_argument("--only", nargs="+", choices=SETS, metavar="SET", help="take only these data sets")
    flags.add_argument("--all-rows", action="store_true", help="take no samples, as on an accelerator")
    flags.add_argument("--estimate", action="store_true", help="only say how long it would take")
    shown = flags.add_mutually_exclusive_group()
    shown.add_argument("--show", action="store_const", const=RECORDED, help="run nothing, and print what we measured")
    shown.add_argument("--show-file", dest="show", type=Path, metavar="FILE", help="the same, from a file of figures")
    flags.add_argument(
        "--out", type=Path, default=ROOT / "runs" / "reproduce", metavar="DIR", help="where the figures are kept"
    )
    arguments = flags.parse_args(argv)
    return run_command(lambda: reproduce(arguments))


if __name__ == "__main__":
    sys.exit(main())
