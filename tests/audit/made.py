"""Audits that need no fit, and what their pages hold."""

import json

import numpy as np
import pandas as pd

from gpu_ensembles import audit_labels


def made_audit(classes, n_rows=300, noise=0.2, X=None, index=None):
    """The audit of a model that knows the true classes."""
    random, n_classes = np.random.default_rng(0), len(classes)
    true = np.arange(n_rows) % n_classes
    given = (true + (random.random(n_rows) < noise)) % n_classes
    probabilities = (1 - noise) * np.eye(n_classes) + noise * np.roll(np.eye(n_classes), 1, axis=1)
    probabilities = probabilities[true] + random.random((n_rows, n_classes)) / 100
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    labels = np.sort(classes)[given]
    return audit_labels(
        X, labels if index is None else pd.Series(labels, index), pred_probs=probabilities
    )


def page_data(path):
    text = path.read_text("utf-8").partition('id="data">')[2]
    return json.loads(text.partition("</script>")[0])
