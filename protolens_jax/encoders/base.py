"""What the rest of the package asks of an encoder, so that it never has to ask which kind it is."""

import abc
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import numpy as np
import optax

from protolens_jax.config import Config
from protolens_jax.data.splits import Examples, sample_texts
from protolens_jax.devices import Devices
from protolens_jax.encoders.protocol import Rows
from protolens_jax.errors import ProtoLensError
from protolens_jax.text.windows import Cutter
from protolens_jax.text.words import Span, blank_markup, word_spans

OwnOptimiser = Callable[[float], optax.GradientTransformation]
"""From the peak learning rate to an optimiser."""
Read = Callable[[str], bytes]
"""From the name of a saved model's file to its checked content."""

WEIGHTS = "encoder.safetensors"
_WINDOWS_TO_TRAIN_ON, _FEWEST_EPOCHS, _MOST_EPOCHS = 500_000, 3, 10


class Stored(NamedTuple):
    """An encoder's part of a saved model: entries for `model.json`, and files by name."""

    description: dict[str, Any]
    files: dict[str, bytes]


class BaseEncoder(abc.ABC):
    """`protocol.Encoder`, and the choices that differ between kinds. The defaults suit a frozen transformer."""

    reader: ClassVar[str] = "transformer"
    """What an explanation says that it was read by."""
    caveat: ClassVar[str | None] = None
    """What every explanation must add, if a span is not all that was scored."""
    chunk_texts: ClassVar[int] = 512
    """Texts that a command scores between two updates of its progress bar."""
    chunk_characters: ClassVar[int] = 400_000
    """The text whose windows are in memory together."""
    reads_on_one_core: ClassVar[bool] = False
    """Whether several chunks are best read at once, each in a thread."""
    can_teach: ClassVar[bool] = False
    """Whether a student can learn from it."""
    starts_blank: ClassVar[bool] = False
    """Whether its embeddings have yet to be learned when training starts."""
    optimisers: ClassVar[tuple[tuple[str, OwnOptimiser], ...]] = ()
    """The parameters, by name, that take another optimiser than AdamW."""

    @property
    @abc.abstractmethod
    def dim(self) -> int: ...

    @property
    def module(self) -> nn.Module | None:
        return None

    @property
    def params(self) -> Any:
        return None

    @property
    def reads_once(self) -> bool:
        """Whether the `Rows` of all training texts can be kept. Otherwise texts are read again for each batch."""
        return self.module is None

    @abc.abstractmethod
    def spans(self, text: str) -> Sequence[Span]: ...

    def offsets(self, texts: Iterable[str]) -> Iterator[np.ndarray]:
        """The `spans` of each text, [T, 2]."""
        return (np.array(self.spans(text), np.int64).reshape(-1, 2) for text in texts)

    @abc.abstractmethod
    def read(self, texts: Sequence[str]) -> Rows: ...

    @abc.abstractmethod
    def read_phrases(self, phrases: Sequence[str]) -> Rows: ...

    def anchors(self, inputs: Any, devices: Devices) -> Any:
        """The inputs of the prototypes' phrases, on the devices, as a training step takes them."""
        # Another host may have rounded an embedding otherwise, and its copy of the parameters would drift away.
        return devices.replicate(jax.tree.map(lambda x: devices.gather(np.asarray(x))[0], inputs))

    def trained(self, params: Any) -> "BaseEncoder":
        return self

    def stored(self) -> Stored:
        """What to save of a finished encoder. Its kind's `load` reads that back."""
        raise NotImplementedError(f"{type(self).__name__} exists only during training.")

    def title(self, config: Config) -> str:
        """How a report names it."""
        return config.encoder.name

    def trains(self, config: Config) -> bool:
        """Whether the parameters of `module` are trained."""
        return config.encoder.fine_tune

    def cached(self, config: Config, *, progress: bool = False) -> "BaseEncoder":
        """A finished encoder that remembers its work, for texts that are scored more than once."""
        return self

    def precise(self) -> "BaseEncoder | None":
        """The same in float32, for close calls, if this one rounds more."""
        return None

    def for_training_texts(self) -> "BaseEncoder":
        """An encoder that reads a training text as if it had never seen its label."""
        return self

    def unwrapped(self) -> "BaseEncoder":
        """The encoder whose embeddings this one adds to, or else itself."""
        return self

    def check_phrase(self, phrase: str, config: Config) -> None:
        """Refuse a typed phrase that cannot stand as one window."""
        if len(word_spans(blank_markup(phrase))) > 4 * config.windows.length:
            raise too_long(f"{4 * config.windows.length} words")


def too_long(limit: str) -> ProtoLensError:
    return ProtoLensError(f"The phrase is too long: this model compares short windows, so use at most {limit}.")


class Cost(NamedTuple):
    """A run's work, as the FLOP that would take as long at the device's peak speed, and its bytes on disk.

    `cached` is the further work that the cache spares it.
    """

    flops: float
    disk: float
    cached: float = 0.0


class EncoderKind(abc.ABC):
    """Makes and loads the encoders of one kind. Nothing slow happens before a method needs it."""

    cheaper = ""
    """The flag of `train.py` for a cheaper kind, and a comma, if there is one."""

    def __init__(self, config: Config, *, progress: bool = False) -> None:
        self.config, self.progress = config, progress
        self.earlier: Any = None

    def go_on_from(self, encoder: BaseEncoder) -> None:
        """Make `build` start from a finished encoder of this kind."""
        self.earlier = encoder

    def settled(self, config: Config, texts: Sequence[str]) -> tuple[Config, list[str]]:
        """`config` with whatever this kind chooses from the machine and the training texts, and any notices."""
        return config, []

    def notices(self, texts: Sequence[str]) -> list[str]:
        """What the user should know before this kind is trained on `texts`."""
        return []

    @abc.abstractmethod
    def fingerprint(self) -> str:
        """Changes with the weights that training starts from, so that a work folder notices."""

    @abc.abstractmethod
    def build(self, config: Config, texts: Sequence[str]) -> BaseEncoder:
        """The encoder to train on `texts` with. In `config`, the window length has been chosen."""

    @abc.abstractmethod
    def load(self, description: Mapping[str, Any], read: Read) -> BaseEncoder:
        """The finished encoder again, from what its `stored` gave."""

    def default_epochs(self, config: Config, train: Examples) -> int:
        """More passes over less text, more for many classes, and more again for several labels."""
        cutter, texts = Cutter(config.windows), train.texts
        windows = len(texts) * statistics.mean(map(len, cutter.offsets(sample_texts(texts))))
        more_windows, more_epochs = (1.5, 4) if train.labels.ndim == 2 else (1, 1)
        most = min(_FEWEST_EPOCHS + len(train.classes()), _MOST_EPOCHS) * more_epochs
        return int(np.clip(round(more_windows * _WINDOWS_TO_TRAIN_ON / max(windows, 1)), _FEWEST_EPOCHS, most))

    def cost(self, config: Config, train: Sequence[str], others: int) -> Cost | None:
        """Of training on `train` and scoring `others` more texts, if it is known."""
        return None
