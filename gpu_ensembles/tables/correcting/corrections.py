"""What is to change in a file, whatever its format."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gpu_ensembles.tables.options import TableError


@dataclass(frozen=True)
class Corrections:
    """A label is written as the file writes it in its row of `examples`: quotes, type and all."""

    labels: Mapping[int, str | None]  # by row number; None empties the cell
    examples: Mapping[str, int]  # by label, the commonest first; a new class has none

    @property
    def rows(self) -> set[int]:
        """The rows whose cells a writer must find."""
        return {*self.labels, *self.examples.values()}

    def example(self, row: int) -> tuple[int, bool]:
        """The row whose cell shows how to write this row's label, and whether it has that label."""
        if (label := self.labels[row]) is not None and label in self.examples:
            return self.examples[label], True
        return next(iter(self.examples.values()), row), False


def refusal(path: Path, reason: str) -> TableError:
    return TableError(f"{path} cannot be copied with only its labels changed: {reason}")
