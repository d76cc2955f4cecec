"""Networks trained by scikit-learn's MLPClassifier, and copied into our arrays."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.utils.validation import has_fit_parameter

from gpu_ensembles.data.samples import Samples
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.device.products import one_blas_thread
from gpu_ensembles.learners.block_members import count_outputs
from gpu_ensembles.learners.foreign import Sample, entries_of, map_members, seeds_of
from gpu_ensembles.learners.mlp.learner import NetworkLearner, Setting
from gpu_ensembles.learners.mlp.networks import Networks

# The score of a class that a member's sample lacks.
ABSENT_SCORE = -1e6


@dataclass
class SklearnNetworkLearner(NetworkLearner):
    """The same loss and solver as `NetworkLearner`, but no weights from inputs to outputs."""

    n_threads: int = 1

    def fit_each(self, samples: Samples, keys: np.ndarray, settings: Sequence[Setting]) -> Networks:
        # MLPClassifier has taken weights since scikit-learn 1.7.
        weighted = has_fit_parameter(MLPClassifier, "sample_weight")

        def fit(member: int) -> Networks:
            sample = Sample.unpack(entries_of(samples, member), keys[member], weighted)
            return self._fit_one(sample, keys[member], settings[member])

        with warnings.catch_warnings(), one_blas_thread():
            # Stopping at `max_passes` is routine for a member.
            warnings.simplefilter("ignore", ConvergenceWarning)
            return Networks.concatenate(map_members(self.device, self.n_threads, fit, len(keys)))

    def _fit_one(self, sample: Sample, key: np.uint64, setting: Setting) -> Networks:
        n_hidden, n_outputs = setting.n_hidden, count_outputs(self.n_classes)
        first = np.zeros((n_hidden + self.n_classes, self.features.shape[1] + 1), np.float32)
        second = np.zeros((self.n_classes, n_hidden), np.float32)
        direct = first[n_hidden:]
        direct[:, -1] = ABSENT_SCORE
        direct[sample.classes, -1] = 0
        if len(sample.classes) > 1:
            model = self._train(sample, key, setting)
            scored = sample.classes[-count_outputs(len(sample.classes)) :]
            direct[scored, -1] = model.intercepts_[-1]
            if n_hidden:
                first[:n_hidden] = np.column_stack([model.coefs_[0].T, model.intercepts_[0]])
                second[scored] = model.coefs_[1].T
            else:
                direct[scored, :-1] = model.coefs_[0].T
        if n_outputs == 1:
            first, second = np.vstack([first[:n_hidden], direct[1] - direct[0]]), second[1:]
        return Networks(first[None], second[None], self.n_classes)

    def _train(self, sample: Sample, key: np.uint64, setting: Setting) -> MLPClassifier:
        model = MLPClassifier(
            (setting.n_hidden,) if setting.n_hidden else (),
            activation="tanh",
            solver="lbfgs",
            alpha=setting.alpha,
            max_iter=self.max_passes,
            random_state=seeds_of(key, 1)[0],
        )
        X, y = to_host(self.features[sample.rows]), to_host(sample.labels)
        if sample.weights is None:
            return model.fit(X, y)
        weights = to_host(sample.weights)
        return model.fit(X, y, sample_weight=weights / weights.mean())
