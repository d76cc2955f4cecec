"""The fitted models and the noise correction: from the encoded table to the classes' votes."""

import numpy as np

from gpu_ensembles.data.binning import Binner
from gpu_ensembles.learners.codes import NO_GROUP, Coded
from gpu_ensembles.learners.kernel_ridge import KernelRidges
from gpu_ensembles.learners.linear.members import LinearModels, SparseFeatures
from gpu_ensembles.learners.members import VOTE, Members
from gpu_ensembles.learners.mlp.networks import Networks
from gpu_ensembles.learners.svm.machines import Svms
from gpu_ensembles.learners.trees.rotated import RotatedTrees
from gpu_ensembles.learners.trees.trees import Trees
from gpu_ensembles.models.additive import AdditiveModel
from gpu_ensembles.models.averaged import Averaged
from gpu_ensembles.models.corrected import CorrectedPool
from gpu_ensembles.models.ensemble import Ensemble, Model
from gpu_ensembles.models.pool import Pool
from gpu_ensembles.models.vote_counts import WEIGHTED_TOTAL
from gpu_ensembles.noise.noise_model import NoiseModel
from gpu_ensembles.noise.review_correction import ReviewedNoiseModel
from gpu_ensembles.persist.exporting import refuse_own_members
from gpu_ensembles.persist.onnx import smooth, trees
from gpu_ensembles.persist.onnx.features import features_of
from gpu_ensembles.persist.onnx.graph import Converters, Tensor, add_up

# (model, encoded table) -> its `count_votes`, as doubles [row, class]
count_votes = Converters()
# (noise model, logs of the given labels' probabilities) -> the true classes' logits, less offsets
true_logits = Converters()
# (members, features, a weight for each member) -> the weighted sum of their votes
member_votes = Converters()
member_votes.register(Trees)(trees.tree_votes)
member_votes.register(RotatedTrees)(trees.rotated_votes)
member_votes.register(Coded)(trees.coded_votes)
member_votes.register(KernelRidges)(smooth.ridge_votes)
member_votes.register(Networks)(smooth.network_votes)
member_votes.register(Svms)(smooth.svm_votes)


@count_votes.register(Ensemble)
def _ensemble(model: Ensemble, values: Tensor) -> Tensor:
    members = model.members if model.votes is None else model.members.with_hard_votes()
    return _weighted_votes(model, members, values)


@count_votes.register(Averaged)
def _averaged(model: Averaged, values: Tensor) -> Tensor:
    return _weighted_votes(model, model.members, values)


def _weighted_votes(model: Ensemble, members: Members, values: Tensor) -> Tensor:
    refuse_own_members(members.binary if isinstance(members, Coded) else members)
    weights = np.ones(len(model)) if model.votes is None else model.votes / VOTE

    def count(rows: Tensor) -> Tensor:
        return member_votes(members, features_of(model.transformer, rows), weights)

    if isinstance(members, LinearModels) and isinstance(model.transformer, SparseFeatures):
        return smooth.linear_votes(members, model.transformer, values, weights)
    if isinstance(model.transformer, Binner):
        return count(values)
    return values.graph.in_chunks(values, count)


@count_votes.register(AdditiveModel)
def _additive(model: AdditiveModel, values: Tensor) -> Tensor:
    binned = features_of(model.transformer, values)
    if (statistics := model.statistics) is not None:
        binned = binned.followed_by(features_of(statistics, values), statistics.n_outputs)
    scores = trees.tree_scores(model.trees, binned) + model.intercepts
    return _votes_of_logits(scores * [0, 1] if len(model.intercepts) == 1 else scores)


@count_votes.register(Pool)
def _pool(pool: Pool, values: Tensor) -> Tensor:
    if pool.weights is None:
        return add_up(count_votes(part, values) for part in pool.parts)
    totals = WEIGHTED_TOTAL * (pool.weights / pool.weights.sum())
    return add_up(
        (count_votes(part, values).normalised(1) * total).apply("Round")
        for part, total in zip(pool.parts, totals, strict=True)
        if total
    )


@count_votes.register(CorrectedPool)
def _corrected(model: CorrectedPool, values: Tensor) -> Tensor:
    given = count_votes(model.pool, values).normalised(1) * model.total_weight + model.shift
    logs, offsets = (given.apply("Max", 0) + model.noise.floors).apply("Log"), model.noise.offsets
    if model.class_weights is not None:
        offsets = offsets + np.log(model.class_weights + 1e-300)
    return _votes_of_logits(true_logits(model.noise, logs) + offsets)


@true_logits.register(NoiseModel)
def _tempered(noise: NoiseModel, logs: Tensor) -> Tensor:
    return logs * noise.inverse_temperature


@true_logits.register(ReviewedNoiseModel)
def _mixed(noise: ReviewedNoiseModel, logs: Tensor) -> Tensor:
    return _tempered(noise, logs) + logs @ noise.mixing


def _votes_of_logits(logits: Tensor) -> Tensor:
    return (logits.apply("Softmax", axis=1) * WEIGHTED_TOTAL + 1).apply("Floor")


def probabilities_of(model: Model, vote_counts: Tensor) -> Tensor:
    if isinstance(model, Ensemble) and isinstance(model.members, Coded):
        return _decoded(model.members, vote_counts)
    return vote_counts.normalised(1)


def _decoded(coded: Coded, vote_counts: Tensor) -> Tensor:
    """As `Coded.class_probabilities`. A class outside the codes is put too low to get anything."""
    present, n_classes = coded.codes[0] != NO_GROUP, coded.n_classes
    n, half = int(present.sum()), int(present.sum()) // 2
    apart = 2 * half * (n - half) / (n * (n - 1))
    scores = vote_counts / (VOTE * len(coded) * apart) - 2 * ~present
    sums = scores.sorted_descending(n_classes).rearrange("CumSum", 1)
    levels = ((sums - 1) / np.arange(1, n_classes + 1)).apply("ReduceMax", axes=np.array([1]))
    return (scores - levels).apply("Clip", 0, 1)
