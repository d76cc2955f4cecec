"""Damage behind good checksums: every file is refused, or gives a model that predicts."""

import json
import tracemalloc
import zipfile

import numpy as np
import pytest

from gpu_ensembles import load
from gpu_ensembles.persist.model_file import ModelFileError, load_predictor
from tests.model_damage import ODD_HEADERS, damaged, npy, read_members, write_members
from tests.persist.test_saved_models import FOLDER, rows_for

KEPT = sorted(FOLDER.glob("*/*.model"))
FILES_PER_MODEL = 60


def kept(name):
    return read_members(FOLDER / "version-1" / f"{name}Classifier.model")


def fitted(document):
    return next(iter(document["model"].values()))["fitted"]


def refusal(members, tmp_path, load=load):
    write_members(tmp_path / "model", members)
    with pytest.raises(ModelFileError) as caught:
        load(tmp_path / "model")
    return str(caught.value)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", KEPT, ids=lambda path: path.stem)
def test_a_damaged_model_is_refused_or_predicts(path, tmp_path):
    members, rows, n_refused = read_members(path), rows_for(path), 0
    for seed in range(FILES_PER_MODEL):
        write_members(tmp_path / "model", damaged(members, seed))
        try:
            model = load(tmp_path / "model")
        except ModelFileError:
            n_refused += 1
            continue
        # Another name for a column or a device is no damage to the loader.
        names = [column.name for column in model.encoder_.columns]
        probabilities = model.set_params(device="cpu").predict_proba(rows.set_axis(names, axis=1))
        assert probabilities.shape == (len(rows), len(model.classes_)), seed
        assert probabilities.sum(axis=1) == pytest.approx(1), seed
    assert FILES_PER_MODEL / 2 < n_refused < FILES_PER_MODEL


@pytest.mark.parametrize("loader", [load, load_predictor])
def test_an_impossible_n_jobs_is_refused(loader, tmp_path):
    members = kept("SubsampledForest")
    document = json.loads(members["model.json"])
    document["model"]["SubsampledForestClassifier"]["parameters"]["n_jobs"] = "all"
    assert "n_jobs" in refusal(members | {"model.json": json.dumps(document)}, tmp_path, loader)


@pytest.mark.parametrize("header", ODD_HEADERS[:-1], ids=str)
def test_an_arrays_header_cannot_ask_for_memory(header, tmp_path):
    members = kept("SubsampledForest")
    members["0.npy"] = npy(np.empty(0), **{"shape": (1,)} | header)
    tracemalloc.start()
    message = refusal(members, tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "0.npy" in message
    assert peak < 2**20


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([{"array": 0}] * 2, "used twice"),
        ({"array": 99}, "not Unicode"),
        ({"random_state": {"tuple": ["MT19937", [1] * 624, -(10**9), 0, 0.0]}}, "random_state"),
        ({"timestamp": ["2024-01-01", "dateutil/UTC"]}, "time zone"),
        ({"Popen": []}, "does not know"),
    ],
)
def test_values_that_could_do_harm_are_refused(value, message, tmp_path):
    members = kept("SubsampledForest") | {"99.npy": npy(np.array([-1], "<i4"), descr="<U1")}
    document = json.loads(members["model.json"])
    fitted(document)["extra_"] = value
    assert message in refusal(members | {"model.json": json.dumps(document)}, tmp_path)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("OutputCode", '"Ensemble"', '"Pool"', "Pool"),
        ("MLPEnsemble", '"n_classes": 3', '"n_classes": 3.0', "n_classes has the wrong type"),
        ("SubsampledForest", '"model": ', '"model": ' + "[" * 10**5, "recursion"),
    ],
    ids=["record", "field", "depth"],
)
def test_types_are_checked(name, old, new, message, tmp_path):
    members = kept(name)
    members["model.json"] = members["model.json"].decode().replace(old, new)
    assert message in refusal(members, tmp_path)


@pytest.mark.parametrize(
    ("name", "donor", "part", "message"),
    [
        ("RotationForest", "SubsampledForest", "view", "do not match their transformer"),
        ("SubsampledForest", "SVMEnsemble", "view", "do not match their transformer"),
        ("OutputCode", "SubsampledForest", "members", "not that of a OutputCodeClassifier"),
    ],
)
def test_sound_parts_that_do_not_belong_together(name, donor, part, message, tmp_path):
    members, others = kept(name), kept(donor)
    document = json.loads(members["model.json"])
    renumbered = json.loads(others.pop("model.json").replace(b'"array": ', b'"array": 100'))
    fitted(document)["model_"]["Ensemble"][part] = fitted(renumbered)["model_"]["Ensemble"][part]
    members |= {f"100{name}": content for name, content in others.items()}
    assert message in refusal(members | {"model.json": json.dumps(document)}, tmp_path)


def test_members_cannot_add_up_to_more_than_the_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "model", "w") as archive:
        for name, content in kept("SubsampledForest").items():
            archive.writestr(name, content)
        archive.getinfo("0.npy").file_size = 2**39
    with pytest.raises(ModelFileError, match="larger than the whole"):
        load(tmp_path / "model")
