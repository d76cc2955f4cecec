"""Every estimator, set to fit a small table in milliseconds."""

from gpu_ensembles import MLPEnsembleClassifier, SubsampledForestClassifier, SVMEnsembleClassifier
from gpu_ensembles.catalogue import ESTIMATORS, estimator_class

KINDS = [estimator_class(name) for name in ESTIMATORS]
# For whichever estimators have these parameters.
SETTINGS = {
    "n_estimators": 6,
    "n_searches": 1,
    "n_folds": 2,
    "n_steps": 2,
    "C": [1, 30],
    "gamma": 0.3,
    "hidden_units": [0, 2],
    "alpha": 0.4,
    "max_passes": 5,
    "device": "cpu",
    "n_jobs": 1,
    "random_state": 0,
}


def small(kind, **options):
    known = kind().get_params(deep=False)
    settings = {name: value for name, value in SETTINGS.items() if name in known}
    if "estimators" in known:
        settings["estimators"] = [
            small(SubsampledForestClassifier, sampling_rate=1.0),
            small(SVMEnsembleClassifier, C=1),
            small(MLPEnsembleClassifier, hidden_units=2),
        ]
    return kind(**settings | options)
