"""SHAP values of a fitted model, by the user's columns, against a background."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from gpu_ensembles.data.encoding import TableEncoder
from gpu_ensembles.data.sparse.rows import EncodedTable
from gpu_ensembles.device.arrays import spans_of
from gpu_ensembles.device.cpu import MAX_TASK_SECONDS, Cpu
from gpu_ensembles.device.products import map_products
from gpu_ensembles.explain.mixing import RowPairs, on_host
from gpu_ensembles.explain.permutations import Predict, column_effects, pairs_at_once
from gpu_ensembles.explain.trees import TreeSum
from gpu_ensembles.models.additive import AdditiveModel
from gpu_ensembles.models.ensemble import Model
from gpu_ensembles.models.vote_counts import vote_probabilities

# A permutation changes one column at each step, for rows that differ in up to this many.
MAX_STEPS = 128
# Rows times columns times outputs: 8 GiB of results.
MAX_VALUES = 2**30
# The rows of one thread's task: enough to reuse a tree while it is in the cache.
MAX_ROWS_AT_ONCE = 16


@dataclass(frozen=True, eq=False)
class Explainer:
    """Explains `predict`: exactly if it is the sum of `trees`, and otherwise by sampling.

    A set of columns is worth the mean output over the background, once those columns have been
    overwritten with the row's values. A column's SHAP value is its Shapley value in that game.
    """

    encoder: TableEncoder
    predict: Predict
    background: EncodedTable
    trees: TreeSum | None

    @classmethod
    def of_probabilities(
        cls, model: Model, encoder: TableEncoder, background: EncodedTable
    ) -> Self:
        return cls(encoder, partial(probabilities_of, model), background, TreeSum.of_votes(model))

    @classmethod
    def of_scores(
        cls, model: AdditiveModel, encoder: TableEncoder, background: EncodedTable
    ) -> Self:
        def scores(table: EncodedTable) -> np.ndarray:
            return model.scores(Cpu(), table.values)

        return cls(encoder, scores, background, TreeSum.of_scores(model))

    @cached_property
    def _background_outputs(self) -> np.ndarray:
        return self.predict(self.background)

    def base_values(self) -> np.ndarray:
        """The mean of each output over the background."""
        return self._background_outputs.mean(axis=0)

    def shap_values(self, table: EncodedTable, n_permutations: int, n_threads: int) -> np.ndarray:
        """As [row, column, output]. A row's values do not depend on the rows beside it."""
        shape = len(table), self.encoder.n_inputs, len(self.base_values())
        if shape[0] * shape[1] * shape[2] > MAX_VALUES:
            raise ValueError(
                f"The SHAP values would fill an array of shape {shape}; the limit is "
                f"{MAX_VALUES:,} numbers. Explain fewer rows at a time."
            )
        values, inputs = np.zeros(shape), _sole_inputs(self.encoder)

        def explain(span: slice) -> None:
            rows = on_host(table[span])
            if self.trees is None or inputs is None:
                self._add_sampled(rows, n_permutations, values[span])
            else:
                both = rows.values, self.background.values
                values[span] = self.trees.shap_values(self.encoder, inputs, *both)

        spans = spans_of(len(table), min(MAX_ROWS_AT_ONCE, -(-len(table) // n_threads)))
        with Cpu(n_threads) as cpu:
            map_products(cpu, explain, spans, len(spans) * MAX_TASK_SECONDS)
        return values

    def _add_sampled(self, rows: EncodedTable, n_permutations: int, totals: np.ndarray) -> None:
        """Each row is paired with each of the background's, in `n_permutations` orders."""
        outputs, per_row = self.predict(rows), len(self.background) * n_permutations
        step = pairs_at_once(self.encoder.n_outputs, outputs.shape[1], MAX_STEPS)
        for span in spans_of(len(rows) * per_row, step):
            ends, permutations = np.divmod(np.arange(span.start, span.stop), per_row)
            starts = permutations // n_permutations
            pairs = RowPairs(self.encoder, self.background[starts], rows[ends])
            known = self._background_outputs[starts], outputs[ends]
            effects = column_effects(self.predict, pairs, known, permutations, MAX_STEPS)
            np.add.at(totals, (ends[effects.pairs], effects.columns), effects.changes / per_row)


def probabilities_of(model: Model, table: EncodedTable, n_threads: int = 1) -> np.ndarray:
    reads_sparse = table.sparse_rows is not None and not isinstance(model, AdditiveModel)
    with Cpu(n_threads) as cpu:
        return vote_probabilities(model.count_votes(cpu, table if reads_sparse else table.values))


def _sole_inputs(encoder: TableEncoder) -> np.ndarray | None:
    """The user's column of each encoded column, or None if the projection mixes several."""
    own = encoder.input_of_values
    if (n_projected := encoder.n_outputs - len(own)) == 0:
        return own
    projected = np.unique(encoder.input_of_sparse_features)
    return np.append(own, projected.repeat(n_projected)) if len(projected) == 1 else None
