"""`predict --threshold`, against the model's own probabilities."""

import numpy as np
import pandas as pd
import pytest

from gpu_ensembles import SubsampledForestClassifier, save
from gpu_ensembles.cli import main
from tests import commands

table, run = commands.table, commands.run
PREDICT = "predict model new.csv --out out.csv"


def fit(table, labels):
    """Save a forest of four pure-leaved trees, whose probabilities are whole quarters."""
    y = np.random.default_rng(1).choice(labels, len(table))
    X = pd.DataFrame({"size": np.arange(len(table))})
    X.to_csv("new.csv", index=False)
    model = SubsampledForestClassifier(4, sampling_rate=0.5, random_state=0).fit(X, y)
    save(model, "model")
    return dict(zip(model.classes_, model.predict_proba(X).T, strict=True))


@pytest.mark.parametrize("threshold", [0, 0.25, 0.6, 1])
@pytest.mark.parametrize(
    ("option", "positive", "negative"),
    [("", "stay", "churn"), ("--positive churn --probabilities", "churn", "stay")],
)
def test_the_positive_class_starts_at_the_threshold(
    table, run, threshold, option, positive, negative
):
    probabilities = fit(table, ["churn", "stay"])[positive]
    assert (probabilities == 0.25).any()
    summary = run(f"{PREDICT} --threshold {threshold} {option} --json")
    written = commands.written()
    expected = np.where(probabilities >= threshold, positive, negative)
    assert written["prediction"] == expected.tolist()
    assert ("probability_stay" in written) == bool(option)
    assert (summary["threshold"], summary["positive"]) == (threshold, positive)
    assert summary["predicted"][positive] == (expected == positive).sum()


def test_the_summary_names_the_positive_class(table, run):
    fit(table, [0, 1])
    assert "'0' where its probability is at least 0.3" in run(
        f"{PREDICT} --threshold 0.3 --positive 0"
    )


@pytest.mark.parametrize(
    ("labels", "typed", "positive"),
    [([False, True], "false", "False"), ([0.0, 1.0], "0", "0.0"), (["Yes", "no"], "yes", "Yes")],
)
def test_the_positive_class_may_be_spelt_as_in_a_file(table, run, labels, typed, positive):
    fit(table, labels)
    assert run(f"{PREDICT} --threshold 0.3 --positive {typed} --json")["positive"] == positive


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ("abc", "--threshold 0.3", "needs two classes, but model has 3"),
        ("ab", "--threshold 0.3 --positive c", "'c' is none of the classes: 'a'"),
        ("ab", "--positive a", "--threshold, which is not given"),
    ],
)
def test_refusals_write_nothing(table, run, tmp_path, labels, options, message):
    fit(table, list(labels))
    assert message in run(f"{PREDICT} {options}", status=1)
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("text", ["30", "-0.1", "nan", "half"])
def test_a_threshold_is_a_probability(text, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([*PREDICT.split(), f"--threshold={text}"])
    assert "not a probability from 0 to 1" in capsys.readouterr().err
