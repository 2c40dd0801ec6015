"""Start from an earlier model instead of from nothing, so that its prototypes, ids and edits survive."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from protolens_jax.config.settings import MAX_PROTOTYPES
from protolens_jax.data.classes import number_labels
from protolens_jax.model.space import subject_width
from protolens_jax.runtime.model import Model, StoredPrototype
from protolens_jax.runtime.provenance import Provenance
from protolens_jax.runtime.tensors import Params
from protolens_jax.training.model_surgery import resize_params


@dataclasses.dataclass(frozen=True)
class WarmStart:
    """What an update takes from its earlier model. A first training has the defaults, so no stage asks which it is.

    Attributes:
        prototypes: Its prototypes, which are pinned. Their `owner` is a number among the new classes.
        space: The subjects' axes and the class MLP to start from.
        provenance: Its record, whose removed phrases are banned.
        next_id: The id of the first new prototype.
        n_classes: How many classes the earlier model had.
        params: Gives its other parameters for so many prototypes and classes.
    """

    prototypes: tuple[StoredPrototype, ...] = ()
    space: Params = dataclasses.field(default_factory=dict)
    provenance: Provenance = dataclasses.field(default_factory=Provenance)
    next_id: int = 0
    n_classes: int = 0
    params: Callable[[int, int], Params] = lambda n_prototypes, n_classes: {}

    @classmethod
    def of(cls, earlier: Model, classes: np.ndarray) -> "WarmStart":
        places = number_labels(earlier.classes.tolist(), classes).tolist()
        held = len(earlier.prototypes)
        prototypes = tuple(dataclasses.replace(one, owner=places[one.owner]) for one in earlier.prototypes)

        def params(n_prototypes: int, n_classes: int) -> Params:
            return resize_params(earlier, range(held), n_prototypes - held, n_classes)

        space = _inherit_space(earlier, places, len(classes)) if "leaning" in earlier.params else {}
        return cls(prototypes, space, earlier.provenance, earlier.next_id, len(earlier.classes), params)

    def room(self, wanted: int, held: int, n_classes: int) -> int:
        """The prototypes that may be added to those `held`. A new class gets as many as an earlier one has."""
        per_class = max(len(self.prototypes) // self.n_classes, 1) if self.n_classes else 0
        for_new_classes = per_class * (n_classes - self.n_classes)
        return max(min(max(wanted - held, for_new_classes), MAX_PROTOTYPES - held), 0)

    def with_ids(self, prototypes: Sequence[StoredPrototype]) -> tuple[StoredPrototype, ...]:
        """`prototypes` with the earlier model's ids, names and typed phrases, and with new ids for the rest."""
        kept = (
            dataclasses.replace(old, examples=prototype.examples[: 1 if old.typed else None])
            for old, prototype in zip(self.prototypes, prototypes, strict=False)
        )
        others = enumerate(prototypes[len(self.prototypes) :], self.next_id)
        return (*kept, *(dataclasses.replace(prototype, id=number) for number, prototype in others))


def is_banned(phrase: str, earlier: Model | None) -> bool:
    """Say whether a phrase holds one that the user removed from the `earlier` model."""
    removed = None if earlier is None else earlier.provenance.removed
    return removed is not None and bool(removed.within([phrase])[0])


def _inherit_space(earlier: Model, places: list[int], n_classes: int) -> Params:
    """Take the earlier model's subject axes, and its class MLP as that was before it learned the validation rows."""
    params = earlier.params
    leaning = earlier.provenance.validated or params["leaning"]
    layer = {}
    for name, weights in leaning["classes"].items():  # A new class starts at the mean of the others.
        layer[name] = np.repeat(weights.mean(-1, keepdims=True), n_classes + 1, -1)
        layer[name][..., [*places, n_classes]] = weights
    whitening = params["whitening"][:, : subject_width(len(params["centre"]), n_classes)]
    return {"centre": params["centre"], "whitening": whitening, "leaning": leaning | {"classes": layer}}
