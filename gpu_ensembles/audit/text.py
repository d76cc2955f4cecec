"""A user's values and our figures as short text. The page escapes it."""

from typing import Any

import numpy as np
import pandas as pd

LABEL_LENGTH, CELL_LENGTH, QUOTED_LENGTH = 60, 200, 40


def shortened(value: Any, most: int = LABEL_LENGTH) -> str:
    """The middle is cut, because long names often differ only at the end."""
    text = str(value)
    if len(text) <= most:
        return text
    tail = most // 4
    return f"{text[: most - tail - 1]}\N{HORIZONTAL ELLIPSIS}{text[-tail:]}"


def cell_text(value: Any, most: int = CELL_LENGTH) -> str:
    if not isinstance(value, str) and pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float):
        # Tables hand over a float32 as a double, in which 0.1 has nine more digits.
        is_single = abs(value) < 2**24 and float(np.float32(value)) == value
        return f"{float(str(np.float32(value))) if is_single else value:.15g}"
    # A list, such as an embedding, is not read through as a text is.
    return shortened(value, most if isinstance(value, str) else min(most, LABEL_LENGTH))


def brief(value: Any) -> str:
    """A cell as it is quoted in a sentence."""
    if isinstance(value, float) and abs(value) < 1e4:
        return f"{value:.6g}"
    return cell_text(value, QUOTED_LENGTH) or "blank"


def percent(fraction: float, decimals: int = 0) -> str:
    """An estimate is never rounded to a certainty."""
    step = 10.0 ** -(2 + decimals)
    if 0 < fraction < step / 2:
        return f"<{step:.{decimals}%}"
    return f">{1 - step:.{decimals}%}" if fraction > 1 - step / 2 else f"{fraction:.{decimals}%}"


def count(number: float) -> str:
    return f"{number:,.0f}"
