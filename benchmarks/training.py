"""The time and memory from cached embeddings to a saved model, beside another checkout's.

    git worktree add ../earlier COMMIT
    python benchmarks/training.py --data DIR --beside ../earlier hotel ag_news:8 banking77:5 banking77:5:unlabelled

A case is a data set, then any rows for each class, and then whether the other rows are given unlabelled. Each is
run once to fill the embedding cache, unless --cached says that it is full. The compilation cache is always empty.
"""

import tempfile
from pathlib import Path

import pandas as pd
from harness import COMMAND, ROOT, measured, parser, print_row


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("cases", nargs="+")
    flags.add_argument("--beside", type=Path, action="append", default=[], metavar="CHECKOUT")
    flags.add_argument("--cached", action="store_true")
    arguments = flags.parse_args()
    print_row(["case", "checkout", "seconds", "GB"], header=True)
    for case in arguments.cases:
        name, *more = case.split(":")
        table = next((arguments.data / name).resolve().glob("train.*"))
        for checkout in (ROOT, *arguments.beside):
            with tempfile.TemporaryDirectory() as scratch:
                rows = Path(scratch, "few.csv") if more else table
                if more:
                    pd.read_csv(table).groupby("label").head(int(more[0])).to_csv(rows, index=False)
                code = f"import sys; sys.path.insert(0, {str(checkout.resolve())!r}); {COMMAND}"
                command = [
                    "train",
                    rows,
                    *["--unlabelled", table] * len(more[1:]),
                    "--overwrite",
                    "--out",
                    f"{scratch}/m",
                ]
                for turn in range(2 - arguments.cached):
                    cost = measured("-c", code, *command, JAX_COMPILATION_CACHE_DIR=f"{scratch}/compiled-{turn}")
            print_row([case, checkout.resolve().name, f"{cost.seconds:.0f}", f"{cost.gigabytes:.2f}"])


if __name__ == "__main__":
    main()
