"""What the GPU check needs beyond the public API. No other benchmark looks inside the package."""

from unittest.mock import patch

import numpy as np

from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.gpu import Gpu
from gpu_ensembles.learners.trees.nodes import LEAF
from gpu_ensembles.training import boosting

# The shortest table that "auto" boosts on a GPU.
BOOSTING_GPU_ROWS = boosting.MIN_GPU_ROWS


def tree_nodes(forest):
    return forest.model_.members.nodes


def mean_depth(forest, X):
    """The mean number of splits that the rows of X pass in the first tree."""
    nodes, bins = tree_nodes(forest), forest.model_.transformer.transform(Cpu(), X)
    rows, places, n_steps = np.arange(len(X)), np.zeros(len(X), int), 0
    while len(rows := rows[nodes[places[rows], 0] != LEAF]):
        rules, links = nodes[places[rows]].T
        places[rows] = links + (bins[rows, rules >> 8] > rules % 256)
        n_steps += len(rows)
    return n_steps / len(X)


def watching_launches(watch):
    """A context in which `watch(name, block_size, launch)` is called to launch each kernel."""
    launch = Gpu.launch

    def watched(gpu, source, name, n_blocks, block_size, *rest):
        watch(name, block_size, lambda: launch(gpu, source, name, n_blocks, block_size, *rest))

    return patch.object(Gpu, "launch", watched)


def sampling_bin_edges(n_rows):
    """A context in which even a small table's bin edges come from a sample of its rows."""
    return patch("gpu_ensembles.data.edge_rows.SAMPLED_ROWS", n_rows)
