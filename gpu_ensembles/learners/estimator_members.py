"""Members that are fitted copies of a user's own estimator."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from gpu_ensembles.data.samples import Samples
from gpu_ensembles.device.arrays import Array, module_of, spans_of, to_host
from gpu_ensembles.device.choice import Device, DeviceError
from gpu_ensembles.learners import estimator_traits as traits
from gpu_ensembles.learners.cuml_limits import forest_bytes, make_room, why_not_this_gpu
from gpu_ensembles.learners.estimator_inputs import GivenRows
from gpu_ensembles.learners.foreign import Sample, entries_of, map_members, most_rows, seeds_of
from gpu_ensembles.learners.members import VOTE, Members, Transformer
from gpu_ensembles.learners.predictions import add_predictions
from gpu_ensembles.learners.subspaces import Subspaces


class MemberError(ValueError):
    """An estimator refused its sample, as many do when a sample is very small."""


def _input_of(features: Array, columns: np.ndarray | None) -> Any:
    if isinstance(features, GivenRows):
        return features.native(columns)
    return features if columns is None else features[:, module_of(features).asarray(columns)]


def _for_library(features: Array, on_gpu: bool) -> Array:
    return features if on_gpu or isinstance(features, GivenRows) else to_host(features)


@dataclass(frozen=True, eq=False)
class Member:
    """One fitted `estimator` of indices into `classes`, or None if its sample had one class."""

    estimator: Any
    classes: np.ndarray
    columns: np.ndarray | None
    n_rows: int

    def call(self, method: str, features: Array, *arguments: Any, **options: Any) -> Any:
        try:
            result = getattr(self.estimator, method)(
                _input_of(features, self.columns), *arguments, **options
            )
        except ValueError as error:
            subspace = "" if self.columns is None else " and the columns that max_features left it"
            raise MemberError(
                f"{type(self.estimator).__name__}.{method} failed for a member with a sample of "
                f"{self.n_rows:,} rows{subspace}: {error}"
            ) from error
        # Given a frame, cuML returns a frame.
        return result.to_numpy() if hasattr(result, "to_numpy") else result

    def predictions(self, device: Device, features: Array) -> Array:
        if self.estimator is None:
            return device.xp.full(len(features), int(self.classes[0]), np.int16)
        ranks = device.put(self.call("predict", features)).ravel().astype(np.int32)
        return device.put(self.classes.astype(np.int16))[ranks]

    def probabilities(self, device: Device, features: Array) -> Array:
        """The probabilities of `classes`, times VOTE."""
        if self.estimator is None:
            return device.xp.full((len(features), 1), VOTE, np.uint32)
        probabilities = device.put(self.call("predict_proba", features))
        # A degenerate fit, such as naive Bayes on one row of each class, can give NaN.
        probabilities = device.xp.where(
            device.xp.isfinite(probabilities), probabilities, 1 / len(self.classes)
        )
        return device.xp.rint(probabilities * VOTE).astype(np.uint32)


@dataclass(frozen=True, eq=False)
class EstimatorMembers(Members):
    """Fitted estimators. With `soft` they vote by `predict_proba`, and otherwise by `predict`."""

    members: tuple[Member, ...]
    n_classes: int
    soft: bool
    on_gpu: bool

    STACKED = ("members",)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return replace(parts[0], members=tuple(each for part in parts for each in part.members))

    def with_hard_votes(self) -> Self:
        return replace(self, soft=False)

    def _call_each(
        self, device: Device, features: Array, method: Callable[[Member, Device, Array], Array]
    ) -> Iterator[tuple[int, Array]]:
        """Each member's number and the result of `method`. Only a few results are held at once."""
        if self.on_gpu and (obstacle := why_not_this_gpu(device)):
            raise DeviceError(f"These members cannot predict here: {obstacle}.")
        features = _for_library(features, self.on_gpu)
        n_threads = 1 if self.on_gpu else getattr(device, "n_threads", 1)
        step = device.batch_size(16 * self.n_classes * max(1, len(features)))

        def results(members: Sequence[Member]) -> list[Array]:
            return map_members(
                device, n_threads, lambda k: method(members[k], device, features), len(members)
            )

        for span in spans_of(len(self), step):
            yield from enumerate(results(self.members[span]), span.start)

    def add_votes(
        self,
        device: Device,
        features: Array,
        vote_counts: Array,
        draws: Array | None = None,
        units: Array | None = None,
    ) -> None:
        method = Member.probabilities if self.soft else Member.predictions
        for number, result in self._call_each(device, features, method):
            bag = None if draws is None else draws[number : number + 1]
            if not self.soft:
                add_predictions(device, result[None], vote_counts, bag, units)
                continue
            if bag is not None:
                result *= (bag[0][units] == 0)[:, None]
            vote_counts[:, device.put(self.members[number].classes)] += result

    def predictions(self, device: Device, features: Array) -> Array:
        predictions = device.xp.empty((len(self), len(features)), np.int16)
        for number, result in self._call_each(device, features, Member.predictions):
            predictions[number] = result
        return predictions


class EstimatorLearner:
    """Fits a copy of `estimator` on each sample. `labels` holds each class's label."""

    def __init__(
        self,
        device: Device,
        transformer: Transformer,
        features: Array,
        labels: np.ndarray,
        estimator: Any,
        subspaces: Subspaces,
        n_threads: int,
    ) -> None:
        self.transformer, self.features, self.n_classes = transformer, features, len(labels)
        self._device, self._labels, self._subspaces = device, labels, subspaces
        self._estimator = clone(estimator)
        traits.tolerate_new_categories(self._estimator)
        self._on_gpu = traits.is_from_cuml(estimator)
        self._weighted = traits.takes_weights(estimator)
        # What a cuML estimator needs of the GPU's memory is not known, so they take turns.
        self._n_threads = 1 if self._on_gpu or traits.shares_a_generator(estimator) else n_threads
        settings = self._estimator.get_params(deep=True)
        self._seeded = sorted(name for name in settings if name.endswith("random_state"))
        self._class_weights = {
            name: weights
            for name, weights in settings.items()
            if name.endswith("class_weight") and isinstance(weights, dict)
        }

    def working_bytes(self, n_rows: float) -> float:
        # Generous, so that batches of slow members are short and the progress bar moves.
        return max(2**20, 8 * n_rows * (1 + self.transformer.n_outputs))

    def fit(self, samples: Samples, keys: np.ndarray) -> EstimatorMembers:
        for forest in traits.cuml_forests(self._estimator):
            shape = most_rows(samples, self._weighted), self.transformer.n_outputs
            settings = forest.get_params()
            weighted = settings.get("class_weight") is not None
            make_room(self._device, forest_bytes(settings, shape, self.n_classes, weighted), 1)
        members = map_members(
            self._device,
            self._n_threads,
            lambda k: self._fit_one(entries_of(samples, k), keys[k]),
            len(keys),
        )
        soft = traits.gives_probabilities(self._estimator)
        return EstimatorMembers(tuple(members), self.n_classes, soft, self._on_gpu)

    def _fit_one(self, entries: Array, key: np.uint64) -> Member:
        sample = Sample.unpack(entries, key, self._weighted)
        if len(sample.classes) == 1:
            return Member(None, sample.classes, None, len(sample.rows))
        settings: dict[str, Any] = dict(
            zip(self._seeded, seeds_of(key, len(self._seeded)), strict=True)
        )
        for name, weights in self._class_weights.items():
            labels = self._labels[sample.classes]
            settings[name] = {rank: weights.get(label, 1) for rank, label in enumerate(labels)}
        columns = None if self._subspaces.is_whole else self._subspaces.features_for(key)
        estimator = clone(self._estimator).set_params(**settings)
        member = Member(estimator, sample.classes, columns, len(sample.rows))
        options = {} if sample.weights is None else {"sample_weight": to_host(sample.weights)}
        features = _for_library(self.features[sample.rows], self._on_gpu)
        # A table that is not on the GPU may meet scikit-learn's steps first.
        on_gpu = self._on_gpu and not isinstance(features, GivenRows)
        member.call("fit", features, _for_library(sample.labels, on_gpu), **options)
        return member
