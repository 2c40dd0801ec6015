"""The parts of a model that a user may supply as code. This imports no JAX until a network is needed."""

import dataclasses
import functools
import hashlib
import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from protolens_jax.config import OUTSIDE_A_RUN, Config, ModelConfig, UnusedSettings, configure, unused_settings
from protolens_jax.encoders.base import Encoder
from protolens_jax.encoders.own import is_own_encoder, own_settings
from protolens_jax.legacy.in_numpy import cutter_of
from protolens_jax.runtime.errors import ProtoLensError, first_line, listing
from protolens_jax.runtime.heads import Head
from protolens_jax.runtime.targets import Rating, Targets
from protolens_jax.text.clauses import Cutter

if TYPE_CHECKING:
    from protolens_jax.model.network import Network, Similarity

_PACKAGE = Path(__file__).parents[1]
ROLES = ("encoder", "network", "similarity", "head", "extra_loss")


@functools.cache  # The same class again lets `jit` use what it has compiled.
def _network_type(own: Any, bases: tuple[str, ...], score: str) -> Any:
    from protolens_jax.model.network import Network
    from protolens_jax.model.paper import PaperNetwork

    wanted = [*filter(None, [own]), *map(pkgutil.resolve_name, bases), Network if score == "nearest" else PaperNetwork]
    needed = [kind for kind in dict.fromkeys(wanted) if not any(x is not kind and issubclass(x, kind) for x in wanted)]
    return needed[0] if len(needed) == 1 else type(needed[0].__name__, tuple(needed), {})


@dataclasses.dataclass(frozen=True)
class Extensions:
    """The parts that a user has supplied as code, named as the estimator's arguments. None is the built-in part.

    `bases` name further base classes of the network. Only `legacy/` sets them.
    """

    encoder: Any = None
    network: "type[Network] | None" = None
    similarity: "Similarity | None" = None
    head: type[Head] | None = None
    extra_loss: Callable[..., Any] | None = None
    bases: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.encoder is not None and not is_own_encoder(self.encoder):
            raise ProtoLensError(
                f"encoder must be 'light', a hub name, a folder, a WindowEncoder or an Encoder, not {self.encoder!r}."
            )
        for name, given in (("network", self.network), ("head", self.head)):
            if given is None:
                continue
            base = Head if name == "head" else _network_type(None, (), "nearest")
            if not (isinstance(given, type) and issubclass(given, base)):
                raise ProtoLensError(f"{name} must be a subclass of {base.__name__}, the class itself, not {given!r}.")
        for name in ("similarity", "extra_loss"):
            if getattr(self, name) is not None and not callable(getattr(self, name)):
                raise ProtoLensError(f"{name} must be a function, not {getattr(self, name)!r}.")

    def names(self, *, training: bool = False) -> dict[str, str]:
        """The name of each part that was supplied. Only `training` needs the extra loss."""
        parts = {role: getattr(part, "func", part) for role in ROLES if (part := getattr(self, role)) is not None}
        names = {role: getattr(part, "__name__", type(part).__name__) for role, part in parts.items()}
        return {role: name for role, name in names.items() if training or role != "extra_loss"}

    def digests(self) -> list[str]:
        """A hash of the source file of each part, so that a run notices when one has been edited."""
        files = set()
        for part in (getattr(given, "func", given) for role in ROLES if (given := getattr(self, role)) is not None):
            members = [part, *vars(part if isinstance(part, type) else type(part)).values()]
            # A file that was run, and not imported, is known only to its functions.
            functions = (inspect.unwrap(getattr(member, "__func__", member)) for member in members)
            files |= {Path(one.__code__.co_filename) for one in functions if inspect.isfunction(one)}
        own = (file for file in files if file.is_file() and "site-packages" not in file.parts)
        return sorted(
            hashlib.sha256(file.read_bytes()).hexdigest()[:16] for file in own if _PACKAGE not in file.parents
        )

    @property
    def changes_the_network(self) -> bool:
        return bool(self.network or self.similarity)

    def cutter(self, config: Config) -> Cutter:
        return cutter_of(vars(config.windows))

    def configure(self, *layers: Mapping[str, Any], unused: Sequence[UnusedSettings] = ()) -> Config:
        """Make a config as `configure` does, with an encoder's own defaults, and check that these parts fit it."""
        recipe, unread = own_settings(self.encoder)
        config = configure(*layers, recipe, unused=[*unused, unread])
        default, paper = (_network_type(None, (), score) for score in ("nearest", "rms"))
        own, nearest = self.network or default, config.model.score == "nearest"
        faults = {
            f"model.span_embedding={config.model.span_embedding} needs a transformer, not an encoder of your own.": (
                self.encoder is not None and config.model.span_embedding != "mean"
            ),
            "Give either model.head=tree or a head of your own.": self.head is not None and config.model.head == "tree",
            "The light recipe needs a transformer, not an encoder of your own.": self.encoder is not None
            and config.encoder.kind == "light",
            "Your network's `match` runs only with model.score=nearest.": own.match is not default.match
            and not nearest,
            "A PaperNetwork needs the paper's recipe, or model.score=rms.": issubclass(own, paper) and nearest,
        }
        for message, found in faults.items():
            if found:
                raise ProtoLensError(message)
        return config

    def changes(self, config: Config, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """The settings that an estimator needs beside the `chosen` ones to train as `config` says."""
        recipe, unread = own_settings(self.encoder)
        plain, unused = Config().updated(recipe, chosen).flat(), unused_settings(config, OUTSIDE_A_RUN, unread)
        return {name: value for name, value in config.flat().items() if value != plain[name] and name not in unused}

    def build_network(
        self, config: ModelConfig, n_prototypes: int, n_classes: int, encoder: Encoder, targets: Targets
    ) -> "Network":
        own: Any = self.network
        shape = dataclasses.replace(config, n_prototypes=n_prototypes)
        return _network_type(own, self.bases, config.score)(
            shape,
            n_classes,
            encoder.dim,
            encoder.module,
            similarity_fn=self.similarity,
            several_labels=targets.several,
            rating=isinstance(targets, Rating),
        )


BUILT_IN = Extensions()


def extensions_in(namespace: Mapping[str, Any], file: object) -> Extensions:
    """What `get_extensions()` gives, among the names that a user's Python `file` defines."""
    known = list(ROLES)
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
    """Combine the parts of several files. With `wanted`, take only the parts that it names."""
    parts: dict[str, Any] = {}
    for role in ROLES if wanted is None else wanted:
        given = [file for file in files if getattr(file, role) is not None]
        if len(given) > 1 and wanted is not None:
            given = [file for file in given if file.names(training=True)[role] == wanted[role]]
        if len(given) > 1:
            raise ProtoLensError(f"More than one --extensions file gives the {role}. Keep one.")
        parts[role] = getattr(given[0], role) if given else None
    return Extensions(**parts)
