"""The part of `doctor` that fits with cuML. It runs in a child process, which cuML may abort."""

import json
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

CHECK_ROWS = 1200
# The fraction of held-out rows on which the engines must agree. Trees differ by chance, since each
# library has its own random numbers, whereas SVMs solve the same problems.
MIN_AGREEMENT = {"forest": 0.9, "SVM": 0.98}
TIMEOUT_SECONDS = 600
ERROR_LINES = 25
# cuML logs to standard output too.
MARK = "gpu-ensembles check: "


def check_cuml(seed: int) -> dict[str, Any]:
    """The `status` ("passed", "failed" or "not run"), its `reason`, the `fits` and any `errors`."""
    command = [sys.executable, "-X", "faulthandler", "-m", __name__, str(seed)]
    try:
        child = subprocess.run(command, capture_output=True, timeout=TIMEOUT_SECONDS)
        output, errors, code = child.stdout, child.stderr, child.returncode
        ending = f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"
    except subprocess.TimeoutExpired as timeout:
        output, errors, code = timeout.stdout or b"", timeout.stderr or b"", 1
        ending = f"was stopped after {TIMEOUT_SECONDS} seconds"
    state: dict[str, Any] = {"stage": "starting", "obstacle": None, "fits": {}}
    for line in output.decode(errors="replace").splitlines():
        if line.startswith(MARK):
            state |= json.loads(line.removeprefix(MARK))
    differing = [name for name, fit in state["fits"].items() if fit["agreement"] < fit["needed"]]
    if code:
        status, reason = "failed", f"the process {ending} while {state['stage']}"
    elif state["obstacle"]:
        status, reason = "not run", state["obstacle"]
    elif differing:
        status, reason = "failed", f"cuML's {' and '.join(differing)} did not match the native one"
    else:
        status, reason = "passed", "cuML's forest and SVM predict as the native ones do"
    lines = errors.decode(errors="replace").splitlines()
    # A crash is explained at the start of the output, and an exception at its end.
    if len(lines) > 2 * ERROR_LINES:
        lines[ERROR_LINES:-ERROR_LINES] = ["..."]
    return {"status": status, "reason": reason, "fits": state["fits"], "errors": lines}


def _run_checks(seed: int) -> Iterator[dict[str, Any]]:
    """Updates to the child's state. Each stage is announced first, in case it is the last."""
    import numpy as np

    from gpu_ensembles import SubsampledForestClassifier, SVMEnsembleClassifier
    from gpu_ensembles.device.choice import why_no_gpu
    from gpu_ensembles.training.engines import why_no_cuml

    yield {"stage": "importing cuML"}
    if obstacle := why_no_cuml() or why_no_gpu(0):
        yield {"obstacle": obstacle}
        return
    random = np.random.default_rng(seed)
    y = np.arange(CHECK_ROWS) % 3
    X = random.normal(size=(CHECK_ROWS, 6)) + 3 * np.eye(3, 6)[y]
    # Samples with replacement repeat rows, which reach cuML as weights.
    options: dict[str, Any] = {"replace": True, "sampling_rate": 0.5, "random_state": seed}
    models = {
        "forest": SubsampledForestClassifier(30, **options),
        "SVM": SVMEnsembleClassifier(5, C=1, gamma=0.2, **options),
    }
    fits = {}
    for name, model in models.items():
        predictions = {}
        for engine, device in ("native", "cpu"), ("cuml", "cuda:0"):
            yield {"stage": f"fitting the {name} with engine={engine!r}"}
            model.set_params(engine=engine, device=device).fit(X[::2], y[::2])
            predictions[engine] = model.set_params(device="cpu").predict(X[1::2])
        agreement = float(np.mean(predictions["native"] == predictions["cuml"]))
        fits[name] = {
            "agreement": agreement,
            "needed": MIN_AGREEMENT[name],
            **{engine: float(np.mean(each == y[1::2])) for engine, each in predictions.items()},
        }
        yield {"fits": fits}
    yield {"stage": "exiting"}


if __name__ == "__main__":
    for update in _run_checks(int(sys.argv[1])):
        print(f"\n{MARK}{json.dumps(update)}", flush=True)
