"""A progress bar for long fits."""

import multiprocessing
import sys
from typing import Any, Self

from tqdm import tqdm

QUIET_SECONDS = 2


def _is_interactive() -> bool:
    # The workers of a grid search share their parent's terminal, where bars would overlap.
    if multiprocessing.parent_process() is not None or sys.stderr is None:
        return False
    return "ipykernel" in sys.modules or sys.stderr.isatty()


class Progress:
    """Counts members, one stage after another.

    `verbose=None` shows a bar in a terminal or notebook once a stage has taken two seconds.
    """

    def __init__(self, verbose: bool | int | None = False) -> None:
        self._shown = _is_interactive() if verbose is None else bool(verbose)
        self._delay = QUIET_SECONDS if verbose is None else 0
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def begin(self, stage: str, n_members: int | None, unit: str = "members") -> None:
        self.__exit__()
        if self._shown:
            transient = self._delay > 0
            self._bar = tqdm(
                desc=stage, total=n_members, unit=f" {unit}", delay=self._delay, leave=not transient
            )

    def advance(self, n_members: int) -> None:
        if self._bar is not None:
            self._bar.update(n_members)
