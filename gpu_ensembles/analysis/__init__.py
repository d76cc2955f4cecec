"""Numbers and plots that show how an ensemble votes, and how classifiers compare under noise.

Only the plots need matplotlib, which is imported when the first is drawn.
"""

from gpu_ensembles.analysis.boosting_plots import EmphasisDisplay, WeightRankDisplay
from gpu_ensembles.analysis.comparison import Comparison, compare
from gpu_ensembles.analysis.curve_plots import (
    EnsembleSizeDisplay,
    FlaggedNoiseDisplay,
    SamplingRateDisplay,
)
from gpu_ensembles.analysis.decomposition import BiasVariance, bias_variance
from gpu_ensembles.analysis.members import error_by_size, member_predictions, pairwise_diversity
from gpu_ensembles.analysis.rank_plot import CriticalDifferenceDisplay
from gpu_ensembles.analysis.significance import RankTest, friedman_test, wilcoxon_tests
from gpu_ensembles.analysis.simplex_plot import SimplexDisplay
from gpu_ensembles.analysis.vote_plots import MarginDisplay, PosteriorDisplay, VoteHistogramDisplay
from gpu_ensembles.analysis.votes import condorcet_error, margins

__all__ = [
    "BiasVariance",
    "Comparison",
    "CriticalDifferenceDisplay",
    "EmphasisDisplay",
    "EnsembleSizeDisplay",
    "FlaggedNoiseDisplay",
    "MarginDisplay",
    "PosteriorDisplay",
    "RankTest",
    "SamplingRateDisplay",
    "SimplexDisplay",
    "VoteHistogramDisplay",
    "WeightRankDisplay",
    "bias_variance",
    "compare",
    "condorcet_error",
    "error_by_size",
    "friedman_test",
    "margins",
    "member_predictions",
    "pairwise_diversity",
    "wilcoxon_tests",
]
