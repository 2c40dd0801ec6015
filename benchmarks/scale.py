"""Time and memory of one light epoch on 56,000 and 560,000 reviews, through the real Yelp loader.

    python benchmarks/scale.py --data DIR

The archives repeat the reviews in DIR/yelp, so accuracy on them means nothing and is not shown.
"""

import itertools
import json
import tarfile
import tempfile
from pathlib import Path

from harness import measured, parser, print_row, read_split, train_command

from protolens_jax.data.tfds import SOURCES

PREPARE = (
    "import sys, pathlib; from protolens_jax.data.tfds import load_tfds; load_tfds('yelp', pathlib.Path(sys.argv[1]))"
)


def build_archive(data: Path, reviews: int, folder: Path) -> None:
    """The layout, quoting and ratio of test to training rows of the published archive."""
    folder.mkdir(parents=True)
    with tarfile.open(folder / SOURCES["yelp"].archive, "w:gz", compresslevel=1) as archive:
        for split, count in (("train", reviews), ("test", reviews * 38 // 560)):
            with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
                for text, label in itertools.islice(itertools.cycle(zip(*read_split(data, split), strict=True)), count):
                    escaped = "\\n".join(text.replace('"', '\\""').splitlines())
                    file.write(f'"{1 + (label == "positive")}","{escaped}"\n')
                file.flush()
                archive.add(file.name, f"yelp_review_polarity_csv/{split}.csv")


def main() -> None:
    arguments = parser(__doc__).parse_args()
    print_row(["reviews", "converting once, s", "GB", "the run, s", "GB"], header=True)
    for reviews in (56_000, 560_000):
        with tempfile.TemporaryDirectory() as scratch:
            cache = Path(scratch) / "cache"
            build_archive(arguments.data / "yelp", reviews, cache / "tfds" / "manual")
            converting = measured("-c", PREPARE, cache / "tfds")
            command = train_command(
                "yelp.py", Path(scratch) / "run", {"encoder.kind": "light", "train.epochs": 1, "data.max_train": 0}
            )
            running = measured(*command, PROTOLENS_CACHE=str(cache))
            scored = json.loads((Path(scratch) / "run" / "metrics.json").read_text())["test"]["rows"]
            assert scored == reviews * 38 // 560, f"Only {scored:,} test rows were read."
        print_row([f"{reviews:,}", *(cell for s, gb in (converting, running) for cell in (f"{s:.0f}", f"{gb:.2f}"))])


if __name__ == "__main__":
    main()
