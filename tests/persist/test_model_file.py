import dataclasses
import datetime as dt
import json
import os
import signal
import sys
import tracemalloc
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score, make_scorer

from gpu_ensembles import SubsampledForestClassifier, load, save
from gpu_ensembles.data.limits import MAX_MODEL_BYTES
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.persist import array_members, model_file
from gpu_ensembles.persist.model_file import ModelFileError
from tests.devices import assert_same_arrays
from tests.forking import exit_code_of, needs_fork

RNG = np.random.RandomState(0)
TABLE = pd.DataFrame(
    {
        "größe": np.where(RNG.rand(60) < 0.2, np.nan, RNG.rand(60)),
        "town": RNG.choice(["NA", "007", "", "b"], 60),
        "day": pd.date_range("2024-01-01", periods=60),
        "serial": 2**62 + np.arange(60),
    }
)
CODES = RNG.randint(2, size=60)


def fit(y=CODES, **options):
    options = {"max_depth": 3, "oob_score": True, "random_state": 0} | options
    return SubsampledForestClassifier(4, **options).fit(TABLE, y)


@pytest.fixture
def path(tmp_path):
    save(fit(), tmp_path / "model")
    return tmp_path / "model"


def test_a_model_comes_back_whole(path):
    model = fit(class_weight={0: 2.0, np.int64(1): 1}, max_features=np.int64(2))
    save(model, path)
    loaded = load(path)
    assert vars(loaded).keys() == vars(model).keys()
    for name, value in vars(model).items():
        assert_same_arrays(value, getattr(loaded, name))
    assert np.array_equal(loaded.predict_proba(TABLE), model.predict_proba(TABLE))


@pytest.mark.parametrize(
    "classes",
    [
        np.array([True, False]),
        np.array([1.0, 2.0]),
        np.array(["é", "NA"]),
        np.array(["é", "NA"], object),
        np.array([b"\xff", b"a"], object),
        np.array([2**70, 1], object),
        np.array([Decimal(1), Decimal(2)]),
        np.array([dt.date(2024, 1, 1), dt.date(1500, 1, 1)]),
        pd.date_range("2024-01-01", periods=2),
        pd.date_range("2024-01-01", periods=2, tz="Europe/Madrid"),
        pd.period_range("2024-01", periods=2, freq="M"),
        pd.cut([1, 2], 2),
    ],
    ids=lambda classes: type(classes[0]).__name__,
)
def test_labels_keep_their_type(path, classes):
    model = fit(classes[CODES])
    save(model, path)
    assert_same_arrays(load(path).predict(TABLE), model.predict(TABLE))


def test_a_random_state_is_kept_and_a_callable_scorer_is_announced(path):
    model = fit(random_state=np.random.RandomState(5), scoring=make_scorer(f1_score))
    with pytest.warns(UserWarning, match="scoring"):
        save(model, path)
    assert load(path).random_state.rand() == model.random_state.rand()


def test_what_cannot_be_saved_is_refused_and_harms_nothing(path):
    before = path.read_bytes()
    with pytest.raises(NotFittedError):
        save(SubsampledForestClassifier(), path)
    with pytest.raises(TypeError, match=r"save\(model, path\)"):
        save(path, fit())
    assert path.read_bytes() == before


def test_a_full_disk_leaves_the_earlier_file_whole(path, monkeypatch):
    def no_space(descriptor):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(OSError, match="No space"):
        save(fit(random_state=1), path)
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == ["model"]


@needs_fork
def test_a_disk_that_fills_in_mid_save_leaves_the_earlier_file_whole(path):
    resource, before, model = (
        pytest.importorskip("resource"),
        path.read_bytes(),
        fit(random_state=1),
    )

    def save_to_a_small_disk():
        for room in range(0, len(before) * 3 // 4, len(before) // 10):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, len(before)))
            with pytest.raises(OSError, match="too large"):
                save(model, path)

    assert exit_code_of(save_to_a_small_disk) == 0
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == ["model"]


@needs_fork
@pytest.mark.parametrize(("module", "step"), [(model_file, "write_array"), (os, "replace")])
def test_a_kill_in_mid_save_leaves_the_earlier_file_whole(path, module, step):
    before, model = path.read_bytes(), fit(random_state=1)

    def save_until_killed():
        setattr(module, step, lambda *_: signal.raise_signal(signal.SIGKILL))
        save(model, path)

    assert exit_code_of(save_until_killed) == -signal.SIGKILL
    assert path.read_bytes() == before
    save(model, path)
    assert load(path).random_state == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"max_depth": -1}, "not saved.*max_depth"),
        ({"random_state": np.random.RandomState(np.random.PCG64(0))}, "not saved.*random_state"),
    ],
)
@pytest.mark.filterwarnings("ignore:get_state")
def test_what_could_not_be_loaded_is_not_saved(path, change, message):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        save(fit().set_params(**change), path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("limit", ["MAX_MODEL_BYTES", "MAX_DESCRIPTION_BYTES"])
def test_save_and_load_keep_the_same_limits(path, monkeypatch, limit):
    with zipfile.ZipFile(path) as archive:
        text_bytes = archive.getinfo("model.json").file_size
    most = (path.stat().st_size if limit == "MAX_MODEL_BYTES" else text_bytes) - 1
    monkeypatch.setattr(model_file, limit, most)
    for attempt in (lambda: load(path), lambda: save(fit(), path.with_name("other"))):
        with pytest.raises(ModelFileError, match=f"the limit is {most:,}"):
            attempt()
    assert os.listdir(path.parent) == ["model"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file that takes no room")
def test_a_huge_file_is_refused_unread(path):
    os.truncate(path, MAX_MODEL_BYTES + 1)
    with pytest.raises(ModelFileError, match="the limit is 1,000,000,000,000"):
        load(path)
    path.unlink()


def test_large_arrays_are_moved_in_pieces_and_never_copied(path, monkeypatch):
    monkeypatch.setattr(array_members, "PIECE_BYTES", 100_001)
    model = fit()
    model.oob_decision_function_ = large = np.asfortranarray(RNG.rand(200_000, 2))
    load(path)
    tracemalloc.start()
    save(model, path)
    saving = tracemalloc.get_traced_memory()[1]
    loaded = load(path)
    loading = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert saving < 0.3 * large.nbytes
    assert loading < 1.3 * large.nbytes
    assert np.array_equal(loaded.oob_decision_function_, large)
    with np.load(path) as members:
        assert any(np.array_equal(members[name], large) for name in members)

    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(ModelFileError, match="checksum"):
        load(path)


def test_saving_keeps_a_link_and_the_permissions(path):
    path.chmod(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    save(fit(random_state=1), link)
    assert link.is_symlink()
    assert load(path).random_state == 1
    assert path.stat().st_mode & 0o777 == 0o600


@settings(max_examples=200)
@given(place=st.floats(0, 1, exclude_max=True), bits=st.integers(1, 255), cut=st.booleans())
def test_damage_is_reported_or_harmless(path, place, bits, cut):
    content = bytearray(path.read_bytes())
    content[int(place * len(content))] ^= bits
    damaged = path.with_name("damaged")
    damaged.write_bytes(content[: int(place * len(content))] if cut else content)
    try:
        loaded = load(damaged)
    except ModelFileError:
        return
    assert not cut
    assert_same_arrays(loaded.model_, load(path).model_)


def poke(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("part", "field", "spoil"),
    [
        ("members", "nodes", lambda nodes: poke(nodes, (0, 1), 0)),
        ("members", "nodes", lambda nodes: poke(nodes, (0, 1), 10**6)),
        ("members", "nodes", lambda nodes: poke(nodes, (0, 0), 99 << 8)),
        ("members", "nodes", lambda nodes: poke(nodes, (0, 0), -256)),
        ("members", "nodes", lambda nodes: poke(nodes, (-1, 1), 500)),
        ("members", "nodes", lambda nodes: nodes.astype(np.int64)),
        ("members", "nodes", np.asfortranarray),
        ("members", "node_offsets", lambda offsets: poke(offsets, 1, 0)),
        ("members", "node_offsets", lambda offsets: offsets[:-1]),
        ("members", "probabilities", lambda probabilities: probabilities[1:]),
        ("members", "probabilities", np.zeros_like),
        ("transformer", "recipes", lambda recipes: poke(recipes, (0, 0), 99)),
        ("transformer", "recipes", lambda recipes: recipes[:1]),
        ("transformer", "recipes", np.asfortranarray),
        ("transformer", "tables", lambda tables: tables[:-1]),
    ],
)
def test_bad_indices_under_good_checksums_never_reach_a_kernel(
    path, monkeypatch, part, field, spoil
):
    model = fit()
    parts = {"transformer": model.model_.transformer, "members": model.model_.members}
    parts[part] = dataclasses.replace(parts[part], **{field: spoil(getattr(parts[part], field))})
    model.model_ = Ensemble(**parts)
    with monkeypatch.context() as unchecked:
        unchecked.setattr(model_file, "rebuild", lambda *_: None)
        save(model, path)
    with pytest.raises(ModelFileError, match="damaged"):
        load(path)


def test_a_newer_format_asks_for_an_upgrade(path):
    with zipfile.ZipFile(path) as archive:
        document = json.loads(archive.read("model.json"))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps(document | {"version": 99}))
    with pytest.raises(ModelFileError, match=r"version 99.*upgrade"):
        load(path)
