"""Whether a paragraph that was read whole says two things, and so should be read in parts.

A request is best read whole, since its sentences explain each other: "I live in the UK. Can I get a card?" But one
window gives one reason, and would lose a bug report behind a line of praise.
"""

import math

import numpy as np

_DOUBT = 0.007
"""A part says something if it leans to a class by all but this much, times the squared bits that name a class.

One that only sets the scene leans to some class too, but less. All leanings are flatter among many classes.
"""
_MOST_DOUBT = 0.4
"""Under a half, no part can say two things by itself."""
_DOUBT_TO_OVERRULE = 0.004
"""Parts that would change the paragraph's label must leave only this much doubt."""


def say_two_things(leanings: np.ndarray, counts: np.ndarray, would_overrule: np.ndarray) -> np.ndarray:
    """Say of each paragraph whether its parts lean clearly to two classes or more.

    Args:
        leanings: Those of all the parts, [parts, C].
        counts: The parts of each paragraph.
        would_overrule: Whether its parts give another label than it has as a whole.
    """
    bits = math.log2(leanings.shape[1])
    doubt = np.where(would_overrule, _DOUBT_TO_OVERRULE, min(_DOUBT * bits**2, _MOST_DOUBT))
    strongest = np.maximum.reduceat(leanings, np.cumsum(counts) - counts)
    return (strongest >= 1 - doubt[:, None]).sum(axis=1) >= 2
