"""Which network a model has, by its setting `model.score`, and how a user's own subclass combines with it."""

import functools
from collections.abc import Iterable, Mapping

from protolens_jax.model.base import BaseNetwork
from protolens_jax.model.default import Network
from protolens_jax.model.paper import PaperNetwork

NETWORKS: Mapping[str, type[BaseNetwork]] = {"nearest": Network, "rms": PaperNetwork}


class _PaperOverDefault(PaperNetwork, Network):
    """This puts the paper's steps before the default's, so that a subclass of `Network` can run under either."""

    @property
    def width(self) -> int:
        return self.dim


def _has_a_subclass(base: type, kinds: Iterable[type]) -> bool:
    return any(issubclass(kind, base) for kind in kinds)


@functools.cache  # The same class again lets `jit` use what it has compiled.
def combine_networks(*kinds: type[BaseNetwork]) -> type[BaseNetwork]:
    """Make one class of several. The steps of an earlier one come before those of a later one."""
    if _has_a_subclass(Network, kinds) and _has_a_subclass(PaperNetwork, kinds):
        kinds = (*kinds, _PaperOverDefault)
    distinct = list(dict.fromkeys(kinds))
    needed = [kind for kind in distinct if not _has_a_subclass(kind, set(distinct) - {kind})]
    if len(needed) == 1:
        return needed[0]
    return type(needed[0].__name__, tuple(needed), {})
