"""Measure how readable a finished run's explanations are, on the first test rows.

    python benchmarks/explanations.py --data DIR yelp=runs/benchmarks/yelp/model

Resemblance is judged by another encoder, MiniLM, which the model never saw.
"""

import json
import pickle
from collections.abc import Sequence

import numpy as np
from harness import parser, print_row, read_split

from protolens_jax import Explanation, ProtoLensClassifier
from protolens_jax.cli.shell import keep_compiled_code
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.runtime.explain.summary import listed

JUDGE = "sentence-transformers/all-MiniLM-L6-v2"


def measures(explanations: Sequence[Explanation]) -> dict[str, str]:
    pairs = [text for e in explanations for reason in e.reasons[:3] for text in (reason.text, reason.phrase)]
    vectors = load_pretrained(JUDGE).encode(pairs)
    error = max(
        abs(e.baseline[name] + sum(reason.contributions[name] for reason in e.reasons) - logit)
        for e in explanations
        for name, logit in e.logits.items()
    )
    whole = [bool(e.reasons) and e.reasons[0].text == e.text.strip() for e in explanations]
    grown = [count > 1 for e in explanations for count in e._stretches.places[:, 4]]
    return {
        "MiniLM cosine, top three": f"{(vectors[::2] * vectors[1::2]).sum(axis=1).mean():.3f}",
        "rows listed": f"{np.median([len(listed(e)) for e in explanations]):.0f}",
        "top reason is the whole text": f"{np.mean(whole):.0%}",
        "reasons of several windows": f"{np.mean(grown):.1%}",
        "sum error": f"{error:.0e}",
        "compact JSON, KB": f"{np.mean([len(json.dumps(e.to_dict(compact=True))) for e in explanations]) / 1e3:.1f}",
        "pickle, KB": f"{np.mean([len(pickle.dumps(e)) for e in explanations[:20]]) / 1e3:.0f}",
    }


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("runs", nargs="+", metavar="NAME=MODEL", help="a data set and a model trained on it")
    flags.add_argument("--rows", type=int, default=300)
    arguments = flags.parse_args()
    keep_compiled_code()
    for number, run in enumerate(arguments.runs):
        name, folder = run.split("=", 1)
        texts = read_split(arguments.data / name, "test")[0][: arguments.rows]
        found = measures(list(ProtoLensClassifier.load(folder).explain(texts)))
        if not number:
            print_row(["data", *found], header=True)
        print_row([name, *found.values()])


if __name__ == "__main__":
    main()
