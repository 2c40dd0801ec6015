"""A base for other prototype models, which score whole windows and have no mixture and no spans."""

from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from protolens_jax.config.settings import LossConfig
from protolens_jax.model.base import Embedded, LossInputs, Mixture, Output, Term
from protolens_jax.model.paper import PaperNetwork
from protolens_jax.model.similarity import closest_cosines, is_window


class WindowNetwork(PaperNetwork):
    """Keeps the paper's free prototypes and its linear head, and leaves all between them to a subclass.

    The subclass gives `share`. It may add parameters in `setup`, and change `embed`, `compare`, `loss_terms` and
    `constrain_head`. The paper's recipe trains it. `examples/prosenet.py` and `examples/protorynet.py` are two.
    """

    ignored_settings: ClassVar[tuple[str, ...]] = (
        "model.components", "model.means", "model.ramp", "model.max_width", "model.cutoff", "model.match_threshold",
        "model.span_embedding", "loss.gmm", "loss.sparsity", "loss.temperature", "loss.diversity", "loss.pull",
    )  # fmt: skip

    def setup_score(self) -> None:
        self.head = nn.Dense(self.n_classes)

    def __call__(self, inputs: Any, counts: Int[Array, " B"], *, training: bool = False) -> Output:
        windows = inputs.vectors if isinstance(inputs, Embedded) else self.embed(inputs, training=training)
        curve = self.compare(windows)
        shares = jnp.where(is_window(curve, counts), self.share(curve, counts), 0.0)
        self.sow("inner", "shares", shares)
        scores = shares.sum(axis=1)
        logits = self.head(scores - self.mean_score)

        no_components = curve[:, :0]
        mixture = Mixture(no_components, no_components, no_components)
        return Output(logits, scores, closest_cosines(curve, counts), curve, mixture)

    def share(self, curve: Float[Array, "B T K"], counts: Int[Array, " B"]) -> Float[Array, "B T K"]:
        """Give each window's share in each prototype's score. Those of padding are not used."""
        raise NotImplementedError(f"{type(self).__name__} must define share(curve, counts).")

    @nn.nowrap
    def loss_terms(self, inputs: LossInputs, weights: LossConfig) -> dict[str, Term]:
        return {"cross_entropy": Term(1.0, inputs.label_losses)}
