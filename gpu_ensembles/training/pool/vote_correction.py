"""Correcting the vote of a heterogeneous ensemble for label noise."""

from dataclasses import replace

import numpy as np

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.models.corrected import CorrectedPool
from gpu_ensembles.models.pool import Pool
from gpu_ensembles.models.vote_counts import vote_probabilities
from gpu_ensembles.noise.noise_fitting import fit_noise_model
from gpu_ensembles.noise.noise_model import FLAG_ABOVE, NoiseModel
from gpu_ensembles.training.scoring import ScoredRows
from gpu_ensembles.training.tuning.racing import Race


def correct_vote(
    pool: Pool, out_of_bag: np.ndarray, scored: ScoredRows, data: TrainingSet
) -> Pool | CorrectedPool:
    """The pool with a noise model, which is fitted to its `out_of_bag` votes on the `scored` rows.

    The plain pool stays if those votes say nothing of the labels, since calibration would then
    answer one class everywhere, or if the correction would lose a rare class's recall.
    """
    votes, labels, weights = scored.voted(out_of_bag)
    if len(np.unique(labels)) < 2:
        return pool
    sizes = data.rows_by_class()
    noise = fit_noise_model(vote_probabilities(votes), labels, weights, class_sizes=sizes)
    race: Race[str] = Race(scored, None)
    race.enter("plain", out_of_bag)
    race.enter("corrected", corrected_votes(noise, out_of_bag))
    lost_if_plain, lost_if_corrected = race.count_lost_classes(["plain", "corrected"])
    if noise.trust.max() <= FLAG_ABOVE or lost_if_corrected > lost_if_plain:
        return pool
    fractions = np.array([len(part) for part in pool.parts]) / len(pool)
    return CorrectedPool(replace(pool, weights=fractions), np.zeros(data.n_classes), noise)


def corrected_votes(noise: NoiseModel, votes: np.ndarray) -> np.ndarray:
    """The true classes' probabilities, and zeros for a row without votes."""
    return np.nan_to_num(noise.true_class_probabilities(vote_probabilities(votes)))
