"""A fitted estimator as one ONNX file."""

import os
from typing import Any

import numpy as np

from gpu_ensembles.data.atomic import atomic_write
from gpu_ensembles.persist.exporting import Predictor, describe_column, require_package
from gpu_ensembles.persist.onnx.columns import encode, input_names
from gpu_ensembles.persist.onnx.graph import Graph, Port
from gpu_ensembles.persist.onnx.models import count_votes, probabilities_of

LABEL, PROBABILITIES = OUTPUTS = "label", "probabilities"


def to_onnx(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model as an ONNX file, which predicts without Python. Needs the onnx extra.

    The graph has an input for each column, by name: strings for categories, rows of code points
    for free text, and doubles for numbers and for dates, as seconds since 1970. Its outputs are
    `label` and `probabilities`. What ONNX cannot express, such as your own `estimator`, raises
    ValueError.
    """
    write_onnx(Predictor.of(model), path)


def write_onnx(predictor: Predictor, path: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """Write the file, and return the description of its inputs."""
    require_package("onnx")
    from gpu_ensembles.persist.onnx.protobuf import serialise

    classes, trained = predictor.classes, predictor.trained_classes
    names = input_names(predictor.encoder, OUTPUTS)
    graph = Graph(reserved={*names.values(), *OUTPUTS})
    vote_counts = count_votes(predictor.model, encode(graph, predictor.encoder, names))
    labels = graph.tensor(classes[trained], classes.dtype).take(vote_counts.argmax(1), 0)
    probabilities = probabilities_of(predictor.model, vote_counts)
    if len(trained) < len(classes):
        probabilities @= trained[:, None] == np.arange(len(classes))
    outputs = {
        LABEL: Port(labels.rearrange("Squeeze", [1])),
        PROBABILITIES: Port(probabilities, (len(classes),)),
    }
    columns = [
        describe_column(column) | {"input": names[column.name]}
        for column in predictor.encoder.columns
        if column.name in names
    ]
    content = serialise(graph, outputs, predictor.describe(columns))
    with atomic_write(path) as file:
        file.write(content)
    return columns
