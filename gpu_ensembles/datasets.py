"""Synthetic problems with known class probabilities, and ways to make labels wrong."""

from gpu_ensembles.data.injection import (
    flip_labels,
    flip_labels_by_class,
    flip_labels_by_feature,
    flip_labels_by_group,
)
from gpu_ensembles.data.synthetic import make_ringnorm, make_threenorm, make_twonorm, make_waveform

__all__ = [
    "flip_labels",
    "flip_labels_by_class",
    "flip_labels_by_feature",
    "flip_labels_by_group",
    "make_ringnorm",
    "make_threenorm",
    "make_twonorm",
    "make_waveform",
]
