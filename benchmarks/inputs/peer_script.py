"""What the command line does, as a peer's user would write it, to be timed as a process."""

import sys

import pandas as pd

from benchmarks.inputs.peers import FORESTS, cleanlab_audit

N_TREES = 100
AUDIT_BUDGET = 8


def main(peer, n_threads, work, path, model, out):
    forest = FORESTS[peer](N_TREES, int(n_threads))
    X = pd.read_csv(path, engine="pyarrow") if path.endswith(".csv") else pd.read_parquet(path)
    y = X.pop("label").to_numpy()
    if work == "fit":
        forest.fit(X, y).save(model)
        return
    if work == "predict":
        result = pd.DataFrame({"prediction": forest.load(model).predict(X)})
    else:
        rows, p_wrong, flagged, skipped = cleanlab_audit(forest, X, y, AUDIT_BUDGET)
        result = X.iloc[rows].assign(p_wrong=p_wrong)[flagged].sort_values("p_wrong")
        print(skipped)
    result.to_csv(out) if out.endswith(".csv") else result.to_parquet(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
