"""Forests and boosted trees as Treelite models, which RAPIDS and Triton serve."""

import os
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from gpu_ensembles.data.atomic import atomic_write
from gpu_ensembles.data.binning import IS_LOOKUP, Binner
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.learners.trees.nodes import LEAF, LINK, RULE
from gpu_ensembles.learners.trees.structure import TreeStructure
from gpu_ensembles.learners.trees.trees import Trees
from gpu_ensembles.models.additive import AdditiveModel
from gpu_ensembles.models.averaged import Averaged
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.persist.exporting import (
    Predictor,
    describe_column,
    leaf_scores,
    leaf_votes,
    lookup_table,
    raw_thresholds,
    refusal,
    refuse_own_members,
    require_package,
    tree_of_each_node,
    with_lookups,
)

# Treelite lists categories in each split on them, and keeps every class in each leaf.
MAX_NUMBERS = 250_000_000


@dataclass(frozen=True, eq=False)
class _Forest:
    """Trees whose leaves are averaged, or summed and passed through `postprocessor`.

    The leaves hold `values` at (`nodes`, `outputs`), in the order of the nodes, and otherwise zero.
    """

    binner: Binner
    trees: TreeStructure
    nodes: np.ndarray
    outputs: np.ndarray
    values: np.ndarray
    n_outputs: int
    postprocessor: str
    is_averaged: bool


def to_treelite(model: Any, path: str | os.PathLike[str] | None = None) -> Any:
    """A forest or boosted trees as a `treelite.Model`, also written to `path` if that is given.

    It takes a float64 matrix of the columns that its `attributes` list: a category as its index,
    and a date as seconds since 1970. Any other model raises ValueError. Needs the treelite extra.
    """
    predictor = Predictor.of(model)
    for column in predictor.encoder.columns:
        if column.kind == "text":
            reason = "it is a text column, which Treelite cannot read. Export to ONNX"
            raise refusal(f"Column {column.name!r}", reason)
    require_package("treelite")
    converted = _build(predictor, _forest_of(predictor))
    if path is not None:
        with atomic_write(path) as file:
            file.write(converted.serialize_bytes())
    return converted


def describe_columns(predictor: Predictor) -> list[dict[str, Any]]:
    """The matrix's columns, in the order of the encoded table."""
    columns = predictor.encoder.columns
    own = [describe_column(c) | ({"index": 0} if c.kind == "embedding" else {}) for c in columns]
    rests = [describe_column(c) | {"index": j} for c in columns for j in range(1, c.width)]
    parts = [
        {"name": column.name, "kind": part, "time_zone": column.time_zone or "UTC"}
        for column in columns
        for part in column.date_parts
    ]
    return own + rests + parts


def _forest_of(predictor: Predictor) -> _Forest:
    model = predictor.model
    if isinstance(model, Ensemble):
        refuse_own_members(model.members)
        if type(model) in (Ensemble, Averaged) and type(model.members) is Trees:
            return _voting_forest(predictor, model, model.members)
    if type(model) is AdditiveModel:
        return _additive_forest(predictor, model)
    reason = "Treelite holds only a plain vote or sum of trees. Export it to ONNX"
    raise refusal(f"This {predictor.name}", reason)


def _binner_of(transformer: object) -> Binner:
    if type(transformer) is not Binner:
        what = f"The {type(transformer).__name__} in this model"
        raise refusal(what, "Treelite's trees split only on the columns. Export it to ONNX")
    return transformer


def _voting_forest(predictor: Predictor, model: Ensemble, trees: Trees) -> _Forest:
    weights = np.ones(len(trees)) if model.votes is None else model.votes / model.votes.mean()
    is_hard = model.votes is not None and not isinstance(model, Averaged)
    nodes, classes, votes = leaf_votes(trees.with_hard_votes() if is_hard else trees)
    values = votes / VOTE * weights[tree_of_each_node(trees)[nodes]]
    leaves = nodes, predictor.trained_classes[classes], values, len(predictor.classes)
    return _Forest(_binner_of(model.transformer), trees, *leaves, "identity_multiclass", True)


def _additive_forest(predictor: Predictor, model: AdditiveModel) -> _Forest:
    if len(predictor.trained_classes) < len(predictor.classes):
        raise refusal(f"This {predictor.name}", "its trees lack a class. Export it to ONNX")
    trees, n_outputs = model.trees, len(model.intercepts)
    nodes, outputs, values = leaf_scores(trees)
    # The intercepts go into the first tree, so that a reader needs no base score for each class.
    values = values + model.intercepts[outputs] * (nodes < trees.node_offsets[1])
    postprocessor = "sigmoid" if n_outputs == 1 else "softmax"
    leaves = nodes, outputs, values, n_outputs
    return _Forest(_with_statistics(predictor, model), trees, *leaves, postprocessor, False)


def _with_statistics(predictor: Predictor, model: AdditiveModel) -> Binner:
    """A label statistic of one column is one more way to bin its categories. A pair's is not."""
    binner, statistics, encoder = _binner_of(model.transformer), model.statistics, predictor.encoder
    if statistics is None:
        return binner
    pairs = statistics.sources.repeat(statistics.bins.shape[1], axis=0)
    used = np.unique(model.trees.split_columns()) - binner.n_outputs
    for first, second in pairs[used[used >= 0]].tolist():
        if first != second:
            names = " and ".join(repr(encoder.names[j]) for j in encoder.sources[[first, second]])
            reason = "a split in Treelite reads one column. Export the model to ONNX"
            raise refusal(f"The label statistic of the pair {names}", reason)
    codes = np.append(np.arange(max(encoder.n_categories)), np.nan)
    in_every_column = np.broadcast_to(codes[:, None], (len(codes), pairs.max() + 1))
    bins = statistics.transform(Cpu(), in_every_column)
    tables = [
        np.append(column[: encoder.n_categories[source]], column[-1])
        for column, source in zip(bins.T, pairs[:, 0], strict=True)
    ]
    return with_lookups(binner, pairs[:, 0], tables)


def _build(predictor: Predictor, forest: _Forest) -> Any:
    from treelite.model_builder import Metadata, ModelBuilder, PostProcessorFunc, TreeAnnotation

    trees, n_outputs, columns = forest.trees, forest.n_outputs, describe_columns(predictor)
    tests = _node_tests(predictor, forest)
    task = "kBinaryClf" if n_outputs == 1 else "kMultiClf"
    builder = ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=Metadata(len(columns), task, forest.is_averaged, 1, [n_outputs], (1, n_outputs)),
        tree_annotation=TreeAnnotation(
            len(trees), [0] * len(trees), [0 if n_outputs == 1 else -1] * len(trees)
        ),
        postprocessor=PostProcessorFunc(forest.postprocessor),
        base_scores=[0.0] * n_outputs,
        attributes=predictor.describe(columns),
    )
    for tree in range(len(trees)):
        root, end = trees.node_offsets[tree : tree + 2]
        own = slice(*np.searchsorted(forest.nodes, [root, end]))
        leaves = np.zeros((end - root, n_outputs))
        leaves[forest.nodes[own] - root, forest.outputs[own]] = forest.values[own]
        builder.start_tree()
        for node, (rule, link) in enumerate(trees.nodes[root:end, [RULE, LINK]].tolist()):
            builder.start_node(node)
            if rule == LEAF:
                builder.leaf(leaves[node, 0] if n_outputs == 1 else leaves[node].tolist())
            else:
                test = tests[rule]
                add = builder.numerical_test if "threshold" in test else builder.categorical_test
                add(**test, left_child_key=link, right_child_key=link + 1)
            builder.end_node()
        builder.end_tree()
    return builder.commit()


def _node_tests(predictor: Predictor, forest: _Forest) -> dict[int, dict[str, Any]]:
    """The builder's arguments for each rule of the trees."""
    binner, columns = forest.binner, predictor.encoder.columns
    offsets = {source: column.offset for source, column in enumerate(columns)}
    all_rules = forest.trees.nodes[:, RULE]
    rules, counts = np.unique(all_rules[all_rules != LEAF], return_counts=True)
    n_numbers = (len(all_rules) - counts.sum()) * forest.n_outputs
    table_of = cache(lambda column: lookup_table(binner, column)[:-1])
    tests = {}
    splits = rules, counts, binner.sources[rules >> 8], *raw_thresholds(binner, rules)
    for rule, count, source, threshold, missing_left in zip(
        *(each.tolist() for each in splits), strict=True
    ):
        test = tests[rule] = {"feature_id": source, "default_left": missing_left}
        if binner.recipes[rule >> 8, IS_LOOKUP]:
            # Those that go the other way are listed, so that an unknown code counts as missing.
            listed = np.flatnonzero((table_of(rule >> 8) <= threshold) != missing_left).tolist()
            test |= {"category_list": listed, "category_list_right_child": missing_left}
            n_numbers += count * len(listed)
        else:
            test |= {"threshold": threshold + offsets.get(source, 0), "opname": "<="}
        if n_numbers > MAX_NUMBERS:
            raise refusal(
                "The model",
                f"its leaves and lists of categories would hold over {MAX_NUMBERS:,} numbers. "
                "Fit fewer trees, or export it to ONNX",
            )
    return tests
