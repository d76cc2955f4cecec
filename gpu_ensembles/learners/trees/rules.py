"""How trees are grown: the rules that both devices follow to the bit.

- A node's random key is a hash of the tree's key and the node's span of the tree's sample.
- The key picks one of `column_orders` and a place to start in it. The node searches
  `max_features` columns from there, and as many again for as long as none of them can split it.
- A split costs the Gini impurity of its two sides (see `impurity` in search.py), each
  w - sum(w_k^2) / w for class weights w_k that add up to w. The lowest cost wins,
  then the earlier candidate, then the lower threshold.
- The threshold lies midway between the two occupied bins that it separates.
- Splits are numbered in preorder, and mixed leaves from left to right.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpu_ensembles.device.hashing import random_keys

# `column_orders` has about this many cells: enough variety, and it fits the L1 or L2 cache.
ORDER_CELLS = 4096
MIN_ORDERS, MAX_ORDERS = 8, 256
NO_DEPTH_LIMIT = 2**31 - 1
# Gains are summed in fixed point, so that the order of the sum does not matter.
GAIN_SCALE = 1024


class Limits(NamedTuple):
    """The scalar settings, in the form that compiled code takes."""

    n_classes: int
    max_features: int
    max_depth: int
    min_samples_leaf: int
    random_thresholds: int


@dataclass(frozen=True)
class GrowthRules:
    column_orders: np.ndarray
    limits: Limits


def growth_rules(
    sources: np.ndarray,
    n_classes: int,
    seed: int,
    max_features: int,
    max_depth: int | None = None,
    min_samples_leaf: int = 1,
    random_thresholds: bool = False,
) -> GrowthRules:
    """`sources` gives the table's column for each binned one; `max_features` counts the former."""
    distinct, owners = np.unique(sources, return_inverse=True)
    max_features = min(len(sources), round(max_features * len(sources) / len(distinct)))
    n_orders = min(max(ORDER_CELLS // len(distinct), MIN_ORDERS), MAX_ORDERS)
    keys = random_keys(seed, "columns", range(n_orders * len(sources))).reshape(n_orders, -1)
    # The binnings of one column stay together, so a node that tries one mostly tries them all.
    orders = np.lexsort((keys, keys[:, np.searchsorted(owners, owners)]))
    limits = Limits(
        int(n_classes),
        int(max_features),
        int(min(max_depth or NO_DEPTH_LIMIT, NO_DEPTH_LIMIT)),
        int(min(min_samples_leaf, NO_DEPTH_LIMIT)),
        int(random_thresholds),
    )
    return GrowthRules(orders.astype(np.int32), limits)
