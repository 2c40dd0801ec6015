"""The parts of a model that a user may supply as code. This imports no JAX until a network is needed."""

import dataclasses
import hashlib
import inspect
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from protolens_jax.config.config import Config, refuse_first_fault
from protolens_jax.config.settings import ModelConfig
from protolens_jax.encoders.base import Encoder
from protolens_jax.encoders.own import is_own_encoder
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.heads import Head
from protolens_jax.runtime.targets import Rating, Targets
from protolens_jax.text.cutter import Cutter

if TYPE_CHECKING:
    from protolens_jax.model.base import BaseNetwork, Similarity

_PACKAGE = Path(__file__).parents[1]
ROLES = ("encoder", "network", "similarity", "head", "extra_loss")


def _check_subclass(role: str, given: Any, base: type, base_name: str) -> None:
    if not (isinstance(given, type) and issubclass(given, base)):
        raise ProtoLensError(f"{role} must be a subclass of {base_name}, the class itself, not {given!r}.")


def _source_files(part: Any) -> set[Path]:
    """Find the files that define a part. One that was run, and not imported, is known only to its functions."""
    kind = part if isinstance(part, type) else type(part)
    members = [part, *vars(kind).values()]
    functions = (inspect.unwrap(getattr(member, "__func__", member)) for member in members)
    return {Path(function.__code__.co_filename) for function in functions if inspect.isfunction(function)}


@dataclasses.dataclass(frozen=True)
class Extensions:
    """The parts that a user has supplied as code, named as the estimator's arguments. None is the built-in part.

    Opening an earlier release's model or work folder may set two more: `bases`, which name further base classes of the
    network, and the `cutter_type` that has its version of the rules.
    """

    encoder: Any = None
    network: "type[BaseNetwork] | None" = None
    similarity: "Similarity | None" = None
    head: type[Head] | None = None
    extra_loss: Callable[..., Any] | None = None
    bases: tuple[str, ...] = ()
    cutter_type: type[Cutter] = Cutter

    def __post_init__(self) -> None:
        if self.encoder is not None and not is_own_encoder(self.encoder):
            raise ProtoLensError(
                f"encoder must be 'light', a hub name, a folder, a WindowEncoder or an Encoder, not {self.encoder!r}."
            )
        if self.network is not None:
            from protolens_jax.model.base import BaseNetwork

            _check_subclass("network", self.network, BaseNetwork, "Network")
        if self.head is not None:
            _check_subclass("head", self.head, Head, "Head")
        for name in ("similarity", "extra_loss"):
            if getattr(self, name) is not None and not callable(getattr(self, name)):
                raise ProtoLensError(f"{name} must be a function, not {getattr(self, name)!r}.")

    def _parts(self) -> dict[str, Any]:
        """The parts that were supplied, by role. A `functools.partial` stands for its function."""
        supplied = {role: getattr(self, role) for role in ROLES}
        return {role: getattr(part, "func", part) for role, part in supplied.items() if part is not None}

    def names(self, *, training: bool = False) -> dict[str, str]:
        """The name of each part that was supplied. Only `training` needs the extra loss."""
        names = {role: getattr(part, "__name__", type(part).__name__) for role, part in self._parts().items()}
        return {role: name for role, name in names.items() if training or role != "extra_loss"}

    def digests(self) -> list[str]:
        """A hash of the source file of each part, so that a run notices when one has been edited."""
        digests = []
        for file in {file for part in self._parts().values() for file in _source_files(part)}:
            is_installed = "site-packages" in file.parts or _PACKAGE in file.parents
            if file.is_file() and not is_installed:
                digests.append(hashlib.sha256(file.read_bytes()).hexdigest()[:16])
        return sorted(digests)

    @property
    def changes_the_network(self) -> bool:
        return bool(self.network or self.similarity)

    def cutter(self, config: Config) -> Cutter:
        return self.cutter_type(**vars(config.windows))

    def check(self, config: Config) -> None:
        """Refuse settings that these parts cannot work with, in any recipe."""
        has_encoder = self.encoder is not None
        form = config.model.span_embedding
        refuse_first_fault(
            {
                f"model.span_embedding={form} needs a transformer, not an encoder of your own.": (
                    has_encoder and form != "mean"
                ),
                "Give either model.head=tree or a head of your own.": (
                    self.head is not None and config.model.head == "tree"
                ),
                "The light recipe needs a transformer, not an encoder of your own.": (
                    has_encoder and config.encoder.kind == "light"
                ),
            }
        )

    def network_type(self, base: "type[BaseNetwork]") -> "type[BaseNetwork]":
        """Give the class that has any steps of the user's own in place of those of `base`."""
        from protolens_jax.model.networks import combine_networks

        kinds: list[Any] = [self.network] if self.network else []
        kinds += [*map(pkgutil.resolve_name, self.bases), base]
        return combine_networks(*kinds)

    def build_network(
        self, base: "type[BaseNetwork]", config: ModelConfig, n_classes: int, encoder: Encoder, targets: Targets
    ) -> "BaseNetwork":
        """Build a network of the type `base`, with any of these parts in it."""
        return self.network_type(base)(
            config,
            n_classes,
            encoder.dim,
            encoder.module,
            similarity_fn=self.similarity,
            several_labels=targets.several,
            rating=isinstance(targets, Rating),
        )


BUILT_IN = Extensions()
