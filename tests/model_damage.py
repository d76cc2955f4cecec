"""Rewriting a model file with damage that its checksums do not show."""

import io
import json
import zipfile

import numpy as np

ODD_VALUES = [
    *(None, True, False, -1, 0, 1, 2, 3.0, 0.5, 2**31, 10**30, 1e308, float("nan"), "", "x"),
    *([], {}, [[]], {"tuple": []}, {"dict": []}, {"objects": []}, {"objects": [1, "a", None]}),
    *({"array": 0}, {"array": -1}, {"array": "../0"}, {"decimal": "1e999999999"}),
]
DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "g", "c8", "U3"]
ODD_HEADERS = [
    {"shape": (2**40,)},
    {"shape": (2**40, 0)},
    {"shape": (-1,)},
    {"shape": (-1, 0)},
    {"shape": (1,) * 500},
    {"shape": (1,) * 70},
    {"descr": "|O"},
    {"descr": "<U0", "shape": (2**60,)},
    {"descr": "<U1"},
    {"descr": "<M8[0s]"},
    {"descr": "|S2000000000"},
    {"descr": [("a", "<i4")]},
    {"fortran_order": True},
]


def npy(array, **changed_header):
    file = io.BytesIO()
    header = np.lib.format.header_data_from_array_1_0(array) | changed_header
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue() + array.tobytes("A")


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_members(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def _pick(rng, options):
    return options[rng.randint(len(options))]


def _slots(data):
    """Every (container, key) within JSON data."""
    if isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(len(data)):
            yield data, key
            yield from _slots(data[key])


def _damage_description(rng, content):
    document = json.loads(content)
    slots = list(_slots(document))
    # Most slots hold parameters and numbers; those that hold whole parts deserve more turns.
    parts = [(holder, key) for holder, key in slots if isinstance(holder[key], dict)]
    pool = _pick(rng, [slots, parts])
    (holder, key), (other, other_key) = _pick(rng, pool), _pick(rng, pool)
    copy = json.loads(json.dumps(other[other_key]))
    match rng.randint(8):
        case 0:
            del holder[key]
        case 1:
            holder[key] = _pick(rng, [[holder[key]], {"tuple": [holder[key]] * 2}])
        case 2:
            holder[key] = copy
        case 3:
            holder[key], other[other_key] = copy, json.loads(json.dumps(holder[key]))
        case _:
            holder[key] = _pick(rng, ODD_VALUES)
    return json.dumps(document)


def _odd_number(rng, array):
    if array.dtype.kind == "f":
        limits = np.finfo(array.dtype)
        return _pick(rng, [np.nan, np.inf, limits.max, limits.min, limits.tiny, 0, -1, 1e11])
    limits = np.iinfo(array.dtype)
    return np.array(_pick(rng, [limits.max, limits.min, -1, 0, 1, 255, array.max()])).astype(
        array.dtype
    ) + np.array(rng.randint(2), array.dtype)


def _damage_array(rng, content):
    array = np.atleast_1d(np.load(io.BytesIO(content)))
    axis, length = rng.randint(array.ndim), rng.randint(3)
    choice = rng.randint(12 if array.size and array.dtype.kind in "iuf" else 7)
    match choice:
        case 0:
            return npy(array, **_pick(rng, ODD_HEADERS))
        case 1:
            return content[: rng.randint(len(content))]
        case 2:
            array = array.astype(_pick(rng, DTYPES if array.dtype.kind in "iuf" else ["S9"]))
        case 3:
            array = _pick(rng, [array.astype(array.dtype.newbyteorder()), array.copy("F")])
        case 4:
            array = _pick(rng, [array.T, array.ravel(), array[None], array[..., None], array[::-1]])
        case 5:
            array = np.delete(array, _pick(rng, [slice(length, None), slice(-1, None)]), axis)
        case 6:
            array = _pick(rng, [array.repeat(2, axis), np.zeros((), array.dtype)])
        case 7:
            array[...] = _odd_number(rng, array)
        case _:
            array.flat[rng.randint(array.size)] = _odd_number(rng, array)
    return npy(array)


def damaged(members, seed):
    """The members of a model file, with one of them changed."""
    rng = np.random.RandomState(seed)
    if rng.rand() < 0.4:
        return members | {"model.json": _damage_description(rng, members["model.json"])}
    name = _pick(rng, [name for name in members if name != "model.json"])
    with np.errstate(all="ignore"):
        return members | {name: _damage_array(rng, members[name])}
