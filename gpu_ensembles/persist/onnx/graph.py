"""A graph of ONNX operators, built by arithmetic on symbolic tensors."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from gpu_ensembles.persist.exporting import refusal

# Protocol Buffers cannot hold a larger message.
MAX_BYTES = 2**31 - 1
# Kernels and one-hot features take kilobytes for each row, so they are made for this many at once.
CHUNK_ROWS = 256
ML_OPERATORS = ("LabelEncoder", "TreeEnsembleRegressor")
_COMPARISONS = ("Equal", "Greater", "GreaterOrEqual", "IsNaN", "Less")


@dataclass(frozen=True)
class Node:
    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


@dataclass(frozen=True)
class Subgraph:
    """A function of `inputs`, each with its number of axes. Its output is like the first of them.

    It may read the values of the graph around it.
    """

    inputs: list[tuple["Tensor", int]]
    nodes: list[Node]
    output: "Tensor"


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. Its other operands may be tensors, arrays or numbers."""

    graph: "Graph"
    name: str
    dtype: np.dtype

    # NumPy then leaves `array * tensor` to the tensor.
    __array_ufunc__ = None

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        """An operator whose other inputs have this tensor's type."""
        inputs = [self, *(self.graph.tensor(other, self.dtype) for other in others)]
        dtype = bool if operator in _COMPARISONS else self.dtype
        return self.graph.add(operator, inputs, dtype, **attributes)

    def rearrange(self, operator: str, *indices: Any, **attributes: Any) -> "Tensor":
        """An operator whose other inputs are int64: indices, axes or a shape."""
        inputs = [self, *(self.graph.tensor(each, np.int64) for each in indices)]
        return self.graph.add(operator, inputs, self.dtype, **attributes)

    def astype(self, dtype: Any) -> "Tensor":
        dtype = np.dtype(dtype)
        return self if dtype == self.dtype else self.graph.add("Cast", [self], dtype, to=dtype)

    def reshape(self, *shape: int) -> "Tensor":
        """A size of 0 keeps that of the axis, as the number of rows is not known."""
        return self.rearrange("Reshape", shape)

    def take(self, indices: Any, axis: int) -> "Tensor":
        return self.rearrange("Gather", indices, axis=axis)

    def transpose(self, *axes: int) -> "Tensor":
        return self.apply("Transpose", perm=np.array(axes))

    def sum(self, axis: int, keepdims: bool = False) -> "Tensor":
        return self.rearrange("ReduceSum", [axis], keepdims=int(keepdims))

    def argmax(self, axis: int) -> "Tensor":
        """The first of the largest, with the axis kept."""
        return self.graph.add("ArgMax", [self], np.int64, axis=axis)

    def sorted_descending(self, width: int) -> "Tensor":
        """Each row of a matrix."""
        result = self.rearrange("TopK", [width])
        # The operator must name its second output, the indices.
        self._further_output()
        return result

    def _further_output(self) -> "Tensor":
        """Another output, of int64, for the last operator."""
        self.graph.nodes[-1].outputs.append(name := self.graph.new_name("indices"))
        return Tensor(self.graph, name, np.dtype(np.int64))

    def length(self) -> "Tensor":
        """The size of the first axis, as a vector of one number."""
        return self.graph.add("Shape", [self], np.int64, end=1)

    def arange(self) -> "Tensor":
        """0, 1, 2... up to this vector's one number."""
        return self.graph.tensor(0, self.dtype).apply("Range", self.take(0, 0), 1)

    def argsort(self) -> "Tensor":
        """The stable ascending order of a vector."""
        self.rearrange("TopK", self.length(), largest=0)
        return self._further_output()

    def unique(self) -> tuple["Tensor", "Tensor", "Tensor"]:
        """A vector's distinct values, each element's index among them, and their counts."""
        values = self.apply("Unique")
        _, inverse, counts = (self._further_output() for _ in range(3))
        return values, inverse, counts

    def nonzero(self, n_axes: int) -> list["Tensor"]:
        """For each axis of a mask, the indices of its true elements."""
        indices = self.graph.add("NonZero", [self], np.int64)
        return [indices.take(axis, 0) for axis in range(n_axes)]

    def index_in(self, keys: np.ndarray) -> "Tensor":
        """Each element's index among distinct keys of its own type, or else the number of keys."""
        name = {"O": "keys_strings", "f": "keys_floats", "i": "keys_int64s"}[self.dtype.kind]
        n_bytes = sum(map(len, keys)) if self.dtype == object else keys.nbytes
        self.graph.count_bytes(n_bytes + 12 * len(keys))
        lists = {name: keys, "values_int64s": np.arange(len(keys))}
        return self.graph.add("LabelEncoder", [self], np.int64, default_int64=len(keys), **lists)

    def normalised(self, axis: int) -> "Tensor":
        return self / self.sum(axis, keepdims=True)

    def __add__(self, other: Any) -> "Tensor":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        """Integers are divided toward zero."""
        return self.apply("Div", other)

    def __mod__(self, other: Any) -> "Tensor":
        """Of integers, with the divisor's sign."""
        return self.apply("Mod", other)

    def __matmul__(self, other: Any) -> "Tensor":
        return self.apply("MatMul", other)

    def __rmatmul__(self, other: Any) -> "Tensor":
        return self.graph.tensor(other, self.dtype) @ self


class Port(NamedTuple):
    """An input or an output of the graph, whose first axis is the rows."""

    tensor: Tensor
    row_shape: tuple[int | None, ...] = ()


@dataclass
class Graph:
    """Nodes in the order of their evaluation. No inner value takes one of the `reserved` names."""

    reserved: set[str]
    inputs: dict[str, Port] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    constants: dict[str, np.ndarray] = field(default_factory=dict)
    n_bytes: int = 0
    # Multiplies any sparse rows of the table by a matrix: (features, their rows of it).
    sparse_product: Callable[[np.ndarray, np.ndarray], Tensor] | None = None
    _numbers: count = field(default_factory=count)

    def new_name(self, stem: str) -> str:
        while (name := f"{stem}_{next(self._numbers)}") in self.reserved:
            pass
        return name

    def count_bytes(self, n_bytes: int) -> None:
        """Count bytes of the file, so that too large a model is refused before it is built."""
        self.n_bytes += n_bytes
        if self.n_bytes > MAX_BYTES:
            raise refusal("The model", "an ONNX file holds at most 2 GB. Fit fewer members")

    def add_input(self, name: str, dtype: Any, *row_shape: int | None) -> Tensor:
        self.inputs[name] = Port(Tensor(self, name, np.dtype(dtype)), row_shape)
        return self.inputs[name].tensor

    def add(self, operator: str, inputs: Iterable[Tensor], dtype: Any, **attributes: Any) -> Tensor:
        output = self.new_name(operator)
        self.nodes.append(Node(operator, [each.name for each in inputs], [output], attributes))
        return Tensor(self, output, np.dtype(dtype))

    def tensor(self, value: Any, dtype: Any = np.float64) -> Tensor:
        """A tensor of this type. A float32 array is stored as it is, which halves its size."""
        if not isinstance(value, Tensor):
            array = np.asarray(value)
            array = array if array.dtype == np.float32 else array.astype(dtype)
            self.count_bytes(array.nbytes)
            self.constants[name := self.new_name("constant")] = array
            value = Tensor(self, name, array.dtype)
        return value.astype(dtype)

    def where(self, condition: Any, chosen: Any, otherwise: Any, dtype: Any = np.float64) -> Tensor:
        choices = self.tensor(chosen, dtype), self.tensor(otherwise, dtype)
        return self.add("Where", [self.tensor(condition, bool), *choices], dtype)

    def concatenate(self, tensors: list[Tensor], axis: int) -> Tensor:
        first, *others = tensors
        return first.apply("Concat", *others, axis=axis) if others else first

    def in_chunks(self, rows: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
        """`function` of a matrix, applied to at most CHUNK_ROWS rows at a time to bound its memory.

        Scan takes chunks of one shape, so the matrix is padded and the result cut back.
        """
        n_rows = rows.length()
        width = self.add("Shape", [rows], np.int64, start=1)
        n_chunks = n_rows / CHUNK_ROWS + 1
        length = ((n_rows + n_chunks - 1) / n_chunks).apply("Max", 1)
        padding = (n_chunks * length - n_rows) * [0, 0, 1, 0]
        shape = self.concatenate([n_chunks, length, width], axis=0)
        chunks = rows.rearrange("Pad", padding).rearrange("Reshape", shape)

        body = self._subgraph(function, (rows.dtype, 2))
        results = chunks.apply("Scan", body=body, num_scan_inputs=1).apply("Flatten", axis=2)
        return results.rearrange("Slice", [0], n_rows, [0])

    def loop(
        self, n_steps: Tensor, state: Tensor, step: Callable[[Tensor, Tensor], Tensor]
    ) -> Tensor:
        """A vector after `state = step(state, number)` for each of one or more numbers from 0."""
        body = self._subgraph(step, (state.dtype, 1), (np.dtype(np.int64), 0))
        return self.add(
            "Scan", [state, n_steps.arange()], state.dtype, body=body, num_scan_inputs=1
        )

    def _subgraph(self, function: Callable[..., Tensor], *kinds: tuple[np.dtype, int]) -> Subgraph:
        outer, self.nodes = self.nodes, []
        inputs = [(Tensor(self, self.new_name("input"), dtype), n_axes) for dtype, n_axes in kinds]
        body = Subgraph(inputs, self.nodes, function(*(tensor for tensor, _ in inputs)))
        self.nodes = outer
        return body


def add_up(tensors: Iterable[Tensor]) -> Tensor:
    first, *others = tensors
    return first.apply("Sum", *others) if others else first


class Converters:
    """A function for each type of record. A subclass may predict otherwise, so it needs its own."""

    def __init__(self) -> None:
        self._functions: dict[type, Callable[..., Any]] = {}

    def register(self, kind: type) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
        return lambda function: self._functions.setdefault(kind, function)

    def __call__(self, record: Any, *arguments: Any) -> Any:
        if type(record) not in self._functions:
            raise refusal(f"The {type(record).__name__} in this model", "it has no ONNX converter")
        return self._functions[type(record)](record, *arguments)
