"""The classes of a file's label column, and which of them a person means by what they typed."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

from gpu_ensembles.data.parsing.text import tidy
from gpu_ensembles.tables.labels import label_key

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)")


def _as_value(text: str) -> object:
    """A spreadsheet saves 007 as 7, 1.50 as 1.5 or 1,5, and a date without its midnight."""
    text = tidy(text)
    if _NUMBER.fullmatch(text):
        return Decimal(text.replace(",", "."))
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    return text


# From the strictest comparison to the loosest.
_KEYS: list[Callable[[str], object]] = [str, tidy, label_key, _as_value]


class Classes:
    def __init__(self, names: Iterable[str]) -> None:
        self.names: list[str] = []
        self._by_key = [defaultdict[object, list[str]](list) for _ in _KEYS]
        for name in names:
            self.add(name)

    def add(self, name: str) -> None:
        self.names.append(name)
        for key, known in zip(_KEYS, self._by_key, strict=True):
            known[key(name)].append(name)

    def equal_as_numbers(self) -> list[str]:
        """The classes that a spreadsheet could turn into one another."""
        return [name for names in self._by_key[-1].values() if len(names) > 1 for name in names]

    def equal_in_value(self, text: str) -> list[str]:
        return self._by_key[-1].get(_as_value(text), [])

    def find(self, text: str) -> str | None:
        """The one class that `text` can mean, with or without the apostrophe of a formula."""
        for candidate in (text, text.removeprefix("'")):
            for key, known in zip(_KEYS, self._by_key, strict=True):
                if len(names := known.get(key(candidate), [])) == 1:
                    return names[0]
        return None
