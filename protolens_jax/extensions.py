"""The parts of a model that a user may supply as code."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from protolens_jax.config import Config, ModelConfig, configure
from protolens_jax.config.idle import OUTSIDE_A_RUN, Idle, idle_settings
from protolens_jax.config.recipes import Recipe
from protolens_jax.config.sections import COMPETING
from protolens_jax.encoders.base import BaseEncoder
from protolens_jax.encoders.own import is_own_encoder, own_settings
from protolens_jax.errors import ProtoLensError, first_line, listing
from protolens_jax.heads.base import Head
from protolens_jax.heads.linear import CompetingHead, LinearHead
from protolens_jax.heads.tree import TreeHead
from protolens_jax.model.network import Network, Similarity
from protolens_jax.targets.base import Targets


@dataclasses.dataclass(frozen=True)
class Extensions:
    """The estimator's arguments of the same names. None is the built-in part."""

    encoder: Any = None
    network: type[Network] | None = None
    similarity: Similarity | None = None
    head: type[Head] | None = None
    extra_loss: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        if self.encoder is not None and not is_own_encoder(self.encoder):
            raise ProtoLensError(
                f"encoder must be 'light', a hub name, a folder, a WindowEncoder or an Encoder, not {self.encoder!r}."
            )
        for name, base in (("network", Network), ("head", Head)):
            given = getattr(self, name)
            if given is not None and not (isinstance(given, type) and issubclass(given, base)):
                raise ProtoLensError(f"{name} must be a subclass of {base.__name__}, the class itself, not {given!r}.")
        for name in ("similarity", "extra_loss"):
            if getattr(self, name) is not None and not callable(getattr(self, name)):
                raise ProtoLensError(f"{name} must be a function, not {getattr(self, name)!r}.")

    def names(self, *, training: bool = False) -> dict[str, str]:
        """The name of each part that was supplied. Only `training` needs the extra loss."""
        parts = {role: getattr(part, "func", part) for role, part in vars(self).items() if part is not None}
        names = {role: getattr(part, "__name__", type(part).__name__) for role, part in parts.items()}
        return {role: name for role, name in names.items() if training or role != "extra_loss"}

    @property
    def recipe(self) -> Recipe:
        """The defaults that the encoder brings."""
        return own_settings(self.encoder)[0]

    def configure(self, *layers: Mapping[str, Any], idle: Sequence[Idle] = ()) -> Config:
        """`config.configure`, with an encoder's own defaults, and with a check that these parts fit the result."""
        recipe, unread = own_settings(self.encoder)
        config = configure(*layers, recipe, idle=[*idle, unread])
        faults = {
            f"model.span_embedding={config.model.span_embedding} needs a transformer, not an encoder of your own.": (
                self.encoder is not None and config.model.span_embedding != "mean"
            ),
            "model.score=rms scores a span's cosine, so it cannot take another similarity.": self.similarity is not None
            and config.model.score == "rms",
            "Give either model.head=tree or a head of your own.": self.head is not None and config.model.head == "tree",
            "With an encoder of your own, leave out the light recipe and loss.adversary.": self.encoder is not None
            and config.loss.adversary > 0,
            f"Your network's `match` runs only where prototypes compete, which needs {COMPETING}.": (
                self.network or Network
            ).match
            is not Network.match
            and not config.model.competes,
        }
        for message, found in faults.items():
            if found:
                raise ProtoLensError(message)
        return config

    def changes(self, config: Config, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """The settings that an estimator needs beside the `chosen` ones to train as `config` says."""
        recipe, unread = own_settings(self.encoder)
        plain, idle = Config().updated(recipe, chosen).flat(), idle_settings(config, OUTSIDE_A_RUN, unread)
        return {name: value for name, value in config.flat().items() if value != plain[name] and name not in idle}

    def build_network(
        self, config: ModelConfig, n_prototypes: int, n_classes: int, encoder: BaseEncoder, targets: Targets
    ) -> Network:
        shape = dataclasses.replace(config, n_prototypes=n_prototypes)
        return (self.network or Network)(
            shape, n_classes, encoder.dim, encoder.module, similarity_fn=self.similarity, several_labels=targets.several
        )

    def head_type(self, config: ModelConfig) -> type[Head]:
        return self.head or (TreeHead if config.head == "tree" else CompetingHead if config.competes else LinearHead)


BUILT_IN = Extensions()


def extensions_in(namespace: Mapping[str, Any], file: object) -> Extensions:
    """What `get_extensions()` gives, among the names that a user's Python `file` defines."""
    known = [field.name for field in dataclasses.fields(Extensions)]
    try:
        parts = dict(namespace["get_extensions"]())
    except Exception as error:  # The file is the user's own code.
        raise ProtoLensError(
            f"{file} must define get_extensions() to return a dict ({type(error).__name__}: {first_line(error)})."
        ) from error
    if unknown := [name for name in parts if name not in known]:
        raise ProtoLensError(f"get_extensions() in {file} gives {listing(unknown)}. It may give {listing(known)}.")
    return Extensions(**parts)


def combined(files: Sequence[Extensions], wanted: Mapping[str, str] | None = None) -> Extensions:
    """The parts of several files. Where two give the same one, `wanted` must name it; other parts are then left out."""
    parts: dict[str, Any] = {}
    for role in vars(BUILT_IN) if wanted is None else wanted:
        given = [file for file in files if getattr(file, role) is not None]
        if len(given) > 1 and wanted is not None:
            given = [file for file in given if file.names(training=True)[role] == wanted[role]]
        if len(given) > 1:
            raise ProtoLensError(f"More than one --extensions file gives the {role}. Keep one.")
        parts[role] = getattr(given[0], role) if given else None
    return Extensions(**parts)
