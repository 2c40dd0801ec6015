"""How the opinion reader's verdict on a window guides its leaning, in a model whose classes are moods.

Such a model has `params["reader"]`, which is never trained:

    kernel, bias    the reader's head, from a unit embedding to the logits of the kinds of clause
    moods           [C + 1, 3]: whether each class, and last the neutral, is of complaint, of neither or of praise
    mood_axes       the directions of an embedding that the reader added, which are no part of a subject
    trust, mlp_trust    the powers to which the reader's probabilities and the class MLP's are raised
    sure, kept      where the reader is sure of each mood, and the share which that mood then keeps
    flattening      the power to which the leaning is raised at last, in most models whose reader leads

`guide_leaning` takes the arrays of NumPy or of JAX, so training and prediction share it.
"""

from typing import Any

import numpy as np

from .tensors import Params

COMPLAINT, NEITHER, PRAISE = range(3)
"""The moods. The reader's first three kinds are a complaint, a plain fact and praise."""
MOOD_NAMES = ("complaint", "neither", "praise")
REQUEST = 3
"""Its fourth is a request or a wish."""
_OPPOSITES = np.array([[0, 0, 1], [0, 0, 0], [1, 0, 0]], np.float32)
_TINY = 1e-12


def reader_verdicts(embeddings: np.ndarray, reader: Params) -> np.ndarray:
    """Give the probability of each kind of clause, [W, kinds], for unit embeddings."""
    logits = embeddings @ reader["kernel"] + reader["bias"]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _sureness(probabilities: Any, bounds: Any) -> Any:
    return ((probabilities - bounds[0]) / (bounds[1] - bounds[0])).clip(0, 1)


def _flatten(leaning: Any, power: Any) -> Any:
    """A clause's worth as evidence goes with its log odds, and a flatter leaning follows those more nearly.

    Otherwise a clause at 0.9 would match almost as well as one at 0.999, and one at 0.2 not at all.
    """
    flatter = leaning**power
    return flatter / flatter.sum(axis=-1, keepdims=True)


def reader_leads(params: Params) -> bool:
    """Whether there is a reader, and the class MLP is only partly trusted beside it."""
    return "reader" in params and bool(params["reader"]["mlp_trust"] < 1)


def is_flattened(params: Params) -> bool:
    return "flattening" in params.get("reader", {})


def guide_leaning(own: Any, verdicts: Any, reader: Params) -> Any:
    """Join the class MLP's `own` probabilities, [..., C + 1], with the reader's `verdicts`, [..., kinds].

    The two are multiplied, so an MLP that has learned nothing repeats the reader. Where the reader is sure, its mood
    keeps a share whatever the MLP says, and the opposite one gets none. Labels can thus weaken plain praise, and never
    reverse it. Nor can they make evidence of a plain fact.
    """
    moods = reader["moods"]
    kinds = np.arange(verdicts.shape[-1])
    mood_of_kind = np.eye(3, dtype=np.float32)[np.where(kinds <= PRAISE, kinds, NEITHER)]
    sureness = _sureness(verdicts[..., :3], reader["sure"])

    prior = (verdicts @ mood_of_kind) ** reader["trust"] * (1 - sureness @ _OPPOSITES)
    product = (own + _TINY**2) ** reader["mlp_trust"] * (prior @ moods.T) + _TINY
    free = product / product.sum(axis=-1, keepdims=True)

    kept = reader["kept"] * sureness
    within_its_mood = free / (free @ moods @ moods.T)
    leaning = (kept @ moods.T) * within_its_mood + (1 - kept.sum(axis=-1, keepdims=True)) * free
    return _flatten(leaning, reader["flattening"]) if "flattening" in reader else leaning
