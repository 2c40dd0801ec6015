"""The CPU time and memory of `protolens explain MODEL --text ...`, and the throughput of a loaded model.

python benchmarks/startup.py --data DIR hotel=MODEL

To compare two releases, run it in turn with each on `PYTHONPATH`.
"""

import resource
import statistics

from harness import measured, parser, print_row, read_split, timed
from student import COMMAND

from protolens_jax import ProtoLensClassifier


def cost_of_one_text(folder: str) -> tuple[float, float]:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    cost = measured("-P", "-c", COMMAND, "explain", folder, "--text", "The room was filthy, but the staff were kind.")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, cost.gigabytes


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("runs", nargs="+", metavar="NAME=MODEL", help="a data set and a model trained on it")
    arguments = flags.parse_args()
    print_row(["data", "CPU seconds", "GB", "texts/s"], header=True)
    for name, folder in (run.split("=", 1) for run in arguments.runs):
        seconds, gigabytes = map(statistics.median, zip(*(cost_of_one_text(folder) for _ in range(3)), strict=True))
        model, texts = ProtoLensClassifier.load(folder), read_split(arguments.data / name, "test")[0][:300]
        model.predict(texts[:50])
        rate = len(texts) / timed(lambda: model.predict(texts))[0]  # noqa: B023
        print_row([name, f"{seconds:.2f}", f"{gigabytes:.2f}", f"{rate:.1f}"])


if __name__ == "__main__":
    main()
