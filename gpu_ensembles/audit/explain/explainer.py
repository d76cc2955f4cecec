"""Compares rows with the audit's sample of the table."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from gpu_ensembles.audit.evidence import Evidence
from gpu_ensembles.audit.explain.explanation import Explanation, SimilarRow, TellingColumn
from gpu_ensembles.audit.explain.features import Features
from gpu_ensembles.audit.explain.forest import SurrogateForest
from gpu_ensembles.audit.explain.levels import Scale
from gpu_ensembles.audit.explain.similar_rows import Placed, as_points, most_similar
from gpu_ensembles.audit.explain.telling_columns import (
    count_alike,
    log_ratios,
    strongest,
    usual_row,
)
from gpu_ensembles.audit.lookup import fetch, take
from gpu_ensembles.device.arrays import spans_of
from gpu_ensembles.device.products import one_blas_thread
from gpu_ensembles.training.partitions import Partitions

# Only the forest's most important columns are compared.
MAX_COLUMNS = 64
# The most columns that are named for the suggested label, and for the given one.
MAX_TELLING = 3, 2
# This fraction of the weight is spread evenly, so that rows that differ in nothing that matters
# are still ranked.
EVEN_WEIGHT = 0.05
BATCH_ROWS = 20_000


@dataclass(frozen=True)
class Explainer:
    """`tables` has the partitions of the audit's table. All work waits until it is needed."""

    features: Features
    evidence: Evidence
    tables: Partitions

    @cached_property
    def _forest(self) -> SurrogateForest:
        features, evidence = self.features, self.evidence
        probabilities = fetch(evidence.rows, features.positions, take, evidence.probabilities)
        return SurrogateForest.fit(features.values, features.n_categories, probabilities)

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.argsort(-self._forest.importances, kind="stable")[:MAX_COLUMNS]

    @cached_property
    def _scales(self) -> list[Scale]:
        values, n_categories = self.features.values, self.features.n_categories
        return [Scale.fit(values[:, j], not n_categories[j]) for j in self._columns]

    def _levels(self, values: np.ndarray) -> np.ndarray:
        pairs = zip(self._scales, self._columns, strict=True)
        return np.transpose([scale.levels(values[:, j]) for scale, j in pairs])

    @cached_property
    def _sample_levels(self) -> np.ndarray:
        return self._levels(self.features.values)

    @cached_property
    def _sample(self) -> pd.DataFrame:
        return self.evidence.labels_at(self.tables, self.features.positions)

    def explain(self, positions: np.ndarray) -> list[Explanation]:
        with one_blas_thread():
            spans = spans_of(len(positions), BATCH_ROWS)
            return [each for span in spans for each in self._explain(positions[span])]

    def _explain(self, positions: np.ndarray) -> list[Explanation]:
        values = self.features.encode(positions)
        labels = self.evidence.labels_at(self.tables, positions)
        levels, pairs = self._levels(values), labels[["rival", "compared"]].to_numpy()
        classes = self.evidence.reviews.classes.tolist()
        names, known = self._sample.index.tolist(), self._sample["known"].tolist()
        flagged = (self._sample["known"] != self._sample["likeliest"]).tolist()
        places, proximities = self._similar(positions, values, levels)
        telling = self._telling(positions, levels, pairs)
        explanations = []
        for k, (suggested, given) in enumerate(pairs.tolist()):
            found = [place for place in places[k].tolist() if place >= 0]
            neighbors = [
                SimilarRow(names[place], classes[known[place]], flagged[place], proximity)
                for place, proximity in zip(found, proximities[k].tolist(), strict=False)
            ]
            evidence = neighbors, *telling[k], self.features.positions[found].tolist()
            explanations.append(Explanation(classes[given], classes[suggested], *evidence))
        return explanations

    def _similar(
        self, positions: np.ndarray, values: np.ndarray, levels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        forest, n_rows = self._forest, len(positions)
        weights = forest.importances[self._columns] + EVEN_WEIGHT / len(self._columns)
        groups = self.features.group_codes(positions, values)
        points = partial(as_points, self._scales, weights=weights)
        rows = Placed(points(levels), forest.leaves(values), [each[:n_rows] for each in groups])
        sample = Placed(
            points(self._sample_levels),
            forest.leaves(self.features.values),
            [each[n_rows:] for each in groups],
        )
        return most_similar(rows, sample)

    def _telling(
        self, positions: np.ndarray, levels: np.ndarray, pairs: np.ndarray
    ) -> list[tuple[list[TellingColumn], list[TellingColumn]]]:
        """For each row, the columns that speak for each class of its pair."""
        features, classes = self.features, self._sample["likeliest"].to_numpy()
        # A row that is in the sample is no evidence about itself.
        places = pd.Index(features.positions).get_indexer(positions)
        is_own = (places >= 0)[:, None] & (classes[places, None] == pairs)
        class_sizes = np.bincount(classes, minlength=len(self.evidence.reviews.classes))
        sizes = (class_sizes[pairs] - is_own)[:, None]
        columns = zip(self._scales, self._sample_levels.T, levels.T, strict=True)
        alike = [count_alike(scale, theirs, classes, own, pairs) for scale, theirs, own in columns]
        counts = (np.stack(alike, axis=1) - is_own[:, None]).clip(0)
        scores, fractions = log_ratios(counts, sizes), counts / sizes.clip(1)
        chosen = [
            [strongest(own[:, side], most) for side, most in enumerate(MAX_TELLING)]
            for own in scores
        ]

        wanted = {
            (label, j)
            for pair, sides in zip(pairs.tolist(), chosen, strict=True)
            for label in pair
            for j in sides[0] + sides[1]
        }
        usual = {key: len(positions) + k for k, key in enumerate(wanted)}
        examples = [self._usual_position(classes == label, j) for label, j in usual]
        names = [features.encoder.names[j] for j in self._columns]
        cells = features.cells([*positions, *examples], names)

        def describe(k: int, j: int) -> TellingColumn:
            suggested, given = (cells[usual[label, j], j] for label in pairs[k].tolist())
            return TellingColumn(names[j], cells[k, j], suggested, given, *fractions[k, j].tolist())

        return [
            ([describe(k, j) for j in suggested], [describe(k, j) for j in given])
            for k, (suggested, given) in enumerate(chosen)
        ]

    def _usual_position(self, is_member: np.ndarray, j: int) -> int:
        """A row whose cell stands for a class. It is in the user's own format, as no mean is."""
        members = np.flatnonzero(is_member)
        values = self.features.values[members, self._columns[j]]
        place = usual_row(self._scales[j], values, self._sample_levels[members, j])
        return self.features.positions[members[place]]
