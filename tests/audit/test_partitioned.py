"""Explanations and the page for a table that stays on a cluster."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from gpu_ensembles import audit_labels
from gpu_ensembles.dask import dataset
from tests.audit.made import page_data
from tests.clusters import local_cluster


@pytest.fixture(scope="module")
def client():
    with local_cluster(1, processes=False, protocol="tcp") as client:
        yield client


@pytest.mark.parametrize("has_groups", [True, False])
def test_rows_outside_the_sample_are_explained(client, monkeypatch, path, has_groups):
    monkeypatch.setattr(dataset, "SAMPLED_ROWS", 500)
    random, originals = np.random.default_rng(0), np.tile(np.arange(600), 2)
    values = random.normal(size=(600, 8))[originals]
    true = 1 * (values[:, 3] > 0)
    # The two rows of a group, or two near-copies, lie in different partitions.
    values += random.normal(size=values.shape) * (0.1 if has_groups else 1e-5)
    frame = pd.DataFrame(values).add_prefix("x")
    names, chance = list(frame), 0.15 + 0.7 * true
    frame = frame.assign(y=true ^ (random.random(1200) < 0.15), group=originals)
    frame = frame.assign(**{"0": 1 - chance, "1": chance}, check="k" + frame.index.astype(str))
    parts = dd.from_pandas(frame, npartitions=4)
    groups = parts["group"] if has_groups else None
    audit = audit_labels(
        parts[names], parts["y"], groups, pred_probs=parts[["0", "1"]], client=client
    )

    why = audit.explain(audit.most_suspect())
    assert not why.index.isin(audit._features.positions).all()
    assert why["telling_columns"].str.startswith("x3 = ").mean() > 0.85
    for row, own in why["neighbors"].items():
        assert len(own) == 5
        assert originals[row] not in originals[[each.row for each in own]]
    audit.to_html(path, parts[names], row_checks=parts["check"])
    for row in page_data(path)["rows"]:
        assert row["check"] == f"k{row['name']}"
        assert list(map(float, row["cells"])) == pytest.approx(values[int(row["name"])])
