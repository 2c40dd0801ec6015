"""The transformer's speed and accuracy in each precision, and the speed of cutting clauses.

python benchmarks/precision.py --data DIR --rows 1000 yelp=MODEL
"""

import functools
from pathlib import Path
from typing import Any

from harness import parser, print_row, read_split, side_by_side
from student import afresh

from protolens_jax import ProtoLensClassifier
from protolens_jax.config import WindowConfig
from protolens_jax.text.windows import Cutter


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("model", metavar="NAME=MODEL")
    flags.add_argument("--rows", type=int, help="test rows for the accuracy; 0 leaves it out")
    arguments = flags.parse_args()
    name, folder = arguments.model.split("=")
    texts, labels = (column[: arguments.rows or None] for column in read_split(arguments.data / name, "test"))
    models = {dtype: ProtoLensClassifier.load(Path(folder), dtype=dtype) for dtype in ("float32", "int8")}
    encoders: dict[str, Any] = {dtype: model._model.encoder.unwrapped() for dtype, model in models.items()}
    strings = list(dict.fromkeys(s for group in encoders["int8"].cutter.strings(texts[:500]) for s in group))[:2000]
    jobs = {dtype: functools.partial(encoder.pretrained.encode, strings) for dtype, encoder in encoders.items()}
    side_by_side(jobs, 1)
    seconds = side_by_side(jobs)
    print_row(["dtype", "windows/s", "against float32", "accuracy"], header=True)
    for dtype, model in models.items():
        accuracy = "-" if arguments.rows == 0 else f"{model._twin(model._model.cached()).score(texts, labels):.4f}"
        print_row(
            [dtype, f"{len(strings) / seconds[dtype]:,.0f}", f"{seconds['float32'] / seconds[dtype]:.2f}", accuracy]
        )

    reviews, cutter = read_split(arguments.data / "imdb", "test")[0], Cutter(WindowConfig(length=12))
    cutting = {
        "with no memory of words": afresh(models["int8"], lambda: list(cutter.offsets(reviews))),
        "with one": lambda: list(cutter.offsets(reviews)),
    }
    for title, taken in side_by_side(cutting).items():
        print(f"Cutting IMDB on one core, {title}: {len(reviews) / taken:,.0f} reviews a second")


if __name__ == "__main__":
    main()
