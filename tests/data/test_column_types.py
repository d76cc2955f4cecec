"""Text means the same in a frame as in a file, and columns are matched by name."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gpu_ensembles import SubsampledForestClassifier, load, save
from gpu_ensembles.data.columns import read_column
from gpu_ensembles.data.encoding import fit_encoder
from gpu_ensembles.data.value_counts import ValueCounts
from gpu_ensembles.tables.options import ColumnChoices, ReadOptions
from gpu_ensembles.tables.training import read_training_table
from tests.small_models import KINDS, small

pytestmark = pytest.mark.filterwarnings("error")
quick = settings(derandomize=True, database=None, deadline=None, max_examples=25)
nan = np.nan
HOLDERS = {
    "pandas": lambda cells: pd.DataFrame({"a": cells}),
    "objects": lambda cells: pd.DataFrame({"a": cells}, dtype=object),
    "polars": lambda cells: pl.DataFrame({"a": cells}),
    "arrow": lambda cells: pa.table({"a": cells}),
    "array": lambda cells: np.array(cells)[:, None],
    "bytes": lambda cells: np.char.encode(cells)[:, None],
}
each_holder = pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
MANY = [str(k / 4) for k in range(50)]


def fit(X):
    return fit_encoder(X, "Forest")


@each_holder
@pytest.mark.parametrize("mark", ["?", "", " ", "NA", "n/a", "null", "None", "-", "nan", "#DIV/0!"])
def test_a_mark_among_numbers_is_missing_at_fit_and_at_predict(hold, mark):
    encoder, values = fit(hold(["1.5", mark, " -2 "]))
    assert_array_equal(values[:, 0], [1.5, nan, -2])
    for each in (encoder, fit(pd.DataFrame({"a": [0.5]}))[0]):
        assert_array_equal(each.transform(hold(["7", mark]), "F")[:, 0], [7, nan])
        assert_array_equal(each.transform(hold([mark]), "F"), [[nan]])
        assert_array_equal(each.transform(np.array([[2.5]]), "F"), [[2.5]])


def test_numbers_mixed_with_text_keep_their_values():
    encoder, values = fit([[1.234], ["?"], [7], ["2.5"], [None]])
    assert_array_equal(values[:, 0], [1.234, nan, 7, 2.5, nan])
    encoder, _ = fit([["0,5"], ["1.000,25"]])
    assert_array_equal(encoder.transform([[1.234], ["1.234"]], "F")[:, 0], [1.234, 1234])


COLUMNS = [
    ("x", ["1,234.5", "$3", "(12)"], [1234.5, 3, -12]),
    ("x", ["1.234,5", "0,25", "7"], [1234.5, 0.25, 7]),
    ("x", ["5 kg", "7.5 kg", "NA"], [5, 7.5, nan]),
    ("x", ["10%", "2.5%", "?"], [10, 2.5, nan]),
    ("x", ["TRUE", "false", ""], [1, 0, nan]),
    ("x", ["\uff11\uff12", "\uff13", "\uff14"], [12, 3, 4]),
    ("x", ["0", "0.5", "10"], [0, 0.5, 10]),
    ("x", ["05", *map(str, range(0, 120, 3))], [5, *range(0, 120, 3)]),
    ("hour", ["07", "09", "13"], [7, 9, 13]),
    ("x", ["31/01/2024", "01/02/2024", "02/02/2024"], [-86400, 0, 86400]),
    ("x", ["Jan 31, 2024", "Feb 1, 2024", "Feb 2, 2024"], [-86400, 0, 86400]),
    ("x", ["02134", "90210", "10001"], None),
    ("x", ["02134-1234", *(f"{k:05d}" for k in range(9990, 10_040))] * 2, None),
    ("x", ["1" * 25, "2" * 25, "1" * 25], None),
    ("Zip Code", ["90210", "10001", "60601"], None),
    ("store_id", ["1", "2", "1"], None),
    ("x", ["1", "2", "3+"], None),
    ("x", [*map(str, range(1, 21)), *[">20"] * 4, "<1"] * 10, None),
    ("x", ["NA", "None", "NA"], None),
]


@pytest.mark.parametrize(("name", "cells", "expected"), COLUMNS)
def test_a_frame_and_a_file_agree(tmp_path, name, cells, expected):
    frame = pd.DataFrame({name: cells, "label": np.arange(len(cells)) % 2})
    frame.to_csv(tmp_path / "table.csv", index=False)
    in_file = read_training_table(tmp_path / "table.csv", ColumnChoices("label"), ReadOptions()).X
    for X in (frame[[name]], in_file):
        encoder, values = fit(X)
        if expected is None:
            assert encoder.columns[0].categories == tuple(sorted(set(cells)))
        else:
            assert_array_equal(values[:, 0], expected)


def test_a_few_whole_numbers_that_were_made_text_stay_categories():
    codes = ["1", "2", "3"] * 20
    X = pd.DataFrame({"region": codes, "age": codes, "nuclei": [*codes[1:], "?"]})
    assert [column.kind for column in fit(X)[0].columns] == ["category", "number", "number"]


def test_a_categorical_dtype_stays_categories():
    for X in (
        pd.DataFrame({"a": pd.Categorical(MANY)}),
        pl.DataFrame({"a": pl.Series(MANY, dtype=pl.Categorical)}),
        pa.table({"a": pa.array(MANY).dictionary_encode()}),
    ):
        assert fit(X)[0].columns[0].categories == tuple(sorted(MANY))


@pytest.mark.parametrize(
    ("few", "many", "message"),
    [
        (["1", "2", "3"] * 20 + ["two"], [*MANY, "two"], "holds numbers, but also 'two'"),
        (["1,234", "17"], [f"1,{k}" for k in range(100, 150)], "has two readings"),
        (["1/2/2024"], [f"{1 + k % 12}/1/{2000 + k}" for k in range(50)], "has two readings"),
    ],
)
def test_where_the_command_stops_only_a_few_values_become_categories(few, many, message):
    with pytest.warns(UserWarning, match=message):
        assert fit(HOLDERS["pandas"](few))[0].columns[0].kind == "category"
    with pytest.raises(ValueError, match=f"'a' .*{message}.*categorical dtype"):
        fit(HOLDERS["pandas"](many))


def test_a_new_word_in_text_counts_as_missing_and_is_named():
    with pytest.warns(UserWarning, match="'x0' held numbers at fit, but now holds 'big'"):
        assert_array_equal(fit([["1"]])[0].transform([["big"], ["2"]], "F"), [[nan], [2]])


def test_a_saved_model_remembers_how_the_text_was_written(tmp_path):
    X = pd.DataFrame({"size": ["0,5 kg", "1.500 kg"], "day": ["31/01/2024", "01/02/2024"]})
    save(SubsampledForestClassifier(2).fit(X, [0, 1]), tmp_path / "model")
    encoder = load(tmp_path / "model").encoder_
    assert_array_equal(encoder.transform(X[1:], "F")[:, :2], [[1500, 43200]])


@quick
@given(
    st.lists(st.sampled_from([*MANY[:9], "?", "", "007", "3+", "a", "\ud800"]), min_size=1),
    st.randoms(use_true_random=False),
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_order_of_the_rows_decides_nothing(cells, random):
    encoders = (fit(HOLDERS["objects"](c))[0] for c in (cells, random.sample(cells, len(cells))))
    assert next(encoders) == next(encoders)


@quick
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_any_numbers_come_back_from_text(numbers):
    assert fit(HOLDERS["pandas"]([*map(repr, numbers), "?"]))[1][:-1, 0].tolist() == numbers


@quick
@given(st.integers(0, 2**32 - 1), st.integers(1, 9))
def test_value_counts_are_the_same_however_the_rows_are_split(seed, n_parts):
    column = np.random.default_rng(seed).integers(3000, size=5000)
    whole, split = (
        ValueCounts.merge([ValueCounts.of(read_column(part, "")) for part in parts], 1000)
        for parts in ([column], np.array_split(np.sort(column), n_parts))
    )
    pd.testing.assert_series_equal(
        *(pd.Series(each.counts, each.values).sort_index() for each in (whole, split))
    )
    assert split.n_distinct == pytest.approx(len(set(column)), rel=0.15)


NAMES = {
    "years": [2019, 2020],
    "default": pd.RangeIndex(2),
    "floats": [0.5, 1.5],
    "mixed": [1, "1"],
    "dates": pd.date_range("2024-01-01", periods=2),
    "tuples": pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]),
}


@pytest.mark.parametrize("names", NAMES.values(), ids=NAMES)
def test_names_of_any_type_are_matched(names, tmp_path):
    X = pd.DataFrame([[1.0, 2.0], [3.0, 4.0]], columns=names)
    save(SubsampledForestClassifier(2).fit(X, [0, 1]), tmp_path / "model")
    model = load(tmp_path / "model")
    assert not hasattr(model, "feature_names_in_")
    for table in (X.iloc[:, ::-1], X.to_numpy()):
        assert_array_equal(model.encoder_.transform(table, "F"), X)
    with pytest.raises(ValueError, match="unseen at fit time:\n- 7"):
        model.predict(X.set_axis([X.columns[0], 7], axis=1))


@pytest.mark.parametrize("kind", KINDS)
def test_every_estimator_matches_numbers_as_names(kind):
    X = pd.DataFrame(np.random.RandomState(0).randn(60, 2), columns=[2019, 2020])
    model = small(kind).fit(X, X[2019] > X[2020])
    for other in (X[[2020, 2019]], X[[2020, 2019]].rename(columns=str)):
        assert_array_equal(model.predict_proba(other), model.predict_proba(X))


def test_the_numbers_that_pandas_gives_an_array_meet_names_by_position():
    numbered, named = pd.DataFrame([[1.0, 2.0]]), pd.DataFrame({"b": [1.0], "a": [2.0]})
    assert_array_equal(fit(numbered)[0].transform(named, "F"), numbered)
    assert_array_equal(fit(named)[0].transform(numbered, "F"), numbered)
