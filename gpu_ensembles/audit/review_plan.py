"""How many wrong labels a review of the most suspect rows will find."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from gpu_ensembles.noise.calibration import odds_factor, scale_odds

# The range is worked out on this many runs of rows with similar `p_wrong`.
N_RUNS = 500


def plan_review(
    sizes: np.ndarray,
    n_rows: int,
    expected_wrong: Callable[[np.ndarray], np.ndarray],
    interval: tuple[float, float],
) -> pd.DataFrame:
    """`expected_wrong(k)` is the sum of the k highest `p_wrong`.

    For each end of the range, every row's odds are scaled alike until the table's rate is that end
    of `interval`. Two standard deviations of chance are added.
    """
    ends = np.union1d(np.geomspace(1, n_rows, N_RUNS).round().astype(np.int64), sizes)
    sums, lengths = expected_wrong(ends), np.diff(ends, prepend=0)
    p_wrong, wanted = np.diff(sums, prepend=0) / lengths, np.searchsorted(ends, sizes)

    def bound(rate: float, n_deviations: int) -> np.ndarray:
        scaled = scale_odds(p_wrong, odds_factor(p_wrong, lengths, rate))
        mean, variance = np.cumsum([lengths * scaled, lengths * scaled * (1 - scaled)], axis=1)
        return (mean + n_deviations * np.sqrt(variance))[wanted].clip(0, sizes)

    found = sums[wanted]
    columns = {
        "expected_wrong": found,
        "hit_rate": found / sizes,
        "share_found": found / (sums[-1] or 1),
        "low": np.minimum(bound(interval[0], -2), found),
        "high": np.maximum(bound(interval[1], 2), found),
    }
    return pd.DataFrame(columns, pd.Index(sizes, name="rows_reviewed"))
