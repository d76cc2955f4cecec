"""A device array: NumPy inside, CuPy's restrictions outside."""

from types import SimpleNamespace

import numpy as np

from . import names
from .machine import Device, OutOfMemoryError, current_device, current_stream, machine
from .memory import Allocation
from .streams import pinned_memory_of

SCALARS = (bool, int, float, complex, np.bool_, np.number)


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    __slots__ = ("__weakref__", "_allocation", "_values")

    def __init__(self, values, allocation=None):
        """Wrap a view of the allocation; without one, copy the values to a new one."""
        if allocation is None:
            if values.dtype.kind not in "biufc" or values.dtype.char in "gG":
                raise ValueError(f"Unsupported dtype {values.dtype}")
            allocation = Allocation(values.nbytes)
            source, values = values, allocation.like(values)
            values[...] = source
        self._values, self._allocation = values, allocation

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed: use .get()")

    def __array_ufunc__(self, function, method, *operands, **keywords):
        return getattr(ufunc(function), method)(*operands, **keywords)

    def __array_function__(self, function, types, arguments, keywords):
        if function.__name__ in names.HOST_FUNCTIONS:
            return on_host(function)(*arguments, **keywords)
        if function.__name__ in names.FUNCTIONS | names.LINALG:
            return on_device(function)(*arguments, **keywords)
        return NotImplemented

    def __getitem__(self, key):
        key = _index(key)
        # With an ellipsis, a single element comes back as a view, as in CuPy.
        if not any(part is Ellipsis for part in key):
            key += (Ellipsis,)
        return _wrap(self._values[key], [self])

    def __setitem__(self, key, value):
        _require_operands([value])
        self._allocation.write()
        self._values[_index(key)] = _unwrap(value, [])

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __format__(self, specification):
        return format(self.get(), specification)

    def __repr__(self):
        return f"device {self._values!r}"

    def __reduce__(self):
        return array, (self.get(),)

    @property
    def __cuda_array_interface__(self):
        return self._values.__array_interface__

    @property
    def device(self):
        return Device(self._allocation.device)

    @property
    def data(self):
        return SimpleNamespace(ptr=self._values.ctypes.data if self.size else 0)

    @property
    def flags(self):
        return SimpleNamespace(**{name: getattr(self._values.flags, name) for name in names.FLAGS})

    def get(self, stream=None, order="C", out=None):
        self._allocation.read()
        current_stream().synchronize()
        machine().transfers.to_host += self.nbytes
        machine().transfers.downloads += 1
        if out is None:
            return self._values.copy(order)
        if (out.dtype, out.shape) != (self.dtype, self.shape) or not out.flags.forc:
            raise TypeError("get() fills a contiguous NumPy array of the same dtype and shape")
        out[...] = self._values
        return out

    def set(self, arr):
        if not isinstance(arr, np.ndarray) or (arr.dtype, arr.shape) != (self.dtype, self.shape):
            raise TypeError("set() takes a NumPy array of the same dtype and shape")
        machine().transfers.to_device += self.nbytes
        if not self._values.flags.forc:
            raise RuntimeError("Cannot set to non-contiguous array")
        self._allocation.write(pinned_memory_of(arr))
        self._values[...] = arr

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def tobytes(self, order="C"):
        return self.get(order="A").tobytes(order)


def require_current_device(array):
    # Real CuPy may fall back on peer access, which many machines lack.
    if array._allocation.device != current_device():
        raise ValueError(
            f"the array is on device {array.device.id} but the current device is {current_device()}"
        )


def _require_operands(operands):
    for operand in operands:
        if not isinstance(operand, (ndarray, *SCALARS)):
            raise TypeError(f"Unsupported type {type(operand)}")


def _index(key):
    """CuPy accepts host arrays and lists as indices, and uploads them."""
    parts = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, list | np.ndarray):
            machine().transfers.to_device += np.asarray(part).nbytes
            parts.append(part)
        else:
            parts.append(_unwrap(part, []))
    return tuple(parts)


def _unwrap(value, seen):
    if isinstance(value, ndarray):
        seen.append(value)
        return value._values
    if isinstance(value, np.ndarray):
        raise TypeError(f"Unsupported type {type(value)}: a host array met device code")
    if type(value) in (list, tuple):
        return type(value)(_unwrap(item, seen) for item in value)
    return value


def _wrap(result, inputs):
    if isinstance(result, list | tuple):
        items = [_wrap(item, inputs) for item in result]
        return getattr(result, "_make", type(result))(items)
    if result is None:
        return None
    result = np.asarray(result)
    owner = result
    while getattr(owner, "base", None) is not None:
        owner = owner.base
    for source in inputs:
        if result is source._values:
            return source
    for source in inputs:
        if owner is source._allocation.buffer:
            return ndarray(result, source._allocation)
    for source in inputs:
        require_current_device(source)
    return ndarray(result)


def _flushed(value):
    """CuPy compiles its kernels with subnormal float32 numbers flushed to zero."""
    if isinstance(value, np.ndarray) and value.dtype == np.float32:
        return np.where(abs(value) < np.finfo(np.float32).tiny, np.float32(0), value)
    return value


def _has_room_to_sort(values):
    """Without room for its workspace, CuPy 14.0's sort raises nothing and leaves wrong values."""
    try:
        Allocation(values.nbytes + 8 * values.size * (values.ndim > 1))
    except OutOfMemoryError:
        return False
    return True


def _call(function, arguments, keywords):
    for keyword in names.MISSING_KEYWORDS.intersection(keywords):
        if (function, keyword) == (np.copyto, "where"):
            continue
        raise TypeError(f"CuPy's {function.__name__}() takes no keyword {keyword!r}")
    if keywords.get("kind") not in (None, "stable"):
        raise ValueError("kind can only be None or 'stable'")
    inputs = []
    arguments = _unwrap(arguments, inputs)
    keywords = {name: _unwrap(value, inputs) for name, value in keywords.items()}
    if function.__name__ in names.COMPARISONS:
        arguments = [_flushed(value) for value in arguments]
    if function is np.ndarray.sort and not arguments[0].flags.c_contiguous:
        raise NotImplementedError("Sorting non-contiguous array is not supported.")
    if function is np.ndarray.sort and not _has_room_to_sort(arguments[0]):
        return None
    if function.__name__ == "argsort":
        keywords["kind"] = "stable"
    with np.errstate(all="ignore"):  # A GPU raises no floating-point warnings.
        return _wrap(function(*arguments, **keywords), inputs)


def on_device(function):
    """CuPy's version of a NumPy function or method that works on arrays."""
    name = function.__name__

    def call(*arguments, **keywords):
        if name in names.ALL_OPERANDS:
            _require_operands(arguments[: names.ALL_OPERANDS[name]])
        if name == "repeat" and isinstance(keywords.get("repeats", arguments[-1]), ndarray):
            raise ValueError("CuPy 14.0 takes no device array as repeats")
        if name == "lexsort" and not isinstance(arguments[0], ndarray):
            raise TypeError("CuPy's lexsort() takes one array, not a sequence of keys")
        first = arguments[1] if name == "einsum" else arguments[0]
        for item in first if isinstance(first, list | tuple) else [first]:
            if not isinstance(item, ndarray):
                raise TypeError(f"Unsupported type {type(item)}: {name}() takes device arrays")
        return _call(function, arguments, keywords)

    return call


def on_host(function):
    """A function that only looks at shapes and types, and answers on the host."""
    return lambda *arguments: function(
        *(item._values if isinstance(item, ndarray) else item for item in arguments)
    )


def creator(function):
    """A function that makes an array from host scalars. A device scalar is no valid size."""
    return lambda *arguments, **keywords: ndarray(function(*arguments, **keywords))


def poisoned(create):
    def call(*arguments, **keywords):
        result = create(*arguments, **keywords)
        result._allocation.poison(result.dtype)
        return result

    return call


def untouched(shape, dtype):
    """An array that is not poisoned, so that a huge one costs only the pages in use."""
    like = np.empty(shape, dtype)
    allocation = Allocation(like.nbytes)
    return ndarray(allocation.like(like), allocation)


def full(shape, fill_value, dtype=None, order="C"):
    _require_operands([fill_value])
    return ndarray(np.full(shape, _unwrap(fill_value, []), dtype, order))


def array(obj, dtype=None, copy=True, order="K", ndmin=0):
    if isinstance(obj, ndarray):
        is_elsewhere = obj._allocation.device != current_device()
        if is_elsewhere and not obj._values.flags.forc:
            raise NotImplementedError("CuPy cannot copy non-contiguous array between devices.")
        copy = copy or is_elsewhere or None
        values = np.array(obj._values, dtype, copy=copy, order=order, ndmin=ndmin)
        return ndarray(values) if copy else _wrap(values, [obj])
    if isinstance(obj, list | tuple) and obj and all(isinstance(item, ndarray) for item in obj):
        return ndarray(np.array(_unwrap(obj, []), dtype, order=order, ndmin=ndmin))
    result = ndarray(np.array(obj, dtype, copy=None, order=order, ndmin=ndmin))
    machine().transfers.to_device += result.nbytes
    return result


def asarray(a, dtype=None, order=None):
    return array(a, dtype, copy=False, order=order or "K")


def asnumpy(a, stream=None, order="C"):
    return a.get(order=order) if isinstance(a, ndarray) else np.asarray(a, order=order)


class ufunc:
    def __init__(self, function):
        if function.__name__ not in names.UFUNCS:
            raise TypeError(f"the stand-in for CuPy has no {function.__name__}()")
        self._function = function

    def __call__(self, *operands, **keywords):
        _require_operands(operands)
        for operand in operands:
            if isinstance(operand, ndarray):
                require_current_device(operand)
        return _call(self._function, operands, keywords)

    def __getattr__(self, method):
        if method not in names.UFUNC_METHODS:
            raise AttributeError(method)
        if self._function.__name__ not in names.UFUNC_METHODS[method]:
            raise NotImplementedError(f"CuPy has no {self._function.__name__}.{method}")

        def call(first, *arguments, **keywords):
            if method == "at" and first.dtype.name not in names.ATOMIC_DTYPES:
                raise TypeError(f"at() does not support {first.dtype}")
            return on_device(getattr(self._function, method))(first, *arguments, **keywords)

        return call


for _name in names.ATTRIBUTES:
    setattr(ndarray, _name, property(lambda self, name=_name: getattr(self._values, name)))
for _name in names.VIEWS:
    setattr(
        ndarray,
        _name,
        property(lambda self, name=_name: _wrap(getattr(self._values, name), [self])),
    )
for _name in names.METHODS:
    setattr(ndarray, _name, on_device(getattr(np.ndarray, _name)))
