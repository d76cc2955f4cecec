"""What the exports to ONNX and Treelite share: the model, its description and its raw splits."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpu_ensembles.catalogue import is_listed
from gpu_ensembles.data.binning import (
    FIRST_BIN,
    IS_LOOKUP,
    MISSING_BIN,
    SOURCE,
    TABLE_LENGTH,
    TABLE_START,
    Binner,
)
from gpu_ensembles.data.column_encoding import Column
from gpu_ensembles.data.encoding import TableEncoder
from gpu_ensembles.data.samples import offsets_of
from gpu_ensembles.data.values import category_name
from gpu_ensembles.estimators.cleansed import CleansedClassifier
from gpu_ensembles.learners.estimator_members import EstimatorMembers
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.learners.trees.nodes import LEAF, LINK, RULE
from gpu_ensembles.learners.trees.score_trees import ScoreTrees
from gpu_ensembles.learners.trees.structure import TreeStructure
from gpu_ensembles.learners.trees.trees import Trees
from gpu_ensembles.models.ensemble import Model

CODED_KINDS = ("category", "ordered")


def require_package(name: str) -> None:
    """Raise ImportError unless the package is installed. Its extra has the same name."""
    if find_spec(name) is None:
        raise ImportError(
            f"This export needs {name}: pip install {name}, or this package's {name} extra."
        )


def refusal(what: str, reason: str) -> ValueError:
    return ValueError(f"{what} cannot be exported: {reason}.")


def own_estimator_refusal(estimator: object) -> ValueError:
    reason = "it is your own estimator, whose code this library cannot translate"
    return refusal(f"The {type(estimator).__name__} in this model", reason)


def refuse_own_members(members: object) -> None:
    if isinstance(members, EstimatorMembers):
        fitted = (each.estimator for each in members.members if each.estimator is not None)
        raise own_estimator_refusal(next(fitted, members))


@dataclass(frozen=True, eq=False)
class Predictor:
    """The parts of an estimator that predict. `model` knows the classes at `trained_classes`."""

    name: str
    encoder: TableEncoder
    model: Model
    classes: np.ndarray
    trained_classes: np.ndarray

    @classmethod
    def of(cls, estimator: Any) -> Self:
        """Raises ValueError for a column or a final estimator that no format can express."""
        name = type(estimator).__name__
        if not is_listed(estimator):
            raise TypeError(f"Only this library's estimators can be exported, not a {name}.")
        check_is_fitted(estimator)
        final, trained = estimator, np.arange(len(estimator.classes_))
        while isinstance(final, CleansedClassifier):
            final, trained = final.estimator_, trained[final.trained_classes_]
            if not is_listed(final):
                raise own_estimator_refusal(final)
        if final.encoder_.sparse:
            raise refusal(f"This {name}", "it was fitted on a sparse matrix. Fit it on a dense one")
        if (text := final.encoder_.text) is not None and text.model:
            reason = f"it runs the text model {text.model!r}. Fit on its embeddings as a column"
            raise refusal(f"This {name}", reason)
        for column in final.encoder_.columns:
            _check_column(column)
        if all(column.kind == "identifier" for column in final.encoder_.columns):
            raise refusal(f"This {name}", "all its columns were taken for IDs")
        return cls(name, final.encoder_, final.model_, _plain_labels(estimator.classes_), trained)

    def describe(self, columns: list[dict[str, Any]]) -> dict[str, Any]:
        """What a caller must know, for the file's metadata."""
        return {"estimator": self.name, "classes": self.classes.tolist(), "columns": columns}


def describe_column(column: Column) -> dict[str, Any]:
    facts: dict[str, Any] = {"name": column.name, "kind": column.kind}
    if column.kind in CODED_KINDS:
        facts["categories"] = list(column.categories)
    if column.kind == "embedding":
        facts["width"] = column.width
    return facts


def _check_column(column: Column) -> None:
    if column.kind == "number" and column.offset:
        reason = "its integers are too large for a double. Fit on it as floats or as categories"
        raise refusal(f"Column {column.name!r}", reason)


def _plain_labels(classes: np.ndarray) -> np.ndarray:
    """The labels as booleans, 64-bit numbers or, for any other type, their names."""
    if classes.dtype == object and len(set(map(type, classes))) == 1:
        inferred = np.array(classes.tolist())
        classes = inferred if inferred.dtype.kind in "bi" else classes
    if classes.dtype.kind == "b" or classes.dtype == np.uint64:
        return classes
    if classes.dtype.kind in "iuf":
        return classes.astype(np.float64 if classes.dtype.kind == "f" else np.int64)
    return np.array([category_name(label) for label in classes], object)


def tree_of_each_node(trees: TreeStructure) -> np.ndarray:
    return np.repeat(np.arange(len(trees)), np.diff(trees.node_offsets))


def raw_thresholds(binner: Binner, rules: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each rule `bin <= t`: the highest value that goes left, and whether a missing one does.

    A number's bin is first_bin + the count of edges below it, so it goes left if it is at most
    edges[t - first_bin]. A category is looked up first, so its threshold stays t.
    """
    recipes, bins = binner.recipes[rules >> 8], rules & 0xFF
    edges = bins - recipes[:, FIRST_BIN]
    thresholds = np.where(edges < 0, -np.inf, np.inf)
    is_inside = (edges >= 0) & (edges < recipes[:, TABLE_LENGTH])
    thresholds[is_inside] = binner.tables[(recipes[:, TABLE_START] + edges)[is_inside]]
    return np.where(recipes[:, IS_LOOKUP], bins, thresholds), recipes[:, MISSING_BIN] <= bins


def lookup_table(binner: Binner, column: int) -> np.ndarray:
    """The bin of each category of a binned column, and last that of a missing value."""
    start, length, missing = binner.recipes[column, [TABLE_START, TABLE_LENGTH, MISSING_BIN]]
    return np.append(binner.tables[start : start + length], missing)


def with_lookups(binner: Binner, sources: np.ndarray, tables: list[np.ndarray]) -> Binner:
    """The binner with further columns, each of which has a table such as `lookup_table` gives."""
    recipes = np.zeros((len(tables), binner.recipes.shape[1]), np.int64)
    sizes = np.array([len(table) for table in tables])
    recipes[:, SOURCE], recipes[:, IS_LOOKUP], recipes[:, TABLE_LENGTH] = sources, True, sizes - 1
    recipes[:, TABLE_START] = len(binner.tables) + offsets_of(sizes)[:-1]
    recipes[:, MISSING_BIN] = [table[-1] for table in tables]
    return Binner(np.vstack([binner.recipes, recipes]), np.concatenate([binner.tables, *tables]))


def leaf_votes(trees: Trees) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The node, the class and the vote, out of VOTE, of each leaf's nonzero probabilities."""
    leaves = np.flatnonzero(trees.nodes[:, RULE] == LEAF)
    links = trees.nodes[leaves, LINK]
    is_pure = links < trees.n_classes
    mixed = leaves[~is_pure]
    firsts = trees.probability_offsets[tree_of_each_node(trees)[mixed]]
    probabilities = trees.probabilities[firsts + links[~is_pure] - trees.n_classes]
    rows, classes = np.nonzero(probabilities)
    nodes = np.append(leaves[is_pure], mixed[rows])
    votes = np.append(np.full(is_pure.sum(), VOTE), probabilities[rows, classes])
    order = np.argsort(nodes, kind="stable")
    return nodes[order], np.append(links[is_pure], classes)[order], votes[order]


def leaf_scores(trees: ScoreTrees) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The node, the output and the value of each of the leaves' scores."""
    leaves = np.flatnonzero(trees.nodes[:, RULE] == LEAF)
    firsts = trees.value_offsets[tree_of_each_node(trees)[leaves]]
    values = trees.values[firsts + trees.nodes[leaves, LINK]]
    rows, outputs = np.indices(values.shape).reshape(2, -1)
    return leaves[rows], outputs, values.ravel()
