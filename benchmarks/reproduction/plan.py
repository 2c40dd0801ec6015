"""Which experiments fill each cell of the tables, and each point of the sweeps."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from protolens_jax.recipes.paper import PROTOTYPES, PaperRecipe
from reproduction.published import PROTOTYPE_COUNTS, SETS, WINDOW_LENGTHS

SEEDS = (0, 1, 2)
SAMPLE = (2000, 1000)
"""The training and test rows of a sample. On a CPU, the models that need MPNet read no more of any set but Hotel."""
_SWEPT_ON_A_CPU = "amazon"
"""Each length of window is encoded anew, so a CPU sweeps them on this set alone."""
_WITH_ONE_SEED = ("bag of words", "mpnet", "large")
"""The first two draw nothing at random. Each seed of the last would tune an encoder, and encode every text again."""


class Experiment(NamedTuple):
    """One `model`, trained once and scored on the test rows. It reads all of the `data`, or a fixed sample of it."""

    data: str
    sampled: bool
    model: str
    settings: tuple[tuple[str, Any], ...]
    seed: int

    @property
    def key(self) -> str:
        changes = (f"{name}={value}" for name, value in self.settings)
        return " ".join([self.data, "sample" if self.sampled else "all", self.model, *changes, f"seed={self.seed}"])


Cell = list[Experiment]
"""A cell is the mean of these."""
Table = dict[str, dict[str, Cell]]
"""The cells, by the name of the row and then by the data set."""


@dataclasses.dataclass(frozen=True)
class Plan:
    """The experiments on these `sets`. With `all_rows`, none takes a sample."""

    sets: tuple[str, ...] = tuple(SETS)
    all_rows: bool = False

    def _cell(self, data: str, model: str, settings: Mapping[str, Any], *, all_rows: bool = False) -> Cell:
        sampled = not (all_rows or self.all_rows or data == "hotel")
        seeds = SEEDS[:1] if model in _WITH_ONE_SEED else SEEDS
        return [Experiment(data, sampled, model, tuple(sorted(settings.items())), seed) for seed in seeds]

    def _row(self, model: str, *, all_rows: bool = False) -> dict[str, Cell]:
        return {data: self._cell(data, model, {}, all_rows=all_rows) for data in self.sets}

    def _paper_cell(self, data: str, changes: Mapping[str, Any]) -> Cell:
        """The paper's model has the data set's own K, and contextual spans as in the code of its authors."""
        usual = {
            "model.n_prototypes": PROTOTYPES[data],
            "model.span_embedding": "contextual",
            "windows.length": PaperRecipe.settings["windows.length"],
        }
        return self._cell(data, "paper", {**usual, **changes})

    def _paper_row(self, changes: Mapping[str, Any]) -> dict[str, Cell]:
        return {data: self._paper_cell(data, changes) for data in self.sets}

    def table_1(self) -> Table:
        return {
            "Bag of words": self._row("bag of words"),
            "MPNet": self._row("mpnet"),
            "ProSeNet": self._row("prosenet"),
            "ProtoryNet": self._row("protorynet"),
            "ProtoLens": self._paper_row({}),
            "Our default": self._row("default"),
            "Our large": self._row("large"),
        }

    def spans_alone(self) -> Table:
        """Eq 1 as it is printed lets no word outside a span reach the encoder. That is run on Hotel."""
        if "hotel" not in self.sets:
            return {}
        return {
            "Contextual, as in the authors' code": {"hotel": self._paper_cell("hotel", {})},
            "Read alone, as printed": {"hotel": self._paper_cell("hotel", {"model.span_embedding": "mean"})},
        }

    def table_2(self) -> Table:
        return {
            "ProtoLens": self._paper_row({}),
            "Without diversity": self._paper_row({"loss.diversity": 0}),
            "Without alignment": self._paper_row({"align.enabled": False}),
        }

    def ours_on_all_rows(self) -> Table:
        return {
            "Bag of words": self._row("bag of words", all_rows=True),
            "Our default": self._row("default", all_rows=True),
            "Our large": self._row("large", all_rows=True),
        }

    def sweep_of_k(self) -> Table:
        return {str(count): self._paper_row({"model.n_prototypes": count}) for count in PROTOTYPE_COUNTS}

    def sweep_of_n(self) -> Table:
        sets = self.sets
        if not self.all_rows:
            sets = (_SWEPT_ON_A_CPU,) if _SWEPT_ON_A_CPU in sets else sets[:1]
        return {
            str(length): {data: self._paper_cell(data, {"windows.length": length}) for data in sets}
            for length in WINDOW_LENGTHS
        }

    def parts(self) -> dict[str, list[Table]]:
        """Give the tables of each part that can be asked for."""
        return {
            "table1": [self.table_1(), self.spans_alone()],
            "table2": [self.table_2()],
            "all-rows": [self.ours_on_all_rows()],
            "sweeps": [self.sweep_of_k(), self.sweep_of_n()],
        }


def experiments_of(table: Table) -> Iterator[Experiment]:
    for row in table.values():
        for cell in row.values():
            yield from cell
