"""Small tables of made-up reviews, whose class depends on a few words."""

import numpy as np
import pandas as pd

TELLING = {"bad": ["awful", "broken", "refund"], "good": ["lovely", "perfect", "superb"]}
FILLERS = [first + second + "n" for first in "bdfgklmprstv" for second in ("a", "eo", "ix", "ul")]


def reviews(n_rows, seed=0, noise=0.0):
    """A frame with the column `text`, the given labels and the true ones."""
    random = np.random.default_rng(seed)
    true = random.choice(list(TELLING), n_rows)
    words = [[*random.choice(FILLERS, 7), *random.choice(TELLING[label], 2)] for label in true]
    texts = [" ".join(random.permutation(each)) for each in words]
    other = np.where(true == "good", "bad", "good")
    return pd.DataFrame({"text": texts}), np.where(random.random(n_rows) < noise, other, true), true
