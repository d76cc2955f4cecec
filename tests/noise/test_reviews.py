"""Learning from reviews, where the truth is known."""

from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpu_ensembles.noise.review_choice import next_reviews, shortlist
from gpu_ensembles.noise.review_sample import (
    CONFIRMED,
    NOT_REVIEWED,
    SAMPLE_ROWS,
    WRONG,
    ReviewSample,
)
from gpu_ensembles.noise.true_accuracy import true_accuracy
from tests.noise.reviewing import flips, make_table


@pytest.fixture(scope="module")
def long():
    return make_table(3 * SAMPLE_ROWS, flips(0.2, 3))


@pytest.fixture(scope="module")
def short():
    return make_table(1000, flips(0.2, 3))


def holds(interval, truth):
    return interval.low - 1e-12 <= truth <= interval.high + 1e-12


def choose(p_wrong, reviews, k, seed=0, parts=None):
    parts = parts or [np.arange(len(reviews))]
    rows = np.concatenate([p[shortlist(p_wrong[p], reviews[p], p, k, seed)] for p in parts])
    return rows[next_reviews(p_wrong[rows], rows, k, seed)]


def test_partitions_give_the_sample_of_the_whole_table(long):
    reviews, predictions = long.reviews(slice(0, None, 50)), long.probabilities.argmax(axis=1)
    reviews[1::500], reviews[2::500] = WRONG, CONFIRMED
    parts = [
        ReviewSample.of(long.probabilities[p], long.labels[p], reviews[p], p, predictions[p])
        for p in np.split(np.arange(len(reviews)), [0, 1, 9000])[::-1]
    ]
    np.testing.assert_equal(
        astuple(ReviewSample.merge(parts)), astuple(long.sample(reviews, predictions))
    )


def test_the_weighted_sample_stands_for_the_unreviewed_rows(long):
    reviews = long.reviews(long.suspects(1000))
    rows, weights = long.sample(reviews).unreviewed()
    assert len(rows) == SAMPLE_ROWS
    assert (rows.reviews == NOT_REVIEWED).all()
    p_wrong = long.noise.p_wrong(long.probabilities, long.labels)
    assert weights @ p_wrong[rows.numbers] == pytest.approx(p_wrong[reviews < 0].sum(), rel=0.04)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(0, 80), st.integers(0, 100), st.integers(1, 6), st.integers(0, 99))
def test_the_next_rows_are_new_and_do_not_depend_on_the_partitions(n_rows, k, n_parts, seed):
    rng = np.random.RandomState(seed)
    p_wrong = rng.choice([0, 0.2, 0.5, 1], n_rows)
    reviews = rng.choice([NOT_REVIEWED, NOT_REVIEWED, WRONG, CONFIRMED, 0], n_rows)
    rows = choose(p_wrong, reviews, k, seed)
    assert len(set(rows)) == len(rows) == min(k, (reviews == NOT_REVIEWED).sum())
    assert (reviews[rows] == NOT_REVIEWED).all()
    assert (np.diff(p_wrong[rows]) <= 0).all()
    parts = np.array_split(rng.permutation(n_rows), n_parts)
    np.testing.assert_array_equal(choose(p_wrong, reviews, k, seed, parts), rows)


def test_rounds_of_review_measure_the_rate_and_find_the_errors_that_they_promise(long):
    reviews, p_wrong = long.reviews(), long.noise.p_wrong(long.probabilities, long.labels)
    is_wrong = long.labels != long.truth
    for _ in range(4):
        rows = choose(p_wrong, reviews, 50)
        reviews[rows] = long.truth[rows]
        posterior, rate, remaining = long.update(reviews)
        p_wrong = 1 - posterior[np.arange(len(reviews)), long.labels]
    n_found = is_wrong[reviews >= 0].sum()
    assert holds(rate, long.rate)
    assert rate.high - rate.low < 0.6 * (long.noise.high - long.noise.low)
    np.testing.assert_allclose(np.subtract(rate, remaining), n_found / len(reviews))
    assert n_found > 0.75 * is_wrong[long.suspects(200)].sum()
    rows = choose(p_wrong, reviews, 100)
    assert p_wrong[rows].sum() == pytest.approx(is_wrong[rows].sum(), abs=12)


@pytest.mark.parametrize("from_the_top", [False, True])
def test_intervals_hold_the_truth_in_any_order_of_review(from_the_top):
    held = []
    for seed in range(12):
        table = make_table(600, flips(0.03 * seed, 2 + seed % 3), seed)
        reviews = table.reviews(table.suspects(100) if from_the_top else slice(100))
        predictions = table.probabilities.argmax(axis=1)
        accuracy = true_accuracy(table.noise, table.sample(reviews, predictions))
        rate = table.update(reviews)[1]
        held.append([holds(rate, table.rate), holds(accuracy, np.mean(predictions == table.truth))])
    assert (np.sum(held, axis=0) >= 10).all()


def test_reviews_show_that_overlapping_classes_are_clean():
    table = make_table(4000, flips(0), separation=1)
    _, rate, _ = table.update(table.reviews(np.append(table.suspects(130), np.arange(70))))
    assert table.noise.high > 0.2
    assert rate.low == 0
    assert rate.estimate < 0.002
    assert rate.high < 0.01


def test_confirmed_rows_do_not_show_that_the_table_is_clean(short):
    reviews, suspects = short.reviews(), short.suspects(300)
    reviews[suspects[(short.labels == short.truth)[suspects]]] = CONFIRMED
    posterior, rate, _ = short.update(reviews)
    assert holds(rate, short.rate)
    assert rate.high > 0.9 * short.noise.high
    assert (posterior[reviews == CONFIRMED, short.labels[reviews == CONFIRMED]] == 1).all()


@pytest.mark.parametrize("stated", [0.0, 0.02, 0.45])
def test_reviews_overrule_a_rate_that_was_stated_wrongly(stated):
    table = make_table(2000, flips(0.2), known=stated)
    _, rate, _ = table.update(table.reviews(slice(400)))
    assert rate.estimate == pytest.approx(table.rate, abs=0.04)
    assert 0.02 < rate.high - rate.low < 0.1


def test_a_table_that_is_reviewed_in_full_has_exact_figures(short):
    reviews, predictions = short.reviews(slice(None)), short.probabilities.argmax(axis=1)
    posterior, rate, remaining = short.update(reviews)
    np.testing.assert_array_equal(posterior, np.eye(3)[short.truth])
    np.testing.assert_allclose([rate, remaining], [[short.rate] * 3, [0] * 3])
    accuracy = true_accuracy(short.noise, short.sample(reviews, predictions))
    np.testing.assert_allclose(accuracy, np.mean(predictions == short.truth))


def test_a_review_need_not_name_the_true_class(short):
    named = short.reviews(slice(300))
    unnamed = np.where((named >= 0) & (named != short.labels), WRONG, named)
    posterior, rate, _ = short.update(unnamed)
    np.testing.assert_allclose(rate, short.update(named)[1])
    np.testing.assert_allclose(posterior.sum(axis=1), 1)
    assert (posterior[unnamed == WRONG, short.labels[unnamed == WRONG]] == 0).all()
    predictions = short.probabilities.argmax(axis=1)
    accuracy = true_accuracy(short.noise, short.sample(unnamed, predictions))
    assert holds(accuracy, np.mean(predictions == short.truth))


def test_the_matrix_learns_a_class_that_the_labels_lack():
    table = make_table(3000, flips(0.05, 3))
    table.truth[(table.labels == 1) & (np.arange(3000) % 5 < 2)] = 3
    posterior, rate, _ = table.update(table.reviews(slice(400)))
    counts, exact = posterior.T @ np.eye(3)[table.labels], np.zeros((4, 3))
    np.add.at(exact, (table.truth, table.labels), 1)
    np.testing.assert_allclose(posterior.sum(axis=1), 1)
    np.testing.assert_allclose(counts, exact, atol=90)
    assert holds(rate, table.rate)


def test_many_classes_with_few_reviews_each():
    table = make_table(2000, flips(0.3, 60), separation=5)
    rate = table.update(table.reviews(slice(200)))[1]
    assert holds(rate, table.rate)
    assert 0.02 < rate.high - rate.low < 0.15


def test_before_any_review_the_labels_own_accuracy_spans_the_audits_range(long):
    accuracy = true_accuracy(long.noise, long.sample(long.reviews(), long.labels))
    assert accuracy.low < 1 - long.noise.high
    assert accuracy.high > 1 - long.noise.low


def test_true_accuracy_learns_that_a_model_knows_more_than_the_audit(long):
    predictions = np.where(np.arange(len(long.truth)) % 20, long.truth, (long.truth + 1) % 3)
    accuracy = true_accuracy(long.noise, long.sample(long.reviews(slice(300)), predictions))
    assert np.mean(predictions == long.labels) < 0.8
    assert accuracy.estimate == pytest.approx(0.95, abs=0.03)


def test_labels_stated_to_be_facts_give_the_plain_accuracy():
    table = make_table(3000, flips(0), known=0.0)
    predictions = table.probabilities.argmax(axis=1)
    accuracy = true_accuracy(table.noise, table.sample(table.reviews(), predictions))
    np.testing.assert_allclose(accuracy, np.mean(predictions == table.labels), atol=0.003)
