"""What an audit keeps so that it can learn from reviews, and the estimates that follow from it."""

from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np
import pandas as pd

from gpu_ensembles.audit import summary
from gpu_ensembles.audit.findings import Findings
from gpu_ensembles.audit.label_issues import LabelIssues, Posterior, confirmed_posterior
from gpu_ensembles.audit.lookup import fetch
from gpu_ensembles.data.alignment import align
from gpu_ensembles.data.labels import read_vector
from gpu_ensembles.estimators.reviewed import (
    Reviews,
    describe_new_classes,
    factorize_labels,
    labels_of,
)
from gpu_ensembles.noise.known_noise import KnownNoise
from gpu_ensembles.noise.noise_model import FLAG_ABOVE, NoiseModel
from gpu_ensembles.noise.review_choice import next_reviews, shortlist
from gpu_ensembles.noise.review_model import Estimate, ReviewModel
from gpu_ensembles.noise.review_sample import CONFIRMED, ReviewSample
from gpu_ensembles.noise.true_accuracy import true_accuracy
from gpu_ensembles.training.dataset import RowLabels
from gpu_ensembles.training.partitions import Partitions

# A range as wide as this fraction of the rate of random labels says next to nothing.
NEARLY_RANDOM = 0.75


@dataclass(frozen=True)
class Evidence:
    """`probabilities` has P(true class | x) for each of `rows`, from a model that never saw it.

    `has_index` says that the rows' index is the user's own. `declared` is the dtype of y, if that
    is categorical.
    """

    rows: Partitions
    probabilities: Partitions
    noise: NoiseModel
    known: KnownNoise
    reviews: Reviews
    findings: Findings
    timed_out: bool
    has_index: bool
    n_threads: int
    declared: pd.CategoricalDtype | None

    @property
    def has_reviews(self) -> bool:
        return self.reviews.n_reviewed > 0

    def estimates(self) -> dict[str, Any]:
        """The fields of a `LabelAudit`."""
        noise, findings, classes = self.noise, self.findings, self.reviews.classes
        sample = self._sample() if self.has_reviews else None
        learnt = ReviewModel.fit(noise, sample) if sample and len(sample.reviewed) else None
        posterior = learnt.posterior if learnt else partial(confirmed_posterior, noise)
        issues = self._issues(posterior, self.reviews).persist()
        counts = _counts_of(issues)
        as_table = methodcaller("table", classes, findings.n_unlabelled > 0, self.has_reviews)
        n_given, is_unchecked = counts.shape[1], noise.trust <= FLAG_ABOVE
        unchecked, added = classes[:n_given][is_unchecked].tolist(), self.reviews.new_classes

        if learnt is None:
            rate, caveat = self._rate_without_reviews(counts)
            remaining = rate
        else:
            (rate, remaining), caveat = learnt.noise_rates(counts.sum() - np.trace(counts)), None
        joint = counts + 1e-12 * np.eye(*counts.shape) + 1e-100
        n_reviewed = len(sample.reviewed) if sample else 0
        return {
            "table": issues.map(as_table).persist().to_frame(),
            "noise_rate": rate.estimate,
            "noise_rate_interval": rate[1:],
            "remaining_noise_rate": remaining.estimate,
            "remaining_noise_rate_interval": remaining[1:],
            "n_reviewed": n_reviewed,
            "n_found": learnt.n_found if learnt else 0,
            "noise_matrix": pd.DataFrame(
                joint / joint.sum(axis=1, keepdims=True),
                pd.Index(classes, name="true"),
                pd.Index(classes[:n_given], name="given"),
            ),
            "_counts": counts,
            "caveat": caveat,
            "assumption": summary.assumption(self.known, n_reviewed),
            "id_columns": findings.id_columns,
            "leaking_columns": findings.leaking_columns,
            "conflicts": findings.conflicts,
            "copies": findings.copies,
            "unchecked_classes": unchecked,
            "warnings": summary.warnings(findings, unchecked, self.timed_out)
            + [describe_new_classes(added)] * bool(added),
        }

    def first_rate(self) -> Estimate:
        """The noise rate as it was estimated before any review."""
        codes, classes = self.reviews.codes, self.reviews.classes[: self.reviews.n_given]
        confirmed = replace(self.reviews, classes=classes, codes=codes[codes == CONFIRMED])
        issues = self._issues(partial(confirmed_posterior, self.noise), confirmed)
        return self._rate_without_reviews(_counts_of(issues))[0]

    def _issues(self, posterior: Posterior, reviews: Reviews) -> Partitions:
        find = partial(LabelIssues.find, posterior, reviews, self.n_threads)
        return self.rows.map(find, self.probabilities)

    def _rate_without_reviews(self, counts: np.ndarray) -> tuple[Estimate, str | None]:
        """The rate with its range, and any reason not to rely on it."""
        noise, known, in_sample = self.noise, self.known, self.findings.in_sample
        joint, is_unchecked = counts / counts.sum(), noise.trust <= FLAG_ABOVE
        rate = known if isinstance(known, float) else max(0.0, float(1 - np.trace(joint)))
        given = joint.sum(axis=0)
        random_rate = 1 - given @ given
        is_weak = known is None and noise.high - noise.low > NEARLY_RANDOM * random_rate
        high = max(noise.high, rate, random_rate * (in_sample and known is None))
        caveat = summary.caveat(given @ is_unchecked > 0.5, is_weak, self.timed_out, in_sample)
        return Estimate(rate, min(noise.low, rate), float(high)), caveat

    def _sample(self, *predictions: Partitions) -> ReviewSample:
        parts = self.rows.map(partial(_sample_of, self.reviews), self.probabilities, *predictions)
        return ReviewSample.merge(parts.gather())

    def true_accuracy(self, predictions: Any) -> Estimate:
        encode = partial(_encode_predictions, self.reviews.classes, self.has_index)
        codes = self.rows.map(encode, self.rows.split(predictions, "predictions"))
        return true_accuracy(self.noise, self._sample(codes))

    def next_to_review(self, tables: Partitions, k: int) -> pd.DataFrame:
        lists = self.rows.map(partial(_shortlist_of, self.reviews, k), tables).gather()
        table = pd.concat([rows for rows, _ in lists])
        numbers = np.concatenate([numbers for _, numbers in lists])
        return table.iloc[next_reviews(table["p_wrong"].to_numpy(), numbers, k, seed=0)]

    def labels_at(self, tables: Partitions, positions: np.ndarray) -> pd.DataFrame:
        """Class codes of these rows: `known` as given or reviewed, and the `likeliest` true one.

        `rival` is the likeliest class other than `compared`, which is the given label or, for a
        row without one, the second likeliest class.
        """
        read = partial(_read_labels, self.reviews)
        return fetch(self.rows, positions, read, tables, self.probabilities)

    def corrected_labels(self) -> Any:
        reviews = self.reviews
        dtype = self.declared and _with_classes(self.declared, reviews.classes)
        n_unknown = self.rows.map(lambda rows: (reviews.corrected(rows) < 0).sum()).gather()

        def corrected(rows: RowLabels) -> pd.DataFrame:
            labels = labels_of(reviews.classes, reviews.corrected(rows), sum(n_unknown) > 0)
            return pd.DataFrame({"label": labels}, rows.index, dtype=dtype)

        return self.rows.map(corrected).to_frame()["label"]


def _counts_of(issues: Partitions) -> np.ndarray:
    return np.sum(issues.map(attrgetter("counts")).gather(), axis=0)


def _with_classes(declared: pd.CategoricalDtype, classes: pd.Series) -> pd.CategoricalDtype:
    """The declared categories in their order, followed by any other classes."""
    others = [label for label in classes if label not in declared.categories]
    return (
        pd.CategoricalDtype([*declared.categories, *others], declared.ordered)
        if others
        else declared
    )


def _sample_of(
    reviews: Reviews, rows: RowLabels, probabilities: np.ndarray, predictions: Any = None
) -> ReviewSample:
    columns: Any = probabilities, rows.codes, reviews.of(rows), rows.positions, predictions
    columns = [each if each is None else rows.labelled(each) for each in columns]
    return ReviewSample.of(*columns)


def _encode_predictions(
    classes: pd.Series, has_index: bool, rows: RowLabels, predictions: Any
) -> np.ndarray:
    """A prediction that is none of the classes gets a code past theirs."""
    if not len(rows.codes):
        return rows.codes
    predictions = align(predictions, rows.index if has_index else None, "predictions", "the table")
    codes, distinct = factorize_labels(read_vector(predictions, len(rows.codes), "predictions"))
    known = {label: k for k, label in enumerate(classes)}
    found = np.array([known.get(label, len(known)) for label in distinct])
    if (found == len(known)).all():
        raise ValueError(
            f"predictions holds {distinct[:1].tolist()[0]!r}, but the labels are like "
            f"{classes[:1].tolist()[0]!r}. Pass a predicted class for each row."
        )
    return found[codes]


def _shortlist_of(
    reviews: Reviews, k: int, rows: RowLabels, table: pd.DataFrame
) -> tuple[pd.DataFrame, np.ndarray]:
    codes = np.where(rows.codes < 0, CONFIRMED, reviews.of(rows))
    numbers = rows.positions
    places = shortlist(table["p_wrong"].to_numpy(), codes, numbers, k, seed=0)
    return table.iloc[places], numbers[places]


def _read_labels(
    reviews: Reviews,
    rows: RowLabels,
    places: np.ndarray,
    table: pd.DataFrame,
    probabilities: np.ndarray,
) -> pd.DataFrame:
    given, reviewed = rows.codes[places], reviews.of(rows)[places]
    likeliest = pd.Index(reviews.classes).get_indexer(table["suggested"].iloc[places])
    is_taken = np.arange(probabilities.shape[1]) == likeliest[:, None]
    second = np.where(is_taken, -1, probabilities[places]).argmax(axis=1)
    columns = {
        "known": np.where(reviewed >= 0, reviewed, given),
        "likeliest": likeliest,
        "rival": np.where(likeliest == given, second, likeliest),
        "compared": np.where(given < 0, second, given),
    }
    return pd.DataFrame(columns, rows.index[places])
