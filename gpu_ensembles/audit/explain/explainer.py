"""Compares rows with the audit's sample of the table."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd

from gpu_ensembles.audit.evidence import Evidence
from gpu_ensembles.audit.explain.explanation import (
    Explanation,
    SimilarRow,
    TellingColumn,
    TellingWord,
)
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
from gpu_ensembles.audit.explain.telling_words import WordCounts
from gpu_ensembles.audit.lookup import fetch, take
from gpu_ensembles.device.arrays import spans_of
from gpu_ensembles.device.products import one_blas_thread
from gpu_ensembles.training.partitions import Partitions

# Only the forest's most important columns are compared: so many of those that have a value to
# quote, and as many of the others, such as a text's projection.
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
    # The command asks for the same rows twice, for its file and for its page.
    _latest: dict[int, Explanation] = field(default_factory=dict)

    @cached_property
    def _forest(self) -> SurrogateForest:
        features, evidence = self.features, self.evidence
        probabilities = fetch(evidence.rows, features.positions, take, evidence.probabilities)
        return SurrogateForest.fit(features.values, features.n_categories, probabilities)

    @cached_property
    def _columns(self) -> np.ndarray:
        """Places in the encoded values. Those of `_names` come first."""
        order = np.argsort(-self._forest.importances, kind="stable")
        is_quoted = np.isin(order, self.features.quotable_columns)
        return np.concatenate([order[is_quoted][:MAX_COLUMNS], order[~is_quoted][:MAX_COLUMNS]])

    @cached_property
    def _names(self) -> list[str]:
        """The names of the columns that may be named as telling."""
        n_quoted = min(len(self.features.quotable_columns), MAX_COLUMNS)
        return [self.features.encoder.names[j] for j in self._columns[:n_quoted]]

    @cached_property
    def _word_counts(self) -> list[WordCounts]:
        features, classes = self.features, self._sample["likeliest"].to_numpy()
        texts = features.cells(features.positions, features.text_names).T
        return [
            WordCounts.fit(name, cells, classes, len(self.evidence.reviews.classes))
            for name, cells in zip(features.text_names, texts, strict=True)
        ]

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
        found = dict(self._latest)
        new = np.setdiff1d(positions, list(found))
        with one_blas_thread():
            for span in spans_of(len(new), BATCH_ROWS):
                found |= zip(new[span].tolist(), self._explain(new[span]), strict=True)
        self._latest.clear()
        self._latest.update(
            {position: found[position] for position in positions[:BATCH_ROWS].tolist()}
        )
        return [found[position] for position in positions.tolist()]

    def _explain(self, positions: np.ndarray) -> list[Explanation]:
        values = self.features.encode(positions)
        labels = self.evidence.labels_at(self.tables, positions)
        levels, pairs = self._levels(values), labels[["rival", "compared"]].to_numpy()
        classes = self.evidence.reviews.classes.tolist()
        names, known = self._sample.index.tolist(), self._sample["known"].tolist()
        flagged = (self._sample["known"] != self._sample["likeliest"]).tolist()
        places, proximities = self._similar(positions, values, levels)
        is_own, sizes = self._class_sizes(positions, pairs)
        columns = self._telling_columns(positions, levels, pairs, is_own, sizes)
        words = self._telling_words(positions, pairs, is_own, sizes)
        explanations = []
        for k, (suggested, given) in enumerate(pairs.tolist()):
            found = [place for place in places[k].tolist() if place >= 0]
            neighbors = [
                SimilarRow(names[place], classes[known[place]], flagged[place], proximity)
                for place, proximity in zip(found, proximities[k].tolist(), strict=False)
            ]
            evidence = neighbors, *columns[k], *words[k], self.features.positions[found].tolist()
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

    def _class_sizes(
        self, positions: np.ndarray, pairs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Whether each row is in the sample of each class of its pair, and their sizes without it.

        A row is no evidence about itself.
        """
        classes = self._sample["likeliest"].to_numpy()
        places = pd.Index(self.features.positions).get_indexer(positions)
        is_own = (places >= 0)[:, None] & (classes[places, None] == pairs)
        sizes = np.bincount(classes, minlength=len(self.evidence.reviews.classes))
        return is_own, sizes[pairs] - is_own

    def _telling_words(
        self, positions: np.ndarray, pairs: np.ndarray, is_own: np.ndarray, sizes: np.ndarray
    ) -> list[tuple[list[TellingWord], list[TellingWord]]]:
        words: list[tuple[list[TellingWord], list[TellingWord]]] = [([], []) for _ in positions]
        if self.features.text_names:
            texts = self.features.cells(positions, self.features.text_names).T
            for counts, cells in zip(self._word_counts, texts, strict=True):
                for own, found in zip(
                    words, counts.telling(cells, pairs, is_own, sizes), strict=True
                ):
                    own[0].extend(found[0])
                    own[1].extend(found[1])
        return words

    def _telling_columns(
        self,
        positions: np.ndarray,
        levels: np.ndarray,
        pairs: np.ndarray,
        is_own: np.ndarray,
        sizes: np.ndarray,
    ) -> list[tuple[list[TellingColumn], list[TellingColumn]]]:
        """For each row, the columns that speak for each class of its pair."""
        if not (names := self._names):
            return [([], [])] * len(positions)
        features, classes, sizes = (
            self.features,
            self._sample["likeliest"].to_numpy(),
            sizes[:, None],
        )
        columns = zip(self._scales[: len(names)], self._sample_levels.T, levels.T, strict=False)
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
