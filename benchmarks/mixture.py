"""What the mixture gives over plain nearest matches, on a held-out fifth of the training rows.

python benchmarks/mixture.py --data DIR hotel amazon
"""

from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from harness import parser, print_row, read_split

from protolens_jax.cli.shell import keep_compiled_code
from protolens_jax.config import Config
from protolens_jax.model import nearest, network
from protolens_jax.training.fit import fit_labelled


class PlainMatches(nearest.NearestMixture):
    """The same matches, faded in and crowded alike, with no stick and no growth."""

    def __call__(self, curve: jax.Array, counts: jax.Array, owners: jax.Array, *, training: bool) -> nearest.Matched:
        won, excess, onset = nearest.competed(curve, counts, owners, threshold=self.threshold, soft=training)
        nothing = nearest.heaviest(jnp.zeros_like(curve[:, :1]), jnp.ones_like(curve[:, :1]), self.components)
        return nearest.Matched(nearest.crowded(won * excess * onset, owners), nothing)


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("names", nargs="+")
    arguments = flags.parse_args()
    keep_compiled_code()
    print_row(["data", "score", "accuracy", "Brier"], header=True)
    for name in arguments.names:
        texts, labels = read_split(arguments.data / name, "train")
        held = len(texts) // 5
        for title, module in {"mixture": nearest.NearestMixture, "plain": PlainMatches}.items():
            jax.clear_caches()
            with mock.patch.object(network, "NearestMixture", module):
                model = fit_labelled(Config(), texts[held:], labels[held:], verbose=False).model
                logits = model.cached().logits(texts[:held])
            truth = np.searchsorted(model.classes, labels[:held])
            error = model.targets.brier(logits, truth, model.class_weights)
            print_row([name, title, f"{(logits.argmax(axis=1) == truth).mean():.3f}", f"{error:.3f}"])


if __name__ == "__main__":
    main()
