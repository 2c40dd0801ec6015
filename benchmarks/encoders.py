"""Each encoder family beside sentence-transformers: the same embeddings, and windows per second.

pip install torch sentence-transformers
python benchmarks/encoders.py --data DIR
"""

import functools

import numpy as np
from harness import parser, print_row, read_split, side_by_side
from sentence_transformers import SentenceTransformer

from protolens_jax.config import WindowConfig
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.text.windows import Cutter

MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "intfloat/e5-small-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
]


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--windows", type=int, default=1000)
    flags.add_argument("--rounds", type=int, default=3)
    flags.add_argument("--models", nargs="+", default=MODELS)
    arguments = flags.parse_args()
    texts, _ = read_split(arguments.data / "hotel", "train")
    print_row(["encoder", "largest difference", "windows/s", "sentence-transformers", "ratio"], header=True)
    for name in arguments.models:
        ours, theirs = load_pretrained(name), SentenceTransformer(name, device="cpu")
        strings = (s for group in Cutter(WindowConfig(length=12)).strings(texts) for s in group)
        windows = list(dict.fromkeys(strings))[: arguments.windows]  # Distinct, since we skip repeats.
        jobs = {
            "ours": functools.partial(ours.encode, windows),
            "theirs": functools.partial(theirs.encode, windows, batch_size=64),
        }
        difference = np.abs(jobs["ours"]() - jobs["theirs"]()).max()  # This warms both up.
        mine, other = (len(windows) / seconds for seconds in side_by_side(jobs, arguments.rounds).values())
        print_row([name, f"{difference:.1e}", f"{mine:.0f}", f"{other:.0f}", f"{mine / other:.2f}"])


if __name__ == "__main__":
    main()
