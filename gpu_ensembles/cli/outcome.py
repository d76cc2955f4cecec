"""What a command says: results on standard output, notes and progress on standard error."""

import json
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Outcome:
    lines: list[str]  # for people
    summary: dict[str, Any]  # for --json
    status: int = 0

    def show(self, as_json: bool) -> None:
        text = json.dumps(self.summary, indent=2, default=str) if as_json else "\n".join(self.lines)
        print(text, flush=True)


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"note: {note}", file=sys.stderr)


def show_stage(text: str) -> None:
    """Show progress, but only in a terminal: it would clutter a log."""
    if sys.stderr.isatty():
        print(text, file=sys.stderr)
