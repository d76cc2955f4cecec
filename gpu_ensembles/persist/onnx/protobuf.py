"""A graph as the bytes of an ONNX file."""

import json
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, NodeProto, ValueInfoProto, helper, numpy_helper

from gpu_ensembles import __version__
from gpu_ensembles.persist.onnx.graph import ML_OPERATORS, Graph, Node, Port, Subgraph

# Fixed, and older than the onnx package's own, so that older runtimes read the file.
IR_VERSION = 8
ML_DOMAIN = "ai.onnx.ml"
OPSETS = {"": 17, ML_DOMAIN: 3}
ROWS = "rows"


def serialise(graph: Graph, outputs: dict[str, Port], metadata: dict[str, Any]) -> bytes:
    opsets = [helper.make_opsetid(*each) for each in OPSETS.items()]
    model = helper.make_model(
        GraphProto(name="gpu_ensembles"),
        ir_version=IR_VERSION,
        opset_imports=opsets,
        producer_name="gpu_ensembles",
        producer_version=__version__,
    )
    helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    for name, (tensor, shape) in graph.inputs.items():
        model.graph.input.append(_value(name, tensor.dtype, [ROWS, *shape]))
    _add_nodes(model.graph, graph.nodes)
    for name, (tensor, shape) in outputs.items():
        _add_nodes(model.graph, [Node("Identity", [tensor.name], [name], {})])
        model.graph.output.append(_value(name, tensor.dtype, [ROWS, *shape]))
    for name, array in graph.constants.items():
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model.SerializeToString()


def _value(name: str, dtype: Any, shape: list[Any]) -> ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, shape)


def _add_nodes(graph: GraphProto, nodes: list[Node]) -> None:
    for node in nodes:
        proto = graph.node.add(op_type=node.operator, input=node.inputs, output=node.outputs)
        # ONNX Runtime 1.20 names the nodes that it fuses after these, and refuses two of one name.
        proto.name = node.outputs[0]
        if node.operator in ML_OPERATORS:
            proto.domain = ML_DOMAIN
        for name, value in node.attributes.items():
            _add_attribute(proto, name, value)


def _add_attribute(node: NodeProto, name: str, value: Any) -> None:
    """Lists are filled directly, since `make_attribute` would check each of a forest's nodes."""
    if isinstance(value, Subgraph):
        body = node.attribute.add(name=name, type=AttributeProto.GRAPH).g
        body.name = value.inputs[0][0].name
        for tensor, n_axes in value.inputs:
            body.input.append(_value(tensor.name, tensor.dtype, [None] * n_axes))
        output = value.output
        body.output.append(_value(output.name, output.dtype, [None] * value.inputs[0][1]))
        _add_nodes(body, value.nodes)
    elif isinstance(value, np.dtype):
        node.attribute.append(helper.make_attribute(name, helper.np_dtype_to_tensor_dtype(value)))
    elif not isinstance(value, np.ndarray):
        node.attribute.append(helper.make_attribute(name, value))
    elif value.dtype == np.float64:
        node.attribute.append(helper.make_attribute(name, numpy_helper.from_array(value)))
    elif value.dtype == np.float32:
        node.attribute.add(name=name, type=AttributeProto.FLOATS, floats=value.tolist())
    elif value.dtype == object:
        node.attribute.add(name=name, type=AttributeProto.STRINGS, strings=value.tolist())
    else:
        node.attribute.add(name=name, type=AttributeProto.INTS, ints=value.tolist())
