"""A fitted ensemble: host arrays that predict on any device."""

import weakref
from dataclasses import dataclass

import numpy as np

from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device
from gpu_ensembles.learners.members import Members, View

# Copies of members made for predicting, by device and kind of vote. Kept outside the models, so
# that they are never pickled or saved.
_ready: "weakref.WeakKeyDictionary[Ensemble, dict[tuple[str, bool], Members]]" = (
    weakref.WeakKeyDictionary()
)


@dataclass(frozen=True, eq=False)
class Ensemble:
    view: View
    members: Members

    def __len__(self) -> int:
        return len(self.members)

    def row_bytes(self) -> int:
        """The working memory that predicting takes for each row."""
        return 4 * self.view.n_outputs + 24 * self.members.n_classes

    def tally(self, device: Device, values: Array, hard: bool = False) -> Array:
        """The votes on each row, by class. With `hard`, no member divides its vote."""
        copies = _ready.setdefault(self, {})
        if (device.name, hard) not in copies:
            members = self.members.on(device)
            copies[device.name, hard] = members.with_hard_votes() if hard else members
        tally = device.xp.zeros((len(values), self.members.n_classes), np.uint32)
        copies[device.name, hard].add_votes(device, self.view.transform(device, values), tally)
        return tally

    def check(self, n_sources: int, n_classes: int) -> None:
        self.view.check(n_sources)
        self.members.check(self.view.n_outputs, n_classes)
