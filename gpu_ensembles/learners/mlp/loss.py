"""The penalised log loss of a batch of networks, and its gradient."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpu_ensembles.data.samples import CLASS_BITS, MAX_WEIGHT, Samples
from gpu_ensembles.device.arrays import Array, module_of
from gpu_ensembles.learners.block_members import count_outputs
from gpu_ensembles.learners.mlp.networks import forward


@dataclass(frozen=True)
class Loss:
    """For each member: (summed log loss + alpha / 2 * squared weights) / its number of rows.

    `inputs[member, feature, row]` ends in a feature of ones. `weights[member, 1, row]` add up to
    one, and are zero on padding. `targets[member, output, row]` holds each row's weight under its
    class. A member's parameters are its two layers (see `Networks`), flattened and joined.
    """

    inputs: Array
    weights: Array
    targets: Array
    decays: Array
    n_hidden: int

    @classmethod
    def on_samples(
        cls,
        features: Array,
        n_classes: int,
        samples: Samples,
        members: np.ndarray,
        length: int,
        n_hidden: int,
        alphas: np.ndarray,
    ) -> Self:
        """The loss of these members, whose samples are padded to `length` rows."""
        xp, real = module_of(features), features.dtype
        starts, sizes = samples.offsets[members], np.diff(samples.offsets)[members]
        positions, ends = xp.arange(length), xp.asarray(sizes)[:, None]
        places = xp.asarray(starts)[:, None] + xp.minimum(positions, ends - 1)
        words = samples.entries.view(np.int64)[places]
        weights = (words >> CLASS_BITS & MAX_WEIGHT) * (positions < ends)
        weights = (weights / weights.sum(axis=1, keepdims=True)).astype(real)[:, None]
        classes = xp.arange(n_classes)[-count_outputs(n_classes) :, None]
        targets = ((words & (2**CLASS_BITS - 1))[:, None] == classes) * weights
        inputs = xp.ones((len(members), features.shape[1] + 1, length), real)
        inputs[:, :-1] = features.take(words >> 32, axis=0).transpose(0, 2, 1)
        return cls(inputs, weights, targets, xp.asarray((alphas / sizes).astype(real)), n_hidden)

    def layers(self, parameters: Array) -> tuple[Array, Array]:
        """Views of the first and the second layer."""
        n_members, n_inputs, _ = self.inputs.shape
        n_outputs = self.targets.shape[1]
        split = (self.n_hidden + n_outputs) * n_inputs
        return (
            parameters[:, :split].reshape(n_members, self.n_hidden + n_outputs, n_inputs),
            parameters[:, split:].reshape(n_members, n_outputs, self.n_hidden),
        )

    def __call__(self, parameters: Array) -> tuple[Array, Array]:
        """Each member's loss and gradient."""
        xp, (first, second) = module_of(parameters), self.layers(parameters)
        sums = first @ self.inputs
        hidden, scores = forward(sums, second)
        losses = self._log_loss(scores)

        # Biases are not penalised, so that a strong penalty predicts the class frequencies.
        gradients = parameters * self.decays[:, None]
        first_gradients, second_gradients = self.layers(gradients)
        first_gradients[:, :, -1] = 0
        losses += dots(gradients, parameters) / 2

        # `sums` is overwritten with the gradient of the loss, from the outputs back.
        back, has_one_output = second.transpose(0, 2, 1), scores.shape[1] == 1
        if self.n_hidden:
            second_gradients += scores @ hidden.transpose(0, 2, 1)
            xp.subtract(1, xp.square(hidden, out=hidden), out=hidden)
            hidden *= scores if has_one_output else back @ scores
        by_input = sums @ self.inputs.transpose(0, 2, 1)
        if has_one_output:
            # A unit's one weight to the output is the same in all rows, so it multiplies their sum.
            by_input[:, :-1] *= back
        first_gradients += by_input
        return losses, gradients

    def _log_loss(self, scores: Array) -> Array:
        """Each member's mean log loss. `scores` are overwritten with its gradient."""
        xp = module_of(scores)
        if scores.shape[1] == 1:
            # The first class has a score of zero.
            largest = xp.maximum(scores, 0)
            fit = dots(scores, self.targets) - dots(largest, self.weights)
            scores -= largest
            totals = xp.exp(scores, out=scores) + xp.exp(-largest)
        else:
            scores -= scores.max(axis=1, keepdims=True)
            fit = dots(scores, self.targets)
            totals = xp.exp(scores, out=scores).sum(axis=1, keepdims=True)
        scores *= self.weights / totals
        scores -= self.targets
        return dots(xp.log(totals), self.weights) - fit


def dots(left: Array, right: Array) -> Array:
    """Each member's inner product."""
    return (left.reshape(len(left), 1, -1) @ right.reshape(len(right), -1, 1))[:, 0, 0]
