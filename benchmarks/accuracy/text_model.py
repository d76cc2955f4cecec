"""The audit with a sentence encoder, beside cleanlab over logistic regression on its embeddings."""

from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV, cross_val_predict

from benchmarks.accuracy.league import KEYS, add_league, read_cases
from gpu_ensembles import audit_labels
from gpu_ensembles.data.free_text.sentences import load_encoder


class Remembering:
    """An encoder that embeds each text once, so that both sides get the same vectors."""

    def __init__(self, encoder):
        self._encode, self._vectors = encoder.encode, {}

    def encode(self, texts, **_):
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            self._vectors |= zip(new, self._encode(new, normalize_embeddings=True), strict=True)
        return np.array([self._vectors[text] for text in texts])


def ours(case, name):
    audit = audit_labels(case.X_train, case.y_given, text_model=name)
    return audit.model.predict(case.X_test), audit.table["p_wrong"]


def peer(case, encoder):
    """The penalty is chosen by cross-validation, and the classifier is fitted on cleaned rows."""
    from cleanlab.classification import CleanLearning
    from cleanlab.rank import get_label_quality_scores

    train, test = (
        encoder.encode(X["text"].fillna("").tolist()) for X in (case.X_train, case.X_test)
    )
    search = GridSearchCV(LogisticRegression(max_iter=300), {"C": [1, 5, 25]}, cv=3)
    model = search.fit(train, case.y_given).best_estimator_
    probabilities = cross_val_predict(model, train, case.y_given, method="predict_proba")
    cleaned = CleanLearning(model, seed=0, find_label_issues_kwargs={"n_jobs": 1})
    cleaned.fit(train, case.y_given, pred_probs=probabilities)
    return cleaned.predict(test), -get_label_quality_scores(case.y_given, probabilities)


def add_arguments(parser):
    add_league(parser)
    parser.set_defaults(cases="text_cases")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--tables", nargs="+", required=True, help="each has one column, `text`")


def run(args):
    encoder, rows = Remembering(load_encoder(args.model, "auto")), []
    with patch("gpu_ensembles.data.free_text.sentences.load_encoder", return_value=encoder):
        for case in (case for case in read_cases(args) if case.table in args.tables):
            wrong = case.y_given != case.y_true
            results = {"gpu_ensembles": ours(case, args.model), "cleanlab": peer(case, encoder)}
            for method, (predicted, scores) in results.items():
                precision = average_precision_score(wrong, scores) if wrong.any() else np.nan
                error = np.mean(predicted != case.y_test)
                rows.append((method, case.noise, case.table, 100 * error, 100 * precision))
    table = pd.DataFrame(rows, columns=[*KEYS, "error", "average_precision"])
    print(table.round(1).to_string(index=False))
