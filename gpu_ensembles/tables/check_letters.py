"""The letters of a review file's checks. Users keep those files, so no formula may ever change."""

import re
from hashlib import blake2b

from gpu_ensembles.tables.labels import label_key

ROW_CHECK_BYTES, LABEL_CHECK_BYTES = 5, 2
# With neither digits nor vowels, a spreadsheet can take a check for no number, date or TRUE.
_LETTERS = "bcdfghjkmnpqrstv"
_CONSONANTS = str.maketrans("0123456789abcdef", _LETTERS)
_ROW_CHECK = f"[{_LETTERS}]{{{2 * ROW_CHECK_BYTES}}}"
# A cell of `row_check` as the command writes it. The page's download has only the first part.
CHECK_CELL = re.compile(f"{_ROW_CHECK}(-[{_LETTERS}]{{{2 * LABEL_CHECK_BYTES}}}){{2}}")


def _letters(prefix: bytes, label: str | None, n_bytes: int) -> str:
    content = prefix + label_key(label or "").encode()
    return blake2b(content, digest_size=n_bytes).hexdigest().translate(_CONSONANTS)


def row_check(digest: bytes, label: str | None) -> str:
    """The check of a row with this label, in whichever spelling."""
    return _letters(digest, label, ROW_CHECK_BYTES)


def label_check(label: str | None) -> str:
    """Follows the row's check, after a hyphen, for `given` and then for `suggested`."""
    return _letters(b"", label, LABEL_CHECK_BYTES)


def is_row_check(text: str) -> bool:
    return bool(re.fullmatch(_ROW_CHECK, text) or CHECK_CELL.fullmatch(text))
