"""The records of the model file: the name of each, its fields, and the class that it becomes.

The names on the left are the format, and change only with a step in `migrations.py`. The classes
and their attributes can be renamed freely.
"""

from typing import Any

from gpu_ensembles.data.binning import Binner
from gpu_ensembles.data.encoding import Column, TableEncoder
from gpu_ensembles.data.free_text.encoder import TextEncoder
from gpu_ensembles.data.free_text.vocabulary import Vocabulary
from gpu_ensembles.data.sparse.encoder import SparseEncoder
from gpu_ensembles.data.sparse.projection import Projection
from gpu_ensembles.learners.codes import Coded
from gpu_ensembles.learners.estimator_inputs import Numbers
from gpu_ensembles.learners.kernel_ridge import KernelRidges
from gpu_ensembles.learners.linear.members import LinearModels, SparseFeatures
from gpu_ensembles.learners.mlp.networks import Networks
from gpu_ensembles.learners.scaled import Scaled
from gpu_ensembles.learners.svm.machines import Svms
from gpu_ensembles.learners.trees.gradient.label_statistics import LabelStatistics
from gpu_ensembles.learners.trees.rotated import RotatedTrees
from gpu_ensembles.learners.trees.score_trees import ScoreTrees
from gpu_ensembles.learners.trees.trees import Trees
from gpu_ensembles.models.additive import AdditiveModel
from gpu_ensembles.models.averaged import Averaged
from gpu_ensembles.models.corrected import CorrectedPool
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.models.pool import Pool
from gpu_ensembles.noise.noise_model import NoiseModel
from gpu_ensembles.noise.review_correction import ReviewedNoiseModel
from gpu_ensembles.persist.migrations import Fields


class Record:
    """How a class is stored. `renamed` gives the attribute of a field whose name differs."""

    def __init__(self, kind: type, fields: str, **renamed: str) -> None:
        self.kind = kind
        self.attributes = {field: renamed.get(field, field) for field in fields.split()}

    def write(self, value: Any) -> Fields:
        return {field: getattr(value, name) for field, name in self.attributes.items()}

    def read(self, fields: Fields) -> Any:
        if fields.keys() != self.attributes.keys():
            raise ValueError(f"the fields of a {RECORD_NAMES[self.kind]} are missing or unknown")
        return self.kind(**{name: fields[field] for field, name in self.attributes.items()})


RECORDS = {
    "AdditiveModel": Record(
        AdditiveModel, "transformer trees intercepts trees_per_round statistics"
    ),
    "Averaged": Record(Averaged, "view members votes", view="transformer"),
    "Binner": Record(Binner, "recipes tables"),
    "Coded": Record(Coded, "binary codes"),
    "Column": Record(
        Column, "name kind offset categories from_text convention unit date_parts time_zone width"
    ),
    "CorrectedPool": Record(CorrectedPool, "pool shift noise class_weights"),
    "Ensemble": Record(Ensemble, "view members votes", view="transformer"),
    "KernelRidges": Record(
        KernelRidges, "centres width is_rough coefficients hard", is_rough="is_laplacian"
    ),
    "LabelStatistics": Record(LabelStatistics, "sources keys offsets bins"),
    "LinearModels": Record(LinearModels, "weights hard"),
    "Networks": Record(Networks, "first second n_classes hard"),
    "NoiseModel": Record(
        NoiseModel,
        "sharpness offsets floors matrix priors trust odds_scales hard_odds base_rate low high",
        sharpness="inverse_temperature",
    ),
    "ReviewedNoiseModel": Record(
        ReviewedNoiseModel,
        "inverse_temperature offsets floors matrix priors trust odds_scales hard_odds base_rate "
        "low high mixing",
    ),
    "Numbers": Record(Numbers, "sources kinds fills"),
    "Pool": Record(Pool, "parts weights"),
    "Projection": Record(Projection, "features components"),
    "RotatedTrees": Record(RotatedTrees, "trees thresholds sources axes"),
    "Scaled": Record(Scaled, "numbers widths centres spreads"),
    "ScoreTrees": Record(ScoreTrees, "nodes node_offsets values value_offsets"),
    "SparseEncoder": Record(
        SparseEncoder, "n_columns dense_columns sparse_columns scales projection"
    ),
    "SparseFeatures": Record(SparseFeatures, "features scaled"),
    "Svms": Record(
        Svms, "vectors vector_keys supports support_offsets coefficients intercepts settings soft"
    ),
    "TableEncoder": Record(
        TableEncoder, "columns has_names has_other_names input_names text sparse"
    ),
    "TextEncoder": Record(TextEncoder, "vocabularies projection model model_width"),
    "Trees": Record(
        Trees,
        "nodes node_offsets shares share_offsets gains",
        shares="probabilities",
        share_offsets="probability_offsets",
    ),
    "Vocabulary": Record(Vocabulary, "keys weights"),
}
RECORD_NAMES = {record.kind: name for name, record in RECORDS.items()}
