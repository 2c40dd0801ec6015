"""The time and memory from cached embeddings to a saved model, beside another checkout's.

    git worktree add ../earlier COMMIT
    python benchmarks/training.py --data DIR --beside ../earlier hotel ag_news:8 banking77:5 banking77:5:unlabelled

A case is a data set, then any rows for each class, and then whether the other rows are given unlabelled. Each is
run once to fill the embedding cache, unless --cached says that it is full. The compilation cache is always empty.
"""

import tempfile
from pathlib import Path

import pandas as pd
from harness import COMMAND, ROOT, Cost, measured, parser, print_row


def input_arguments(case: str, data: Path, scratch: Path) -> list[object]:
    """Give the arguments of `protolens train` that name a case's tables. A few rows are written to `scratch`."""
    name, _, rest = case.partition(":")
    rows_of_a_class, _, unlabelled = rest.partition(":")
    table = next((data / name).resolve().glob("train.*"))
    if not rows_of_a_class:
        return [table]
    few = scratch / "few.csv"
    pd.read_csv(table).groupby("label").head(int(rows_of_a_class)).to_csv(few, index=False)
    return [few, "--unlabelled", table] if unlabelled else [few]


def measure_training(case: str, data: Path, checkout: Path) -> Cost:
    code = f"import sys; sys.path.insert(0, {str(checkout.resolve())!r}); {COMMAND}"
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        command = ["train", *input_arguments(case, data, scratch), "--out", scratch / "model"]
        return measured("-c", code, *command, JAX_COMPILATION_CACHE_DIR=str(scratch / "compiled"))


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("cases", nargs="+")
    flags.add_argument("--beside", type=Path, action="append", default=[], metavar="CHECKOUT")
    flags.add_argument("--cached", action="store_true")
    arguments = flags.parse_args()
    print_row(["case", "checkout", "seconds", "GB"], header=True)
    for case in arguments.cases:
        for checkout in (ROOT, *arguments.beside):
            if not arguments.cached:
                measure_training(case, arguments.data, checkout)
            cost = measure_training(case, arguments.data, checkout)
            print_row([case, checkout.resolve().name, f"{cost.seconds:.0f}", f"{cost.gigabytes:.2f}"])


if __name__ == "__main__":
    main()
