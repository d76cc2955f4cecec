"""Shapley values by their definition, from predictions on the user's own table."""

from itertools import product
from math import comb

import numpy as np
import pandas as pd


def enumerated(predict, X, background):
    """As [row, column, output], from every set of columns of every pair of rows."""
    X, background = pd.DataFrame(X), pd.DataFrame(background)
    n_columns = X.shape[1]
    sets = np.array(list(product([False, True], repeat=n_columns)))
    row, chosen, other = np.indices((len(X), len(sets), len(background))).reshape(3, -1)
    both = pd.concat([X, background], ignore_index=True)
    mixed = {
        name: both[name].take(np.where(sets[chosen, j], row, len(X) + other)).array
        for j, name in enumerate(X)
    }
    worth = predict(pd.DataFrame(mixed)).reshape(len(X), len(sets), len(background), -1).mean(2)
    values = np.zeros((len(X), n_columns, worth.shape[2]))
    for number, has in enumerate(sets):
        for j in np.flatnonzero(~has):
            gain = worth[:, number + 2 ** (n_columns - 1 - j)] - worth[:, number]
            values[:, j] += gain / (n_columns * comb(n_columns - 1, has.sum()))
    return values


def shop(n_rows, n_classes=2, seed=0):
    """Columns that trees bin in several ways. `noise` and `constant` say nothing of the label."""
    random = np.random.RandomState(seed)
    X = pd.DataFrame(
        {
            "price": random.normal(size=n_rows),
            "noise": random.normal(size=n_rows),
            "city": random.choice(["Oslo", "Lima", "Pune", "Kyiv"], n_rows),
            "constant": 1.0,
            "day": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(random.randint(0, 700, n_rows), "D"),
        }
    )
    score = 2 * X["price"] + X["city"].eq("Lima") * (2 + X["price"]) + (X["day"].dt.day_of_week > 4)
    X.loc[random.rand(n_rows) < 0.1, "price"] = np.nan
    return X, pd.qcut(score, n_classes, labels=False).to_numpy()


def reviews(n_rows, seed=0):
    """Two columns of free text, of which only `body` tells the label, and a number."""
    random = np.random.RandomState(seed)
    words = [a + b + c for a in "bdklmprs" for b in "aeiou" for c in ("n", "ll", "st", "ck")]
    y = random.randint(2, size=n_rows)

    def sentence():
        return " ".join(random.choice(words, 9))

    body = [f"{sentence()} {('awful', 'great')[label]}" for label in y]
    titles = [sentence() for _ in y]
    return pd.DataFrame({"title": titles, "stars": random.rand(n_rows), "body": body}), y
