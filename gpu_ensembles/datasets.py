"""Synthetic problems with known class probabilities."""

from gpu_ensembles.data.synthetic import make_ringnorm, make_threenorm, make_twonorm, make_waveform

__all__ = ["make_ringnorm", "make_threenorm", "make_twonorm", "make_waveform"]
